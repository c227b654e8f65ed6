import json
import os
import pty
import signal
import subprocess
import sys
import threading

import pytest
from real_parts import free_port, wait_until

from harness_core import Decision, File, Harness, Run, tool
from harness_core.frontend import SlashCommands
from harness_core.testing import ScriptedModel, call


def flags(server):
    return "--model", "m", "--base-url", server.url


def append(text):
    return call("run_shell", command=f"umask 022; echo {text} >> ledger")


def test_the_agent_fixes_a_project_across_two_processes(cli, workspace, tmp_path, scripted_server):
    (workspace / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    (workspace / "check.py").write_text("from calc import add\nopen('runs', 'a').write('x')\nassert add(1, 2) == 3\n")
    test = call("run_shell", command=f"{sys.executable} check.py && echo PASSED")
    edit = call("edit_file", path="calc.py", old="a - b", new="a + b")
    server = scripted_server(call("read_file", path="calc.py"), ["Fixing it.", edit, test], "It passes now.")

    stopped = cli("run", "Fix add", "--session", "fix", *flags(server))
    assert (stopped.returncode, stopped.stdout) == (3, "")
    assert "check.py && echo PASSED" in stopped.stderr
    assert "needs_approval" in cli("sessions").stdout
    assert "harness approve fix" in cli("show", "fix").stdout

    done = cli("approve", "fix", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "It passes now.\n")
    assert ((workspace / "runs").read_text(), server.rejected) == ("x", [])
    assert any("PASSED" in m["content"] for m in server.requests[-1]["messages"] if m["role"] == "tool")
    assert cli("approve", "fix").returncode == 2
    assert server.requests[2]["messages"][: len(server.requests[1]["messages"])] == server.requests[1]["messages"]


def test_deny_tells_the_model_why_and_yes_is_not_inherited(cli, workspace, scripted_server):
    server = scripted_server(append("a"), "Half.", append("b"), "Fine.")
    assert cli("run", "Go", "--session", "s", "--yes", "--max-steps", 1, *flags(server)).returncode == 4
    assert cli("resume", "s", "--max-steps", 9).returncode == 3
    denied = cli("deny", "s", "--reason", "Not today.")
    assert (denied.returncode, (workspace / "ledger").read_text()) == (0, "a\n")
    assert "Denied: run_shell" in denied.stderr
    assert "Not today." in json.dumps(server.requests[-1])


def test_with_several_pending_the_call_must_be_named(cli, workspace, scripted_server):
    server = scripted_server([append("a"), append("b")], "Done.")
    events = [
        json.loads(line) for line in cli("run", "Go", "--session", "s", "--json", *flags(server)).stdout.splitlines()
    ]
    _, second = [request["id"] for request in events[-1]["result"]["pending"]]
    assert cli("approve", "s").returncode == 2
    assert (cli("approve", "s", second).returncode, (workspace / "ledger").exists()) == (3, False)
    assert (cli("approve", "s", "--all").returncode, (workspace / "ledger").read_text()) == (0, "a\nb\n")


def test_a_question_is_answered_from_the_command_line(cli, scripted_server):
    server = scripted_server(call("ask_user", question="Which?", choices=["red", "blue"]), "Done.")
    assert cli("run", "Go", "--session", "s", "--yes-to-all", *flags(server)).returncode == 3
    assert cli("answer", "s", "ultramarine").returncode == 0
    assert "ultramarine" in json.dumps(server.requests[-1])


async def test_a_programs_tool_is_approved_here_and_run_there(cli, workspace, scripted_server):
    ran, server = [], scripted_server(call("deploy"), "Done.")
    deploy = tool(lambda: ran.append(1), name="deploy", approval=True)
    async with Harness("m", base_url=server.url, tools=[deploy], workspace=workspace) as harness:
        await harness.run("Go", session="s")
        recorded = cli("approve", "s")
        assert ("only in the program" in recorded.stderr, len(server.requests)) == (True, 1)
        assert ((await harness.resume("s")).stop, ran) == ("done", [1])


def test_piped_input_joins_the_task_and_escapes_do_not_reach_the_terminal(cli, scripted_server):
    server = scripted_server(["\x1b[2JHidden", call("run_shell", command="touch a\r\x1b[Kls")])
    stopped = cli("run", "Explain", "--session", "s", *flags(server), input="a log")
    assert "Explain\n\na log" in [message["content"] for message in server.requests[0]["messages"]]
    assert "\x1b" not in stopped.stderr + cli("show", "s").stdout
    assert r"touch a\r\x1b[Kls" in stopped.stderr


def test_at_a_terminal_it_asks_on_the_spot(workspace, scripted_server):
    server = scripted_server(append("a"), append("b"), "Done.")
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "harness_core", "run", "Go", *flags(server)]
    with subprocess.Popen(command, cwd=workspace, stdin=theirs, stdout=theirs, stderr=theirs) as child:
        for answer in (b"what?\n", b"y\n", b"n too much\n"):
            screen = b""
            while b"Allow?" not in screen:
                screen += os.read(ours, 4096)
            os.write(ours, answer)
    assert (child.returncode, (workspace / "ledger").read_text()) == (0, "a\n")
    assert "too much" in json.dumps(server.requests[-1])


