"""The text of a file that is to be indexed."""

import os
from contextlib import suppress
from pathlib import Path

from harness_core import ToolError, pdf_text

HTML = (".html", ".htm", ".xhtml")
MAX_TAGS = 50_000
"""Extraction slows down faster than a page grows."""


class Unfit(Exception):
    """Why a file is left out."""


def text_of(path: str) -> str:
    """PDF and HTML give their text, HTML as Markdown. This blocks, and raises `Unfit` or `OSError`."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix == ".pdf":
        try:
            return pdf_text(Path(path).read_bytes())
        except ToolError as error:
            raise Unfit(str(error).rstrip(".")) from error
    if suffix in HTML:
        return _page_text(Path(path).read_bytes())
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := Path(path).read_text("utf-8-sig")):
            return text
    raise Unfit("binary, or text that is not saved as UTF-8")


def _page_text(page: bytes) -> str:
    import trafilatura

    if page.count(b"<") > MAX_TAGS:
        raise Unfit(f"HTML with more than {MAX_TAGS:,} tags")
    text = trafilatura.extract(page, output_format="markdown", favor_recall=True) or trafilatura.html2txt(page)
    if not text.strip():
        raise Unfit("no text was found in its HTML")
    return text
