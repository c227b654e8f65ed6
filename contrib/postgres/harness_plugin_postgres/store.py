"""Reads, lists and deletes sessions in PostgreSQL. Appending to one is in `leases`."""

import secrets
from collections.abc import Callable, Mapping

from psycopg.rows import TupleRow

from harness_core import (
    SUMMED,
    InboxItem,
    Lease,
    Record,
    SessionInfo,
    SessionSummary,
    Store,
    StoreError,
    UnknownSession,
    summarise,
    tag_data,
)
from harness_plugin_postgres.database import Database
from harness_plugin_postgres.leases import INBOX, Leases

INFO = """SELECT o.id, host, pid, s.id, parent, workspace, title, CASE WHEN fence IS NULL THEN stop ELSE '' END,
    created, updated FROM harness_sessions s LEFT JOIN harness_owners o ON o.id = s.owner AND expires > now()"""
HAS_TAG = "s.id IN (SELECT session FROM harness_entries WHERE kind = 'tagged' AND data = %s)"
TAGS_AND_SUMS = f"""
SELECT listed, ARRAY(SELECT convert_from(data, 'UTF8') FROM harness_entries WHERE kind = 'tagged' AND session = listed),
    sums.* FROM unnest(%s::text[]) AS listed, LATERAL (
    SELECT {", ".join(f"sum((u->'usage'->>'{name}')::bigint)" for name in SUMMED)}, sum((u->'usage'->>'cost')::float8),
        bool_or((u->'usage'->>'estimated')::boolean) OR count(u->'usage'->>'cost') NOT IN (0, count(*))
    FROM (SELECT convert_from(data, 'UTF8')::json AS u FROM harness_entries
        WHERE kind = 'usage' AND session = listed AND time >= %s) AS bills
    WHERE u->>'copied' IS DISTINCT FROM 'true') AS sums"""


class PostgresStore(Store):
    """Sessions in PostgreSQL, for any number of machines."""

    def __init__(self, database: Database, lease_seconds: float) -> None:
        self._database = database
        self._leases = Leases(database, lease_seconds)

    async def acquire(self, session: SessionInfo, deliver: Callable[[list[InboxItem]], None], *, create: bool) -> Lease:
        return await self._leases.acquire(session, deliver, create=create)

    async def read(self, session: str, after: int = 0) -> list[Record]:
        query = "SELECT id, parent, kind, version, time, data FROM harness_entries WHERE session = %s AND id > %s"
        return [Record(*row) for row in await self._database.ask(f"{query} ORDER BY id", session, after)]

    async def post(self, session: str, kind: str, version: int, data: bytes) -> None:
        values = session, secrets.token_hex(8), kind, version, data
        [(found,)] = await self._database.ask("SELECT harness_post(%s, %s, %s, %s, %s)", *values)
        if not found:
            raise UnknownSession(session)
        if (lease := self._leases.held.get(session)) and lease.acquired:
            await lease.fetch_inbox()  # So that steering in answer to an event is in time for the next step.

    async def inbox(self, session: str) -> list[InboxItem]:
        return [InboxItem(*row) for row in await self._database.ask(INBOX, session)]

    async def info(self, session: str) -> SessionInfo:
        for row in await self._database.ask(f"{INFO} WHERE s.id = %s", session):
            return self._as_info(row)
        raise UnknownSession(session)

    async def sessions(
        self, *, parent: str | None = "", workspace: str | None = None, limit: int | None = None
    ) -> list[SessionInfo]:
        filters = {key: value for key, value in {"parent": parent, "workspace": workspace}.items() if value is not None}
        where = " AND ".join(f"{column} = %s" for column in filters) or "TRUE"
        query = f"{INFO} WHERE {where} ORDER BY updated DESC LIMIT %s"
        return [self._as_info(row) for row in await self._database.ask(query, *filters.values(), limit)]

    async def summaries(
        self, tags: Mapping[str, str], *, since: float = 0, unfinished: bool = False, limit: int | None = None
    ) -> list[SessionSummary]:
        where = ["parent = ''", "(updated >= %s OR fence IS NOT NULL)", *[HAS_TAG] * len(tags)]
        where += ["(stop <> 'done' OR fence IS NOT NULL)"] if unfinished else []
        query = f"{INFO} WHERE {' AND '.join(where)} ORDER BY updated DESC LIMIT %s"
        rows = await self._database.ask(query, since, *(tag_data(*tag) for tag in tags.items()), limit)
        listed = [self._as_info(row) for row in rows]
        rows = await self._database.ask(TAGS_AND_SUMS, [info.id for info in listed], since)
        found = {session: (tagged, sums) for session, tagged, *sums in rows}
        return [summarise(info, *found[info.id]) for info in listed]

    def _as_info(self, row: TupleRow) -> SessionInfo:
        owner, host, pid, *columns = row
        info, me = SessionInfo(*columns), self._leases.owner
        info.running = info.id in self._leases.held if owner == me.id else bool(owner) and not me.sees_dead(host, pid)
        return info

    async def put_blob(self, session: str, digest: str, data: bytes) -> None:
        await self._database.ask("SELECT harness_put_blob(%s, %s, %s)", session, digest, data)

    async def get_blob(self, digest: str) -> bytes:
        for (data,) in await self._database.ask("SELECT data FROM harness_blobs WHERE digest = %s", digest):
            return bytes(data)
        raise StoreError(f"The store has no blob {digest}.")

    async def blobs_of(self, session: str) -> list[str]:
        query = "SELECT digest FROM harness_blob_users WHERE session = %s"
        return [digest for (digest,) in await self._database.ask(query, session)]

    async def delete(self, session: str) -> None:
        await self.info(session)  # Raises if it is unknown. The delete cannot tell, since it may be a retry.
        await self._leases.delete(session)

    async def aclose(self) -> None:
        await self._leases.aclose()
        await self._database.aclose()
