import asyncio
import os
import stat
import subprocess
import sys
import time

import pytest
from agents_scripts import ROSTER, once, start, tree
from real_parts import wait_until
from rewind_sessions import Session, picture, shell

from harness_core import SessionBusy, UsageError
from harness_core.testing import call
from harness_plugin_rewind import Unrecorded


async def test_tools_and_commands_are_undone_byte_for_byte_and_the_users_edit_is_kept(session, workspace):
    def user_edits(request):
        (workspace / "mine.txt").write_text("edited between two calls")
        return shell("mv b.txt moved.txt; rm -r src/deep empty; chmod +x src/c.py; ln -sf mine.txt link")

    before = picture(workspace)
    await session.turn(
        call("edit_file", path="a.txt", old="one", new="1"),
        call("write_file", path="new/folder/e.txt", content="five"),
        user_edits,
        shell("head -c 5000 /dev/urandom > generated.bin; touch $'odd\\n\\xff'; chmod 500 src"),
        call("delete_file", path="a.txt"),
    )
    after = picture(workspace)
    assert "would go back" in await session.rewind("dry-run") and picture(workspace) == after

    report = await session.rewind()
    assert picture(workspace) == before | {"mine.txt": after["mine.txt"]} != before
    assert all(line in report for line in ("restore a.txt", "remove  generated.bin", "revert  src/c.py", "odd\\n"))
    assert await session.prompts() == 0

    await session.rewind("undo")
    assert (picture(workspace), await session.prompts()) == (after, 1)


async def test_any_turn_can_be_reached_and_rewinds_are_undone_in_order(session, workspace):
    pictures = [picture(workspace)]
    for command in ("echo 1 > a.txt", "rm -r src; echo 2 > src", "rm src; ln -s empty src; echo 3 > a.txt"):
        await session.turn(shell(command))
        pictures.append(picture(workspace))
    for argument, turns in (("3", 2), ("1", 0), ("undo", 2), ("undo", 3), ("2", 1)):
        await session.rewind(argument)
        assert (picture(workspace), await session.prompts()) == (pictures[turns], turns), argument
    await session.turn(shell("echo another way > b.txt"))
    another = picture(workspace)
    for expected in (pictures[3], another):
        await session.rewind("undo")
        assert picture(workspace) == expected


async def test_a_file_that_the_user_has_changed_is_reported_and_not_overwritten(session, workspace):
    await session.turn(shell("echo agent | tee a.txt b.txt; mkdir made; touch made/x"))
    (workspace / "a.txt").write_text("user, since")
    (workspace / "b.txt").write_text("user, between")
    (workspace / "made/users").touch()
    await session.turn(shell("echo agent again > b.txt"))
    report = await session.rewind("1")
    assert [(workspace / name).read_text() for name in ("a.txt", "b.txt")] == ["user, since", "user, between"]
    assert os.listdir(workspace / "made") == ["users"]
    assert all(f"  {name} (" in report.partition("Kept")[2] for name in ("a.txt", "b.txt", "made"))


async def test_what_cannot_be_restored_is_named_and_left_alone(make, workspace):
    (workspace / "big.bin").write_bytes(bytes(5000))
    async with make(settings={"rewind": {"max_file_mb": 0.001}}) as harness:
        session = Session(harness)
        await session.turn(shell("echo 2 >> .env; echo x >> big.bin; echo other > .git/HEAD; echo 3 >> data/rows.csv"))
        after = picture(workspace)
        report = await session.rewind()
    assert picture(workspace) == after
    assert all(words in report for words in (".env (ignored", "big.bin (larger", "data (ignored"))


@pytest.mark.parametrize(
    ("command", "survivor"),
    [
        ("rm .gitignore; echo 3 >> data/rows.csv", "data/rows.csv"),
        ("mv data moved", "moved/rows.csv"),
        ("mv data/rows.csv .", "rows.csv"),
        ("mv .env a.txt", "a.txt"),
    ],
)
async def test_an_ignored_file_survives_coming_into_view(session, workspace, command, survivor):
    await session.turn(shell(command))
    content = (workspace / survivor).read_bytes()
    assert "Not restored" in await session.rewind()
    assert (workspace / survivor).read_bytes() == content
    assert (workspace / ".gitignore").read_text() == "data/\n.env\n"


async def test_files_in_a_folder_that_was_locked_are_not_taken_for_new(session, workspace):
    (workspace / "src").chmod(0)
    await session.turn(shell("chmod 755 src"))
    await session.rewind()
    assert stat.S_IMODE((workspace / "src").stat().st_mode) == 0
    (workspace / "src").chmod(0o755)
    assert (workspace / "src/deep/d.py").read_text() == "four"


async def test_nothing_is_written_through_a_link_that_the_user_made(session, workspace, tmp_path):
    await session.turn(shell("rm -r src"))
    (tmp_path / "elsewhere").mkdir()
    (workspace / "src").symlink_to(tmp_path / "elsewhere")
    assert "has become a link" in await session.rewind()
    assert not os.listdir(tmp_path / "elsewhere")


async def test_what_children_changed_belongs_to_the_turn(make, workspace):
    before = picture(workspace)
    model = tree([start("x", "y", "z"), "Done."], once(lambda task: shell(f"echo {task} | tee {task} >> a.txt")))
    only = ["rewind", "files", "shell", "agents"]
    async with make(model=model, only=only, settings={"agents": {"roster": ROSTER}}) as harness:
        await harness.run("Go.", session="s")
        assert len(picture(workspace)) == len(before) + 3
        await Session(harness).rewind()
    assert picture(workspace) == before


