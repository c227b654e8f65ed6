"""A list to choose from, which narrows as the user types."""

import asyncio
from collections.abc import Sequence

from harness_plugin_cli.terminal.matching import scattered
from harness_plugin_cli.terminal.painting import Painter, plain

MOST_ROWS = 10


class Picker:
    """Rows to choose from. Its answer is the place of the row that was chosen, or None."""

    def __init__(self, title: str, rows: Sequence[str], painter: Painter, selected: int = 0) -> None:
        self.answer: asyncio.Future[int | None] = asyncio.get_running_loop().create_future()
        self._title, self._rows, self._painter = title, rows, painter
        self._typed, self._found, self._selected = "", list(range(len(rows))), selected

    def search(self, typed: str) -> None:
        """Keep the rows that have every word, or if there are none, those that have the letters in order."""
        if typed != self._typed:
            words, rows = typed.lower().split(), [row.lower() for row in self._rows]
            matches = scattered("".join(words))
            self._found = [n for n, row in enumerate(rows) if all(word in row for word in words)]
            self._found = self._found or [n for n, row in enumerate(rows) if matches(row)]
            self._typed, self._selected = typed, 0

    def move(self, step: int) -> None:
        """Select another row."""
        self._selected = (self._selected + step) % max(len(self._found), 1)

    def choose(self) -> bool:
        """Answer with the selected row. False if no row matches."""
        if self._found:
            self.close(self._found[self._selected])
        return bool(self._found)

    def close(self, chosen: int | None = None) -> None:
        """Take it off the screen."""
        if not self.answer.done():
            self.answer.set_result(chosen)

    def lines(self, room: int) -> list[str]:
        """The title, and the rows around the selected one."""
        count, line = max(1, min(MOST_ROWS, room - 2)), self._painter.line
        first = max(0, min(self._selected - count // 2, len(self._found) - count))
        place = f"  {self._selected + 1} of {len(self._found):,}" if self._found else "  Nothing matches"
        lines = ["", line(plain(f"  {self._title}", "bold"), (place, "dim"))]
        for number, row in enumerate(self._found[first : first + count], first):
            mark, style = ("❯ ", "bold cyan") if number == self._selected else ("  ", "")
            lines.append(line(plain(mark + self._rows[row].replace("\n", " "), style)))
        return lines
