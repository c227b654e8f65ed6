"""One search, from the choice of an engine to the result that the model reads."""

import asyncio
import html
from collections.abc import Mapping

from harness_core import ToolError, ToolResult
from harness_plugin_web.engines import ENGINES
from harness_plugin_web.extensions import Hit, SearchEngine, SearchIncomplete
from harness_plugin_web.links import GIVEN, LINKS, urls_in
from harness_plugin_web.results import as_data, not_echoed
from harness_plugin_web.settings import Settings

SNIPPET_CHARS = 500


class Searcher:
    """Asks the engine that the settings choose: one that another plugin has `added`, or else a built-in one."""

    def __init__(self, settings: Settings, added: Mapping[str, SearchEngine]) -> None:
        self._settings = settings
        self._engine = added.get(settings.search) or ENGINES[settings.search](settings)

    async def search(self, query: str) -> ToolResult:
        """The hits, or why there are none."""
        settings = self._settings
        try:
            async with asyncio.timeout(settings.timeout):
                hits = await self._engine.search(query, settings.results)
        except SearchIncomplete as incomplete:
            return _result(query, incomplete.hits[: settings.results], failures=str(incomplete))
        except TimeoutError:
            raise ToolError(f"The search ({settings.search}) gave no answer in {settings.timeout:g} s.") from None
        return _result(query, hits[: settings.results])


def _line(text: str) -> str:
    return " ".join(html.unescape(text).split())[:SNIPPET_CHARS]


def _result(query: str, hits: list[Hit], failures: str = "") -> ToolResult:
    """`failures` names the sources that gave no answer, if any."""
    if not hits and failures:
        advice = "That does not mean that nothing exists. Try again later; the user can also set web.search."
        return ToolResult(f"The search failed, with no answer from: {_line(failures)}. {advice}", is_error=True)
    if not hits:
        return ToolResult("No results.")
    text = "\n\n".join(f"{_line(hit.title)}\n{hit.url}\n{_line(hit.snippet)}".strip() for hit in hits)
    note = f"\nThere may be more, as there was no answer from: {_line(failures)}." if failures else ""
    # A URL in a title or a snippet was written by that page's author, and not chosen by the engine.
    details = {GIVEN: [hit.url for hit in hits], LINKS: not_echoed(urls_in(text), query)}
    return ToolResult(as_data(text) + note, details=details)
