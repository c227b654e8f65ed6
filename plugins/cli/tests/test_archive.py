import pytest

from harness_core import Image, Run, SQLiteStore, StoreError, tool
from harness_core.testing import call


async def delegate(run: Run):
    return (await run.child(session="kid").run(["Look.", Image(b"picture")])).text


TOOLS = [delegate, tool(lambda: "sent", name="send", approval=True)]


@pytest.fixture
async def sessions(make_harness):
    async with make_harness(call("delegate"), "Seen.", "Done.", call("send"), tools=TOOLS) as harness:
        await harness.run("Go", session="finished")
        [request] = (await harness.run("Send", session="waiting")).pending
        await harness.decide("waiting", approve=[request.id])
        yield harness.store


async def test_sessions_move_whole_to_another_store(cli, sessions, make_harness, workspace):
    assert cli("export", "all.jsonl").stdout == "Exported 3 sessions.\n"
    assert "exists already" in cli("export", "all.jsonl").stderr
    assert cli("import", "all.jsonl", "--store", "new.db").stdout == "Imported 3 sessions.\n"
    async with make_harness("Sent.", tools=TOOLS, store=workspace / "new.db") as harness:
        for session in ("finished", "kid", "waiting"):
            assert await harness.store.read(session) == await sessions.read(session)
        assert await harness.store.get_blob(*await harness.store.blobs_of("kid")) == b"picture"
        assert (await harness.resume("waiting")).text == "Sent."
    assert cli("import", "all.jsonl", "--store", "new.db").stdout == "Imported 0 sessions.\n"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-30], "damaged at line 4"),
        (lambda text: "".join(text.splitlines(True)[:2]), "cut short"),
        (lambda text: text.replace('"version": 1}', '"version": 2}', 1), "newer version"),
        (lambda text: "notes", "not an archive"),
    ],
)
async def test_a_damaged_archive_changes_nothing(cli, sessions, workspace, damage, message):
    cli("export", "all.jsonl")
    (workspace / "all.jsonl").write_text(damage((workspace / "all.jsonl").read_text()))
    assert message in cli("import", "all.jsonl", "--store", "new.db").stderr
    assert await SQLiteStore(workspace / "new.db").sessions() == []


async def test_another_session_with_the_same_name_is_not_overwritten(cli, sessions, make_harness, workspace):
    cli("export", "one.jsonl", "waiting")
    async with make_harness("Mine.", store=workspace / "new.db") as harness:
        await harness.run("Other", session="waiting")
        assert "another session" in cli("import", "one.jsonl", "--store", "new.db").stderr
        assert (await harness.resume("waiting")).text == "Mine."


async def test_pruning_takes_old_finished_sessions_with_their_children_and_blobs(cli, sessions):
    [digest] = await sessions.blobs_of("kid")
    assert cli("prune", "--older-than", 1).stdout == "Deleted 0 sessions.\n"
    assert cli("prune", "--older-than", 0, "--dry-run").stdout == "finished\n"
    assert "goes only with it" in cli("delete", "kid").stderr
    assert cli("prune", "--older-than", 0).stdout == "Deleted 2 sessions.\n"
    with pytest.raises(StoreError):
        await sessions.get_blob(digest)
    assert cli("delete", "waiting", "lost").returncode == 2
    assert cli("delete", "waiting").stdout == "Deleted 1 session.\n"


async def test_deleting_a_session_takes_its_scratch_files_and_no_others(cli, make_harness, harness_home):
    for session in ("one", "two"):
        write = call("write_file", path=f"$SCRATCH/{session}.kept", content="x")
        async with make_harness(write, "Done.", only=["files"]) as harness:
            await harness.run("Go", session=session)
    assert cli("delete", "one").stdout == "Deleted 1 session.\n"
    assert [file.name for file in harness_home.rglob("*.kept")] == ["two.kept"]
