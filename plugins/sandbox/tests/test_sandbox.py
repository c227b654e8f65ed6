import os
import shutil
import sys
from pathlib import Path

import pytest
from files_calls import commit_all, outcome, plant, shell, yes
from sandbox_checks import (
    check_a_job_takes_input,
    check_an_added_folder_is_guarded_like_the_workspace,
    check_builds_and_is_confined,
    check_cannot_change,
    check_cannot_read,
    reaches_loopback,
)
from shell_processes import HEARTBEAT, falls_silent, is_beating, job_in_another_process

from harness_core import Alert, ContextProvider, Decision, Harness, UsageError, hookimpl
from harness_core.testing import ScriptedModel, call

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is missing: run .ci/setup/sandbox.sh")
PLUGINS = ["approvals", "files", "sandbox", "shell"]
CONNECT = "echo hi > /dev/tcp/127.0.0.1/{port}"


@pytest.fixture
def make(make_harness):
    def make(plugins=(), **settings):
        return make_harness(only=PLUGINS, plugins=plugins, settings={"sandbox": {"auto": True, **settings}})

    return make


async def test_a_command_builds_unasked_and_writes_nowhere_else(make, workspace):
    async with make() as harness:
        await check_builds_and_is_confined(harness, workspace)
        assert (await shell(harness, "test -w /usr || test -w /etc || test -w / || echo none")).text == "none\n"
        assert "in a sandbox" in harness.agent.model.requests[0].system


async def test_keys_and_the_store_cannot_be_read(make, workspace, harness_home):
    keys = [Path.home() / ".ssh/id_rsa", Path.home() / "notes", harness_home / "x", workspace / "api/.env"]
    plant("/", dict.fromkeys(keys, "planted"))
    async with make() as harness:
        await check_cannot_read(harness, *keys)
        assert "planted" not in (await shell(harness, "grep -r lanted .")).text
    async with make(readable=["api/.env", workspace.parent.parent]) as harness:
        assert (await shell(harness, "p=api/.env; cat $p")).text == "planted"
        await check_cannot_read(harness, *keys[:3])


async def test_toolchains_on_the_path_work_and_open_nothing_else(make, workspace, monkeypatch):
    home = Path.home()
    plant(home, {"tools/bin/greet": "#!/bin/sh\necho hello", "tools/key": "planted", "private/key": "planted"})
    (home / "tools/bin/greet").chmod(0o755)
    (workspace / "bin").symlink_to(home / "private")
    monkeypatch.setenv("PATH", f"{workspace}/bin:{home}/tools/bin:{os.environ['PATH']}")
    async with make() as harness:
        assert (await shell(harness, "greet")).text == "hello\n"
        await check_cannot_read(harness, home / "tools/key", home / "private/key", workspace / "bin/key")


async def test_a_data_folder_in_the_workspace_is_hidden(make, workspace, monkeypatch):
    monkeypatch.setenv("HARNESS_HOME", str(workspace / "data"))
    plant(workspace, {"data/x": "planted"})
    async with make() as harness:
        await check_cannot_read(harness, workspace / "data/x")
        await check_cannot_change(harness, workspace / "data/x")


async def test_protected_paths_are_read_only_and_git_still_reads(make, workspace):
    plant(workspace, {"AGENTS.md": "a", "sub/AGENTS.md": "b", ".npmrc": "committed"})
    commit_all(workspace)
    async with make() as harness:
        await check_cannot_change(
            harness, *(workspace / p for p in (".git/hooks/update.sample", "AGENTS.md", "sub/AGENTS.md"))
        )
        assert (await shell(harness, "git status -sb -uno")).text == "## main\n"
        harness.agent.model.replies.extend([call("run_shell", command="p=CLAUDE.md; touch $p"), "Done."])
        alerts = [event.text async for event in harness.stream("Go.") if isinstance(event, Alert)]
        assert len(alerts) == 1 and "CLAUDE.md was renamed" in alerts[0]


async def test_there_is_no_network_unless_granted(make):
    async with make() as harness:
        assert not await reaches_loopback(harness, CONNECT)
    async with make(network=True) as harness:
        assert await reaches_loopback(harness, CONNECT)


