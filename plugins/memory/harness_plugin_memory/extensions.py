"""The hooks through which other plugins add embedders and stores."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

from harness_core import Config, Plugins, hookspec
from harness_plugin_memory.storage import MemoryStore


class Embedder(ABC):
    """Turns texts into vectors. Return one from `harness_embedders`."""

    name: str
    """What `memory.embedder` has before the colon. What follows it is `model`."""
    default_model = ""

    @abstractmethod
    async def embed(self, model: str, texts: Sequence[str], *, query: bool) -> Sequence[Sequence[float]]:
        """A vector for each text, in order. With `query`, they are questions rather than what is stored."""

    def identity(self, model: str) -> str:
        """Vectors are compared only with those made under the same identity."""
        return f"{self.name}:{model}"

    async def aclose(self) -> None:  # noqa: B027
        """Called when the harness is left. The embedder may be used again afterwards."""


class Specs:
    """The hooks that this plugin adds."""

    @hookspec
    def harness_embedders(self, settings: Any, config: Config, plugins: Plugins) -> Iterable[Embedder]:
        """Embedders, chosen by `name` in the `memory.embedder` setting."""
        return ()

    @hookspec
    def harness_memory_stores(self, settings: Any, config: Config, plugins: Plugins) -> Iterable[MemoryStore]:
        """Places to keep memories, chosen by the scheme of the URL in `memory.store`."""
        return ()
