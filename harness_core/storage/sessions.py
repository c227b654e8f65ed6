"""What can be done with stored sessions and no model."""

from pathlib import Path

from harness_core.config.loader import Plugins
from harness_core.engine.journal import read_log
from harness_core.entries import ChildStarted, Configured, decode
from harness_core.errors import UsageError
from harness_core.log import Log
from harness_core.storage.sqlite import SQLiteStore
from harness_core.storage.store import Record, SessionInfo, Store


async def open_store(plugins: Plugins, location: str | Path | None = None) -> Store:
    """The store at a path or URL; by default the configured one. The caller closes it."""
    location = str(location or plugins.config.core.store or plugins.config.home / "sessions.db")
    if "://" not in location:
        return SQLiteStore(location)
    scheme = location.partition("://")[0]
    for _, opener in plugins.collect("harness_session_stores"):
        if scheme in opener.schemes:
            store: Store = await opener.open(location)
            return store
    raise UsageError(f"No plugin in use opens {scheme}:// stores. For SQLite, give a plain path.")


async def load_log(store: Store, session: str, known: Log | None = None) -> Log:
    """A session as it stands. This needs no lease, so the session may be running."""
    await store.info(session)
    return await read_log(store, session, known)


async def last_setup(store: Store, session: str) -> Configured | None:
    """How the session's last run was set up. No other entry is decoded."""
    await store.info(session)
    records = (record for record in reversed(await store.read(session)) if record.kind == Configured.kind)
    setup = decode(session, record) if (record := next(records, None)) else None
    return setup if isinstance(setup, Configured) else None


def check_session_id(session: str) -> str:
    if not isinstance(session, str) or not session.strip() or len(session) > 200 or not session.isprintable():
        raise UsageError(f"A session's id is 1 to 200 printable characters, not {session!r}.")
    return session


async def fork(store: Store, session: str, at: int | None, new_session: str) -> None:
    """Copy the path up to entry `at` into a new session. The children stay with the original."""
    log, info = await load_log(store, session), await store.info(session)
    branch = log.branch if at is None else log.branch_at(at)
    if branch.open_calls:
        raise UsageError("A fork starts between steps, and here a call has no result yet.")
    last = branch.entries[-1].id if branch.entries else 0
    # Entries refer to each other by id, so the earlier branches come along.
    records = [
        r._replace(kind="forked_" + r.kind) if r.kind == ChildStarted.kind else r for r in await store.read(session)
    ]
    copied: list[Record] = records[:last]
    lease = await store.acquire(SessionInfo(new_session, "", info.workspace, info.title), lambda _: None, create=True)
    try:
        if await store.read(new_session):
            raise UsageError(f"Session {new_session!r} exists already.")
        for digest in await store.blobs_of(session):
            await store.put_blob(new_session, digest, await store.get_blob(digest))
        await lease.commit(copied, sync=True)
    finally:
        await lease.release()
