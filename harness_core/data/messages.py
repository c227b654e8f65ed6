"""What is said to and by a model, in a form that belongs to no vendor."""

import json
import mimetypes
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

from harness_core.data.errors import ToolError, UsageError
from harness_core.data.pdf import is_pdf, pdf_text

Opaque = dict[str, Any] | None
"""A vendor's own fields, such as a signature: kept unchanged, and sent to that vendor alone."""

IMAGE_TYPES = {
    b"\x89PNG\r\n": "image/png",
    b"\xff\xd8\xff": "image/jpeg",
    b"GIF87a": "image/gif",
    b"GIF89a": "image/gif",
    b"RIFFWEBP": "image/webp",
}


@dataclass(slots=True)
class Text:
    """Text in a prompt, a reply or a result."""

    text: str
    opaque: Opaque = None
    type: Literal["text"] = "text"


@dataclass(slots=True)
class Reasoning:
    """What a model thought before it answered. It is sent back only to that model's vendor."""

    text: str
    opaque: Opaque = None
    type: Literal["reasoning"] = "reasoning"


@dataclass(slots=True)
class VendorBlock:
    """A block that only its vendor understands, such as the result of a hosted search."""

    opaque: dict[str, Any]
    type: Literal["vendor"] = "vendor"


@dataclass(slots=True)
class Image:
    """An image. The log holds its hash in `blob`; the kernel fills `data` in before a request."""

    data: Annotated[bytes, Field(exclude=True)] = field(default=b"", repr=False)
    media_type: str = "image/png"
    blob: str = ""
    type: Literal["image"] = "image"

    MAX_BYTES: ClassVar[int] = 20_000_000

    @staticmethod
    def type_of(start: bytes) -> str | None:
        """The media type of an image that models take, from its first bytes. Names and labels are often wrong."""
        start = start[:4] + start[8:12] if start.startswith(b"RIFF") else start
        return next((media_type for magic, media_type in IMAGE_TYPES.items() if start.startswith(magic)), None)

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "The data") -> Self:
        """An image whose type is read from its content. `name` is for the error, if it is no image or is too large."""
        if not (media_type := cls.type_of(data)):
            raise UsageError(f"{name} is not a PNG, JPEG, GIF or WebP image.")
        if len(data) > cls.MAX_BYTES:
            raise UsageError(f"{name} is larger than {cls.MAX_BYTES // 10**6} MB, the limit for an image.")
        return cls(data, media_type)

    @classmethod
    def from_path(cls, path: str | Path) -> Self:
        """Read an image file, or raise `UsageError`."""
        return cls.from_bytes(_read_start(path, cls.MAX_BYTES + 1), str(path))


@dataclass(slots=True)
class File:
    """A document. A model that takes its type gets it as it is, and any other gets its text.

    The log holds only hashes. The kernel fills `data` and `extracted` in before a request.
    """

    data: Annotated[bytes, Field(exclude=True)] = field(default=b"", repr=False)
    media_type: str = "application/pdf"
    name: str = ""
    blob: str = ""
    extracted: Annotated[str | None, Field(exclude=True)] = field(default=None, repr=False, compare=False)
    """What `as_text` has read, kept so that it is read once."""
    text_blob: str = ""
    tokens: int = 0
    """An estimate of its size, made when it is logged."""
    type: Literal["file"] = "file"

    MAX_BYTES: ClassVar[int] = 20_000_000

    def __post_init__(self) -> None:
        if not isinstance(self.data, bytes):
            raise UsageError(f"A file's data is bytes, not {type(self.data).__name__}. For a path, use File.from_path.")
        if len(self.data) > self.MAX_BYTES:
            raise UsageError(f"{self.name or 'The file'} is larger than {self.MAX_BYTES // 10**6} MB, the limit.")
        # Labels are often wrong, and a vendor refuses a whole request for a PDF that is none.
        label = self.media_type.partition(";")[0].strip().lower()
        if is_pdf(self.data):
            label = "application/pdf"
        elif self.data and label == "application/pdf":
            label = "application/octet-stream"
        self.media_type = label

    @classmethod
    def from_path(cls, path: str | Path) -> Self:
        """Read a file, or raise `UsageError`."""
        media_type = mimetypes.guess_type(path)[0] or "application/octet-stream"
        return cls(_read_start(path, cls.MAX_BYTES + 1), media_type, Path(path).name)

    def as_text(self) -> str:
        """The text of a PDF or a UTF-8 file, or a note on why there is none. The first call blocks."""
        if self.extracted is None:
            try:
                self.extracted = pdf_text(self.data) if is_pdf(self.data) else self.data.decode("utf-8-sig")
            except ToolError as error:
                self.extracted = f"[{error}]"
            except UnicodeDecodeError:
                self.extracted = (
                    f"[You cannot read this file: it is {self.media_type}, and neither a PDF nor UTF-8 text.]"
                )
        return self.extracted

    def as_part(self) -> Text:
        """What a model is sent in its place."""
        return Text(f"\n<file name={json.dumps(self.name, ensure_ascii=False)}>\n{self.as_text()}\n</file>\n")


