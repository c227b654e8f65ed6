"""The leases of one open store, and the task that renews them and reads their inboxes."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

import psycopg
from psycopg.rows import TupleRow

from harness_core import InboxItem, Lease, LeaseLost, Record, SessionBusy, SessionInfo, StoreError, UnknownSession
from harness_plugin_postgres.database import ONE_TRY_SECONDS, Connection, Database
from harness_plugin_postgres.owner import Owner
from harness_plugin_postgres.schema import INBOX_CHANNEL

POLL_SECONDS = 0.5
OWNER = "%s, %s, %s, %s"
ACQUIRE = f"SELECT * FROM harness_acquire({OWNER}, %s, %s, %s, %s, %s, %s, %s)"
COMMIT = f"SELECT harness_commit({OWNER}, %s, %s, %b, %b, %b, %b::text[], %b, %b, %b)"
RELEASE = """UPDATE harness_sessions SET owner = NULL, fence = NULL, stop = coalesce(%s, stop), updated = harness_now(),
    title = coalesce(nullif(title, ''), %s) WHERE id = %s AND owner = %s AND fence = %s"""
HOLDER = "SELECT o.id, host, pid FROM harness_sessions s JOIN harness_owners o ON o.id = s.owner WHERE s.id = %s"
FORGET_OWNER = "DELETE FROM harness_owners WHERE id = %s OR expires < now() - interval '1 day'"
DROP_STRAYS = """UPDATE harness_sessions SET owner = NULL WHERE owner = %s AND fence <= %s
    AND fence NOT IN (SELECT unnest(%b::bigint[]))"""
WAITING_ITEMS = """SELECT session, array_agg(i.id) FROM harness_inbox i JOIN harness_sessions s ON s.id = session
    WHERE owner = %s AND data IS NOT NULL GROUP BY session"""
INBOX = "SELECT id, kind, version, data FROM harness_inbox WHERE session = %s AND data IS NOT NULL ORDER BY id"


@dataclass
class PostgresLease(Lease):
    """The right to append to one session, fenced by a number that only rises."""

    leases: "Leases"
    info: SessionInfo
    fence: int
    deliver: Callable[[list[InboxItem]], None]
    acquired: bool = False
    delivered: set[int] = field(default_factory=set)
    patience: float | None = None
    """Seconds to wait for the database. Short after a failed commit, so that the run then ends quickly."""

    async def commit(self, records: Sequence[Record], *, sync: bool = False, taken: Sequence[int] = ()) -> None:
        """Every commit is synchronous: the server's crash must lose no entry that a running process has seen."""
        leases = self.leases
        deadline = time.monotonic() + leases.database.outage_seconds
        while True:
            sent = time.time()  # The monotonic clock stands still while a machine is suspended.
            await self._write(records, taken)
            # A commit leaves most of the lease to run. If its answer is late, this process may have been frozen
            # and the session taken over, and then a tool must not start on the strength of it.
            if time.time() - sent < leases.owner.lease_seconds / 2:
                return
            if not records and time.monotonic() > deadline:
                raise StoreError("PostgreSQL answers too slowly for a lease to be held. Raise postgres.lease_seconds.")
            records = taken = ()

    async def _write(self, records: Sequence[Record], taken: Sequence[int]) -> None:
        columns = [[record[column] for record in records] for column in range(len(Record._fields))]
        values = *self.leases.owner, self.info.id, self.fence, list(taken), *columns
        try:
            [(waiting,)] = await self.leases.database.ask(COMMIT, *values, patience=self.patience)
        except StoreError:
            self.patience = ONE_TRY_SECONDS
            raise
        self.patience = None
        if waiting is None:
            raise LeaseLost(f"Another run has taken session {self.info.id!r} over.")
        if not self.delivered.issuperset(waiting):
            await self.fetch_inbox()

    async def fetch_inbox(self) -> None:
        """Read the items that wait for this session, and give them to its run."""
        self.hand_over(await self.leases.database.ask(INBOX, self.info.id))

    def hand_over(self, rows: Iterable[TupleRow]) -> None:
        """Give inbox rows to the run, and note their ids so that they are not fetched again."""
        items = [InboxItem(*row) for row in rows]
        self.delivered = {item.id for item in items}
        self.deliver(items)

    async def release(self, stop: str | None = None) -> None:
        leases = self.leases
        try:
            values = stop, _title(self.info), self.info.id, leases.owner.id, self.fence
            await leases.database.ask(RELEASE, *values, patience=self.patience)
        finally:
            leases.forget(self)


