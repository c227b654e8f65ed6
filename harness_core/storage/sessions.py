"""What can be done with stored sessions and no model."""

import asyncio
from dataclasses import replace

from harness_core.contracts.store import SessionInfo, Store
from harness_core.data.entries import ChildStarted, Configured, Entry, Stopped, UsageReported
from harness_core.data.errors import UsageError
from harness_core.data.records import Record, decode, encode
from harness_core.log.log import Log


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
        if record.id % 500 == 0:  # Other sessions get a turn while a long log is read.
            await asyncio.sleep(0)
    return log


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
    """The id, or a `UsageError` if it cannot be one."""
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
    copied = [_as_copy(record, entry) for record, entry in zip(await store.read(session), log.all[:last], strict=False)]
    lease = await store.acquire(SessionInfo(new_session, "", info.workspace, info.title), lambda _: None, create=True)
    stop = None
    try:
        if await store.read(new_session):
            raise UsageError(f"Session {new_session!r} exists already.")
        for digest in await store.blobs_of(session):
            await store.put_blob(new_session, digest, await store.get_blob(digest))
        await lease.commit(copied, sync=True)
        stop = branch.entries[-1].reason if branch.entries and isinstance(branch.entries[-1], Stopped) else None
    finally:
        await lease.release(stop)


def _as_copy(record: Record, entry: Entry) -> Record:
    if isinstance(entry, UsageReported):  # So that sums over sessions count it once.
        return record._replace(data=encode(replace(entry, copied=True)))
    return record._replace(kind="forked_" + record.kind) if isinstance(entry, ChildStarted) else record
