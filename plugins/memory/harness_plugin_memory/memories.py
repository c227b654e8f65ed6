"""Finds and opens the memory that a run may use. No library is imported until there is one to open."""

from pathlib import Path
from typing import TYPE_CHECKING

from harness_core import Config, Plugins, Run, UsageError
from harness_plugin_memory.owners import Owner, memory_name
from harness_plugin_memory.settings import Settings
from harness_plugin_memory.storage import Database, MemoryStore

if TYPE_CHECKING:
    from harness_plugin_memory.indexer import Indexer
    from harness_plugin_memory.memory import Memory
    from harness_plugin_memory.rerankers import Reranking


class Memories:
    """All the memories of one harness, and the store, embedder and reranker that they share."""

    def __init__(self, settings: Settings, config: Config, plugins: Plugins) -> None:
        self.settings, self._config, self._plugins = settings, config, plugins
        self._url = settings.store.get_secret_value() if settings.store else ""
        self._store: MemoryStore | None = None
        self._indexer: Indexer | None = None
        self._reranking: Reranking | None = None

    def set_up(self) -> None:
        """Choose the store, the embedder and the reranker that the settings name, if any."""
        if self._url:
            stores = [owned.item for owned in self._plugins.collect("harness_memory_stores")]
            self._store = next((each for each in stores if self._url.partition("://")[0] in each.schemes), None)
            if not self._store:
                raise UsageError("No plugin in use opens the URL in memory.store. For postgresql://, add `pgvector`.")
        if self.settings.embedder or self.settings.base_url:
            from harness_plugin_memory.embedders import choose
            from harness_plugin_memory.indexer import Indexer

            added = [owned.item for owned in self._plugins.collect("harness_embedders")]
            self._indexer = Indexer(*choose(self.settings, added), self.settings.embed_timeout)
        if self.settings.reranker or self.settings.rerank_url:
            from harness_plugin_memory import rerankers

            self._reranking = rerankers.Reranking(rerankers.choose(self.settings), self.settings.rerank_timeout)

    async def aclose(self) -> None:
        """End the embedder's work, and close all connections."""
        for part in (self._indexer, self._reranking.reranker if self._reranking else None, self._store):
            if part:
                await part.aclose()

    def owner(self, run: Run) -> str:
        """The end user whose memory the run uses, or nothing."""
        logged = run.root.log.last(Owner, every_branch=True)
        return logged.name if logged else run.tags.get("user", self.settings.owner)

    def name(self, run: Run) -> str | None:
        """The name of the run's memory; None if an owner is required and the run has none."""
        owner = self.owner(run)
        if self.settings.require_owner and not owner:
            return None
        return memory_name(self._config, self.settings.scope, owner)

    async def existing(self, name: str) -> "Memory | None":
        """The memory of this name, if it was ever written to."""
        exists = await self._database(name).exists() if self._store else self._file(name).exists()
        return self.open(name) if exists else None

    def open(self, name: str) -> "Memory":
        """The memory of this name, which is made by the first write."""
        from harness_plugin_memory.memory import Memory

        return Memory(self._database(name), self._indexer, self.settings.min_similarity, self._reranking)

    def _database(self, name: str) -> Database:
        if self._store:
            return self._store.open(self._url, name)
        from harness_plugin_memory.database import SQLiteDatabase  # It imports apsw.

        return SQLiteDatabase(self._file(name))

    def _file(self, name: str) -> Path:
        """Each memory is a file of its own, so that no query can reach into another."""
        return self._config.home / "memory" / f"{name}.db"
