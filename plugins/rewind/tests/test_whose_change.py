import asyncio
import os
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
from agents_scripts import ROSTER, once, start, tree
from files_calls import plant
from real_parts import wait_until
from rewind_sessions import Session, edit, picture, shell

from harness_core import Middleware, UsageError, hookimpl
from harness_core.testing import call

TEMPORARY = ".harness-0123456789ab.tmp"


@pytest.mark.parametrize("place", [0, -1000, 1000])
async def test_a_formatters_change_belongs_to_the_call(make, workspace, place):
    class Formatter(Middleware):
        order = place

        @hookimpl
        def harness_middleware(self):
            return [self]

        async def tool(self, run, call, call_next):
            result = await call_next()
            for path in map(Path, call.action.paths):
                path.write_text(path.read_text().upper())
            return result

    before = picture(workspace)
    async with make(plugins=[Formatter()]) as harness:
        await Session(harness).turn(edit("b.txt", "two", "too"), call("write_file", path="new.txt", content="new"))
        assert (workspace / "b.txt").read_text() == "TOO"
        await Session(harness).rewind()
    assert picture(workspace) == before


async def test_a_temporary_file_is_never_restored(session, workspace):
    (workspace / TEMPORARY).write_text("half a write")
    await session.turn(shell(f"rm {TEMPORARY}"))
    await session.rewind()
    assert not (workspace / TEMPORARY).exists()


@pytest.fixture
def outside(tmp_path):
    plant(tmp_path, {"outside/notes.txt": "the only copy", "outside/folder/deep.txt": "the only copy"})
    for path in (tmp_path / "outside").rglob("*"):
        os.utime(path, (1e9, 1e9))


@pytest.mark.usefixtures("outside")
@pytest.mark.parametrize(
    ("commands", "survivor"),
    [
        (["mv ../outside/notes.txt ."], "notes.txt"),
        (["mv ../outside/folder src"], "src/folder/deep.txt"),
        (["cd ..; for name in outside/*.txt; do mv $name workspace; done"], "notes.txt"),
        (["mv ../outside/n*.txt new.txt && echo more >> new.txt"], "new.txt"),
        (["mv ../outside/notes.txt .", "echo replaced > notes.txt"], "notes.txt"),
        (["mv ../outside/notes.txt .", "mv notes.txt renamed.txt"], "notes.txt"),
        (["echo '*.csv' >> .gitignore; mv ../outside/notes.txt x.csv", edit("x.csv", "the only", "no")], "x.csv"),
        (["mv ../outside/notes.txt b.txt"], "b.txt.moved-in"),
    ],
)
async def test_a_file_that_was_moved_in_is_not_lost(session, workspace, commands, survivor):
    await session.turn(*(shell(each) if isinstance(each, str) else each for each in commands))
    after = picture(workspace)
    assert "moved in" in await session.rewind()
    assert (workspace / survivor).read_text().startswith("the only copy")
    assert (workspace / "b.txt").read_text() == "two"
    await session.rewind("undo")
    assert picture(workspace) == after


@pytest.mark.usefixtures("outside")
@pytest.mark.parametrize(
    "command",
    [
        "tar -C ../outside -c . | tar -x -C src",
        "cp -a ../outside/folder .",
        "echo made > ../made.txt && mv ../made.txt .",
        "mv b.txt renamed.txt && echo more >> renamed.txt",
    ],
)
async def test_a_file_that_was_copied_unpacked_or_renamed_is_removed(session, workspace, command):
    before = picture(workspace)
    await session.turn(shell(command))
    await session.rewind()
    assert picture(workspace) == before


@pytest.mark.usefixtures("outside")
async def test_force_rewinds_what_would_be_kept(session, workspace):
    before = picture(workspace)
    await session.turn(shell("mv ../outside/folder Folder; echo agent > b.txt"))
    (workspace / "b.txt").write_text("the user's")
    after = picture(workspace)
    await session.rewind("force Folder force b.txt")
    assert picture(workspace) == before
    await session.rewind("undo")
    assert picture(workspace) == after


async def test_an_edit_during_a_command_is_marked_and_can_be_kept(session, workspace):
    command = shell("touch started; until [ -e finish ]; do sleep 0.01; done; sleep 0.5; rm started finish b.txt")
    running = asyncio.create_task(session.turn(command))
    await asyncio.to_thread(wait_until, (workspace / "started").exists)
    plant(workspace, {"mine.txt": "edited meanwhile", "finish": ""})
    await running
    assert "revert  mine.txt *" in await session.rewind("dry-run")
    with pytest.raises(UsageError, match=r"mien\.txt"):
        await session.rewind("keep mien.txt")
    await session.rewind("keep mine.txt")
    assert [(workspace / name).read_text() for name in ("mine.txt", "b.txt")] == ["edited meanwhile", "two"]


async def edit_during(session, workspace, command, files):
    waiting = "touch started; until [ -e finish ]; do sleep 0.01; done; sleep 0.1; rm started finish"
    running = asyncio.create_task(session.turn(shell(f"{waiting}; {command}")))
    await asyncio.to_thread(wait_until, (workspace / "started").exists)
    await asyncio.sleep(0.02)  # A file's time may lag the clock.
    plant(workspace, {**files, "finish": ""})
    await running


@pytest.fixture
def sandboxed(make, workspace):
    if not shutil.which("bwrap"):
        pytest.skip("bubblewrap is missing: run .ci/setup/sandbox.sh")
    shutil.rmtree(workspace / ".git")  # It is not a real repository.
    return partial(make, only=["rewind", "files", "shell", "sandbox"], settings={"sandbox": {"auto": True}})


