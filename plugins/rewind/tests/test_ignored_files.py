import asyncio
import random
import sqlite3

import pytest
from files_calls import outcome, perform, plant, use, yes
from real_parts import wait_until
from rewind_sessions import Session, edit, picture, shell

from harness_core import Action, tool
from harness_core.testing import call
from harness_plugin_rewind.store import Snapshots


@pytest.mark.parametrize(
    "calls",
    [
        [call("read_file", path="data/rows.csv", limit=1), call("write_file", path="data/rows.csv", content="")],
        [edit("data/rows.csv", "1", "9"), edit(".env", "1", "2"), edit(".git/HEAD", "ref", "other")],
        [call("delete_file", path="data/rows.csv"), call("delete_file", path="data"), call("delete_file", path=".env")],
        [call("write_file", path="data/new/deep.csv", content="new")],
        [edit(".gitignore", "data/", "data/\nb.txt\nsrc"), edit("b.txt", "two", "2"), edit("src/c.py", "three", "3")],
        [edit("b.txt", "two", "2"), edit(".gitignore", "data/", "data/\nb.txt")],
        [edit(".gitignore", "data/", "data/\nb.txt\nsrc"), shell("rm b.txt; echo 3 > src/c.py; rm -r src/deep")],
        [shell("printf 'src\\nb.txt\\n' >> .gitignore; echo new | tee b.txt src/deep/d.py")],
        [shell("echo src >> .gitignore"), shell("rm -r src")],
        [shell("mkdir out; echo 1 > out/x"), shell("echo out >> .gitignore")],
        [shell("echo src >> .gitignore; rm src/c.py"), shell("echo made again > src/c.py")],
        [edit(".env", "1", "2"), shell("echo 3 >> .env")],
    ],
)
async def test_no_ignore_rule_stops_a_restore(session, workspace, calls):
    before = picture(workspace)
    await session.turn(*calls)
    after = picture(workspace)
    assert after != before
    await session.rewind()
    assert picture(workspace) == before
    await session.rewind("undo")
    assert picture(workspace) == after


async def test_a_rule_that_the_user_adds_does_not_stop_a_restore(session, workspace):
    await session.turn(shell("echo 1 | tee a.txt src/c.py"))
    (workspace / ".gitignore").write_text("*\n")
    await session.turn(shell("echo 2 | tee a.txt src/c.py"))
    await session.rewind("1")
    assert [(workspace / name).read_text() for name in ("a.txt", "src/c.py")] == ["one\n", "three"]


async def test_an_edit_of_an_ignored_file_is_restored_without_a_false_alarm(session):
    await session.turn(shell("true"), edit("data/rows.csv", "1", "9"), shell("true"))
    assert "Not restored" not in await session.rewind()


async def test_a_command_never_has_its_changes_to_git_rewound(session, workspace):
    await session.turn(edit(".git/HEAD", "ref", "edited"))
    await session.turn(shell("echo checked out > .git/HEAD"))
    await session.rewind()
    assert (workspace / ".git/HEAD").read_text() == "checked out\n"


async def test_an_ignored_file_that_one_session_edits_is_not_new_to_anothers_command(make, workspace):
    async with make() as first, make() as second:
        command = shell("touch started; until [ -e finish ]; do sleep 0.01; done")
        running = asyncio.create_task(Session(first).turn(command))
        await asyncio.to_thread(wait_until, (workspace / "started").exists)
        await Session(second, "other").turn(edit("data/rows.csv", "1", "9"), edit("b.txt", "two", "2"))
        (workspace / "finish").touch()
        await running
        await Session(first).rewind()
    assert [(workspace / name).read_text() for name in ("data/rows.csv", "b.txt")] == ["9,2", "2"]


async def test_a_programs_own_tool_has_the_folder_that_it_names_copied_whole(make, workspace):
    @tool(describe=lambda call: Action("write", [str(workspace / "data")]))
    def clear() -> None:
        """Empty the data folder."""
        (workspace / "data/rows.csv").unlink()

    before = picture(workspace)
    async with make(tools=[clear]) as harness:
        await Session(harness).turn(call("clear"))
        assert "not recorded" not in await Session(harness).rewind()
    assert picture(workspace) == before


@pytest.mark.parametrize("path", ["data/large.csv", "large.csv"])
@pytest.mark.parametrize("limit", ["max_file_mb", "max_snapshot_mb", "max_store_mb"])
async def test_a_change_that_cannot_be_copied_first_asks(make, workspace, path, limit):
    plant(workspace, {path: "first\n" + "row\n" * 100_000})
    async with make(approver=None, settings={"rewind": {limit: 0.2}}) as harness:
        assert outcome(await use(harness, "edit_file", path="b.txt", old="two", new="2")) == "ok"
        request = await use(harness, "edit_file", path=path, old="first", new="1")
        assert outcome(request) == "ask"
        assert f"rewind.{limit}" in request.reason
        harness.approver = yes
        assert outcome(await use(harness, "edit_file", path=path, old="first", new="1")) == "ok"
        assert f"rewind.{limit}" in await Session(harness).rewind()