def _read_start(path: str | Path, size: int) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(size)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from error


@dataclass(slots=True)
class ToolCall:
    """A call as the model made it. An adapter fills in `name`, `arguments` and `wire_id`.

    The kernel then gives it an `id` that is unique. If the arguments are not a JSON object, it
    replaces them with `{}`, so that the history stays valid, and says why in `fault`.
    """

    name: str
    arguments: str = "{}"
    id: str = ""
    wire_id: str = ""
    fault: str = ""
    opaque: Opaque = None
    masked: bool = False
    """Whether a secret was masked in `arguments`, which are therefore not what the model sent."""
    type: Literal["call"] = "call"


Part = Annotated[Text | Reasoning | VendorBlock | Image | File | ToolCall, Field(discriminator="type")]
"""Anything that a message can hold."""
Content = Annotated[Text | Image | File, Field(discriminator="type")]
"""What a prompt or a tool's result can hold."""


def text_of(parts: "list[Part] | list[Content]") -> str:
    """The text among some parts, joined."""
    return "".join([part.text for part in parts if isinstance(part, Text)])


@dataclass(slots=True)
class Message:
    """One message of a request. Never change one in place: `dataclasses.replace` makes a new one."""

    role: Literal["user", "assistant", "tool"]
    parts: list[Part]
    call_id: str = ""
    """The call that a tool message answers."""
    is_error: bool = False
    source: str = "user"
    """Who put it there: `user`, a plugin's name, a tool's name, or the vendor that wrote a reply."""
    topic: str = ""
    """The state that a notice reports. It is reported again once no message with this topic is in view."""
    entry: int = 0
    """The log entry that it comes from."""
    tokens: Annotated[int, Field(exclude=True)] = field(default=0, init=False, compare=False, repr=False)

    @classmethod
    def user(cls, text: str, source: str = "user") -> Self:
        """A message of plain text in the user's role."""
        return cls("user", [Text(text)], source=source)

    @property
    def text(self) -> str:
        """Its text, without reasoning or calls."""
        return text_of(self.parts)

    @property
    def calls(self) -> list[ToolCall]:
        """The tool calls in it."""
        return [part for part in self.parts if isinstance(part, ToolCall)]

    def for_vendor(self, vendor: str) -> "Message":
        """This message without what only another vendor may see."""
        if self.role != "assistant" or self.source == vendor:
            return self
        parts: list[Part] = [Text(self.text)] if self.text else []
        parts += [replace(call, wire_id="", opaque=None) for call in self.calls]
        return replace(self, parts=parts)


@dataclass(slots=True)
class Usage:
    """What model calls used. `input_tokens` includes the cached ones, and `output_tokens` the reasoning."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    requests: int = 0
    cost: float | None = None
    """In US dollars, where a plugin knows the price."""
    estimated: bool = False
    """Whether any of the counts is our estimate because the server sent none, or `cost` lacks a request's price."""

    @property
    def total_tokens(self) -> int:
        """Input and output together."""
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        lacks_a_price = bool(self.requests and other.requests) and (self.cost is None) != (other.cost is None)
        return Usage(
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
            self.requests + other.requests,
            self.cost if other.cost is None else (self.cost or 0) + other.cost,
            self.estimated or other.estimated or lacks_a_price,
        )