async def test_tmp_is_private_to_the_session_and_lasts_between_commands(make):
    async with make() as harness:
        name = (await shell(harness, "mktemp")).text.strip()
        assert not Path(name).exists()
        assert outcome(await shell(harness, f"ls {name}")) == "ok"
        assert outcome(await shell(harness, f"ls {name}", session="other")) == "error"


async def test_readable_roots_are_readable_even_in_the_data_folder(make, harness_home):
    class Roots(ContextProvider):
        @hookimpl
        def harness_context_providers(self):
            return [self]

        async def instructions(self, run):
            run.readable_roots.append(harness_home / "skills")

    plant(harness_home, {"skills/a": "skill"})
    async with make([Roots()]) as harness:
        assert (await shell(harness, f"cat {harness_home}/skills/a")).text == "skill"
        await check_cannot_change(harness, harness_home / "skills/a")


async def test_danger_and_leaving_the_sandbox_are_confirmed(make, workspace):
    async with make() as harness:
        request = await shell(harness, "rm -rf build")
        assert request.kind == "confirm"
        await harness.resume("s", approve={request.id: Decision(True, scope="always")})
        assert outcome(await shell(harness, "rm -rf build", outside=True)) == "confirm"
        assert outcome(await shell(harness, "ls", outside=True)) == "confirm"
        harness.approver = yes
        await shell(harness, "touch ../outside", outside=True)
    assert (workspace.parent / "outside").exists()


async def test_without_auto_the_sandbox_still_asks(make_harness):
    async with make_harness(only=PLUGINS, settings={"shell": {"backend": "bubblewrap"}}) as harness:
        request = await shell(harness, "touch a")
    assert request.kind == "ask" and request.action.sandboxed


async def test_auto_never_falls_back_to_the_host_even_on_resume(make, make_harness, workspace, monkeypatch):
    async with make() as harness:
        await shell(harness, "true")
    with pytest.raises(UsageError, match="needs a sandbox"):
        make_harness(only=PLUGINS, settings={"sandbox": {"auto": True}, "shell": {"backend": "host"}})
    for folder, words in {workspace: "not installed", workspace.parent: "fails here .no namespaces"}.items():
        plant(folder, {"bin/bwrap": f"#!{sys.executable}\nraise SystemExit('no namespaces')"})
        (folder / "bin/bwrap").chmod(0o755)
        monkeypatch.setenv("PATH", str(folder / "bin"))
        with pytest.raises(UsageError, match=f"no working sandbox.*{words}"):
            await (await Harness.restore("s", model=ScriptedModel())).__aenter__()


async def test_the_home_folder_is_refused_as_a_workspace(make, workspace, monkeypatch):
    monkeypatch.setenv("HOME", str(workspace))
    with pytest.raises(UsageError, match="protect nothing"):
        await make().__aenter__()


async def test_a_time_out_and_a_killed_harness_end_everything(make, workspace):
    async with make() as harness:
        result = await shell(harness, f"setsid sh -c '{HEARTBEAT}' & sleep 30", timeout=1)
        assert result.details["timed_out"] and not await is_beating(workspace)
    with job_in_another_process(workspace, '{"only": ["shell", "sandbox"], "settings": {"sandbox": {"auto": true}}}'):
        assert await is_beating(workspace)
    assert await falls_silent(workspace)


@pytest.mark.parametrize("tty", [False, True])
async def test_a_job_takes_input(make, tty):
    async with make() as harness:
        await check_a_job_takes_input(harness, tty=tty)


async def test_ctrl_c_at_a_terminal_reaches_the_job_and_leaves_the_sandbox_standing(make, workspace):
    async with make() as harness:
        plant(workspace, {"job.sh": "trap 'echo caught' INT; echo ready > /dev/tty; sleep 30; read a; echo got $a"})
        await shell(harness, "exec sh job.sh", background=True, tty=True)
        said = [(await shell(harness, "send", job=1, input=keys)).text for keys in ("\x03", "more")]
    assert "caught" in "".join(said) and "got more" in "".join(said)


async def test_an_added_folder_is_guarded_like_the_workspace(make_harness, workspace):
    (added := workspace.parent / "added").mkdir()
    settings = {"sandbox": {"auto": True}, "files": {"extra_folders": [added]}}
    async with make_harness(only=PLUGINS, settings=settings) as harness:
        await check_an_added_folder_is_guarded_like_the_workspace(harness, workspace, added)
