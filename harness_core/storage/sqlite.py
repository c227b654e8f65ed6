"""The built-in store."""

import asyncio
import secrets
import sqlite3
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from sqlite3 import Connection

from harness_core.contracts.store import InboxItem, Lease, SessionInfo, SessionSummary, Store
from harness_core.data.errors import LeaseLost, SessionBusy, StoreError, UnknownSession
from harness_core.data.records import Record
from harness_core.storage.database import Database
from harness_core.storage.files import private_folder
from harness_core.storage.owners import Owners
from harness_core.storage.summaries import SUMMED, summarise, tag_data

FORMAT = 2
APPLICATION_ID = int.from_bytes(b"hrns")
SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS sessions (
    id TEXT PRIMARY KEY, parent TEXT NOT NULL, workspace TEXT NOT NULL, title TEXT NOT NULL, stop TEXT NOT NULL,
    created REAL NOT NULL, updated REAL NOT NULL, owner TEXT, fence TEXT);
CREATE INDEX IF NOT EXISTS sessions_by_parent ON sessions (parent, updated);
CREATE TABLE IF NOT EXISTS entries (
    session TEXT, id INTEGER, parent INTEGER NOT NULL, kind TEXT NOT NULL, version INTEGER NOT NULL,
    time REAL NOT NULL, data BLOB NOT NULL, PRIMARY KEY (session, id));
CREATE INDEX IF NOT EXISTS sessions_by_tag ON entries (data, session) WHERE kind = 'tagged';
CREATE INDEX IF NOT EXISTS tags_by_session ON entries (session) WHERE kind = 'tagged';
CREATE INDEX IF NOT EXISTS usage_by_session ON entries (session) WHERE kind = 'usage';
CREATE TABLE IF NOT EXISTS inbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT, session TEXT NOT NULL, kind TEXT NOT NULL, version INTEGER NOT NULL,
    data BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS inbox_by_session ON inbox (session);
