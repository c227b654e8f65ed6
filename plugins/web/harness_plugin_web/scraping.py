"""Searches through the `ddgs` library, and finds out which of its engines failed. All of this blocks."""

from typing import Any

from ddgs.base import BaseSearchEngine
from ddgs.ddgs import DDGS
from ddgs.exceptions import DDGSException

from harness_core import ToolError, shorten


class ObservedSearch(DDGS):
    """The library takes any status but 200 for an empty result, and has no public way to tell the two apart."""

    def __init__(self) -> None:
        super().__init__()
        self.failures: dict[str, str] = {}

    def _get_engines(self, category: str, backend: str) -> list[BaseSearchEngine[Any]]:
        engines = super()._get_engines(category, backend)
        for engine in engines:
            self._observe(engine)
        return engines

    def _observe(self, engine: BaseSearchEngine[Any]) -> None:
        send = engine.http_client.request

        def request(*arguments: Any, **options: Any) -> Any:
            try:
                response = send(*arguments, **options)
            except DDGSException as error:
                self.failures[engine.name] = shorten(str(error))
                raise
            if response.status_code != 200:
                self.failures[engine.name] = f"HTTP {response.status_code}"
            return response

        engine.http_client.request = request  # type: ignore[method-assign]


def scrape(query: str, count: int) -> tuple[list[dict[str, Any]], dict[str, str]]:
    """The results, and the reason for each engine that gave no proper answer."""
    search = ObservedSearch()
    try:
        return search.text(query, max_results=count), search.failures
    except DDGSException as error:
        if search.failures or str(error) == "No results found.":
            return [], search.failures
        raise ToolError(f"The search failed: {error}") from error
