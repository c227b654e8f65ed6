"""Cuts a file into passages, at the seams of its own language."""

import os
import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module

from semantic_text_splitter import CodeSplitter, MarkdownSplitter, TextSplitter
from tree_sitter import Language, Parser

from harness_plugin_memory.documents import HTML
from harness_plugin_memory.storage import Passage

PASSAGE_CHARS = 1000
LONGEST_LINE = 10_000
DEEPEST_CODE = 150
MOST_MARKS = 2000
"""How many of the characters that can nest (`*`, `_` and `[`) a paragraph may have, and be split as Markdown."""
_BLOCK = re.compile(rf".{{1,{LONGEST_LINE}}}(?:\s|$)|.{{1,{LONGEST_LINE}}}", re.DOTALL)
MARKDOWN = (".md", ".markdown", ".mdx", *HTML)
"""The text of HTML comes as Markdown."""
GRAMMARS = {
    **dict.fromkeys((".py", ".pyi"), ("tree_sitter_python", "language")),
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), ("tree_sitter_javascript", "language")),
    **dict.fromkeys((".ts", ".mts", ".cts"), ("tree_sitter_typescript", "language_typescript")),
    ".tsx": ("tree_sitter_typescript", "language_tsx"),
    ".go": ("tree_sitter_go", "language"),
    ".java": ("tree_sitter_java", "language"),
}


def _grammar(suffix: str) -> object:
    module, function = GRAMMARS[suffix]
    return getattr(import_module(module), function)()


@cache
def _splitter(suffix: str) -> CodeSplitter | MarkdownSplitter | TextSplitter:
    if suffix in GRAMMARS:
        return CodeSplitter(_grammar(suffix), PASSAGE_CHARS)
    return MarkdownSplitter(PASSAGE_CHARS) if suffix in MARKDOWN else TextSplitter(PASSAGE_CHARS)


def _nests_too_deeply(suffix: str, text: str) -> bool:
    if suffix in MARKDOWN:
        return any(sum(map(paragraph.count, "*_[")) > MOST_MARKS for paragraph in text.split("\n\n"))
    if suffix not in GRAMMARS:
        return False
    nodes = [Parser(Language(_grammar(suffix))).parse(text.encode()).root_node]
    for levels_left in range(DEEPEST_CODE, 0, -1):
        # A node with few descendants cannot reach the limit, which spares most of the walk.
        nodes = [child for node in nodes for child in node.children if child.descendant_count >= levels_left]
    return bool(nodes)


def _pieces(path: str, text: str) -> Iterator[tuple[int, str]]:
    suffix = os.path.splitext(path)[1].lower()
    if max(map(len, text.split("\n"))) <= LONGEST_LINE and not _nests_too_deeply(suffix, text):
        yield from _splitter(suffix).chunk_indices(text)
        return
    # The splitters take minutes on what is minified or deeply nested: they get it as plain text, a block at a time.
    for block in _BLOCK.finditer(text):
        yield from ((block.start() + start, piece) for start, piece in _splitter("").chunk_indices(block[0]))


def split(path: str, text: str) -> list[Passage]:
    """The passages of a file's text. Its name tells the language."""
    passages, line, counted = [], 1, 0
    for start, passage in _pieces(path, text):
        line, counted = line + text.count("\n", counted, start), start
        passages.append((line, passage))
    return passages