@pytest.mark.parametrize("how", ["interrupt", "command"])
def test_a_running_session_can_be_shown_steered_and_cancelled(cli, workspace, scripted_server, how):
    release = threading.Event()
    server = scripted_server(lambda body: release.wait(60) and "Late.", "Done.")
    command = [sys.executable, "-m", "harness_core", "run", "Wait", "--session", "s", *flags(server)]
    with subprocess.Popen(command, cwd=workspace, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as child:
        wait_until(lambda: server.requests)
        assert "Session s: running" in cli("show", "s").stdout
        assert "busy" in cli("resume", "s").stderr
        assert cli("steer", "s", "Hurry up").returncode == 0
        child.send_signal(signal.SIGINT) if how == "interrupt" else cli("cancel", "s")
        assert (b"Traceback" in child.stderr.read(), child.wait()) == (False, 130)
    release.set()
    assert cli("resume", "s").stdout == "Done.\n"
    assert "Hurry up" in json.dumps(server.requests[-1])


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("run Go --model nonesuch", 2, "Unknown model 'nonesuch'"),
        ("run Go --model m --base-url {refusing}", 1, "401"),
        ("run Go --model m --base-url {closed} --disable retry", 1, "127.0.0.1"),
        ("run Go --model m --base-url {refusing} --disable shel", 2, "Did you mean 'shell'"),
        ("run Go --model m --base-url {refusing} --disable xyzzy", 2, "No plugin 'xyzzy'"),
        ("run Go --model m --set shell.timeot=1", 2, "Did you mean 'shell.timeout'"),
        ("run Go --model m --max-steps many", 2, "max_steps"),
        ("run Go --workspace missing", 2, "not a folder"),
        ("run Go --image missing.png", 2, "missing.png"),
        ("run", 2, "Give a task"),
        ("run Go --disable cli", 2, "`cli` plugin"),
        ("view s --disable viewer", 2, "needs the `viewer` plugin, which is off: disabled"),
        ("resume lost", 2, "no session 'lost'"),
        ("show lost", 2, "no session 'lost'"),
    ],
)
def test_bad_input_gets_one_clear_message(cli, scripted_server, arguments, status, message):
    urls = {"refusing": scripted_server(then=401).url, "closed": f"http://127.0.0.1:{free_port()}/v1"}
    failed = cli(*arguments.format(**urls).split(), env={"HARNESS_API_KEY": "sk-not-to-be-seen"})
    assert (failed.returncode, failed.stdout) == (status, "")
    assert message in failed.stderr
    assert "Traceback" not in failed.stderr
    assert "sk-not" not in failed.stderr


def test_similar_commands_are_approved_together(cli, workspace, scripted_server):
    server = scripted_server(append("a"), call("run_shell", command="umask 077; echo b >> ledger"), "Done.")
    stopped = cli("run", "Go", "--session", "s", *flags(server))
    assert "Similar commands are `umask ...`" in stopped.stderr and "--scope session --similar" in stopped.stderr
    assert cli("approve", "s", "--scope", "session", "--similar").returncode == 0
    assert (workspace / "ledger").read_text() == "a\nb\n"


def test_an_unattended_run_goes_on_and_lists_what_was_refused(cli, scripted_server):
    server = scripted_server(call("run_shell", command="git push --force"), "Not pushed.")
    done = cli("run", "Go", "--unattended", "--set", "shell.backend=host", *flags(server))
    assert (done.returncode, done.stdout) == (0, "Not pushed.\n")
    assert "Denied: run_shell git push --force\n  It overwrites or deletes history" in done.stderr
    assert "ask_user" not in [each["function"]["name"] for each in server.requests[0]["tools"]]


async def test_approving_says_when_only_the_program_has_the_model(cli):
    deploy = tool(lambda: "Deployed.", name="deploy", approval=True)
    async with Harness(ScriptedModel(call("deploy"), "Done."), tools=[deploy]) as harness:
        await harness.run("Go", session="s")
        recorded = cli("approve", "s")
        assert (recorded.returncode, "from the program that started it" in recorded.stderr) == (0, True)
        assert (await harness.resume("s")).stop == "done"


async def test_a_call_is_reported_as_its_approver_changed_it(cli, workspace, scripted_server):
    server = scripted_server(call("write_file", path="AGENTS.md", content="a"), "Done.")
    assert cli("run", "Go", "--session", "s", *flags(server)).returncode == 3
    async with Harness(workspace=workspace) as harness:
        [request] = await harness.pending("s")
        await harness.decide("s", approve={request.id: Decision(True, arguments={"path": "b.md"}, by="Ada")})
    assert "→ write_file b.md" in cli("resume", "s").stderr
    decided = 'Ada approved write_file, changed to path="b.md".'
    assert decided in cli("show", "s").stdout
    assert cli("run", "/export s.md", "--session", "s").returncode == 0
    assert decided in (workspace / "s.md").read_text()


async def test_show_and_export_cover_attachments_inner_calls_and_having_no_workspace(cli, tmp_path):
    @tool(effect="session", idempotent=True)
    async def outer(run: Run) -> None:
        await run.call_tool("inner", {"text": "bolts"})

    inner = tool(lambda text: "Counted.", name="inner", effect="read")
    async with Harness(ScriptedModel(call("outer"), "Done."), tools=[outer, inner]) as harness:
        await harness.run([File(b"Bolts.", "text/plain", "stock.txt")], session="s")
        await SlashCommands(harness, []).call("s", "export", str(tmp_path / "s.md"))
    exported = (tmp_path / "s.md").read_text()
    assert "[stock.txt]" in exported and "→ inner bolts" in exported
    assert "(A model given in code, with no workspace)" in cli("show", "s").stdout
