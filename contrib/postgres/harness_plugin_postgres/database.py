"""Connections to a server that may go away for a while."""

import asyncio
import logging
import time
from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import TupleRow
from psycopg_pool import AsyncConnectionPool, PoolClosed

from harness_core import StoreError, UsageError
from harness_plugin_postgres.schema import migrate
from harness_plugin_postgres.settings import Settings

__all__ = ["SESSION_SETUP", "connection_options", "reason"]

Connection = psycopg.AsyncConnection[TupleRow]

DEFAULTS = {
    "fallback_application_name": "harness",
    "connect_timeout": 10,
    # Left to the OS, a server that vanishes without closing its sockets is noticed after hours.
    "tcp_user_timeout": 15_000,
    "keepalives_idle": 5,
    "keepalives_interval": 5,
    "keepalives_count": 2,
}
SESSION_SETUP = """
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'"""
TRANSIENT = ("08", "40", "53300", "57P")
"""SQLSTATEs of a lost connection, a deadlock, too many clients, and a server that stops or starts."""
ONE_TRY_SECONDS = 2.0

# The pool warns of each connection that it replaces. What it cannot mend is raised as a `StoreError`.
logging.getLogger("psycopg.pool").addHandler(logging.NullHandler())


def connection_options(url: str) -> dict[str, Any]:
    """Those in a URL, over our defaults. The text of libpq's own complaints is left out, because it quotes the URL."""
    malformed = UsageError(
        "The store's PostgreSQL URL is malformed. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE,"
        " with any @, /, % or space in the password percent-encoded, and only options that libpq knows."
    )
    try:
        parts = conninfo_to_dict(url)
    except (psycopg.Error, UnicodeError):
        raise malformed from None
    # An @ or / that is not encoded puts the rest of the password in one of these.
    if any("@" in str(parts.get(name, "")) for name in ("host", "port", "dbname")):
        raise malformed
    return {**DEFAULTS, **parts, "client_encoding": "utf8", "autocommit": True}


def _is_transient(error: Exception) -> bool:
    if isinstance(error, psycopg.OperationalError) and not isinstance(error, PoolClosed):
        return error.sqlstate is None or error.sqlstate.startswith(TRANSIENT)
    return isinstance(error, TimeoutError)


async def _set_up(connection: Connection) -> None:
    await connection.execute(SESSION_SETUP)


class Database:
    """A pool of connections whose statements outlast an outage."""

    def __init__(self, url: str, settings: Settings) -> None:
        self.outage_seconds = settings.outage_seconds
        self._options = connection_options(url)
        self._pool = AsyncConnectionPool[Connection](
            kwargs=self._options,
            min_size=1,
            max_size=settings.connections,
            configure=_set_up,
            timeout=ONE_TRY_SECONDS,
            reconnect_timeout=ONE_TRY_SECONDS,  # Otherwise the pool's back-off outlasts an outage by far.
            open=False,
        )

    async def open(self) -> None:
        """This does not wait for the server: a wrong URL or password should be reported at once."""
        try:
            async with await self.connect() as connection:
                await migrate(connection)
        except psycopg.Error as error:
            raise StoreError(f"Cannot open the PostgreSQL store: {reason(error)}") from None
        await self._pool.open()

    async def connect(self) -> Connection:
        """A connection outside the pool."""
        connection = await Connection.connect(**self._options)
        try:
            await _set_up(connection)
        except BaseException:
            await connection.close()
            raise
        return connection

    async def ask(self, statement: str, *values: Any, patience: float | None = None) -> Sequence[TupleRow]:
        """The rows of one statement. It is sent again if the connection fails, so it must be safe to repeat."""
        patience = patience or self.outage_seconds
        deadline, pause = time.monotonic() + patience, 0.01
        while True:
            try:
                async with asyncio.timeout(max(deadline - time.monotonic(), ONE_TRY_SECONDS)):
                    return await self._ask_once(statement, values)
            except (psycopg.Error, TimeoutError, UnicodeError) as error:
                if not _is_transient(error):
                    raise StoreError(f"The PostgreSQL store failed: {reason(error)}") from None
                if time.monotonic() >= deadline:
                    raise StoreError(f"PostgreSQL does not answer: {reason(error)}") from None
            await asyncio.sleep(pause)
            pause = min(pause * 2, 0.25)

    async def _ask_once(self, statement: str, values: Sequence[Any]) -> Sequence[TupleRow]:
        connection = await self._pool.getconn()
        try:
            cursor = await connection.execute(statement, values, binary=True)
            return await cursor.fetchall() if cursor.rownumber is not None else []
        finally:
            await self._pool.putconn(connection)

    async def aclose(self) -> None:
        """Close the pool. A connection from `connect` is closed by whoever asked for it."""
        await self._pool.close()


def reason(error: Exception) -> str:
    """The first line only: the server's details may quote a row."""
    return str(error).partition("\n")[0] or "the wait timed out"
