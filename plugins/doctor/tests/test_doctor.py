import json
import sys
from pathlib import Path

import pytest

from harness_core import Completion, Reasoning, ToolCall
from harness_core.testing import ScriptedServer
from harness_plugin_doctor.machine import data_folder

CHECKS = """
from harness_core import hookimpl


async def cluster(run):
    return [{"name": "cluster", "detail": run.session, "status": "warn", "advice": "Log in."}]


def broken(run):
    raise OSError("no route")


@hookimpl(optionalhook=True)
def harness_doctor_checks():
    return [{"name": "region", "detail": "north\\x1b[2J"}, broken, cluster]
"""


@pytest.fixture
def doctor(cli):
    def run(*flags, only="cli,doctor,openai,anthropic,retry", env=None):
        done = cli("doctor", "--json", "--set", f"only={only}", *flags, env=env)
        assert done.stdout, done.stderr
        return done, {row["name"]: row for row in json.loads(done.stdout)}

    return run


def capable(body):
    last = body["messages"][-1]
    if last["role"] == "tool" or "Say OK" in str(last):
        return "OK"
    calls = [ToolCall("get_weather", json.dumps({"city": city})) for city in ("Paris", "Tokyo")]
    return Completion([Reasoning("Hmm."), *calls]) if body.get("tools") else "Green."


def test_it_says_what_it_will_spend_and_keeps_to_that(doctor, cli):
    with ScriptedServer(then=capable) as server:
        done, found = doctor("--model", "gpt-4.1", "--base-url", server.url)
    assert done.returncode == 0
    assert {found[name]["status"] for name in ("reply", "tool call", "parallel calls", "image", "thinking")} == {"ok"}
    assert found["cache"]["status"] == "warn"
    assert "Up to 9 requests will go to gpt-4.1" in done.stderr
    assert "That is about $0.0" in done.stderr
    assert len(server.requests) == 9
    assert len(json.dumps(server.requests)) / 4 < 14_000
    assert "doctor" not in cli("sessions").stdout


def test_a_server_that_leaves_calls_as_text_fails_with_the_option_that_mends_it(doctor):
    with ScriptedServer(then='<tool_call>{"name": "get_weather"}</tool_call>') as server:
        done, found = doctor("--model", "m", "--base-url", server.url)
    assert (done.returncode, found["tool call"]["status"]) == (1, "fail")
    assert "--jinja" in found["tool call"]["advice"]
    assert "--context-window" in found["window"]["advice"]


def test_an_option_that_runs_would_do_without_is_a_warning(doctor):
    refusal = b'data: {"error": {"code": 400, "message": "Unknown field stream_options"}}\n\n'
    with ScriptedServer(refusal, then=capable) as server:
        done, found = doctor("--model", "m", "--base-url", server.url)
    assert (done.returncode, found["reply"]["status"], found["option"]["status"]) == (0, "ok", "warn")


def test_a_model_that_does_not_answer_gets_one_request_and_its_key_is_not_shown(doctor):
    key = "sk-doctor-0123456789abcdef"
    echo = b"data: %b\n\n" % json.dumps({"error": {"message": f"busy, {key}"}}).encode()
    with ScriptedServer(then=echo) as server:
        flags = "--model", "m", "--base-url", server.url, "--fallback", "other"
        done, found = doctor(*flags, env={"HARNESS_API_KEY": key})
    assert (done.returncode, len(server.requests), found["reply"]["status"]) == (1, 1, "fail")
    assert key not in done.stdout + done.stderr


def test_offline_it_sends_nothing_and_checks_the_machine(doctor, workspace):
    servers = {"mcpServers": {"gone": {"command": sys.executable, "args": ["-c", "pass"]}}}
    (workspace / "servers.json").write_text(json.dumps(servers))
    with ScriptedServer() as server:
        flags = "--offline", "--model", "m", "--base-url", server.url, "--set", "mcp.files=servers.json"
        done, found = doctor(
            *flags, only="cli,doctor,openai,mcp,shell,sandbox,files", env={"HARNESS_HOME": str(Path.home() / "data")}
        )
    assert (server.requests, done.returncode, found["gone"]["status"]) == ([], 1, "fail")
    assert found["data folder"]["detail"].startswith("~/data, ")
    assert found["--auto"]["status"] in ("ok", "warn")


def test_a_data_folder_that_cannot_be_made_is_a_finding(workspace):
    (workspace / "file").write_text("")
    found = data_folder(workspace / "file/data")
    assert (found.status, "HARNESS_HOME" in found.advice) == ("fail", True)


def test_plugins_add_findings_and_checks_and_one_that_raises_stops_no_other(cli, workspace):
    (workspace / ".harness/plugins").mkdir(parents=True)
    (workspace / ".harness/plugins/ops.py").write_text(CHECKS)
    cli("trust")
    shown = cli("doctor", "--offline").stdout
    assert "\nops\n        region: north" in shown
    assert "\x1b" not in shown
    assert "  fail  broken: " in shown
    assert "  warn  cluster: doctor\n        Log in.\n" in shown


@pytest.mark.parametrize("protocol", ["chat", "responses", "messages"])
def test_it_runs_against_llama_cpp(doctor, llama, protocol):
    model = ["anthropic:smol"] if protocol == "messages" else ["llamacpp:smol", "--set", f"openai.protocol={protocol}"]
    _, found = doctor(
        "--model", *model, "--base-url", llama, "--set", "max_output_tokens=32", "--context-window", "800"
    )
    assert protocol in found["model"]["detail"]
    assert [found[name]["status"] for name in ("reply", "tool call", "cache")] == ["ok"] * 3, found
    assert found["image"]["status"] == "warn"
