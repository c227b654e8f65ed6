"""`fetch_url`: download, extract, perhaps render, and hand out a page at a time."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import TypeVar

from harness_core import Call, ToolError, ToolResult
from harness_plugin_web.addresses import AddressChecker
from harness_plugin_web.approval import Destinations
from harness_plugin_web.client import Download, Exchange
from harness_plugin_web.extensions import Renderer
from harness_plugin_web.extractor import Extractor
from harness_plugin_web.links import GIVEN, LINKS, urls_in
from harness_plugin_web.request import Request
from harness_plugin_web.results import Document, as_data, not_echoed
from harness_plugin_web.settings import Settings

T = TypeVar("T")
KEPT_TEXTS = 8
USEFUL_HEADERS = ("location", "link", "retry-after", "allow")


@dataclass
class Fetched:
    """A response as text."""

    url: str
    status: int
    text: str
    note: str = ""


class Fetcher:
    """Downloads or renders a URL, and extracts its text."""

    def __init__(self, settings: Settings, guard: AddressChecker, renderer: Renderer | None) -> None:
        self._settings, self._guard, self._renderer = settings, guard, renderer
        self._extractor = Extractor()

    async def aclose(self) -> None:
        """End the processes that extract text."""
        await self._extractor.aclose()

    async def fetch(self, call: Call) -> ToolResult:
        """Answer a call of `fetch_url` with the part of the text that starts at its `offset`."""
        request: Request = call.parsed
        # Later pages come from the same text as the first, or they might not join up.
        kept: dict[str, Fetched] = call.run.state.setdefault(Fetcher, {})
        fetched, key = kept.pop(str(request), None), str(request)
        if not (fetched and request.offset):
            destinations = Destinations(call)
            exchange = Exchange(self._guard, self._settings.max_bytes, destinations.check_redirect)
            try:
                fetched = await self._load(request, exchange, destinations)
            except ToolError as error:
                if request.only_reads or not exchange.sent:
                    raise
                text = f"Outcome unknown: the request was sent, and may have taken effect. {error}"
                return ToolResult(text, is_error=True, unknown=True)
        kept[key] = fetched
        if len(kept) > KEPT_TEXTS:
            del kept[next(iter(kept))]
        room = await call.run.result_limit() - len(fetched.url) - len(fetched.note) - 300
        return _page(request, fetched, max(200, min(self._settings.page_chars, room)))

    async def _limited(self, what: str, work: Awaitable[T]) -> T:
        try:
            return await asyncio.wait_for(work, self._settings.timeout)
        except TimeoutError:
            raise ToolError(f"{what} took more than {self._settings.timeout:g} s (web.timeout).") from None

    async def _load(self, request: Request, exchange: Exchange, destinations: Destinations) -> Fetched:
        # A browser's redirects cannot be told from what the page loads. Where they matter, they are tried here first.
        if request.run_javascript and not destinations.stays_on_named_hosts:
            return await self._render(request.url, destinations)
        answer = await self._limited("The request", exchange.download(request))
        if request.run_javascript:
            return await self._render(request.url, destinations)
        try:
            document = await self._extract(answer.content, answer.headers.get("content-type", ""), answer.url)
        except ToolError as error:
            if request.only_reads and answer.status < 400:
                raise
            return Fetched(answer.url, answer.status, "", str(error))  # The status is what matters here.
        names = answer.headers if request.method in ("HEAD", "OPTIONS") else USEFUL_HEADERS
        shown = [name for name in names if name in answer.headers and name != "set-cookie"]
        headers = "" if _is_page(answer) else "".join(f"{name}: {answer.headers[name]}\n" for name in shown)
        fetched = Fetched(answer.url, answer.status, f"{headers}\n{document.text}" if headers else document.text)
        if document.needs_scripts and request.is_plain and answer.status < 400:
            try:
                return await self._render(request.url, destinations)
            except ToolError as error:
                fetched.note = f"The page may need JavaScript. {error}"
        return fetched

    async def _extract(self, content: bytes, content_type: str, url: str) -> Document:
        return await self._extractor.extract(content, content_type, url, self._settings.timeout)

    async def _render(self, url: str, destinations: Destinations) -> Fetched:
        if not self._renderer:
            raise ToolError("The `browser` plugin would run it.")
        guard = self._guard.also_checking(destinations.check_host)
        page = await self._limited("The browser", self._renderer.render(url, guard, self._settings.max_bytes))
        document = await self._extract(page.html.encode(errors="replace"), "text/html; charset=utf-8", page.url)
        return Fetched(page.url, page.status, document.text, page.note)


def _is_page(answer: Download) -> bool:
    return answer.status == 200 and bool(answer.content) and "html" in answer.headers.get("content-type", "")


def _page(request: Request, fetched: Fetched, size: int) -> ToolResult:
    text, start = fetched.text, request.offset
    if start and start >= len(text):
        raise ToolError(f"`offset` is past the end: the text has {len(text):,} characters.")
    # Any other request cannot be repeated for the rest, so the kernel stores a long answer whole.
    end = start + size if request.only_reads else len(text)
    if end < len(text):  # At a line's end, or else a word's, so that no link is cut in two.
        end = next((cut + 1 for gap in "\n " if (cut := text.rfind(gap, end - size // 5, end)) > 0), end)
    shown = text[start:end]
    lines = [f"HTTP {fetched.status} {fetched.url}", as_data(shown) if shown else "There is no text.", fetched.note]
    if end < len(text):
        lines.append(f"Characters {start:,} to {end:,} of {len(text):,}. For more, call again with offset={end}.")
    sent = str(request).replace("://", " ", 1)  # So that a link to a parent of this URL does not count as an echo.
    links = not_echoed(urls_in(shown), sent)
    details = {"url": fetched.url, "status": fetched.status, LINKS: links}
    if request.is_plain:  # Where a redirect led is the page's choice, like any link.
        details |= {GIVEN: [request.url], LINKS: [*links, fetched.url]}
    return ToolResult("\n".join(filter(None, lines)), is_error=fetched.status >= 400, details=details)
