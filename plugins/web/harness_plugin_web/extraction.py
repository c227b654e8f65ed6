"""Turns what was downloaded into text. A document can make this very costly, so it runs in a worker process."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin

from w3lib.encoding import html_to_unicode

from harness_core import ToolError, is_pdf, pdf_text
from harness_plugin_web.links import urls_in
from harness_plugin_web.results import Document

LOOKS_LIKE_HTML = re.compile(r"\s*(<\?xml[^>]*>\s*)?<(!doctype html|html|head|body)\b", re.IGNORECASE)
LITTLE_TEXT = 200
MAX_TAGS = 200_000
TOO_DEEP = "[The rest of the page is left out, because its tags nest too deeply.]"
CONTENT_LINKS = """//a[@href][not(ancestor::*[
    self::nav or self::header or self::footer or self::aside or @role='navigation' or contains(@class, 'footer')
])]"""


def extract(content: bytes, content_type: str, url: str) -> Document:
    """The text of a page, a PDF or a text file. Raises `ToolError` for anything else."""
    media_type = content_type.partition(";")[0].strip().lower()
    if is_pdf(content) or (content and media_type == "application/pdf"):
        return Document(pdf_text(content))
    _, text = html_to_unicode(content_type, content, url=url)
    if "\0" in text[:4096] or (media_type.startswith(("image/", "audio/", "video/")) and "xml" not in media_type):
        raise ToolError(f"This is not text: {len(content):,} bytes of {media_type[:80] or 'an unknown type'}.")
    if media_type in ("text/html", "application/xhtml+xml") or (not media_type and LOOKS_LIKE_HTML.match(text)):
        return _from_html(text, url)
    return Document(text)


def _from_html(html: str, url: str) -> Document:
    if html.count("<") > MAX_TAGS:
        raise ToolError(f"The page has more than {MAX_TAGS:,} tags, which is the limit.")

    import trafilatura
    from lxml.etree import ParserError  # type: ignore[import-untyped,unused-ignore]
    from lxml.html import HTMLParser, document_fromstring  # type: ignore[import-untyped,unused-ignore]

    parser = HTMLParser(encoding="utf-8", remove_comments=True, huge_tree=True)  # Or it stops at a depth of 256.
    try:
        tree = document_fromstring(html.encode(errors="replace"), parser)
    except ParserError:
        return Document("")
    is_cut = any("Excessive depth" in error.message for error in parser.error_log.filter_from_fatals())
    title, has_scripts = " ".join(tree.findtext("head/title", "").split()), tree.find(".//script") is not None
    for unseen in tree.xpath("//script | //style | //template | //a[normalize-space() = '¶']"):
        unseen.drop_tree()
    _resolve_links(tree, url)
    links = {link.get("href"): " ".join(link.text_content().split()) for link in tree.xpath(CONTENT_LINKS)}
    text = trafilatura.extract(tree, output_format="markdown", include_links=True, favor_recall=True)
    text = (text or trafilatura.html2txt(tree)).strip()
    needs_scripts = has_scripts and len(text) < LITTLE_TEXT
    # Lists of links count as boilerplate, yet they are all there is to an index.
    kept = {url.partition("#")[0] for url in urls_in(text)}
    others = []
    for target, label in links.items():
        if label and (address := target.partition("#")[0]) not in kept:
            kept.add(address)
            others.append(f"- [{label[:200]}]({target})")
    other_links = "\n".join(["Other links:", *others]) if others else ""
    sections = [title and f"Title: {title}", text, TOO_DEEP if is_cut else "", other_links]
    return Document("\n\n".join(filter(None, sections)), needs_scripts)


def _resolve_links(tree: Any, url: str) -> None:
    """Links become absolute. Those within the page, or to no page, cost tokens and lead nowhere new."""
    page = url.partition("#")[0]
    with suppress(ValueError):
        url = urljoin(url, tree.xpath("string(//base/@href)"))
    for link in tree.xpath("//a[@href]"):
        try:
            target = urljoin(url, link.get("href").strip()).replace(" ", "%20")
        except ValueError:
            target = ""
        address, _, fragment = target.partition("#")
        if target.startswith(("http://", "https://")) and (address != page or fragment.startswith(("/", "!"))):
            link.set("href", target)
        else:
            link.drop_tag()