CREATE TABLE IF NOT EXISTS blobs (digest TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS blob_users (session TEXT, digest TEXT, PRIMARY KEY (session, digest)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS blob_users_by_digest ON blob_users (digest);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
INFO = "SELECT id, parent, workspace, title, stop, created, updated, owner FROM sessions"
HAS_TAG = "id IN (SELECT session FROM entries WHERE kind = 'tagged' AND data = ?)"
TAGS = "SELECT CAST(data AS TEXT) FROM entries INDEXED BY tags_by_session WHERE kind = 'tagged' AND session = ?"
SUMS = f"""
SELECT {", ".join(f"sum(json_extract(u, '$.usage.{name}'))" for name in (*SUMMED, "cost"))},
    max(json_extract(u, '$.usage.estimated')) OR count(json_extract(u, '$.usage.cost')) NOT IN (0, count(*))
FROM (SELECT CAST(data AS TEXT) AS u FROM entries INDEXED BY usage_by_session
    WHERE kind = 'usage' AND session = ? AND time >= ?)
WHERE json_extract(u, '$.copied') IS NOT 1"""
BUSY_SECONDS = 30
POLL_SECONDS = 0.25


def _connect(path: Path | None) -> Connection:
    if path:
        private_folder(path.parent)
        with suppress(FileExistsError):  # SQLite gives its side files the same mode.
            path.touch(mode=0o600, exist_ok=False)
    db = sqlite3.connect(path or ":memory:", timeout=BUSY_SECONDS, isolation_level=None)
    facts = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    application, version, tables = db.execute(facts).fetchone()
    if application != APPLICATION_ID and tables:
        db.close()
        raise StoreError(f"{path} is a database, but not a store of harness.")
    if version > FORMAT:
        db.close()
        raise StoreError(f"The store {path} was written by a newer version of harness. Upgrade to open it.")
    if version < FORMAT:
        _use_wal(db)
        db.executescript(SCHEMA)
    db.execute("PRAGMA fullfsync = ON")  # On macOS a plain fsync stops at the drive's cache.
    db.execute("PRAGMA secure_delete = ON")  # Some builds would leave a deleted session's bytes behind.
    return db


def _use_wal(db: Connection) -> None:
    # This one statement does not wait for other processes that are creating the same store.
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _inbox(db: Connection, session: str) -> list[InboxItem]:
    rows = db.execute("SELECT id, kind, version, data FROM inbox WHERE session = ? ORDER BY id", (session,))
    return [InboxItem(*row) for row in rows]


@dataclass
class _Lease(Lease):
    database: Database
    held: "dict[str, _Lease]"
    info: SessionInfo
    fence: str
    deliver: Callable[[list[InboxItem]], None]
    loop: asyncio.AbstractEventLoop
    """The one that `deliver` must be called on."""

    async def commit(self, records: Sequence[Record], *, sync: bool = False, taken: Sequence[int] = ()) -> None:
        session = self.info.id

        def write(db: Connection) -> list[InboxItem]:
            state = db.execute(
                "SELECT EXISTS (SELECT 1 FROM inbox WHERE session = ?1) FROM sessions WHERE id = ?1 AND fence = ?2",
                (session, self.fence),
            ).fetchone()
            if state is None:
                raise LeaseLost(f"Another run has taken session {session!r} over.")
            db.executemany("INSERT OR IGNORE INTO entries VALUES (?,?,?,?,?,?,?)", [(session, *r) for r in records])
            if taken:
                db.executemany("DELETE FROM inbox WHERE id = ?", [(item,) for item in taken])
            return _inbox(db, session) if state[0] else []

        if items := await self.database.run("sync" if sync else "write", write):
            self.deliver(items)

    async def release(self, stop: str | None = None) -> None:
        update = """UPDATE sessions SET owner = NULL, fence = NULL, stop = ?, updated = ?,
            title = coalesce(nullif(title, ''), ?) WHERE id = ? AND fence = ?"""
        values = self.info.stop if stop is None else stop, time.time(), self.info.title, self.info.id, self.fence
        try:
            await self.database.run("write", lambda db: db.execute(update, values).close())
        finally:
            if self.held.get(self.info.id) is self:
                del self.held[self.info.id]


class SQLiteStore(Store):
    """Sessions in one SQLite file, or with ":memory:", in memory. Processes and threads may share it."""

    def __init__(self, location: str | Path) -> None:
        path = None if location == ":memory:" else Path(location).expanduser().resolve()
        self._database = Database(str(path or location), lambda: _connect(path))
        weakref.finalize(self, self._database.close_soon)
        self._owners = Owners(path.with_name(path.name + "-owners") if path else None)
        self._held: dict[str, _Lease] = {}
        self._claimed: dict[str, str] = {}
        """The fence of each lease that is being taken."""
        self._pollers = weakref.WeakValueDictionary[asyncio.AbstractEventLoop, asyncio.Task[None]]()

    def _is_held(self, session: str, owner: str | None) -> bool:
        # Our own leases are known from memory: a release that failed on a full disk blocks nothing.
        return session in self._held if owner == self._owners.me else self._owners.alive(owner)

    def _find(self, db: Connection, session: str) -> SessionInfo:
        row = db.execute(f"{INFO} WHERE id = ?", (session,)).fetchone()
        if row is None:
            raise UnknownSession(session)
        return self._as_info(row)

    def _as_info(self, row: tuple[str, str, str, str, str, float, float, str | None]) -> SessionInfo:
        return SessionInfo(*row[:-1], running=self._is_held(row[0], row[-1]))

    async def acquire(self, session: SessionInfo, deliver: Callable[[list[InboxItem]], None], *, create: bool) -> Lease:
        busy = SessionBusy(f"Session {session.id!r} is busy: another run holds it.")
        fence, now, loop = secrets.token_hex(8), time.time(), asyncio.get_running_loop()

        def claim(db: Connection) -> tuple[SessionInfo, list[InboxItem]]:
            self._owners.join()
            if create:
                row = session.id, session.parent, session.workspace, session.title, session.created or now, now
                db.execute("INSERT OR IGNORE INTO sessions VALUES (?,?,?,?,'',?,?,NULL,NULL)", row)
            found = self._find(db, session.id)
            if found.running:
                raise busy
            db.execute(
                "UPDATE sessions SET owner = ?, fence = ?, stop = '', updated = ?, title = ? WHERE id = ?",
                (self._owners.me, fence, now, found.title or session.title, session.id),
            )
            return found, _inbox(db, session.id)

        if self._claimed.setdefault(session.id, fence) != fence:  # One step, so that only one thread wins.
            raise busy
        try:
            found, items = await self._database.run("write", claim)
            lease = self._held[session.id] = _Lease(self._database, self._held, found, fence, deliver, loop)
        finally:
            del self._claimed[session.id]
        if (poller := self._pollers.get(loop)) is None or poller.done():
            self._pollers[loop] = asyncio.create_task(self._poll())
        deliver(items)
        return lease

    async def _poll(self) -> None:
        """Notice what other processes post: one query for all of this loop's runs."""
        query = "SELECT DISTINCT session FROM inbox"
        while self._held:
            await asyncio.sleep(POLL_SECONDS)
            with suppress(StoreError):  # The run's next commit reports it.
                for (session,) in await self._database.run("read", lambda db: db.execute(query).fetchall()):
                    await self._deliver(session)

    async def _deliver(self, session: str) -> None:
        lease = self._held.get(session)
        if lease and lease.loop is asyncio.get_running_loop():  # Another loop's poller serves its own leases.
            lease.deliver(await self.inbox(session))

    async def read(self, session: str, after: int = 0) -> list[Record]:
        query = "SELECT id, parent, kind, version, time, data FROM entries WHERE session = ? AND id > ? ORDER BY id"
        return await self._database.run(
            "read", lambda db: [Record(*row) for row in db.execute(query, (session, after))]
        )

    async def post(self, session: str, kind: str, version: int, data: bytes) -> None:
        def write(db: Connection) -> None:
            self._find(db, session)
            db.execute("INSERT INTO inbox VALUES (NULL,?,?,?,?)", (session, kind, version, data))

        await self._database.run("sync", write)
        await self._deliver(session)

    async def inbox(self, session: str) -> list[InboxItem]:
        return await self._database.run("read", lambda db: _inbox(db, session))

    async def info(self, session: str) -> SessionInfo:
        return await self._database.run("read", lambda db: self._find(db, session))

    async def sessions(
        self, *, parent: str | None = "", workspace: str | None = None, limit: int | None = None
    ) -> list[SessionInfo]:
        filters = {key: value for key, value in {"parent": parent, "workspace": workspace}.items() if value is not None}
        where = " AND ".join(f"{column} = ?" for column in filters) or "TRUE"
        query = f"{INFO} WHERE {where} ORDER BY updated DESC LIMIT ?"
        values = *filters.values(), -1 if limit is None else limit
        return await self._database.run("read", lambda db: [self._as_info(row) for row in db.execute(query, values)])

    async def summaries(
        self, tags: Mapping[str, str], *, since: float = 0, unfinished: bool = False, limit: int | None = None
    ) -> list[SessionSummary]:
        where = ["parent = ''", "(updated >= ? OR owner IS NOT NULL)", *[HAS_TAG] * len(tags)]
        where += ["stop != 'done'"] if unfinished else []
        query = f"{INFO} WHERE {' AND '.join(where)} ORDER BY updated DESC LIMIT ?"
        values = since, *(tag_data(*tag) for tag in tags.items()), -1 if limit is None else limit

        def read(db: Connection) -> list[SessionSummary]:
            found = []
            for info in map(self._as_info, db.execute(query, values).fetchall()):
                tagged = [data for (data,) in db.execute(TAGS, (info.id,))]
                found.append(summarise(info, tagged, db.execute(SUMS, (info.id, since)).fetchone()))
            return found

        return await self._database.run("read", read)

    async def put_blob(self, session: str, digest: str, data: bytes) -> None:
        def write(db: Connection) -> None:
            db.execute("INSERT OR IGNORE INTO blobs VALUES (?,?)", (digest, data))
            db.execute("INSERT OR IGNORE INTO blob_users VALUES (?,?)", (session, digest))

        await self._database.run("write", write)

    async def get_blob(self, digest: str) -> bytes:
        query = "SELECT data FROM blobs WHERE digest = ?"
        rows = await self._database.run("read", lambda db: db.execute(query, (digest,)).fetchall())
        if not rows:
            raise StoreError(f"The store has no blob {digest}.")
        return bytes(rows[0][0])

    async def blobs_of(self, session: str) -> list[str]:
        query = "SELECT digest FROM blob_users WHERE session = ?"
        return await self._database.run("read", lambda db: [row[0] for row in db.execute(query, (session,))])

    async def delete(self, session: str) -> None:
        def write(db: Connection) -> None:
            if self._find(db, session).running:
                raise SessionBusy(f"Session {session!r} is running, so it cannot be deleted.")
            db.execute(
                """DELETE FROM blobs WHERE digest IN (SELECT digest FROM blob_users WHERE session = ?1) AND NOT EXISTS
                (SELECT 1 FROM blob_users WHERE digest = blobs.digest AND session != ?1)""",
                (session,),
            )
            for table in ("blob_users", "inbox", "entries"):
                db.execute(f"DELETE FROM {table} WHERE session = ?", (session,))
            db.execute("DELETE FROM sessions WHERE id = ?", (session,))

        await self._database.run("write", write)

    async def aclose(self) -> None:
        for loop, poller in list(self._pollers.items()):
            with suppress(RuntimeError):  # That loop has closed.
                loop.call_soon_threadsafe(poller.cancel)
        await self._database.aclose()
        self._owners.leave()
