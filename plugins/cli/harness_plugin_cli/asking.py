"""Puts a run's requests to the person at the terminal, a line at a time."""

import asyncio
import os
import shutil
import sys

from harness_core import Decision, Pending, in_thread, printable
from harness_core.frontend import options, read_answer, request_text
from harness_plugin_cli.progress import note
from harness_plugin_cli.summaries import scroll_warning


def someone_is_there() -> bool:
    """Whether a question can be asked, and answered, in a terminal."""
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()


class LineReader:
    """Asks on stderr, and reads a line of stdin."""

    def __init__(self) -> None:
        self._reading: asyncio.Future[bytes] | None = None

    async def __call__(self, request: Pending) -> Decision | None:
        note(text := request_text(request))
        columns, rows = shutil.get_terminal_size()
        if (height := sum(len(line) // columns + 1 for line in printable(text).split("\n"))) >= rows - 1:
            note(scroll_warning(height))
        if sys.platform != "win32":
            import termios

            termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed before the request is no answer to it.
        for option in (option for option in options(request) if option.decision.similar):
            note(f"  {option.word}: {option.label}")
        words = ", ".join(f"[{option.word[:1]}]{option.word[1:]}" for option in options(request))
        while line := await self._read("Answer: " if request.kind == "question" else f"Allow? {words} and a reason: "):
            if decision := read_answer(request, line):
                return decision
        return None

    async def _read(self, prompt: str) -> str:
        print(prompt, end="", file=sys.stderr, flush=True)
        # If another process decided first, the read that was under way serves the next question.
        if not self._reading or self._reading.done():
            self._reading = in_thread(lambda: os.read(sys.stdin.fileno(), 65536))
        return (await asyncio.shield(self._reading)).decode(errors="replace")
