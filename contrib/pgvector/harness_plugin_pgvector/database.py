"""Connections and transactions."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

import psycopg
from psycopg_pool import ConnectionPool

from harness_core import in_thread
from harness_plugin_memory.storage import Database, MemoryFault, Records
from harness_plugin_pgvector.records import PostgresRecords
from harness_plugin_pgvector.schema import FIND_PGVECTOR, migrate
from harness_plugin_postgres.database import SESSION_SETUP, connection_options, reason

T = TypeVar("T")
CONNECTIONS = 4
WAIT_SECONDS = 10
# A worker that freezes in a transaction must not keep the others from the memory for long.
LIMITS = "SET idle_in_transaction_session_timeout = '30s'; SET lock_timeout = '60s'"


def _set_up(connection: psycopg.Connection[Any]) -> None:
    connection.execute(f"{SESSION_SETUP}; {LIMITS}; {FIND_PGVECTOR}")


class Server:
    """A pool of connections, which all the memories of a harness share. Its methods block."""

    def __init__(self, url: str) -> None:
        self._options, self._opening = connection_options(url), threading.Lock()
        self._pool: ConnectionPool | None = None

    def transact(self, work: Callable[[psycopg.Connection[Any]], T]) -> T:
        """Do the work in one transaction."""
        try:
            with self._opened().connection() as connection, connection.transaction():
                return work(connection)
        except (psycopg.Error, UnicodeError) as error:
            raise MemoryFault(f"The memory in PostgreSQL cannot be used: {reason(error)}") from None

    def _opened(self) -> ConnectionPool:
        if not self._pool:
            # Outside the pool, which would hide a wrong password behind a time-out.
            with psycopg.connect(**self._options) as connection:
                # Without pgvector's schema yet, where the tables of another store might be taken for ours.
                connection.execute(f"{SESSION_SETUP}; {LIMITS}")
                migrate(connection)
        with self._opening:
            self._pool = self._pool or ConnectionPool(
                kwargs=self._options,
                min_size=1,
                max_size=CONNECTIONS,
                configure=_set_up,
                check=ConnectionPool.check_connection,
                timeout=WAIT_SECONDS,
                reconnect_timeout=WAIT_SECONDS,
                open=True,
            )
            return self._pool

    def close(self) -> None:
        """Close the connections."""
        if self._pool:
            self._pool.close()


class PostgresDatabase(Database):
    """One memory. Its writers take turns by locking its row."""

    def __init__(self, server: Server, name: str) -> None:
        self._server, self.name = server, name

    async def exists(self) -> bool:
        query = "SELECT FROM harness_memories WHERE memory = %s"
        return await self._transact(lambda connection: connection.execute(query, [self.name]).rowcount > 0)

    async def read(self, work: Callable[[Records], T]) -> T:
        def from_one_snapshot(connection: psycopg.Connection[Any]) -> T:
            connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            return work(PostgresRecords(connection, self.name))

        return await self._transact(from_one_snapshot)

    async def write(self, work: Callable[[Records], T]) -> T:
        def alone(connection: psycopg.Connection[Any]) -> T:
            connection.execute("INSERT INTO harness_memories VALUES (%s) ON CONFLICT DO NOTHING", [self.name])
            connection.execute("SELECT FROM harness_memories WHERE memory = %s FOR UPDATE", [self.name])
            return work(PostgresRecords(connection, self.name))

        return await self._transact(alone)

    async def _transact(self, work: Callable[[psycopg.Connection[Any]], T]) -> T:
        result: T = await in_thread(lambda: self._server.transact(work))
        return result
