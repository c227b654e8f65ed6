import asyncio
import re

import pytest
from files_calls import outcome, shell, use, yes
from shell_processes import HEARTBEAT, falls_silent, is_beating, job_in_another_process

from harness_core import Action, CallFinished, CallOutput, UsageError
from harness_core.testing import call
from harness_plugin_shell import stop_jobs
from harness_plugin_shell.command import Command
from harness_plugin_shell.output import Capture

KEY = "sk-test-0123456789abcdef"


@pytest.fixture
async def harness(make_harness, monkeypatch):
    monkeypatch.setenv("VENDOR_API_KEY", KEY)
    async with make_harness(only=["shell"], approver=yes) as harness:
        yield harness


async def test_a_command_asks_and_the_prompt_describes_the_system(make_harness, workspace):
    async with make_harness(only=["shell"]) as harness:
        request = await shell(harness, "touch a")
        assert f"Workspace: {workspace}\nShell: bash on " in harness.agent.model.requests[0].system
    assert (request.kind, request.action.command, request.action.directory) == ("ask", "touch a", str(workspace))
    assert not (workspace / "a").exists()


@pytest.mark.parametrize(
    ("command", "text", "code"),
    [
        ("echo out; echo err >&2", "out\nerr\n", 0),
        ("echo a; exit 3", "a\n[Exit code 3]", 3),
        ("cat", "(no output)", 0),
        (r"printf 'a\377\0'", "a\ufffd\0", 0),
        ("set -e; false; echo no", "[Exit code 1]", 1),
        ("exec echo replaced", "replaced\n", 0),
        ("trap 'echo bye' EXIT; echo $#", "0\nbye\n", 0),
        ("kill -9 $$", "[Exit code 137]", 137),
        ("cat <<E\n$((1+1))\nE", "2\n", 0),
        ("true & wait", "(no output)", 0),
    ],
)
async def test_output_and_exit_code(harness, command, text, code):
    result = await shell(harness, command)
    assert (result.text, result.details["exit_code"], result.status) == (text, code, "error" if code else "ok")


async def test_an_unclosed_quote_is_an_error_not_a_hang(harness):
    assert "line 1: unexpected EOF" in (await shell(harness, "echo 'a")).text


async def test_the_directory_lasts_for_the_session_and_stays_in_the_workspace(make_harness, workspace):
    async with make_harness(only=["shell"], approver=yes) as harness:
        await shell(harness, "mkdir 'a b' && cd 'a b' && exit 1")
    async with make_harness(only=["shell"], approver=yes) as harness:
        assert (await shell(harness, "pwd")).text == f"{workspace}/a b\n"
        assert (await shell(harness, "pwd", session="other")).text == f"{workspace}\n"
        assert "workspace again" in (await shell(harness, "cd /")).text
        assert (await shell(harness, "pwd; cd 'a b'")).text == f"{workspace}\n"
        (workspace / "a b").rmdir()
        assert "is gone" in (await shell(harness, "pwd")).text
        assert (await shell(harness, "pwd")).text == f"{workspace}\n"


async def test_no_command_that_was_meant_for_a_lost_directory_runs_in_another(harness, workspace):
    (workspace / "precious").touch()
    await shell(harness, "mkdir build && cd build")
    (workspace / "build").rmdir()
    harness.agent.model.replies += [[call("run_shell", command=each) for each in ("rm -f ./*", "ls; rm -f *")], "Done."]
    await harness.run("Clean up.", session="s")
    assert ["build is gone" in each.text for each in (await harness.log("s")).entries(CallFinished)[-2:]] == [True] * 2
    assert (await shell(harness, "ls")).text == "precious\n"


async def test_an_approval_does_not_follow_a_command_into_another_directory(make_harness, workspace):
    (workspace / "a").mkdir()
    calls = [call("run_shell", command=each) for each in ("cd a", "touch made")]
    async with make_harness(calls, "Done.", only=["shell"]) as harness:
        shown = (await harness.run("Go.", session="s")).pending
        [again] = (await harness.resume("s", approve=[request.id for request in shown])).pending
    assert [shown[1].action.directory, again.action.directory] == [str(workspace), str(workspace / "a")]
    assert not list(workspace.rglob("made"))


@pytest.mark.parametrize("command", [f"trap '' TERM; {HEARTBEAT}", f"timeout 30 sh -c '{HEARTBEAT}'; true"])
async def test_a_time_out_keeps_the_output_and_ends_every_process(harness, workspace, command):
    result = await shell(harness, f"echo begun; {command}", timeout=0.7)
    assert result.text.startswith("begun\n") and result.details == {"exit_code": 124, "timed_out": True}
    assert not await is_beating(workspace)


async def test_a_cancel_ends_the_command(make_harness, workspace):
    async with make_harness(
        call("run_shell", command=f"echo >beat; echo go; {HEARTBEAT}"), only=["shell"], approver=yes
    ) as harness:
        async for event in harness.stream("Go.", session="s"):
            if isinstance(event, CallOutput):
                await harness.cancel("s")
        assert event.result.stop == "cancelled" and not await is_beating(workspace)


@pytest.mark.parametrize("prefix", ["", "setsid "])
async def test_what_is_left_behind_becomes_a_job(harness, workspace, prefix):
    result = await shell(harness, f"touch beat; {prefix}sh -c '{HEARTBEAT}' & echo hi")
    assert result.text.startswith("hi\n") and "Job 1" in result.text and await is_beating(workspace)
    assert "stopped" in (await shell(harness, "stop", job=1)).text
    assert not await is_beating(workspace)


