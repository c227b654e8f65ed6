"""A command's output, in bounded memory however much there is."""

import asyncio
import re
from collections.abc import Callable
from typing import NamedTuple

MARGIN = 4096
"""Bytes kept beyond each cut, so that a secret is masked before it can be cut in two."""
SAVED_BYTES = 8 * 2**20
LIVE_INTERVAL, LIVE_BYTES, LIVE_TOTAL = 0.1, 16_384, 2**20
PROMPT_ENDINGS = b":>?$#)]"
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-B]|[=>78M])")
_REDRAWS = re.compile(r"\r[^\r\n]")


class Output(NamedTuple):
    """What a command has printed, with secrets masked."""

    head: str
    tail: str = ""
    """The end, if what lies between the two was cut."""
    size: int = 0
    """In bytes."""
    kept: str = ""
    """All of it, up to `SAVED_BYTES`, if the head and the tail leave something out."""


class Capture:
    """The start and the end of the output since it was last taken."""

    def __init__(
        self, most: int, mask: Callable[[str], str], encoding: str = "utf-8", *, terminal: bool = False
    ) -> None:
        self._most, self._mask = most, mask
        self.encoding, self.terminal = encoding, terminal
        self._start, self._end, self._size = bytearray(), b"", 0

    def add(self, data: bytes) -> None:
        """Take a piece of the output."""
        self._size += len(data)
        self._start += data[: SAVED_BYTES - len(self._start)]
        keep = self._most + MARGIN
        self._end = (self._end + data[-keep:])[-keep:]

    async def take(self, room: int, *, running: bool) -> Output:
        """What fits in `room` characters."""
        start, end, size = self._start, self._end, self._size
        self._start, self._end, self._size = bytearray(), b"", 0
        # The last word of a running command may be half a secret, or half a character.
        unfinished = running and end[-1:].strip() and end[-1:] not in PROMPT_ENDINGS
        if unfinished and len(word := end[-MARGIN:].split()[-1]) < MARGIN:
            self.add(word)
            size -= len(word)
            start, end = start[:size], end[: -len(word)]
        if size <= self._most:
            return self._fit(start, end, size, room)
        return await asyncio.to_thread(self._fit, start, end, size, room)

    def _fit(self, start: bytearray, end: bytes, size: int, room: int) -> Output:
        is_whole = size == len(start)
        printed = self._text(start if is_whole else start[: start.rfind(b"\n") + 1 or None])
        shown = self._as_shown(printed)
        if is_whole and len(shown) <= room:
            # What looks like a redrawn line may be a file with odd line endings.
            return Output(shown, size=size, kept=printed if _REDRAWS.search(printed) and not self.terminal else "")
        ending = shown if is_whole else self._as_shown(self._text(end)[MARGIN // 4 :])
        head, tail = shown[: room // 3], ending[-(room * 2 // 3) :]
        # Whole lines, unless that loses most of either.
        head = head[: head.rfind("\n")] if head.rfind("\n") > len(head) // 2 else head
        tail = tail[tail.find("\n") + 1 :] if tail.find("\n") < len(tail) // 2 else tail
        return Output(head, tail or "\n", size, shown)

    def _text(self, data: bytes | bytearray) -> str:
        return self._mask(data.decode(self.encoding, errors="replace"))

    def _as_shown(self, text: str) -> str:
        """As a screen would be left: of a line that is drawn again and again, only the last drawing."""
        if not self.terminal and not _REDRAWS.search(text):
            return text
        lines = _ESCAPE.sub("", text).split("\n")
        last = (next(filter(str.strip, reversed(line.split("\r"))), "") if "\r" in line else line for line in lines)
        return self._mask("\n".join(last))  # An escape sequence may have hidden a secret from the first masking.


class Live:
    """Shows whole lines, ten times a second at most. Of a flood it shows the latest, and in the end no more."""

    def __init__(self, show: Callable[[str], None], encoding: str) -> None:
        self._show, self._encoding = show, encoding
        self._waiting, self._skipped, self._shown = b"", False, 0
        self._timer: asyncio.TimerHandle | None = None

    def add(self, data: bytes) -> None:
        """Take a piece of the output, to be shown shortly."""
        if self._shown < LIVE_TOTAL:
            self._skipped |= len(self._waiting) + len(data) > LIVE_BYTES
            self._waiting = (self._waiting + data[-LIVE_BYTES:])[-LIVE_BYTES:]
            self._timer = self._timer or asyncio.get_running_loop().call_later(LIVE_INTERVAL, self.flush)

    def flush(self, *, ended: bool = False) -> None:
        """Show the whole lines that wait; with `ended`, also the rest."""
        if self._timer:
            self._timer.cancel()
        self._timer = None
        end = len(self._waiting) if ended else max(self._waiting.rfind(b"\n"), self._waiting.rfind(b"\r")) + 1
        lines, self._waiting = self._waiting[:end], self._waiting[end:]
        if lines:
            if self._skipped:
                lines, self._skipped = b"[...]\n" + b"".join(lines.splitlines(keepends=True)[1:]), False
            self._shown += len(lines)
            text = lines.decode(self._encoding, errors="replace")
            self._show(text + "[No more is shown live.]\n" * (self._shown >= LIVE_TOTAL))
