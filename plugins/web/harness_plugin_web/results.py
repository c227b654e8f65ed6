"""How text from the web is put before the model."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import unquote

from harness_plugin_web.links import PUNCTUATION

OUR_TAGS = re.compile(r"<(?=\s*/?\s*(?:untrusted_web_content|notice)\b)", re.IGNORECASE)


@dataclass
class Document:
    """A download, as text."""

    text: str
    needs_scripts: bool = False
    """Whether it is a page with scripts and next to no text."""


def as_data(text: str) -> str:
    """The text in `<untrusted_web_content>`, escaped so that it can neither close that tag nor pass for a notice."""
    return f"<untrusted_web_content>\n{OUR_TAGS.sub('&lt;', text)}\n</untrusted_web_content>"


def not_echoed(urls: Iterable[str], sent: str) -> list[str]:
    """The URLs that were not in the request, since a server's echo must not vouch for a URL that the model wrote."""
    sent = unquote(sent)
    return [url for url in dict.fromkeys(urls) if unquote(url).rstrip(PUNCTUATION) not in sent]
