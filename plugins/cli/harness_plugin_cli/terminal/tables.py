"""Draws Markdown tables. Not through rich's `Table`, which is slow because it measures and renders each cell alone."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Literal, Self

from markdown_it.token import Token
from rich import markdown
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment, Segments
from rich.text import Text

Cell = str | Text
Alignment = Literal["left", "center", "right"]
ALIGNMENTS: dict[object, Alignment] = {"text-align:center": "center", "text-align:right": "right"}
GAP = "  "
NARROWEST = 2
"""A column is squeezed no further, so that it still holds a wide character."""
GROUPING = {f"{tag}_{side}" for tag in ("thead", "tbody", "tr") for side in ("open", "close")}


def with_plain_cells_taken_out(tokens: Sequence[Token]) -> Iterator[Token]:
    """The tokens that rich has to go through. Each table's first gets the text of its cells without markup."""
    cells: list[str | None] = []
    alignments: list[Alignment] = []
    remaining = iter(tokens)
    for token in remaining:
        if token.type == "table_open":
            cells, alignments = [], []
            token.meta = {"cells": cells, "alignments": alignments}
            yield token
        elif token.type in ("td_open", "th_open"):
            inline, closing = next(remaining), next(remaining)
            parts = inline.children or ()
            if token.type == "th_open":
                alignments.append(ALIGNMENTS.get(token.attrs.get("style"), "left"))
            elif not parts or (len(parts) == 1 and parts[0].type == "text"):
                cells.append(parts[0].content if parts else "")
                continue
            cells.append(None)
            yield from (token, inline, closing)
        elif token.type not in GROUPING:
            yield token


class Table(markdown.MarkdownElement):
    """A table whose tokens have passed `with_plain_cells_taken_out`."""

    def __init__(self, cells: list[str | None], alignments: list[Alignment]) -> None:
        self._cells, self._alignments = cells, alignments
        self._styled: list[Text] = []
        """What rich has made of the cells that are None: the headings, and those with markup."""

    @classmethod
    def create(cls, markdown: markdown.Markdown, token: Token) -> Self:
        return cls(token.meta["cells"], token.meta["alignments"])

    def on_child_close(self, context: markdown.MarkdownContext, child: markdown.MarkdownElement) -> bool:
        if isinstance(child, markdown.TableDataElement):
            self._styled.append(child.content)
        return False

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        count, styled = len(self._alignments), iter(self._styled)
        for heading in self._styled[:count]:
            heading.stylize("markdown.table.header")
        cells = [next(styled) if cell is None else cell for cell in self._cells]
        sizes = [cell_len(str(cell).expandtabs()) for cell in cells]
        gaps = len(GAP) * (count - 1)
        widths = _fitted([max(1, *sizes[column::count]) for column in range(count)], options.max_width - gaps)
        columns = [
            [_lines(console, *each, width, alignment) for each in zip(cells[n::count], sizes[n::count], strict=True)]
            for n, (width, alignment) in enumerate(zip(widths, self._alignments, strict=True))
        ]
        blanks = [[Segment(" " * width + GAP)] for width in widths]
        segments: list[Segment] = []
        for number, row in enumerate(zip(*columns, strict=True)):
            for line in zip_longest(*row):
                for part, blank in zip(line, blanks, strict=True):
                    segments += part or blank
                segments.append(Segment.line())
            if number == 0:
                rule = Segment("─" * (sum(widths) + gaps), console.get_style("markdown.table.border"))
                segments += [rule, Segment.line()]
        yield Segments(segments)


def _fitted(widths: list[int], room: int) -> list[int]:
    """Narrow columns keep their width, and the others share what is left."""
    fitted = list(widths)
    for done, column in enumerate(sorted(range(len(widths)), key=widths.__getitem__)):
        fitted[column] = min(widths[column], max(room // (len(widths) - done), NARROWEST))
        room -= fitted[column]
    return fitted


def _lines(console: Console, cell: Cell, size: int, width: int, alignment: Alignment) -> list[list[Segment]]:
    """Each is as wide as the column and the gap after it."""
    if size > width or not str(cell).isprintable():
        text = Text(cell) if isinstance(cell, str) else cell
        wrapped = text.wrap(console, width, justify=alignment, overflow="fold")
        return [[*line.render(console), Segment(GAP)] for line in wrapped]
    spare = width - size
    indent = 0 if alignment == "left" else spare if alignment == "right" else spare // 2
    before, after = " " * indent, " " * (spare - indent) + GAP
    if isinstance(cell, str):
        return [[Segment(before + cell + after)]]
    return [[Segment(before), *cell.render(console), Segment(after)]]
