"""What is said to and by a model, in a form that belongs to no vendor."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field

from harness_core.data.errors import UsageError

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
        try:
            with open(path, "rb") as file:
                return cls.from_bytes(file.read(cls.MAX_BYTES + 1), str(path))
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


Part = Annotated[Text | Reasoning | VendorBlock | Image | ToolCall, Field(discriminator="type")]
"""Anything that a message can hold."""
Content = Annotated[Text | Image, Field(discriminator="type")]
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
