"""Replies on their way in."""

import json
from abc import ABC, abstractmethod
from typing import Any, Literal

from pydantic_core import from_json

from harness_core.contracts.models import ModelError
from harness_core.data.events import Event
from harness_core.data.messages import Opaque, Part, Usage

MAX_REPLY_BYTES = 128 << 20
MAX_EVENT_BYTES = 16 << 20


class Reader(ABC):
    """Builds one reply from its events."""

    def __init__(self, origin: str) -> None:
        self.deltas: list[Event] = []
        """What to show, since the last batch."""
        self.progress = False
        """Whether anything else of the reply came in this batch. A ping is not progress."""
        self.finish: Literal["stop", "length", "refused"] | None = None
        """Set once the reply is whole."""
        self.id = self.detail = ""
        """As in `Completion`."""
        self._origin = origin

    @abstractmethod
    def feed(self, events: list[Any]) -> None:
        """Take the JSON of some events. `[DONE]` is given as None."""

    @abstractmethod
    def parts(self) -> list[Part]:
        """The reply, once it is whole."""

    @abstractmethod
    def usage(self) -> Usage | None:
        """What the server has reported so far, if anything."""

    def sealed(self, fields: dict[str, Any]) -> Opaque:
        """A vendor's own fields, marked with the model that they came from. `History.opened` gets them back."""
        return {"origin": self._origin, "fields": fields} if fields else None


class EventParser:
    """The JSON of server-sent events. It splits bytes: as text, U+2028 in a string would end a line."""

    def __init__(self) -> None:
        self._size = 0
        self._rest = bytearray()
        self._partial = b""
        self.stray = bytearray()
        """Lines that are no part of an event stream, such as a plain JSON body."""
        self.has_surrogates = False

    def feed(self, chunk: bytes) -> list[Any]:
        """The events that this chunk completes."""
        self._size += len(chunk)
        head, newline, tail = chunk.rpartition(b"\n")
        if self._size > MAX_REPLY_BYTES or len(self._rest) + len(self._partial) > MAX_EVENT_BYTES:
            limits = f"{MAX_REPLY_BYTES >> 20} MB in all, or {MAX_EVENT_BYTES >> 20} MB for one event"
            raise ModelError(f"The server's reply is over the limit of {limits}.", "invalid")
        if not newline:
            self._rest += tail
            return []
        lines, self._rest = b"".join([self._rest, head]).strip(), bytearray(tail)
        if lines.startswith(b"data:") and not self._partial:
            batch = lines[5:].replace(b"\n\ndata:", b",")
            try:  # The usual stream is nothing but data lines, and takes one call of the parser.
                events: list[Any] = from_json(b"[%b]" % (batch[:-6] + b"null" if batch[-6:] == b"[DONE]" else batch))
                return events
            except ValueError:
                pass
        return [event for line in lines.splitlines() for event in self._line(line)]

    def _line(self, line: bytes) -> list[Any]:
        if line.startswith(b"data:"):
            data, self._partial = self._partial + line[5:].strip(), b""
            try:
                return [None] if data == b"[DONE]" else [self._parse(data)]
            except ValueError:
                self._partial = data  # One event may take several lines.
                self._size += len(data)  # It will be parsed again, so endless lines must soon reach the limit.
        elif not line and self._partial:
            raise ModelError(f"The server sent an event that is not JSON: {self._partial[:200]!r}", "stream")
        elif not line.startswith((b":", b"event:", b"id:", b"retry:")) and len(self.stray) < 1 << 24:
            self.stray += line
        return []

    def _parse(self, data: bytes) -> Any:
        try:
            return from_json(data)
        except ValueError:  # Only the slower parser takes half of a surrogate pair.
            self.has_surrogates = True
            return json.loads(data.decode(errors="replace"))
