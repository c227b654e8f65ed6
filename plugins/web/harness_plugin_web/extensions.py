"""What other plugins can add: search engines, and a way to run a page's scripts."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from harness_core import ToolError, hookspec
from harness_plugin_web.addresses import AddressChecker


@dataclass
class Hit:
    """One result of a search."""

    title: str
    url: str
    snippet: str = ""


class SearchIncomplete(ToolError):
    """Raised by an engine that asks several sources, if some failed. The model gets the hits, and is told."""

    def __init__(self, failures: str, hits: list[Hit]) -> None:
        super().__init__(failures)
        self.hits = hits


class SearchEngine(ABC):
    """Return one from `harness_search_engines` to add a way to search."""

    name: str
    """What the setting `web.search` calls it."""

    @abstractmethod
    async def search(self, query: str, count: int) -> list[Hit]:
        """The best results first. Raise `ToolError` to say why there are none."""


@dataclass
class Rendered:
    """A page after its scripts have run."""

    url: str
    """Where the page ended up."""
    status: int
    html: str
    note: str = ""
    """What the model should know, such as requests that were refused."""


class Renderer(ABC):
    """Runs a page's scripts, for pages that have no text without them."""

    @abstractmethod
    async def render(self, url: str, guard: AddressChecker, max_bytes: int) -> Rendered:
        """The page once its scripts have run. Connect only to addresses that `guard` gives."""


class Specs:
    """The web plugin's own hooks."""

    @hookspec
    def harness_search_engines(self) -> None:
        """`SearchEngine`s. One with the name of a built-in engine takes its place."""

    @hookspec
    def harness_page_renderers(self) -> None:
        """`Renderer`s. The first is used."""
