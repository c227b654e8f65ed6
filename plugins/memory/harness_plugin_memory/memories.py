"""Finds and opens the memory that a run may use. No library is imported until there is one to open."""

from pathlib import Path
from typing import TYPE_CHECKING

from harness_core import Config, Plugins, Run
from harness_plugin_memory.owners import Owner, database_path
from harness_plugin_memory.settings import Settings

if TYPE_CHECKING:
    from harness_plugin_memory.indexer import Indexer
    from harness_plugin_memory.memory import Memory


class Memories:
    """All the memories of one harness, and the embedder that they share."""

    def __init__(self, settings: Settings, config: Config, plugins: Plugins) -> None:
        self.settings, self._config, self._plugins = settings, config, plugins
        self._indexer: Indexer | None = None

    def choose_embedder(self) -> None:
        """Set up the embedder that the settings name, if any."""
        if self.settings.embedder or self.settings.base_url:
            from harness_plugin_memory.embedders import choose
            from harness_plugin_memory.indexer import Indexer

            added = [owned.item for owned in self._plugins.collect("harness_embedders")]
            self._indexer = Indexer(*choose(self.settings, added), self.settings.embed_timeout)

    async def aclose(self) -> None:
        """End the embedder's work."""
        if self._indexer:
            await self._indexer.aclose()

    def owner(self, run: Run) -> str:
        """The end user whose memory the run uses, or nothing."""
        logged = run.root.log.last(Owner, every_branch=True)
        return logged.name if logged else run.tags.get("user", self.settings.owner)

    def path(self, run: Run) -> Path | None:
        """Where the run's memory is or would be. None if it may have none."""
        owner = self.owner(run)
        if self.settings.require_owner and not owner:
            return None
        return database_path(self._config, self.settings.scope, owner)

    def open(self, path: Path) -> "Memory":
        """The memory in this file, which is made by the first write."""
        from harness_plugin_memory.memory import Memory

        return Memory(path, self._indexer, self.settings.min_similarity)
