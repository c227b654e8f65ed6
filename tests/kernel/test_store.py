import sqlite3
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing

import pytest
from toys import plugin, results

from harness_core import Harness, Image, Run, SessionBusy, SQLiteStore, StoreError, StoreOpener, UsageError, tool
from harness_core.testing import ScriptedModel, call
from harness_core.testing.contract import StoreContract


class TestSQLite(StoreContract):
    async def _open(self, tmp_path):
        store = SQLiteStore(tmp_path / "log.db")
        yield store
        await store.aclose()

    store = pytest.fixture(_open, name="store")
    other = pytest.fixture(_open, name="other")


async def test_the_store_is_readable_by_its_owner_alone(make_harness, tmp_path):
    async with make_harness("Hi.", store=tmp_path / "new/log.db") as harness:
        await harness.run("Hello")
        for path in [tmp_path / "new", *(tmp_path / "new").iterdir()]:
            assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path


async def test_a_live_owner_blocks_and_a_dead_one_does_not(make_harness, tmp_path):
    holder = f"""
import asyncio, harness_core
async def main():
    store = harness_core.SQLiteStore({str(tmp_path / "log.db")!r})
    await store.acquire(harness_core.SessionInfo("s"), lambda _: None, create=True)
    print(flush=True)
    await asyncio.sleep(60)
asyncio.run(main())"""
    with subprocess.Popen([sys.executable, "-c", holder], stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        async with make_harness("Hi.", store=tmp_path / "log.db") as harness:
            with pytest.raises(SessionBusy):
                await harness.run("Hello", session="s")
            child.kill()
            child.wait()
            assert (await harness.run("Hello", session="s")).stop == "done"


async def test_the_log_grows_linearly_and_holds_an_image_once(make_harness, tmp_path):
    picture = Image(bytes(range(256)) * 400)
    sizes = []
    for steps in (200, 400):
        look = tool(lambda: ["x" * 1000, picture], name="look", effect="read")
        path = tmp_path / f"{steps}.db"
        async with make_harness(*[call("look")] * steps, "Done.", tools=[look], store=path, max_steps=999) as harness:
            assert (await harness.run("Look")).stop == "done"
        sizes.append(path.stat().st_size)
    assert sizes[1] < 2.1 * sizes[0] < 2_000_000


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("PRAGMA user_version = 99", "newer version"),
        ("UPDATE entries SET version = 99 WHERE kind = 'reply'", "newer version"),
        ("UPDATE entries SET data = '{' WHERE kind = 'reply'", "is damaged"),
    ],
)
async def test_a_store_that_cannot_be_understood_is_refused_and_left_alone(make_harness, tmp_path, damage, message):
    path = tmp_path / "log.db"
    async with make_harness("Hi.", store=path) as harness:
        await harness.run("Hello", session="s")
    db = sqlite3.connect(path, isolation_level=None)
    db.execute(damage)
    before = db.execute("SELECT * FROM entries").fetchall()
    async with make_harness("Hi.", store=path) as harness:
        with pytest.raises(StoreError, match=message):
            await harness.run("Again", session="s")
    assert db.execute("SELECT * FROM entries").fetchall() == before


@pytest.mark.parametrize("content", ["text", "another database"])
async def test_a_file_that_is_not_a_store_is_named_and_left_alone(make_harness, tmp_path, content):
    path = tmp_path / "mine.db"
    if content == "text":
        path.write_text("my notes\n" * 100)
    else:
        sqlite3.connect(path, isolation_level=None).execute("CREATE TABLE customers (name)")
    before = path.read_bytes()
    async with make_harness(store=path) as harness:
        with pytest.raises(StoreError, match=r"mine\.db"):
            await harness.run("Hello")
    assert path.read_bytes() == before


async def test_a_full_disk_stops_the_run_before_the_side_effect(make_harness, tmp_path):
    store, ran = SQLiteStore(tmp_path / "log.db"), []

    async def limit(pages):  # SQLite reports its own page limit as a full disk.
        await store._database.run("read", lambda db: db.execute(f"PRAGMA max_page_count = {pages}").fetchall())

    async def fill_the_disk(request):
        await limit(1)
        return ["x" * 100_000, call("act")]

    act = tool(lambda: ran.append(1), name="act")
    async with make_harness(fill_the_disk, call("act"), "Done.", tools=[act], store=store) as harness:
        result = await harness.run("Act", session="s")
        assert (result.stop, ran) == ("error", [])
        assert "disk is full" in result.detail
        await limit(100_000)
        assert ((await harness.resume("s")).stop, ran) == ("done", [1])
        assert await results(harness, "s") == [("ok", "(no output)")]


async def test_harness_session_stores(make_harness):
    class Opener(StoreOpener):
        schemes = ["toy"]

        async def open(self, url):
            self.store = SQLiteStore(":memory:")
            return self.store

    opener = Opener()
    async with make_harness("Hi.", store="toy://x", plugins=[plugin(session_stores=[opener])]) as harness:
        await harness.run("Hello", session="s")
        assert (await opener.store.info("s")).title == "Hello"
    with pytest.raises(UsageError, match="toy://"):
        await make_harness(store="toy://x").__aenter__()


def test_run_sync_keeps_a_session_in_memory_between_calls():
    model = ScriptedModel("One.", "Two.")
    harness = Harness(model, store=":memory:", only=[])
    assert [harness.run_sync("Count", session="s").text for _ in range(2)] == ["One.", "Two."]
    assert len(model.requests[-1].messages) == 3


def test_threads_with_a_loop_each_share_one_store(tmp_path):
    store = SQLiteStore(tmp_path / "log.db")

    def work(number):
        model = ScriptedModel(*[call("ping")] * 20, f"Done {number}.")
        return Harness(model, tools=[tool(lambda: "pong", name="ping")], store=store, only=[]).run_sync("Go").text

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(16), timeout=60)) == [f"Done {number}." for number in range(16)]


@pytest.mark.parametrize(
    ("effect", "idempotent", "synced"),
    [("read", False, False), ("session", True, False), ("session", False, True), ("write", True, True)],
)
async def test_a_calls_start_is_synced_if_its_effect_could_outlast_it(make_harness, effect, idempotent, synced):
    syncs = []

    class Watched(SQLiteStore):
        async def acquire(self, *arguments, **options):
            lease = await super().acquire(*arguments, **options)
            commit = lease.commit

            async def noting(records, *, sync=False, taken=()):
                syncs.extend(sync for record in records if record.kind in ("call_started", "child_started"))
                await commit(records, sync=sync, taken=taken)

            lease.commit = noting
            return lease

    async def act(run: Run):
        await run.child().run("Answer.")

    tools = [tool(act, effect=effect, idempotent=idempotent)]
    async with aclosing(Watched(":memory:")) as store:
        await make_harness(call("act"), "Answered.", "Done.", tools=tools, store=store).run("Go")
    assert syncs == [synced, True]