async def test_a_job_is_polled_without_asking(harness, workspace):
    started = await shell(harness, "echo one; until [ -e go ]; do sleep .05; done; echo two; exit 4", background=True)
    harness.approver = None
    running = await shell(harness, "wait", job=1, timeout=0.5)
    assert "one" in started.text + running.text and "still running" in running.text
    assert "no job 1" in (await shell(harness, "wait", job=1, session="other")).text
    (workspace / "go").touch()
    assert (await shell(harness, "wait", job=1)).text == "two\n[Job 1 has ended.]\n[Exit code 4]"


async def test_jobs_end_with_the_harness(make_harness, workspace):
    async with make_harness(only=["shell"], approver=yes, settings={"shell": {"max_jobs": 1}}) as harness:
        await shell(harness, HEARTBEAT, background=True)
        assert "Stop one first" in (await shell(harness, "true", background=True)).text
    assert not await is_beating(workspace)
    async with make_harness(only=["shell"]) as harness:
        assert "earlier harness process" in (await shell(harness, "wait", job=1)).text


async def test_jobs_end_when_the_harness_is_killed(workspace, harness_home):
    with job_in_another_process(workspace, '{"only": ["shell"]}') as process:
        assert await is_beating(workspace)
        process.kill()
    assert await falls_silent(workspace)
    assert await stop_jobs(harness_home, "held") == 0


async def test_another_process_can_stop_the_jobs_of_a_session(workspace, harness_home):
    with job_in_another_process(workspace, '{"only": ["shell"]}'):
        assert await stop_jobs(harness_home, "other") == 0
        assert await stop_jobs(harness_home, "held") == 1
        assert not await is_beating(workspace)


async def test_long_output_keeps_both_ends_and_stays_with_the_session(make_harness):
    async with make_harness(only=["shell", "files"], approver=yes) as harness:
        result = await shell(harness, "seq 3000000")
    assert result.text.startswith("1\n2\n") and "\n3000000\n[Cut: " in result.text and result.blob
    saved = re.search(r"are in (.*)\]", result.text)[1]
    async with make_harness(only=["shell", "files"]) as harness:
        assert "500000\t500000" in (await use(harness, "read_file", path=saved, line=500_000, limit=1)).text


async def test_host_secrets_stay_behind(make_harness, monkeypatch):
    for name, value in {
        "VENDOR_API_KEY": KEY,
        "ODD": "x1",
        "HTTPS_PROXY": "http://u:p@proxy.invalid",
        "WANTED": "1",
    }.items():
        monkeypatch.setenv(name, value)
    settings = {"shell": {"pass_env": ["WANT*"], "secret_env": {"DB": "db-password-1"}}}
    async with make_harness(only=["shell"], approver=yes, settings=settings) as harness:
        seen = dict(line.split("=", 1) for line in (await shell(harness, "env")).text.splitlines())
    assert not {"VENDOR_API_KEY", "ODD", "HTTPS_PROXY"} & set(seen)
    assert (seen["WANTED"], seen["DB"]) == ("1", "[secret]")


async def test_live_output_comes_early_and_masks_a_secret_written_in_halves(harness, workspace):
    command = f"echo first; printf {KEY[:9]}; until [ -e go ]; do sleep .05; done; echo {KEY[9:]}"
    harness.agent.model.replies.extend([call("run_shell", command=command), "Done."])
    shown = []
    async for event in harness.stream("Go."):
        if isinstance(event, CallOutput):
            shown.append(event.text)
            (workspace / "go").touch()
    assert shown == ["first\n", "[secret]\n"]


async def test_the_report_is_found_however_the_output_is_split():
    for size in range(1, 40):
        command = Command(Action(), capture := Capture(1000, str), {})
        mark = b"\0" + re.search(r"\\000(\w{16})", command.arguments[1])[1].encode()
        data = b"%b\0/\n\0\0A=1\0%b.a\0b%b3\0/dir\n\0\0A=2\0%b.late" % (mark, mark, mark, mark)
        for at in range(0, len(data), size):
            command.receive(data[at : at + size])
        assert await asyncio.wait_for(command.reported, 1) == (3, "/dir", False, {"A": "2"})
        assert command.fresh_environment == {"A": "1"}
        assert (await capture.take(1000, running=False)).head == "a\0blate"


async def test_the_deny_list_and_bad_arguments(make_harness):
    async with make_harness(only=["shell"], approver=yes, settings={"shell": {"deny": [r"\btouch\b"]}}) as harness:
        assert outcome(await shell(harness, "true; touch a")) == "denied"
        for arguments in [{"command": " "}, {"command": "x" * 200_000}, {"command": "ls", "job": 1}, {"run": "ls"}]:
            assert outcome(await use(harness, "run_shell", **arguments)) == "error"


def test_a_mistyped_back_end_is_an_error_not_the_host(make_harness):
    with pytest.raises(UsageError, match="back end 'dokcer'"):
        make_harness(only=["shell"], settings={"shell": {"backend": "dokcer"}})


@pytest.mark.parametrize("command", ["cd sub && exec true", "trap : EXIT; cd sub", "cd sub; sleep 30"])
async def test_a_cd_that_did_not_last_is_reported(harness, workspace, command):
    (workspace / "sub").mkdir()
    assert f"[The working directory is still {workspace}]" in (await shell(harness, command, timeout=0.5)).text
