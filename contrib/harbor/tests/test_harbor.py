import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness_core import Completion, Decision, Image, Message, Reasoning, Run, Text, Usage, tool
from harness_core.testing import ScriptedModel, call

ROOT = Path(__file__).parents[3]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
HARBOR = CACHE / "harness-harbor/env/bin"
needs_harbor = pytest.mark.skipif(
    not (HARBOR / "harbor").exists() or not shutil.which("bwrap"),
    reason="Harbor or bubblewrap is missing: run ./dev bash .ci/setup/harbor.sh, and .ci/setup/sandbox.sh",
)


def validate(path):
    done = subprocess.run(
        [HARBOR / "python", "-m", "harbor.utils.trajectory_validator", path], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
async def exported(make_harness, cli, tmp_path):
    def priced(*parts):
        return Completion(list(parts), usage=Usage(100, 10, 40, cost=0.25))

    @tool(effect="session")
    async def delegate(run: Run) -> str:
        await run.call_tool("look", {})
        return (await run.child(name="helper", model=ScriptedModel(priced(Text("Found.")))).run("Find it")).text

    look = tool(lambda: Image(b"\x89PNG\r\n\x1a\n"), name="look")
    replies = priced(Reasoning("Hmm."), call("delegate"), call("missing")), priced(Text("Done."))
    async with make_harness(*replies, tools=[delegate, look]) as harness:
        await harness.run("Go", session="s", history=[{"role": "assistant", "content": "Hello."}])
        async with harness.open("s") as run:
            run.replace_view([Message.user("A summary.", "compaction")], "compaction")
    assert cli("trajectory", "s", "--output", tmp_path / "s.json").returncode == 0
    return tmp_path / "s.json"


def test_a_trajectory_has_steps_children_tokens_and_cost(exported, cli):
    found = json.loads(exported.read_text())
    assert [step["source"] for step in found["steps"]] == [
        "agent",
        "user",
        "system",
        "agent",
        "agent",
        "agent",
        "system",
    ]
    first, [child] = found["steps"][3], found["subagent_trajectories"]
    assert (first["reasoning_content"], first["metrics"]["cached_tokens"]) == ("Hmm.", 40)
    delegated, missing = first["observation"]["results"]
    assert (delegated["content"], missing["extra"]) == ("Found.", {"status": "error"})
    assert delegated["subagent_trajectory_ref"] == [{"trajectory_id": child["trajectory_id"]}]
    assert [each["final_metrics"]["total_cost_usd"] for each in (found, child)] == [0.75, 0.25]
    assert "no session 'lost'" in cli("trajectory", "lost").stderr


@needs_harbor
def test_harbors_own_validator_accepts_it(exported):
    validate(exported)


@needs_harbor
def test_harbor_installs_the_agent_runs_a_task_and_scores_it(scripted_server, tmp_path):
    task = tmp_path / "greeting"
    for folder in ("environment", "tests"):
        (task / folder).mkdir(parents=True)
    (task / "task.toml").write_text('version = "1.0"\n')
    (task / "instruction.md").write_text("Put the user's `$HOME` greeting in /opt/greeting.txt.")
    (task / "tests/test.sh").write_text("#!/bin/bash\ngrep -cx hello /opt/greeting.txt > /logs/verifier/reward.txt\n")
    server = scripted_server(
        call("write_file", path="/opt/greeting.txt", content="hello\n"),
        call("run_shell", command="cat /opt/*"),
        then="Done.",
    )
    folders = [ROOT, ROOT / "contrib/harbor", Path(__file__).parent / "support"]
    env = {"PYTHONPATH": os.pathsep.join(map(str, folders)), "HARBOR_TELEMETRY": "0", "UV_CACHE_DIR": str(CACHE / "uv")}
    command = [HARBOR / "harbor", "run", "--path", task, "--jobs-dir", tmp_path / "jobs", "--env", "harbor_local:Local"]
    command += [
        "--agent",
        "harness_plugin_harbor.agent:Agent",
        "--model",
        "deepseek/m",
        "--ak",
        f"flags=--base-url {server.url}",
    ]
    env |= {"DEEPSEEK_API_KEY": "sk-0123456789", "OPENAI_API_KEY": "sk-not-for-this-model"}
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    [result] = [json.loads(path.read_text()) for path in tmp_path.glob("jobs/*/*/result.json")] or [
        done.stdout + done.stderr
    ]
    assert (result["exception_info"], result["verifier_result"]["rewards"]) == (None, {"reward": 1})
    assert result["agent_result"]["n_output_tokens"] == 10 * len(server.requests)
    assert set(server.keys) == {"sk-0123456789"} and "user's `$HOME`" in json.dumps(server.requests[0])
    validate(next(tmp_path.glob("jobs/*/*/agent/trajectory.json")))


async def test_a_scripts_call_shows_what_its_approver_changed(make_harness, cli):
    pay = tool(lambda amount: "Paid.", name="pay", approval=True)
    replies = call("run_code", code="await pay(amount=400)"), "Done."
    lower = Decision(True, arguments={"amount": 150})
    await make_harness(*replies, tools=[pay], only=["code"], approver=lambda _: lower).run("Go", session="s")
    [step] = [step for step in json.loads(cli("trajectory", "s").stdout)["steps"] if step.get("llm_call_count") == 0]
    assert "It ran with amount=150" in step["observation"]["results"][0]["content"]
