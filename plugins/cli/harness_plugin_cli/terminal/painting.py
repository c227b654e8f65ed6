"""Turns text into the terminal's lines. All that is drawn passes `printable` here, after any parsing."""

import os
import re
from collections.abc import Callable, Iterable, Iterator

from rich.cells import chop_cells
from rich.color import ColorSystem
from rich.console import Console, RenderableType
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from rich.theme import Theme

from harness_core import printable

# The terminal's own colours and no backgrounds, so that it suits a light window as well as a dark one.
THEME = {
    "markdown.code": "cyan",
    "markdown.block_quote": "italic",
    "markdown.list": "none",
    "markdown.item.number": "none",
    "markdown.link_url": "underline",
    "markdown.table.border": "dim",
    "markdown.table.header": "bold",
    **{f"markdown.h{level}": "bold" for level in range(2, 7)},
}
COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[mK]")
HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}


def plain(text: str, style: str = "") -> Text:
    """Text that is shown as it is, with no markup or control characters."""
    return Text(printable(text).expandtabs(4), style)


def output_lines(text: str) -> list[str]:
    """A program's output as it would have left a terminal: no colour codes, and a redrawn line's last state."""
    lines = COLOUR_CODE.sub("", text).rstrip().split("\n") if text.strip() else []
    return [line.rstrip("\r").rpartition("\r")[2] for line in lines]


def numbered_diff(diff: str) -> Iterator[Text]:
    """A unified diff's lines, coloured and numbered."""
    old = new = hunks = 0
    for line in diff.rstrip("\n").split("\n"):
        if hunk := HUNK.match(line):
            old, new, hunks = int(hunk[1]), int(hunk[2]), hunks + 1
            if hunks > 1:
                yield Text("   ⋮", "dim")
        elif line.startswith("\\"):
            yield plain(f"     {line}", "dim")
        elif hunks:
            sign, text = line[:1], line[1:].removesuffix("\r")
            number = f"{old if sign == '-' else new:4} "
            yield Text.assemble((number, "dim"), plain(f"{sign} {text[:1000]}", DIFF_STYLES.get(sign, "")))
            old, new = old + (sign != "+"), new + (sign != "-")


class Painter:
    """Turns what is to be shown into lines for the terminal's width."""

    def __init__(self, columns: Callable[[], int], *, styled: bool = True) -> None:
        self._columns = columns
        self._styled, self._coloured = styled, not os.environ.get("NO_COLOR")
        self._console = Console(theme=Theme(THEME), width=80, height=25, markup=False, emoji=False, highlight=False)

    @property
    def width(self) -> int:
        """The columns that a line may fill. The last one stays free, so that no terminal wraps by itself."""
        return max(self._columns() - 1, 12)

    def wrapped(self, content: RenderableType, mark: str = "  ", mark_style: str = "") -> list[str]:
        """Wrapped at words, with `mark` before the first line and the others indented to match."""
        if len(mark) > self.width // 2:
            return [self.line((mark, mark_style)), *self.wrapped(content, "    ")]
        options = self._console.options.update(width=self.width - len(mark))
        first, indent = Segment(mark, Style.parse(mark_style)), Segment(" " * len(mark))
        lines = self._console.render_lines(content, options, pad=False)
        return [self._joined([indent if number else first, *line]) for number, line in enumerate(lines)]

    def line(self, *parts: Text | tuple[str, str] | str) -> str:
        """One line, shortened to fit."""
        text = Text.assemble(*parts)
        text.truncate(self.width, overflow="ellipsis")
        return self._joined(text.render(self._console))

    def quoted(self, line: str, style: str, gutter_style: str, *, is_prose: bool) -> list[str]:
        """Every character of a line. Where it goes on in the next row, the gutter shows that this is no new line."""
        text, width = plain(line), self.width - 2
        rows = [row.plain for row in text.wrap(self._console, width)] if is_prose else chop_cells(text.plain, width)
        return [self.line(("┆ " if n else "│ ", gutter_style), (row, style)) for n, row in enumerate(rows or [""])]

    def _joined(self, segments: Iterable[Segment]) -> str:
        pieces = []
        for text, style, _ in segments:
            text = printable(text)
            if style and self._styled and text.strip():
                style = style if self._coloured else style.without_color
                text = style.render(text, color_system=ColorSystem.STANDARD)
            pieces.append(text)
        return "".join(pieces).rstrip(" ")
