"""Keeps long-term memory in PostgreSQL. It does nothing unless `memory.store` is a postgresql:// URL."""

from typing import TYPE_CHECKING

from harness_core import hookimpl, in_thread
from harness_plugin_memory.storage import Database, MemoryStore

if TYPE_CHECKING:
    from harness_plugin_pgvector.database import Server

__all__ = ["PostgresMemories"]


class PostgresMemories(MemoryStore):
    """Opens memories at `postgresql://` URLs. It connects at the first use, so an outage stops no start."""

    schemes = ("postgresql", "postgres")

    def __init__(self) -> None:
        self._servers: dict[str, Server] = {}

    def open(self, url: str, name: str) -> Database:
        from harness_plugin_pgvector.database import PostgresDatabase, Server  # It imports psycopg.

        if url not in self._servers:
            self._servers[url] = Server(url)
        return PostgresDatabase(self._servers[url], name)

    async def aclose(self) -> None:
        while self._servers:
            await in_thread(self._servers.popitem()[1].close)


@hookimpl(optionalhook=True)
def harness_memory_stores() -> list[MemoryStore]:
    return [PostgresMemories()]
