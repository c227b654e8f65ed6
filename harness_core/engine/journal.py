"""The writing end of a session: its lease, the entries not yet committed, and its inbox."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar, cast

from harness_core.contracts.store import InboxItem, Lease, SessionInfo, Store
from harness_core.data.entries import Entry
from harness_core.data.records import Record, decode
from harness_core.log.log import Log
from harness_core.log.masking import Redactor
from harness_core.storage.sessions import read_log

E = TypeVar("E", bound=Entry)
CANCEL = "cancel"


def read_item(session: str, item: InboxItem) -> Entry:
    """The entry that an inbox item asks for."""
    return decode(session, Record(0, 0, item.kind, item.version, 0, item.data))


class Journal:
    """Appending is immediate and in memory; `commit` makes all that was appended durable in one write."""

    lease: Lease
    log: Log

    def __init__(self, redactor: Redactor) -> None:
        self.on_cancel: Callable[[], None] = lambda: None
        self.wake = asyncio.Event()
        """Set when something arrives in the inbox. A wait for approval sleeps on it."""
        self._redactor = redactor
        self._uncommitted: list[Record] = []
        self._inbox: dict[int, InboxItem] = {}
        self._seen: set[int] = set()
        self._taken: list[int] = []
        self._committing = asyncio.Lock()

    async def open(self, store: Store, session: SessionInfo, *, create: bool, known: Log | None) -> None:
        """Take the session's lease, and read its log."""
        self.lease = await store.acquire(session, self._deliver, create=create)
        try:
            self.log = await read_log(store, session.id, known)
        except BaseException:
            await self.lease.release()
            raise

    def append(self, entry: E, parent: int | None = None) -> E:
        """Mask the entry, number it and add it to the log. Returns it as it was logged."""
        entry, data = self._redactor.entry(entry)
        entry.session, entry.id, entry.time = self.log.session, len(self.log.all) + 1, time.time()
        entry.parent = entry.id - 1 if parent is None else parent
        self.log.add(entry)
        self._uncommitted.append(Record(entry.id, entry.parent, entry.kind, entry.version, entry.time, data))
        return entry

    async def commit(self, *, sync: bool = False) -> None:
        """Store what was appended, which also fetches the inbox."""
        async with self._committing:
            if sync or self._uncommitted or self._taken:
                records, taken = self._uncommitted[:], self._taken[:]
                await self.lease.commit(records, sync=sync, taken=taken)
                del self._uncommitted[: len(records)], self._taken[: len(taken)]

    def _deliver(self, inbox: list[InboxItem]) -> None:
        for item in inbox:
            if item.id in self._seen:
                continue
            self._seen.add(item.id)
            if item.kind == CANCEL:  # One that was there before the run began was for an earlier run.
                self._taken.append(item.id)
                self.on_cancel()
            else:
                self._inbox[item.id] = item
                self.wake.set()

    def peek(self, cls: type[E]) -> list[tuple[int, E]]:
        """The inbox items of one kind, each with its id."""
        items = [item for item in self._inbox.values() if item.kind == cls.kind]
        return [(item.id, cast("E", read_item(self.log.session, item))) for item in items]

    def remove(self, item: int) -> None:
        """An item leaves the inbox with the next commit, so append its entry with no `await` between."""
        self._taken.append(self._inbox.pop(item).id)
