"""Keeps sessions in PostgreSQL. It does nothing unless `store` is a postgresql:// URL."""

from typing import Any

from harness_core import Store, StoreOpener, hookimpl
from harness_plugin_postgres.settings import Settings

__all__ = ["Postgres", "Settings"]


class Postgres(StoreOpener):
    """Opens `postgresql://` stores."""

    schemes = ("postgresql", "postgres")

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def open(self, url: str) -> Store:
        from harness_plugin_postgres.database import Database
        from harness_plugin_postgres.store import PostgresStore

        database = Database(url, self._settings)
        await database.open()
        return PostgresStore(database, self._settings.lease_seconds)


@hookimpl
def harness_session_stores(settings: Any) -> list[StoreOpener]:
    return [Postgres(settings)]
