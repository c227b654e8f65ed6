"""How text from the web is put before the model."""

import html
import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import unquote

from harness_core import ToolResult
from harness_plugin_web.extensions import Hit
from harness_plugin_web.links import GIVEN, LINKS, PUNCTUATION, urls_in

OUR_TAGS = re.compile(r"<(?=\s*/?\s*(?:untrusted_web_content|notice)\b)", re.IGNORECASE)
SNIPPET_CHARS = 500


@dataclass
class Document:
    """A download, as text."""

    text: str
    needs_scripts: bool = False
    """Whether it is a page with scripts and next to no text."""


def as_data(text: str) -> str:
    """Marked so that it can neither end its own frame nor pass for a notice."""
    return f"<untrusted_web_content>\n{OUR_TAGS.sub('&lt;', text)}\n</untrusted_web_content>"


def not_echoed(urls: Iterable[str], sent: str) -> list[str]:
    """A server that repeats what it was sent must not vouch for a URL that the model wrote."""
    sent = unquote(sent)
    return [url for url in dict.fromkeys(urls) if unquote(url).rstrip(PUNCTUATION) not in sent]


def _line(text: str) -> str:
    return " ".join(html.unescape(text).split())[:SNIPPET_CHARS]


def search_result(query: str, hits: list[Hit], failures: str = "") -> ToolResult:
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
