"""The built-in search engines. Their addresses come from the user or from here, so the guard does not apply."""

import asyncio
import json
import os
from collections.abc import Callable
from contextlib import aclosing, suppress
from typing import Any

import httpx2
from pydantic import SecretStr

from harness_core import ToolError, UsageError, explain, in_thread, shorten
from harness_plugin_web.client import MAX_REDIRECTS, read_body
from harness_plugin_web.extensions import Hit, SearchEngine, SearchIncomplete
from harness_plugin_web.results import as_data
from harness_plugin_web.settings import Settings

MAX_RETRIES, LONGEST_PAUSE = 8, 5
REASON_CHARS = 400


def _hits(results: list[dict[str, Any]], url: str, snippet: str) -> list[Hit]:
    return [Hit(each.get("title") or "", each[url], each.get(snippet) or "") for each in results if each.get(url)]


def _unless_incomplete(hits: list[Hit], count: int, failures: dict[str, str]) -> list[Hit]:
    """A search that asks several engines goes on when some fail. Too few hits then prove nothing."""
    if failures and len(hits) < count:
        raise SearchIncomplete(", ".join(f"{name} ({reason})" for name, reason in sorted(failures.items())), hits)
    return hits


def _key(given: SecretStr | None, engine: str) -> str:
    variable = f"{engine.upper()}_API_KEY"
    if key := (given.get_secret_value() if given else os.environ.get(variable, "")).strip():
        return key
    raise UsageError(f"web.search is {engine!r}, which needs a key. Set {variable} or web.{engine}_key.")


class Ddgs(SearchEngine):
    """Public engines, scraped by the `ddgs` library."""

    name = "ddgs"

    def __init__(self, settings: Settings) -> None:
        pass

    async def search(self, query: str, count: int) -> list[Hit]:
        def work() -> tuple[list[dict[str, Any]], dict[str, str]]:
            from harness_plugin_web.scraping import scrape

            return scrape(query, count)

        results, failures = await in_thread(work)
        return _unless_incomplete(_hits(results, "href", "body"), count, failures)


class ApiEngine(SearchEngine):
    """An engine that answers an HTTP request with JSON."""

    title: str
    """What messages call it."""
    url: str
    advice = {401: "Check the key.", 403: "Check the key."}
    """What the user can do about a status."""

    def __init__(self, settings: Settings) -> None:
        self._max_bytes = settings.max_bytes

    def follows(self, target: httpx2.URL) -> bool:
        """Whether to follow a redirect. By default none is, since the key would go along."""
        return False

    def pause_after(self, throttled: httpx2.Response, body: bytes) -> float | None:
        """Seconds until a request that got a 429 may succeed, if that is known."""
        with suppress(KeyError, ValueError):
            return float(throttled.headers["retry-after"])
        return None

    async def ask(self, method: str, **arguments: Any) -> dict[str, Any]:
        """The engine's answer, or a `ToolError` with its own reason."""
        async with await in_thread(lambda: httpx2.AsyncClient(timeout=None)) as client:
            for retries_left in range(MAX_RETRIES, -1, -1):
                response, body = await self._send(client, client.build_request(method, self.url, **arguments))
                pause = self.pause_after(response, body) if response.status_code == 429 else None
                if pause is None or pause > LONGEST_PAUSE or not retries_left:
                    break
                await asyncio.sleep(pause)
        if not response.is_success:
            status = f"{self.title} answered HTTP {response.status_code} {response.reason_phrase}".strip()
            reason = shorten(body.decode(errors="replace"), REASON_CHARS)
            lines = [f"{status}.", reason and as_data(reason), self.advice.get(response.status_code)]
            raise ToolError("\n".join(filter(None, lines)))
        try:
            return dict(json.loads(body))
        except (ValueError, TypeError) as error:
            raise ToolError(f"{self.title} did not answer with a JSON object.") from error

    async def _send(self, client: httpx2.AsyncClient, request: httpx2.Request) -> tuple[httpx2.Response, bytes]:
        for _ in range(MAX_REDIRECTS + 1):
            try:
                async with aclosing(await client.send(request, stream=True)) as response:
                    if not (response.next_request and self.follows(response.next_request.url)):
                        return response, await read_body(response, self._max_bytes)
                    request = response.next_request
            except httpx2.HTTPError as error:
                raise ToolError(f"{self.title} cannot be reached: {explain(error)}") from error
        raise ToolError(f"{self.title} redirects more than {MAX_REDIRECTS} times.")


class Searxng(ApiEngine):
    """An instance of SearXNG, which asks several engines."""

    name, title = "searxng", "SearXNG"
    _LIMITER = (
        "If its limiter is on, it turns programs away, and allows at most 4 JSON requests an hour. "
        "Turn server.limiter off, or add this machine to pass_ip in its limiter.toml."
    )
    advice = {
        401: "Put the user name and password in web.searxng_url.",
        403: "Its settings.yml must list json under search.formats.",
        429: _LIMITER,
        302: f"A query with !! is sent to another site. {_LIMITER}",
    }

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if not settings.searxng_url:
            raise UsageError("web.search is 'searxng', which needs web.searxng_url.")
        self.url = settings.searxng_url.rstrip("/").removesuffix("/search") + "/search"

    def follows(self, target: httpx2.URL) -> bool:
        """Only the same search at a new address, and not the limiter's redirect to the front page."""
        return bool(target.params.get("format") == "json")

    async def search(self, query: str, count: int) -> list[Hit]:
        answer = await self.ask("GET", params={"q": query, "format": "json"})
        failures = dict(answer.get("unresponsive_engines") or ())  # Pairs of a name and a reason.
        return _unless_incomplete(_hits(answer.get("results", []), "url", "content"), count, failures)


class Brave(ApiEngine):
    """The Brave Search API."""

    name, title, url = "brave", "Brave", "https://api.search.brave.com/res/v1/web/search"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._headers = {"Accept": "application/json", "X-Subscription-Token": _key(settings.brave_key, self.name)}

    def pause_after(self, throttled: httpx2.Response, body: bytes) -> float | None:
        """A plan has a limit for each second, which searches that run together pass, and a quota for the month."""
        return None if b"QUOTA_LIMITED" in body else 1

    async def search(self, query: str, count: int) -> list[Hit]:
        params = {"q": query, "count": count, "text_decorations": False}
        answer = await self.ask("GET", params=params, headers=self._headers)
        return _hits(answer.get("web", {}).get("results", []), "url", "description")


class Tavily(ApiEngine):
    """The Tavily search API."""

    name, title, url = "tavily", "Tavily", "https://api.tavily.com/search"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._headers = {"Authorization": f"Bearer {_key(settings.tavily_key, self.name)}"}

    async def search(self, query: str, count: int) -> list[Hit]:
        answer = await self.ask("POST", json={"query": query, "max_results": count}, headers=self._headers)
        return _hits(answer.get("results", []), "url", "content")


ENGINES: dict[str, Callable[[Settings], SearchEngine]] = {e.name: e for e in (Ddgs, Searxng, Brave, Tavily)}
