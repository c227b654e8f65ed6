import asyncio
import os
import signal
import subprocess
import sys
import traceback
from contextlib import AsyncExitStack

import pytest
from postgres_server import PASSWORD, proxied, running_postgres, sql
from real_parts import free_port

from harness_core import HarnessError, LeaseLost, Record, SessionBusy, SessionInfo, StoreError, UnknownSession
from harness_core.testing import call
from harness_core.testing.contract import StoreContract
from harness_plugin_postgres import Postgres, Settings, schema

RECORD = Record(1, 0, "test.entry", 1, 0.1 + 0.2, b"{}")
HOLDER = """
import asyncio, sys
from harness_core import SessionInfo
from harness_plugin_postgres import Postgres, Settings
async def main():
    store = await Postgres(Settings(lease_seconds=float(sys.argv[2]))).open(sys.argv[1])
    await store.acquire(SessionInfo("s"), lambda _: None, create=True)
    print(flush=True)
    await asyncio.sleep(100)
asyncio.run(main())
"""


@pytest.fixture(scope="module")
def cluster():
    with running_postgres() as cluster:
        yield cluster


@pytest.fixture
def url(cluster):
    return cluster.new_store()


@pytest.fixture
async def proxy(cluster, url):
    async with proxied(cluster, url) as proxy:
        yield proxy


@pytest.fixture
async def connect(url, proxy):
    async with AsyncExitStack() as stack:

        async def connect(url=url, **settings):
            store = await Postgres(Settings(**settings)).open(url)
            stack.push_async_callback(store.aclose)
            return store

        yield connect


@pytest.fixture
def holder(url):
    """Another process, which holds the session."""
    started = []

    def start(seconds):
        started.append(subprocess.Popen([sys.executable, "-c", HOLDER, url, str(seconds)], stdout=subprocess.PIPE))
        assert started[-1].stdout.readline()
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


async def hold(store, deliver=lambda _: None, **info):
    return await store.acquire(SessionInfo("s", **info), deliver, create=True)


async def hold_when_free(store):
    async with asyncio.timeout(30):
        while True:
            try:
                return await hold(store)
            except SessionBusy:
                await asyncio.sleep(0.05)


class TestPostgresStore(StoreContract):
    @pytest.fixture
    async def store(self, connect):
        return await connect()

    @pytest.fixture
    async def other(self, connect):
        return await connect()


async def test_many_stores_create_and_then_migrate_one_schema_at_once(connect, url, monkeypatch):
    store, *_ = await asyncio.gather(*(connect() for _ in range(12)))
    await (await hold(store)).commit([RECORD])
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, "ALTER TABLE harness_blobs ADD size bigint;"])
    store, *_ = await asyncio.gather(*(connect() for _ in range(12)))
    assert (await store.read("s"), sql(url, "SELECT * FROM harness_schema")) == ([RECORD], [(1,), (2,), (3,)])
    monkeypatch.undo()
    with pytest.raises(StoreError, match="newer version"):
        await connect()


async def test_a_dead_owner_on_this_host_is_noticed_at_once(connect, holder):
    process, store = holder(3600), await connect()
    with pytest.raises(SessionBusy):
        await hold(store)
    process.kill()
    process.wait()
    assert not (await store.info("s")).running
    assert (await hold(store)).info.stop == ""


async def test_a_lease_is_renewed_until_its_owner_freezes(connect, holder):
    process, store = holder(2), await connect()
    await asyncio.sleep(2.5)
    with pytest.raises(SessionBusy):
        await hold(store)
    os.kill(process.pid, signal.SIGSTOP)
    await (await hold_when_free(store)).commit([RECORD])
    assert await store.read("s") == [RECORD]


async def test_a_commit_whose_answer_comes_after_a_takeover_fails(connect, proxy, url):
    lease, rival = await hold(await connect(proxy.url, lease_seconds=1)), await connect()

    async def take_over():
        await asyncio.sleep(0.6)
        while True:  # Only the answer is held back, so the owner still renews.
            sql(url, "UPDATE harness_owners SET expires = now()")
            try:
                return await hold(rival)
            except SessionBusy:
                continue

    proxy.disturb(b"harness_commit", take_over)
    with pytest.raises(LeaseLost):
        await lease.commit([RECORD], sync=True)


