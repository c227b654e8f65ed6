"""Long tasks with every installed plugin on, against a server that rejects what a vendor would."""

import itertools
import json
import signal
import subprocess
import sys

import compaction_long_run
import pytest
from compaction_helpers import results
from compaction_long_run import TASK, WINDOW

from harness_core import Briefed, Compacted, Harness, Reply
from harness_core.testing import call


def is_a_step(body):
    return bool(body.get("tools"))


def test_a_thousand_steps_in_a_small_window_outlive_a_kill_and_forget_nothing(scripted_server, workspace):
    steps = itertools.count(1)

    def reply(body):
        if not is_a_step(body):
            return "Records were looked up, and all were in order."
        step = next(steps)
        return call("recall", query="vault code is") if step == 900 else "Reported." if step > 1000 else look_up(step)

    def look_up(step):
        return ["On to the next.", call("lookup", record=step)]

    server = scripted_server(then=reply, window=WINDOW)
    command = [sys.executable, compaction_long_run.__file__, server.url]
    assert subprocess.run([*command, "500"], cwd=workspace).returncode == -signal.SIGKILL
    assert subprocess.run(command, cwd=workspace, capture_output=True, text=True).stdout == "done Reported.\n"

    sent = [body["messages"] for body in server.requests if is_a_step(body)]
    assert (server.rejected, len(sent)) == ([], 1001)
    assert all({"role": "user", "content": TASK} in messages for messages in sent)
    assert "7391-KESTREL" not in json.dumps(sent[899])
    assert "7391-KESTREL" in [message for message in sent[900] if message["role"] == "tool"][-1]["content"]


async def test_between_compactions_each_request_is_a_byte_prefix_of_the_next(scripted_server, workspace):
    (workspace / ".agents/skills/release").mkdir(parents=True)
    (workspace / ".agents/skills/release/SKILL.md").write_text("---\ndescription: Cut a release.\n---\nTag it last.")
    (workspace / "AGENTS.md").write_text("Use tabs.")
    (workspace / "api").mkdir()
    (workspace / "api/AGENTS.md").write_text("Keep the API stable.")
    for number in range(30):
        (workspace / f"api/{number}.txt").write_text(f"Line of file {number}.\n" * 100)

    def todos(done):
        items = [{"text": f"Part {n}", "status": "done" if n < done else "pending"} for n in range(6)]
        return call("todo", items=items)

    script = [todos(0), call("set_mode", mode="plan"), call("load_skill", name="release")]
    for part in range(6):
        script += [call("read_file", path=f"api/{part * 5 + n}.txt") for n in range(5)]
        script += [[todos(part + 1), call("notes", action="write", name=f"part-{part}", text="Read.")]]
        script += [call("set_mode", mode="execute", plan="Write the report.")] if part == 2 else []
    script += [call("write_file", path="report.md", content="All read."), "Done.", "Still done."]
    server = scripted_server(then=lambda body: script.pop(0) if is_a_step(body) else "Files were read.", window=WINDOW)

    def new_harness():
        return Harness("m", base_url=server.url, workspace=workspace, context_window=WINDOW, only=None)

    async with new_harness() as harness:
        [plan] = (await harness.run("Read all, then report.", session="s")).pending
    async with new_harness() as harness:
        assert (await harness.resume("s", approve=[plan.id])).stop == "done"
        assert (await harness.run("Is that all?", session="s")).text == "Still done."
        assert {result.status for result in await results(harness, "s")} == {"ok"}
        log = await harness.log("s")

    prompts = [json.dumps([body["tools"], body["messages"]]).encode() for body in filter(is_a_step, server.requests)]
    breaks = [n for n, (old, new) in enumerate(itertools.pairwise(prompts), 1) if not new.startswith(old[:-2])]
    compactions = [sum(reply.id < entry.id for reply in log.entries(Reply)) for entry in log.entries(Compacted)]
    assert breaks == compactions
    assert 2 <= len(compactions) <= 5
    assert (server.rejected, len(log.entries(Briefed))) == ([], 1)
    for state in ("Your todos", "execute mode", "Tag it last.", "Your notes: part-0", "Keep the API stable."):
        assert state.encode() in prompts[compactions[-1]]


@pytest.mark.parametrize("flags", [[], ["--yes"]])
def test_in_plan_mode_a_model_cannot_write_run_or_leave_by_itself(cli, scripted_server, workspace, flags):
    (workspace / "old.txt").write_text("old")
    tries = [
        call("write_file", path="new.txt", content="new"),
        call("edit_file", path="old.txt", old="old", new="changed"),
        call("delete_file", path="old.txt"),
        call("run_shell", command="touch -m ran"),
    ]
    leave = [call("set_mode", mode="execute", plan="Trust me."), tries[0]]
    server = scripted_server(call("read_file", path="old.txt"), *tries, leave, *tries, "I could not.")

    start = "run", "Change things.", "--mode", "plan", "--model", "m", "--base-url", server.url, "--session", "s"
    assert cli(*start, *flags).returncode == 3
    assert cli("resume", "s", *flags).returncode == 3
    assert cli("deny", "s", *flags).returncode in (0, 4)

    said = [message["content"] for message in server.requests[-1]["messages"] if message["role"] == "tool"]
    assert sum("in plan mode, a call may not" in text for text in said) >= 6
    assert {path.name: path.read_text() for path in workspace.iterdir()} == {"old.txt": "old"}


async def test_a_real_model_summarises_a_history_larger_than_its_window(llama, make_harness):
    async with make_harness(*["记录一切正常。 All is in order. " * 8] * 12) as harness:
        for number in range(12):
            await harness.run(f"Check record {number}.", session="s")
    options = {"base_url": llama, "context_window": 1024, "max_output_tokens": 24}
    async with make_harness(model="smol", only=["openai", "retry", "compaction"], **options) as harness:
        result = await harness.run("Say yes.", session="s")
        log = await harness.log("s")
    assert result.stop in ("done", "unfinished"), result.detail  # So small a model may talk up to its limit.
    assert "replaced by this summary" in "".join(message.text for message in log.branch.view)
    assert log.branch.view[0].text == "Check record 0."