class Leases:
    """All the leases of this process, which are renewed together."""

    def __init__(self, database: Database, seconds: float) -> None:
        self.database = database
        self.owner = Owner.new(seconds)
        self.held: dict[str, PostgresLease] = {}
        """By session. It includes leases that are still being acquired."""
        self._fence = 0
        self._keeper: asyncio.Task[None] | None = None

    async def acquire(self, session: SessionInfo, deliver: Callable[[list[InboxItem]], None], *, create: bool) -> Lease:
        """Take a session's lease, from a dead process too, and keep renewing it. See `Store.acquire`."""
        self._check_not_held(session.id)
        self._fence += 1
        lease = self.held[session.id] = PostgresLease(self, session, self._fence, deliver)
        if not self._keeper or self._keeper.done():
            self._keeper = asyncio.create_task(self._keep(), name="harness postgres leases")
        title = _title(session)
        new = create, session.parent, session.workspace, title, float(session.created)
        try:
            state, *found = await self._ask_if_free(session.id, ACQUIRE, *self.owner, session.id, lease.fence, *new)
            if state == "unknown":
                raise UnknownSession(session.id)
            lease.info, lease.acquired = SessionInfo(session.id, *found), True
            await lease.fetch_inbox()
        except BaseException:
            self.forget(lease)
            raise
        return lease

    async def delete(self, session: str) -> None:
        """Remove a session, or raise `SessionBusy` if a live process holds it."""
        self._check_not_held(session)
        await self._ask_if_free(session, "SELECT harness_delete(%s, %s, %s)", session, self.owner.id, self._fence)

    def forget(self, lease: PostgresLease) -> None:
        """Stop counting a lease as held. If the database still has it, the next renewal frees it."""
        if self.held.get(lease.info.id) is lease:
            del self.held[lease.info.id]

    async def aclose(self) -> None:
        """Stop renewing, and free every session that this process still holds."""
        if self._keeper:
            self._keeper.cancel()
            await asyncio.wait([self._keeper])
            with suppress(StoreError):  # Then the leases run out.
                await self.database.ask(FORGET_OWNER, self.owner.id, patience=ONE_TRY_SECONDS)

    def _check_not_held(self, session: str) -> None:
        if session in self.held:
            raise _busy(session)

    async def _ask_if_free(self, session: str, statement: str, *values: object) -> TupleRow:
        """The row of a function whose first column is the state that `harness_lock` found."""
        while (row := (await self.database.ask(statement, *values))[0])[0] == "busy":
            for holder, host, pid in await self.database.ask(HOLDER, session):
                if not self.owner.sees_dead(host, pid):
                    raise _busy(session)
                await self.database.ask(FORGET_OWNER, holder)
        return row

    async def _keep(self) -> None:
        """This has a connection of its own, so that leases do not run out in the queue for the pool."""
        while True:
            with suppress(psycopg.Error):  # If it lasts, each run's next commit reports it.
                async with await self.database.connect() as connection:
                    await connection.execute(f"LISTEN {INBOX_CHANNEL}")
                    await self._serve(connection)
            await asyncio.sleep(POLL_SECONDS)

    async def _serve(self, connection: Connection) -> None:
        interval, renewal = self.owner.lease_seconds / 4, 0.0
        while True:
            if time.monotonic() >= renewal:
                renewal = time.monotonic() + interval
                await connection.execute(f"SELECT harness_renew({OWNER})", self.owner)
                # A cancelled acquire or a failed release must not hold a session for as long as we live.
                fences = [lease.fence for lease in self.held.values()]
                await connection.execute(DROP_STRAYS, (self.owner.id, self._fence, fences))
            if self.held:
                await self._deliver_waiting_items(connection)
            # A notification only cuts the wait short, so one that is lost loses nothing.
            wait = max(0, min(POLL_SECONDS, renewal - time.monotonic()))
            async with aclosing(connection.notifies(timeout=wait)) as notifications:
                async for notification in notifications:
                    if notification.payload in self.held:
                        break

    async def _deliver_waiting_items(self, connection: Connection) -> None:
        for session, waiting in await (await connection.execute(WAITING_ITEMS, (self.owner.id,))).fetchall():
            if (lease := self.held.get(session)) and lease.acquired and not lease.delivered.issuperset(waiting):
                lease.hand_over(await (await connection.execute(INBOX, (session,), binary=True)).fetchall())


def _busy(session: str) -> SessionBusy:
    return SessionBusy(f"Session {session!r} is busy: another run holds it.")


def _title(session: SessionInfo) -> str:
    return session.title.replace("\0", "\ufffd")  # PostgreSQL's text cannot hold NUL.
