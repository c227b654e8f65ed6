"""Finds the URLs in a text, and remembers those that a session has been shown."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self
from urllib.parse import urlsplit

from harness_core import CallFinished, Prompt, Reply, Run

GIVEN, LINKS = "web_given_urls", "web_urls"
"""Keys in a result's `details`: for a search's hits or the URL that was fetched, and for the URLs in its text."""
# These stay text, for `re` to compile at the first fetch: every start imports this module.
URL = r"(?i)https?://(?:(?!\]\()[^\s<>\"`，。；！？、（）「」“”]){1,4000}"
PUNCTUATION = ".,;:!?'*_~|"
PARTS = r"(?s)([^/]*//[^/?#]*)/?(.*)"
# Only the commonest endings count, since README.md, setup.py and logger.info are well-formed host names too.
BARE_HOST = r"(?ai)(?<![\w.@/-])(?:[a-z0-9-]+\.)+(?:com|org|net|edu|gov|io|dev)(?![\w-]|[.:]\w)"
HOSTED_RESULTS = ("web_search_result", "web_search_result_location", "url_citation")


def urls_in(text: str) -> Iterator[str]:
    """Each URL, without the punctuation of the sentence or the Markdown around it."""
    for found in re.finditer(URL, text):
        url, depth = found[0], 0
        for index, character in enumerate(url):
            depth += (character in "([") - (character in ")]")
            if depth < 0:
                url = url[:index]
                break
        yield url


def _readings(url: str) -> set[str]:
    """Where a URL ends is not always plain: a full stop may belong to it, and Chinese follows it with no space."""
    ends = {url, re.split(r"[^\x00-\x7f]", url, maxsplit=1)[0], url.partition("#")[0]}
    return {_canonical(reading) for end in ends for reading in (end, end.rstrip(PUNCTUATION))}


def _canonical(url: str) -> str:
    parts = re.fullmatch(PARTS, url)
    return f"{parts[1].lower()}/{parts[2]}" if parts else url


def _hosted(value: Any) -> Iterator[str]:
    if isinstance(value, dict) and value.get("type") in HOSTED_RESULTS and isinstance(value.get("url"), str):
        yield value["url"]
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _hosted(item)


def _site_of(url: str) -> str:
    """The host, with its port if that is not the usual one. Empty for a malformed URL."""
    with suppress(ValueError):
        parts = urlsplit(url)
        host = (parts.hostname or "").rstrip(".").removeprefix("www.")
        return host if parts.port in (None, 80, 443) else f"{host} {parts.port}"
    return ""


class Shown:
    """The URLs that a session and its ancestors were shown. Each entry is read once a run, by the next fetch."""

    def __init__(self, inherited: "Shown | None") -> None:
        self._lineage: list[Shown] = [self, *(inherited._lineage if inherited else ())]
        self._given: set[str] = set()
        self._links: set[str] = set()
        self._named_sites: set[str] = set()
        self._read: dict[type, int] = {}

    @classmethod
    def to(cls, run: Run) -> Self:
        """The run's index, brought up to date."""
        parent = cls.to(run.parent) if run.parent else None
        shown: Self = run.state.setdefault(cls, cls(parent))
        shown._catch_up(run)
        return shown

    def was_given(self, url: str) -> bool:
        """Whether the user wrote it, a search found it, or it has been fetched before."""
        return any(_canonical(url) in each._given for each in self._lineage)

    def has_link(self, url: str) -> bool:
        """Whether it stood in the text of a page or a hit."""
        return any(_canonical(url) in each._links for each in self._lineage)

    def user_named_host_of(self, url: str) -> bool:
        """Whether its host stands in one of the user's messages."""
        return _site_of(url) in self._lineage[-1]._named_sites

    def _catch_up(self, run: Run) -> None:
        def unread(kind: type) -> Any:
            entries: Any = run.entries(kind)
            start, self._read[kind] = self._read.get(kind, 0), len(entries)
            return entries[start:]

        for result in unread(CallFinished):
            self._given.update(*map(_readings, result.details.get(GIVEN, ())))
            self._links.update(*map(_readings, result.details.get(LINKS, ())))
        for reply in unread(Reply):
            self._given.update(*map(_readings, _hosted([getattr(part, "opaque", None) for part in reply.parts])))
        for prompt in () if run.parent else unread(Prompt):  # A child's prompt is written by a model.
            written = {reading for url in urls_in(prompt.text) for reading in _readings(url)}
            self._given |= written
            bare_hosts = {f"https://{host}" for host in re.findall(BARE_HOST, prompt.text)}
            self._named_sites.update(filter(None, map(_site_of, written | bare_hosts)))
