"""The writing end of a session: its lease, the entries not yet committed, and its inbox."""

import asyncio
import time
from collections.abc import Callable
from typing import TypeVar

from harness_core.entries import Entry, decode
from harness_core.log import Log
from harness_core.redact import Redactor
from harness_core.storage.store import Lease, Mail, Record, SessionInfo, Store

E = TypeVar("E", bound=Entry)
CANCEL = "cancel"


def open_mail(session: str, mail: Mail) -> Entry:
    return decode(session, Record(0, 0, mail.kind, mail.version, 0, mail.data))


async def read_log(store: Store, session: str, known: Log | None = None) -> Log:
    """Read a session. With the log as it was `known` earlier, read only what has been added."""
    last = known.all[-1] if known and known.all else None
    records = await store.read(session, last.id - 1 if last else 0)
    if known and last:
        if not records or records[0].time != last.time:  # Deleted, and perhaps made anew.
            return await read_log(store, session)
        del records[0]
    log = known or Log(session)
    for record in records:
        log.add(decode(session, record))
        if record.id % 500 == 0:
            await asyncio.sleep(0)
    return log


class Journal:
    """Appending is immediate and in memory; `commit` makes all that was appended durable in one write."""

    lease: Lease
    log: Log

    def __init__(self, redactor: Redactor) -> None:
        self.on_cancel: Callable[[], None] = lambda: None
        self.has_mail = asyncio.Event()
        self._redactor = redactor
        self._uncommitted: list[Record] = []
        self._mail: dict[int, Mail] = {}
        self._seen_mail: set[int] = set()
        self._taken: list[int] = []
        self._committing = asyncio.Lock()

    async def open(self, store: Store, session: SessionInfo, *, create: bool, known: Log | None) -> None:
        self.lease = await store.acquire(session, self._deliver, create=create)
        try:
            self.log = await read_log(store, session.id, known)
        except BaseException:
            await self.lease.release()
            raise

    def append(self, entry: E, parent: int | None = None) -> E:
        entry, data = self._redactor.entry(entry)
        entry.session, entry.id, entry.time = self.log.session, len(self.log.all) + 1, time.time()
        entry.parent = entry.id - 1 if parent is None else parent
        self.log.add(entry)
        self._uncommitted.append(Record(entry.id, entry.parent, entry.kind, entry.version, entry.time, data))
        return entry

    @property
    def clean(self) -> bool:
        return not self._uncommitted and not self._taken

    async def commit(self, *, sync: bool = False) -> None:
        async with self._committing:
            if sync or not self.clean:
                records, taken = self._uncommitted[:], self._taken[:]
                await self.lease.commit(records, sync=sync, taken=taken)
                del self._uncommitted[: len(records)], self._taken[: len(taken)]

    def _deliver(self, inbox: list[Mail]) -> None:
        for mail in inbox:
            if mail.id in self._seen_mail:
                continue
            self._seen_mail.add(mail.id)
            if mail.kind == CANCEL:  # One that was there before the run began was for an earlier run.
                self._taken.append(mail.id)
                self.on_cancel()
            else:
                self._mail[mail.id] = mail
                self.has_mail.set()

    def take(self, cls: type[E]) -> list[E]:
        """Mail of one kind. It leaves the inbox with the next commit, so append it before any `await`."""
        if not self._mail:
            return []
        taken = [mail for mail in self._mail.values() if mail.kind == cls.kind]
        entries = [open_mail(self.log.session, mail) for mail in taken]
        self._taken += [self._mail.pop(mail.id).id for mail in taken]
        return [entry for entry in entries if isinstance(entry, cls)]

    def waits(self, cls: type[Entry]) -> bool:
        return any(mail.kind == cls.kind for mail in self._mail.values())
