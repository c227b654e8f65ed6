"""What the tools work with. A part that imports a heavy library is made on first use."""

from functools import cached_property
from typing import TYPE_CHECKING

from harness_core import Plugins
from harness_plugin_web.addresses import AddressChecker
from harness_plugin_web.extensions import Renderer, SearchEngine
from harness_plugin_web.settings import Settings

if TYPE_CHECKING:
    from harness_plugin_web.fetching import Fetcher
    from harness_plugin_web.searching import Searcher


class Parts:
    """One harness's guard, fetcher, renderer and search engine."""

    def __init__(self, settings: Settings, plugins: Plugins) -> None:
        self.settings, self._plugins = settings, plugins
        self.guard = AddressChecker(settings.allow_hosts)

    async def aclose(self) -> None:
        """End the fetcher's processes. A later call gets a new fetcher."""
        if fetcher := vars(self).pop("fetcher", None):
            await fetcher.aclose()

    @cached_property
    def fetcher(self) -> "Fetcher":
        """What runs `fetch_url`. The first use imports the HTTP client."""
        from harness_plugin_web.fetching import Fetcher

        return Fetcher(self.settings, self.guard, self.renderer)

    @cached_property
    def renderer(self) -> Renderer | None:
        """The first one that another plugin brings; None if no page's scripts can be run."""
        return next((renderer for _, renderer in self._plugins.collect("harness_page_renderers")), None)

    @cached_property
    def added_engines(self) -> dict[str, SearchEngine]:
        """Those of other plugins, by name."""
        return {engine.name: engine for _, engine in self._plugins.collect("harness_search_engines")}

    @cached_property
    def searcher(self) -> "Searcher":
        """What runs `web_search`. Raises `UsageError` if the chosen engine lacks its key or URL."""
        from harness_plugin_web.searching import Searcher

        return Searcher(self.settings, self.added_engines)