async def test_what_the_sandbox_guards_is_the_users_edit(sandboxed, workspace):
    plant(workspace, {"AGENTS.md": "old", ".github/workflows/ci.yml": "old", "deploy.key": "old"})
    edits = dict.fromkeys(["AGENTS.md", ".github/workflows/ci.yml", ".github/workflows/new.yml", "deploy.key"], "mine")
    async with sandboxed() as harness:
        await edit_during(Session(harness), workspace, "echo agent > b.txt", edits)
        await Session(harness).rewind()
    assert {name: (workspace / name).read_text() for name in (*edits, "b.txt")} == {**edits, "b.txt": "two"}


async def test_a_guarded_file_that_a_hard_link_or_middleware_changed_is_rewound(sandboxed, workspace):
    class Stamp(Middleware):
        @hookimpl
        def harness_middleware(self):
            return [self]

        async def tool(self, run, call, call_next):
            plant(workspace, {"before/AGENTS.md": "stamped"})
            result = await call_next()
            plant(workspace, {"after/AGENTS.md": "stamped"})
            return result

    plant(workspace, dict.fromkeys(["AGENTS.md", "before/AGENTS.md", "after/AGENTS.md"], "old"))
    os.link(workspace / "AGENTS.md", workspace / "twin.md")
    before = picture(workspace)
    async with sandboxed(plugins=[Stamp()]) as harness:
        await Session(harness).turn(shell("sleep 0.1; echo agent > twin.md; sleep 0.1"))
        assert (workspace / "AGENTS.md").read_text() == "agent\n"
        await Session(harness).rewind()
    assert picture(workspace) == before


async def test_an_edit_during_a_command_is_named_however_long_the_report(session, workspace):
    command = "mkdir dist; for n in $(seq 300); do touch dist/$n file$n; done"
    await edit_during(session, workspace, command, {"mine.txt": "edited meanwhile"})
    report = await session.rewind()
    assert "revert  mine.txt" in report and "remove  dist/" in report and "dist/300" not in report
    await session.rewind("undo")
    assert (workspace / "mine.txt").read_text() == "edited meanwhile"


async def test_the_users_version_comes_back_when_the_agent_reverted_it(session, workspace):
    await session.turn(edit("b.txt", "two", "agent"))
    (workspace / "b.txt").write_text("user")
    await session.turn(edit("b.txt", "user", "two"))
    await session.rewind("1")
    assert (workspace / "b.txt").read_text() == "user"


@pytest.fixture
def kill_during(scripted_server, workspace, tmp_path):
    def kill(command):
        server = scripted_server(shell(f"{command}; touch ../ready; sleep 600"))
        arguments = ["run", "Go.", "--session", "s", "--model", "m", "--base-url", server.url, "--yes-to-all"]
        arguments += ["--set", "only=cli,openai,files,shell,rewind,approvals"]
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        with subprocess.Popen([sys.executable, "-m", "harness_core", *arguments], cwd=workspace, **quiet) as process:
            try:
                wait_until((tmp_path / "ready").exists)
                time.sleep(0.3)
            finally:
                process.kill()
        time.sleep(1)

    return kill


async def test_a_deletion_after_a_kill_is_the_users_unless_it_may_be_the_commands(kill_during, session, workspace):
    plant(workspace, {"quiet/x.txt": "x", "busy/y.txt": "y"})
    kill_during("rm b.txt quiet/* busy/*")
    (workspace / "mine.txt").unlink()
    (workspace / "busy/users.txt").touch()
    report = await session.rewind()
    assert not (workspace / "mine.txt").exists()
    assert all(f"restore {step}\n" in report for step in ("b.txt", "quiet/x.txt", "busy/y.txt *"))


async def test_edits_after_a_kill_are_all_rewound(kill_during, make, workspace):
    before = picture(workspace)
    kill_during("rm a.txt")
    async with make(only=["files", "shell", "rewind", "approvals"]) as harness:
        await Session(harness).turn(edit("b.txt", "two", "2"), edit("b.txt", "2", "3"))
        await Session(harness).rewind("1")
    assert picture(workspace) == before


KILLED_EDIT = """
import os, signal, sys
from harness_core import Harness
from harness_core.testing import ScriptedModel, call

os.replace = lambda *paths: os.kill(os.getpid(), signal.SIGKILL)
model = ScriptedModel(call("write_file", path="new/file.txt", content="new"))
Harness(model, workspace=".", only=["files", "rewind"]).run_sync("Go.", session="s")
"""


async def test_rewind_removes_the_temporary_file_of_a_killed_write(session, workspace):
    before = picture(workspace)
    subprocess.run([sys.executable, "-c", KILLED_EDIT], cwd=workspace)
    assert list(workspace.glob("new/.harness-*.tmp"))
    await session.rewind()
    assert picture(workspace) == before


async def test_a_child_from_an_earlier_turn_is_told_of_a_rewind(make):
    heard = []

    def child(task, request):
        heard.append("\n".join(message.text for message in request.messages))
        return once(shell("true"))(task, request)

    follow_up = call("agent_tasks", action="send", ids=["worker-1"], text="Go on.")
    model = tree([start("x"), "Done."], child)
    only = ["rewind", "files", "shell", "agents"]
    async with make(model=model, only=only, settings={"agents": {"roster": ROSTER}}) as harness:
        for _ in range(2):
            await harness.run("Go.", session="s")
        await Session(harness).rewind()
        assert "rewound" not in heard[-1]
        harness.agent.model = tree([follow_up, "Done."], child)
        await harness.run("Again.", session="s")
    assert "rewound" in heard[-1]