async def test_background_jobs_are_stopped_first(session):
    await session.turn(shell("sleep 600", background=True))
    assert "Stopped 1 background job." in await session.rewind()


async def test_a_running_session_is_refused_and_a_cancelled_command_is_undone(session, workspace):
    before = picture(workspace)
    session.harness.agent.model.replies.append(shell("rm a.txt; sleep 600"))
    running = asyncio.create_task(session.harness.run("Go.", session="s"))
    await asyncio.to_thread(wait_until, lambda: not (workspace / "a.txt").exists())
    with pytest.raises(SessionBusy):
        await session.rewind()
    await session.harness.cancel("s")
    await running
    await session.rewind()
    assert picture(workspace) == before


async def test_plain_functions_and_reads_take_no_snapshot(make, harness_home):
    def mine() -> None:
        """The program's own."""

    async with make(tools=[mine]) as harness:
        await Session(harness).turn(call("mine"), call("read_file", path="a.txt"))
        assert not (harness_home / "rewind").exists()
        assert "not recorded: mine" in await Session(harness).rewind()


@pytest.mark.parametrize("limit", [{"max_files": 6}, {"max_snapshot_mb": 0.00002}, "home"])
async def test_past_a_limit_commands_run_unrecorded_and_edits_are_still_undone(make, workspace, monkeypatch, limit):
    if limit == "home":
        monkeypatch.setenv("HOME", str(workspace))
    async with make(settings={"rewind": {} if limit == "home" else limit}) as harness:
        session = Session(harness)
        await session.turn(shell("touch x"), shell("touch y"), call("edit_file", path="b.txt", old="two", new="2"))
        assert len((await harness.log("s")).entries(Unrecorded)) == 1
        assert "not recorded" in await session.rewind()
    assert (workspace / "y").exists() and (workspace / "b.txt").read_text() == "two"


async def test_bad_arguments_change_nothing(session):
    await session.turn()
    for argument, words in (("0", "1 to 1"), ("2", "1 to 1"), ("undo", "no rewind"), ("-1", "Use /rewind")):
        with pytest.raises(UsageError, match=words):
            await session.rewind(argument)
    assert await session.rewind("list") == "  1  Change things."


async def test_the_store_is_private_and_can_be_pruned(session, cli, harness_home, workspace):
    def stored():
        return b"".join(path.read_bytes() for path in (harness_home / "rewind").rglob("*") if path.is_file())

    (workspace / "b.txt").write_text("a password to forget")
    await session.turn(shell("rm b.txt"))
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in harness_home.glob("rewind/**/*"))
    assert cli("rewind", "--prune", "1").returncode == 0 and b"a password to forget" in stored()
    assert cli("rewind", "--prune", "0").returncode == 0 and b"a password to forget" not in stored()
    assert "snapshots are gone" in await session.rewind()
    before = picture(workspace)
    await session.turn(shell("rm a.txt"))
    await session.rewind()
    assert picture(workspace) == before


def test_a_kill_in_mid_command_is_rewound_but_not_what_the_user_did_later(cli, scripted_server, workspace, tmp_path):
    before = picture(workspace)
    server = scripted_server(shell("rm b.txt; sleep 1; echo late > a.txt; touch ready; sleep 600"))
    arguments = ["run", "Go.", "--session", "s", "--model", "m", "--base-url", server.url, "--yes-to-all"]
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen([sys.executable, "-m", "harness_core", *arguments], cwd=workspace, **quiet) as process:
        try:
            wait_until((workspace / "ready").exists)
        finally:
            process.kill()
    time.sleep(1)
    (workspace / "mine.txt").write_text("edited after the kill")
    after = picture(workspace)

    result = cli("rewind", "s", "--disable", "shell", "--disable", "files", cwd=tmp_path)
    assert result.returncode == 0 and "cut off" in result.stdout, result.stderr
    assert picture(workspace) == before | {"mine.txt": after["mine.txt"]}
    assert cli("rewind", "s", "--undo").returncode == 0
    assert picture(workspace) == after


async def test_a_turn_that_began_while_a_call_waited_is_refused_before_any_file_changes(make, workspace):
    async with make(approver=None, keep_pending=True) as harness:
        harness.agent.model.replies.append(call("delete_file", path="b.txt"))
        assert (await harness.run("Delete it.", session="s")).pending
        session = Session(harness)
        await session.turn(call("edit_file", path="a.txt", old="one", new="1"))
        with pytest.raises(UsageError, match="turn 1"):
            await session.rewind()
        assert (workspace / "a.txt").read_bytes() == b"1\r\n"
        await session.rewind("1")
        assert (workspace / "a.txt").read_bytes() == b"one\r\n"


async def test_a_session_goes_back_into_its_imported_history(session, workspace):
    history = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hi."}] * 2
    session.harness.agent.model.replies += [call("edit_file", path="a.txt", old="one", new="1"), "Done."]
    await session.harness.run("Change it.", session="s", history=history)
    await session.rewind("2")
    await session.turn()
    assert (workspace / "a.txt").read_bytes() == b"one\r\n" and await session.prompts() == 2