async def test_a_lost_answer_repeats_nothing_and_locks_nobody_out(connect, proxy):
    store, other = await connect(proxy.url), await connect()
    await (await hold(other)).release("max_steps")
    proxy.lose_answer_to(b"harness_acquire")
    lease = await hold(store)
    assert (proxy.marker, lease.info.stop) == (None, "max_steps")
    proxy.lose_answer_to(b"harness_commit")
    await lease.commit([RECORD])
    assert (proxy.marker, await other.read("s")) == (None, [RECORD])

    async def empty_the_inbox():
        await lease.commit([], taken=[item.id for item in await other.inbox("s")])

    proxy.disturb(b"harness_post", empty_the_inbox)
    await store.post("s", "prompt", 1, b"{}")
    assert (proxy.marker, await other.inbox("s")) == (None, [])
    await lease.release()
    proxy.lose_answer_to(b"harness_delete")
    await store.delete("s")
    with pytest.raises(UnknownSession):
        await other.info("s")


async def test_a_cancelled_acquire_does_not_keep_the_session(connect, proxy):
    store, other = await connect(proxy.url, lease_seconds=1), await connect()

    async def cancel():
        taking.cancel()
        return await asyncio.sleep(0.05, True)

    proxy.disturb(b"harness_acquire", cancel)
    await asyncio.wait([taking := asyncio.create_task(hold(store))])
    assert taking.cancelled()
    await hold_when_free(other)


async def test_an_inbox_item_that_is_not_announced_arrives_too(connect, url):
    delivered = asyncio.Queue()
    await hold(await connect(), lambda items: items and delivered.put_nowait(items))
    sql(url, "INSERT INTO harness_inbox (session, token, kind, version, data) VALUES ('s', 't', 'cancel', 1, '{}')")
    assert (await asyncio.wait_for(delivered.get(), 30))[0].kind == "cancel"


@pytest.mark.parametrize(("outage_seconds", "stop"), [(60, "done"), (1, "error")])
async def test_an_outage_delays_a_run_or_stops_it_resumably(make_harness, cluster, url, outage_seconds, stop):
    ran = []

    def crash_then_call(_):
        cluster.crash()
        return call("charge")

    def charge() -> str:
        """Charge the card."""
        ran.append(sql(url, "SELECT count(*) FROM harness_entries WHERE kind = 'call_started'"))
        return "charged"

    settings = {"postgres": {"outage_seconds": outage_seconds}}
    arguments = {"store": url, "tools": [charge], "only": ["postgres"], "settings": settings}
    async with make_harness(crash_then_call, *[call("charge")] * (stop == "error"), "Done.", **arguments) as harness:
        running = asyncio.create_task(harness.run("Charge\0it 'now'", session="s"))
        await asyncio.wait([running], timeout=None if stop == "error" else 1)
        assert ran == []
        await asyncio.to_thread(cluster.start)
        result = await running
        assert result.stop == stop, result.detail
        if stop == "error":
            assert "PostgreSQL does not answer" in result.detail
            assert (await harness.resume("s")).stop == "done"
    assert ran == [[(1,)]]


@pytest.mark.parametrize(
    ("password", "port", "cause"),
    [
        ("swordfish", None, "password authentication failed"),
        ("swordfish", "dead", "refused"),
        ("swordfish%zz", None, "malformed"),
        ("sword@fish", None, "malformed"),
        ("sword/fish", None, "malformed"),
    ],
)
async def test_an_error_names_its_cause_and_not_the_password(connect, cluster, url, password, port, cause):
    wrong = url.replace(PASSWORD, password).replace(f":{cluster.port}/", f":{free_port() if port else cluster.port}/")
    with pytest.raises(HarnessError, match=cause) as raised:
        await connect(wrong)
    printed = "".join(traceback.format_exception(raised.value))
    assert "fish" not in printed and "sword" not in printed.replace("password", "")


def test_a_session_moves_from_sqlite_and_goes_on_and_is_deleted(cli, url, scripted_server):
    server = scripted_server("Hello.", "Hello again.")
    cli("run", "Greet me", "--session", "greeting", "--model", "scripted", "--base-url", server.url)
    assert (cli("export", "all.jsonl").returncode, cli("import", "all.jsonl", "--store", url).returncode) == (0, 0)
    assert cli("run", "Once more", "--session", "greeting", "--store", url).stdout.strip() == "Hello again."
    assert "Greet me" in cli("sessions", "--store", url).stdout
    assert cli("delete", "greeting", "--store", url).returncode == 0
    assert sql(url, "SELECT count(*) FROM harness_entries") == [(0,)]


def test_the_driver_is_not_imported_with_the_plugin():
    code = "import sys, harness_plugin_postgres; sys.exit('psycopg' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