async def test_with_a_damaged_store_an_edit_asks_and_a_new_file_does_not(make, harness_home):
    async with make() as harness:
        await Session(harness).turn(edit("b.txt", "two", "2"))
    [file] = harness_home.glob("rewind/*/snapshots.db")
    file.write_text("damaged" * 1000)
    async with make(approver=None) as harness:
        assert outcome(await use(harness, "write_file", path="new.txt", content="")) == "ok"
        assert outcome(await use(harness, "edit_file", path="b.txt", old="2", new="3")) == "ask"


async def test_a_copy_that_fails_after_the_call_was_judged_stops_it_and_the_next_try_asks(make, workspace, monkeypatch):
    def fail(*arguments, **options):
        raise sqlite3.OperationalError("disk I/O error")

    monkeypatch.setattr(Snapshots, "begin", fail)
    async with make(approver=None) as harness:
        results = await perform(harness, edit("b.txt", "two", "2"), edit("b.txt", "two", "2"))
    assert [outcome(result) for result in results] == ["error", "ask"]
    assert (workspace / "b.txt").read_text() == "two"


async def test_a_file_that_grew_too_large_to_copy_is_still_restored(make, workspace):
    before = picture(workspace)
    async with make(settings={"rewind": {"max_file_mb": 0.001}}) as harness:
        session = Session(harness)
        await session.turn(edit("b.txt", "two", "2" * 5000), shell("seq 5000 > a.txt"))
        after = picture(workspace)
        await session.rewind()
        assert picture(workspace) == before
        await session.rewind("undo")
    assert picture(workspace) == after


@pytest.mark.parametrize("limit", [{"max_files": 30}, {"max_snapshot_mb": 0.1}, {"max_store_mb": 0.1}])
async def test_what_a_command_destroyed_is_restored_though_it_also_passed_a_limit(make, workspace, limit):
    async with make(settings={"rewind": limit}) as harness:
        session = Session(harness)
        await session.turn(shell("rm b.txt; echo 3 > src/c.py; head -c 400000 /dev/urandom | split -b 10000"))
        await session.rewind()
    assert [(workspace / name).read_text() for name in ("b.txt", "src/c.py")] == ["two", "three"]


@pytest.mark.parametrize("command", ["echo 2 >> data/a/b/c.csv", "rm data/a/b/c.csv"])
async def test_a_change_deep_in_an_ignored_folder_is_named(session, workspace, command):
    plant(workspace, {"data/a/b/c.csv": "1"})
    await session.turn(shell(command))
    assert "data (ignored" in await session.rewind()


@pytest.mark.parametrize("seed", range(4))
async def test_random_turns_never_cost_a_file_that_was_in_view(session, workspace, seed):
    """Whatever is moved, deleted, ignored and edited, each such file comes back, and an undo is exact."""
    chance = random.Random(seed)
    names = ["a.txt", "b.txt", "src", "src/c.py", "src/deep", "src/deep/d.py", "empty", "new", "link"]
    forms = ["rm -rf {}", "echo {1} > {0}", "mv {} {}", "mkdir -p {}", "echo {} >> .gitignore", "ln -sfn {} {}"]
    in_view = {name: state for name, state in picture(workspace).items() if name in names and state[1] is not False}
    for _ in range(3):
        calls = [shell(chance.choice(forms).format(*chance.sample(names, 2))) for _ in range(4)]
        calls.insert(chance.randrange(4), call("delete_file", path=chance.choice(names)))
        await session.turn(*calls)
    after = picture(workspace)
    report = await session.rewind("1")
    missing = {name for name, _ in in_view.items() - picture(workspace).items()}
    assert all(f"{name} (a folder that still holds files)" in report for name in missing), report
    await session.rewind("undo")
    assert picture(workspace) == after


async def test_a_patch_that_also_writes_outside_the_workspace_copies_the_ignored_file(make, workspace):
    patch = "*** Begin Patch\n*** Update File: data/rows.csv\n-1,2\n+3,4\n*** Add File: $SCRATCH/a\n+a\n*** End Patch"
    async with make(settings={"files": {"patch_models": ["*"]}}) as harness:
        session = Session(harness)
        await session.turn(call("apply_patch", input=patch))
        assert (workspace / "data/rows.csv").read_text() == "3,4"
        await session.rewind()
    assert (workspace / "data/rows.csv").read_text() == "1,2"
