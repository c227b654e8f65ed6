"""What release 1.0.0 stored opens whole. released_data/make.py wrote the fixtures, and says what each holds."""

import fcntl
import json
import shutil
import tarfile
import zlib
from pathlib import Path

import pytest
from postgres_server import running_postgres, sql

from harness_core import CallFinished, Harness, UnknownEntry
from harness_core.testing import ScriptedModel, call
from harness_plugin_replay import assert_replays

DATA = Path(__file__).parent / "released_data"
ROOT = Path("/tmp/harness-released-data")
"""Where the release ran. Most of what it stored is keyed by the workspace's path."""
LEDGER = "".join(f"Line {number} of the ledger.\n" for number in range(150))


@pytest.fixture
def workspace(clean_environment, monkeypatch):
    """The release's workspace and data folder, unpacked afresh. A lock makes parallel tests take turns."""
    if ROOT.resolve() != ROOT:
        pytest.skip(f"{ROOT.parent} is a link here, so the workspace cannot have the path that it had")
    with open(ROOT.with_suffix(".lock"), "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(ROOT, ignore_errors=True)  # A test that was killed leaves it behind.
        ROOT.mkdir(mode=0o700)
        with tarfile.open(DATA / "folders.tar.gz") as archive:
            archive.extractall(ROOT, filter="tar")
        monkeypatch.setenv("HARNESS_HOME", str(ROOT / "home"))
        monkeypatch.setenv("HARNESS_REWIND__KEEP_DAYS", "36500")  # The fixtures grow older each day.
        yield ROOT / "workspace"
        shutil.rmtree(ROOT)


@pytest.fixture
def store(request, cli, tmp_path):
    """Where the release's sessions are, and what the release read back from them."""
    expected = json.loads((DATA / "expected.json").read_text())
    if request.param == "sqlite":
        yield ROOT / "home/sessions.db", expected["sqlite"]
    elif request.param == "archive":
        output_of(cli("import", DATA / "archive.jsonl", "--store", tmp_path / "new.db"))
        yield tmp_path / "new.db", expected["sqlite"]
    else:
        with running_postgres() as cluster:
            sql(cluster.url(), (DATA / "postgres.sql").read_text())
            yield cluster.url(), expected["postgres"]


def output_of(process):
    assert process.returncode == 0, process.stderr
    return process.stdout


@pytest.mark.parametrize("store", ["sqlite", "archive", "postgres"], indirect=True)
async def test_sessions_open_whole_and_one_that_waits_is_carried_on(store, workspace, scripted_server):
    location, expected = store
    server = scripted_server(call("notes", action="read", name="vault"), "Shipped.")
    async with await Harness.restore("long", workspace=workspace, store=location, base_url=server.url) as harness:
        assert {info.id for info in await harness.store.sessions(parent=None)} == set(expected)
        for session, released in expected.items():
            log = await harness.log(session)
            assert [entry for entry in log.all if isinstance(entry, UnknownEntry)] == []
            assert [entry.kind for entry in log.all] == released["kinds"]
            view = [[message.role, zlib.crc32(message.text.encode())] for message in log.branch.view]
            assert view == released["view"]
            assert log.usage.total_tokens == released["tokens"]
            assert sorted(await harness.store.blobs_of(session)) == released["blobs"]

        (cut,) = (result for result in (await harness.log("long")).entries(CallFinished) if result.blob)
        assert (await harness.store.get_blob(cut.blob)).decode() == LEDGER

        (request,) = await harness.pending("long")
        result = await harness.resume("long", approve=[request.id])

    assert (result.stop, result.text) == ("done", "Shipped.")
    assert (workspace / "shipped.txt").read_text() == "shipped\n"
    sent = json.dumps(server.requests[-1]["messages"])
    assert "data:image/png;base64,iVBOR" in sent
    assert "Then tell the warehouse." in sent, "the message in the inbox"
    assert "Count the bolts" in sent, "the todo list"
    assert "Ship on Tuesdays." in sent, "the loaded skill"
    assert "The vault code is 4711." in server.requests[-1]["messages"][-1]["content"]


def test_memory_has_its_facts_its_documents_and_its_owners(cli):
    found = output_of(cli("memory", "search", "staging certificates"))
    assert "The staging server is called atlas." in found
    assert "renewed by cron" in found
    assert "oolong" not in output_of(cli("memory", "list"))
    assert "They ordered oolong." in output_of(cli("memory", "list", "--set", "memory.owner=customer-42"))


def test_a_snapshot_is_restored_and_that_is_undone(cli, workspace):
    output_of(cli("rewind", "edited"))
    assert (workspace / "plan.txt").read_text() == "The first draft.\n"
    assert (workspace / "old.sh").read_text() == "echo old\n"
    assert (workspace / "old.sh").stat().st_mode & 0o777 == 0o755
    assert not (workspace / "new.sh").exists()

    output_of(cli("rewind", "edited", "--undo"))
    assert (workspace / "plan.txt").read_text() == "The second draft.\n"
    assert (workspace / "new.sh").read_text() == "echo old\n"


@pytest.mark.parametrize(
    ("session", "command", "stop", "denied"),
    [
        ("granted", "mkdir -p session", "done", 0),
        ("another", "mkdir -p session", "needs_approval", 0),
        ("another", "mkdir -p always", "done", 0),
        ("another", "git push", "done", 1),
    ],
)
async def test_grants_and_rules_hold_as_far_as_they_did(workspace, session, command, stop, denied):
    model = ScriptedModel(call("run_shell", command=command), "Done.")
    async with Harness(model, workspace=workspace, disable=["rewind"]) as harness:  # With it, mkdir needs no grant.
        result = await harness.run("Go.", session=session)
    assert (result.stop, len(result.denied)) == (stop, denied)


async def test_a_trusted_file_is_still_trusted(workspace):
    model = ScriptedModel("Done.")
    async with Harness(model, workspace=workspace) as harness:
        await harness.run("Go.")
    assert "Sign each answer with a tilde." in model.requests[0].system


async def test_a_recording_replays(workspace):
    def price(item: str) -> int:
        return 3

    async with Harness(workspace=workspace, tools=[price], store=":memory:") as harness:
        assert (await assert_replays(harness, DATA / "recording.json")).text == "Done."
