"""The tests that every session store must pass. They need pytest and pytest-asyncio."""

import asyncio
import time
from collections.abc import Callable
from hashlib import sha256

import pytest

from harness_core.api.harness import Harness
from harness_core.contracts.models import Completion
from harness_core.contracts.store import InboxItem, Lease, SessionInfo, Store
from harness_core.data.errors import LeaseLost, SessionBusy, StoreError, UnknownSession
from harness_core.data.messages import Text, Usage
from harness_core.data.records import Record
from harness_core.testing.model import ScriptedModel, call


def _record(number: int) -> Record:
    return Record(number, number - 1, "test.entry", 2, 1_800_000_000.123456 + number, b'{"b": "\\u0000", "a": 1}')


async def _hold(store: Store, session: str = "s", deliver: Callable[[list[InboxItem]], None] = lambda _: None) -> Lease:
    return await store.acquire(SessionInfo(session, workspace="/w", title="A task"), deliver, create=True)


@pytest.mark.asyncio
class StoreContract:
    """Subclass this as `TestYourStore`, with two fixtures, `store` and `other`.

    Both are open on the same empty database, as two processes would be.
    """

    async def test_records_come_back_exactly_and_in_order(self, store: Store, other: Store) -> None:
        lease = await _hold(store)
        await lease.commit([_record(1), _record(2)])
        await lease.commit([_record(3)], sync=True)
        assert await other.read("s") == [_record(1), _record(2), _record(3)]
        assert await other.read("s", after=2) == [_record(3)]
        assert await other.read("another") == []

    async def test_a_commit_may_be_sent_again(self, store: Store) -> None:
        lease = await _hold(store)
        await lease.commit([_record(1)])
        await lease.commit([_record(1), _record(2)])
        assert await store.read("s") == [_record(1), _record(2)]

    async def test_one_of_many_rivals_gets_the_lease(self, store: Store, other: Store) -> None:
        outcomes = await asyncio.gather(*(_hold(rival) for rival in [store, other] * 5), return_exceptions=True)
        assert sum(isinstance(outcome, Lease) for outcome in outcomes) == 1
        assert sum(isinstance(outcome, SessionBusy) for outcome in outcomes) == 9

    async def test_a_former_holder_writes_nothing(self, store: Store, other: Store) -> None:
        old = await _hold(store)
        await old.release("cancelled")
        new = await _hold(other)
        with pytest.raises(LeaseLost):
            await old.commit([_record(1)])
        await old.release("error")
        assert new.info.stop == "cancelled"
        assert (await store.info("s")).running
        assert await store.read("s") == []

    async def test_an_unknown_session_is_named(self, store: Store) -> None:
        taking = store.acquire(SessionInfo("lost"), lambda _: None, create=False)
        for attempt in (taking, store.info("lost"), store.post("lost", "x", 1, b"{}"), store.delete("lost")):
            with pytest.raises(UnknownSession, match="lost"):
                await attempt

    async def test_an_inbox_item_reaches_an_idle_holder_and_leaves_with_a_commit(
        self, store: Store, other: Store
    ) -> None:
        delivered: asyncio.Queue[list[InboxItem]] = asyncio.Queue()
        lease = await _hold(store, deliver=lambda items: delivered.put_nowait(items) if items else None)
        await other.post("s", "prompt", 1, b"{}")
        [item] = await asyncio.wait_for(delivered.get(), 30)
        assert item[1:] == ("prompt", 1, b"{}")
        assert await other.inbox("s") == [item]
        await lease.commit([_record(1)], taken=[item.id])
        assert await other.inbox("s") == []
        await other.post("s", "prompt", 1, b"{}")
        assert (await other.inbox("s"))[0].id > item.id

    async def test_the_inbox_is_delivered_by_acquire_and_by_commit(self, store: Store, other: Store) -> None:
        await (await _hold(store)).release()
        await other.post("s", "first", 1, b"{}")
        delivered: list[InboxItem] = []
        lease = await _hold(store, deliver=delivered.extend)
        assert {item.kind for item in delivered} == {"first"}
        await other.post("s", "second", 1, b"{}")
        await lease.commit([_record(1)])
        assert {item.kind for item in delivered} == {"first", "second"}

    async def test_sessions_are_listed_latest_first(self, store: Store) -> None:
        for info in (SessionInfo("a", workspace="/1"), SessionInfo("b", workspace="/2"), SessionInfo("c", parent="a")):
            await (await store.acquire(info, lambda _: None, create=True)).release("done")
        assert [(info.id, info.stop, info.running) for info in await store.sessions(limit=1)] == [("b", "done", False)]
        assert [info.id for info in await store.sessions(workspace="/1")] == ["a"]
        assert [info.id for info in await store.sessions(parent="a")] == ["c"]
        assert [info.id for info in await store.sessions(parent=None)] == ["c", "b", "a"]

    async def test_a_blob_lasts_as_long_as_a_session_has_it(self, store: Store, other: Store) -> None:
        data = bytes(range(256))
        digest = sha256(data).hexdigest()
        for session in "ab":
            lease = await _hold(store, session)
            await store.put_blob(session, digest, data)
            await lease.commit([_record(1)])
            with pytest.raises(SessionBusy):
                await other.delete(session)
            await lease.release()
        await other.delete("a")
        assert (await other.read("a"), await other.blobs_of("b"), await other.get_blob(digest)) == ([], [digest], data)
        await other.delete("b")
        with pytest.raises(StoreError):
            await other.get_blob(digest)

    async def test_a_run_continues_through_another_connection(self, store: Store, other: Store) -> None:
        model = ScriptedModel(call("missing"), "One.", "Two.")
        for connection in (store, other):
            async with Harness(model, store=connection, only=[]) as harness:
                assert (await harness.run("Count.", session="s")).stop == "done"
        assert [message.role for message in model.requests[-1].messages] == [
            "user",
            "assistant",
            "tool",
            "assistant",
            "user",
        ]

    async def test_sessions_are_listed_and_summed_by_tag(self, store: Store, other: Store) -> None:
        model = ScriptedModel(then=lambda _: Completion([Text("Done.")], usage=Usage(100, 10, cost=0.25)))
        async with Harness(model, store=store, only=[]) as harness:
            for session, tenant in [("a", "O'Neill"), ("a", "O'Neill"), ("b", "O'Neill"), ("c", "北")]:
                await harness.run("Go", session=session, tags={"tenant": tenant, "chat": session})
            await harness.run("Go", session="untagged")
            await harness.fork("a", name="fork")
            spent = await harness.usage("tenant")
        assert spent == {"O'Neill": Usage(300, 30, requests=3, cost=0.75), "北": Usage(100, 10, requests=1, cost=0.25)}
        assert [each.id for each in await other.summaries({"tenant": "O'Neill"})] == ["fork", "b", "a"]
        [found] = await other.summaries({"tenant": "O'Neill", "chat": "b"})
        assert (found.tags, found.usage.requests, found.title) == ({"tenant": "O'Neill", "chat": "b"}, 1, "Go")
        await (await _hold(store, "crashed")).release()
        assert [each.id for each in await other.summaries({}, unfinished=True)] == ["crashed"]
        assert len(await other.summaries({}, limit=2)) == 2
        assert await other.summaries({}, since=time.time() + 60) == []

    async def test_a_session_without_a_title_gets_one_on_release(self, store: Store) -> None:
        for title in ("First", "Second"):
            lease = await store.acquire(SessionInfo("s"), lambda _: None, create=True)
            lease.info.title = title
            await lease.release("done")
        assert (await store.info("s")).title == "First"
