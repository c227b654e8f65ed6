"""Markdown that arrives in pieces. A finished block is drawn once, so a reply costs time in step with its length."""

import re
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import groupby

from markdown_it import MarkdownIt
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.token import Token
from pygments.util import ClassNotFound
from rich import markdown
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.rule import Rule
from rich.segment import Segment, Segments
from rich.style import Style
from rich.syntax import Syntax
from rich.text import Text

from harness_core import printable
from harness_plugin_cli.terminal.tables import Table, with_plain_cells_taken_out

FENCE = re.compile(r"\s*(?:(?:[-*+]|\d+[.)])\s+)?(`{3,}(?=[^`]*$)|~{3,})")
TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[\s|:-]+$")
LONGEST_BLOCK, LONGEST_LINE = 8000, 4000
"""Characters. Anything longer is drawn in parts, so that no frame has more to do than this."""

# rich draws neither HTML nor link definitions, so as markup they would vanish from the reply.
PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable("reference")
THEME, INDENT = Syntax.get_theme("ansi_dark"), Segment("  ")


@cache
def _style_of(token: tuple[str, ...]) -> Style | None:
    """None for white space too, which the theme colours to no effect."""
    return None if token == Token.Text.Whitespace else THEME.get_style_for_token(token) or None


@lru_cache(maxsize=32)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False, ensurenl=False)
    except ClassNotFound:
        return None


def _styled_lines(code: str, lexer: Lexer | None) -> list[list[Segment]]:
    """Each line as few segments as its colours allow."""
    tokens = lexer.get_tokens(code) if lexer else [(Token, code)]
    lines: list[list[Segment]] = [[]]
    for style, run in groupby(tokens, lambda token: _style_of(token[0])):
        for number, text in enumerate("".join([text for _, text in run]).split("\n")):
            if number:
                lines.append([])
            if text:
                lines[-1].append(Segment(text, style))
    return lines


class _Code(markdown.CodeBlock):
    """Not through rich's `Syntax`, which takes several times as long as the lexer to lay each line out."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code, width = self.text.plain.removesuffix("\n").expandtabs(4), max(options.max_width - 2, 2)
        for line in _styled_lines(code, _lexer(self.lexer_name)):
            rows: list[Iterable[Segment]] = [line]
            if cell_len("".join([segment.text for segment in line])) > width:
                text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
                rows = [row.render(console) for row in text.wrap(console, width)]
            for row in rows:
                yield Segments([INDENT, *row, Segment.line()])


class _Heading(markdown.Heading):
    LEVEL_ALIGN = dict.fromkeys(markdown.Heading.LEVEL_ALIGN, "left")


class _Item(markdown.ListItem):
    def render_number(self, console: Console, options: ConsoleOptions, number: int, last_number: int) -> RenderResult:
        for place, piece in enumerate(super().render_number(console, options, number, last_number)):
            yield piece if place else Segment(f"{number}. ".rjust(len(str(last_number)) + 2))


class _Rule(markdown.HorizontalRule):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Rule(style="dim")


class Markdown(markdown.Markdown):
    """Rich's Markdown, with our own look for some of its elements."""

    elements = markdown.Markdown.elements | {
        "fence": _Code,
        "code_block": _Code,
        "heading_open": _Heading,
        "hr": _Rule,
        "list_item_open": _Item,
        "table_open": Table,
    }

    def __init__(self, text: str, *, coloured: bool = True) -> None:
        """Code that is still arriving is drawn at every frame, so it is not `coloured` until it is final."""
        super().__init__("", hyperlinks=False)  # A link shows where it leads.
        self.parsed = list(with_plain_cells_taken_out(PARSER.parse(printable(text))))
        for block in () if coloured else self.parsed:
            block.info = "" if block.type == "fence" else block.info
        for token in (child for block in self.parsed for child in block.children or ()):
            if token.type == "softbreak":  # Models mean their line breaks.
                token.type = "hardbreak"


class Blocks:
    """Splits a stream into blocks that can each be drawn alone."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._size = 0
        self._partial = ""
        self._fence = ""
        self._head: list[str] = []
        """What opened the code or the table that is under way. A later part needs it again."""
        self._continues = False

    def feed(self, text: str) -> Iterator[tuple[str, bool]]:
        """The blocks that `text` completes, each with whether it is a further part of the one before."""
        *whole, self._partial = (self._partial + text).split("\n")
        for line in whole:
            yield from self._add(line.removesuffix("\r"))
        while len(self._partial) > LONGEST_LINE:
            cut = self._partial.rfind(" ", 0, LONGEST_LINE) + 1 or LONGEST_LINE
            line, self._partial = self._partial[:cut], self._partial[cut:]
            yield from self._add(line)

    def finish(self) -> Iterator[tuple[str, bool]]:
        """The blocks that are left when the stream ends, in the form that `feed` gives."""
        yield from self.feed("\n" if self._partial else "")
        yield from self._take(continues=False)

    def tail(self, lines: int) -> tuple[str, bool]:
        """The end of the unfinished block, in the same form."""
        head = self._head if len(self._lines) - len(self._head) >= lines else []
        shown = self._lines[-lines:] if head or not self._head else self._lines
        return "\n".join([*head, *shown, self._partial]), self._continues

    def _add(self, line: str) -> Iterator[tuple[str, bool]]:
        follows_a_gap = bool(self._lines) and not self._lines[-1].strip()
        if not self._fence and follows_a_gap and line[:1].strip():
            self._head = []
            yield from self._take(continues=False)
        elif self._size > LONGEST_BLOCK:
            yield from self._take(continues=True)
        fence = FENCE.match(line)
        if self._fence:
            if line.strip().startswith(self._fence) and not line.strip().strip(self._fence[0]):
                self._fence, self._head = "", []
        elif fence:
            self._fence, self._head = fence[1], [line[fence.start(1) :]]
        elif self._lines and TABLE_RULE.match(line):
            self._head = [self._lines[-1], line]
        self._lines.append(line)
        self._size += len(line) + 1

    def _take(self, *, continues: bool) -> Iterator[tuple[str, bool]]:
        block = "\n".join(self._lines), self._continues
        self._lines, self._size, self._continues = [*self._head], 0, continues
        if block[0].strip():
            yield block
