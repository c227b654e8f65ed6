"""Messages on their way out."""

import re
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import replace
from hashlib import sha256
from io import BytesIO
from typing import Any

from pydantic_core import to_json

from harness_core.data.messages import Image, Message, Opaque, Part, Reasoning, Text, ToolCall
from harness_core.wire.schemas import renamed

MAX_IMAGE_SIDE, MAX_IMAGE_BYTES = 2000, 3_500_000


def fit_image(image: Image) -> Image | Text:
    """The image within every vendor's limits. One that Pillow cannot read is left for the server to judge."""
    from PIL import Image as pillow
    from PIL import ImageOps

    try:
        with pillow.open(BytesIO(image.data), formats=("PNG", "JPEG", "GIF", "WEBP")) as opened:
            if max(opened.size) <= MAX_IMAGE_SIDE and len(image.data) <= MAX_IMAGE_BYTES:
                return replace(image, media_type=f"image/{opened.format}".lower().replace("mpo", "jpeg"))
            picture = ImageOps.exif_transpose(opened).convert("RGBA")
            picture.thumbnail((MAX_IMAGE_SIDE, MAX_IMAGE_SIDE))
            if opened.format != "JPEG":
                picture.save(lossless := BytesIO(), "PNG")
                if lossless.tell() <= MAX_IMAGE_BYTES:
                    return Image(lossless.getvalue(), "image/png")
            flat = pillow.alpha_composite(pillow.new("RGBA", picture.size, "white"), picture).convert("RGB")
            flat.save(lossy := BytesIO(), "JPEG", quality=85)
            return Image(lossy.getvalue(), "image/jpeg")
    except pillow.DecompressionBombError:
        return Text("[An image was left out: it has too many pixels to open.]")
    except (OSError, ValueError, SyntaxError):
        return image


def fit_images(parts: list[Part]) -> list[Part]:
    """The parts, with each image fitted."""
    return [fit_image(part) if isinstance(part, Image) else part for part in parts]


class History(ABC):
    """The messages of one view, each encoded once."""

    def __init__(self, origin: str, id_pattern: str = r"[\w-]{1,40}", id_length: int = 16) -> None:
        self.data = bytearray()
        """The encoded messages. `add` appends to it."""
        self.unencoded: deque[Message] = deque()
        self.open_calls: dict[str, str] = {}
        """The id on the wire of each call that has no result yet."""
        self.reasoning_left_out: list[tuple[int, int]] = []
        """For `Completion.reasoning_left_out`."""
        self._left_the_last_out = False
        self._origin, self._used = origin, set[str]()
        self._valid_id, self._id_length = re.compile(id_pattern, re.ASCII).fullmatch, id_length

    @abstractmethod
    def add(self, message: Message) -> None:
        """Encode the next message."""

    def encode(self, message: Message) -> None:
        """`add` a message, and note from the bytes themselves whether its reasoning went into them."""
        start = len(self.data)
        self.add(message)
        if thought := next((p.text for p in message.parts if isinstance(p, Reasoning) and p.text.strip()), None):
            first_words = to_json(thought.strip().partition("\n")[0][:60])[1:-1]
            if left_out := self.data.find(first_words, start) < 0:
                first = self.reasoning_left_out.pop()[0] if self._left_the_last_out else message.entry
                self.reasoning_left_out.append((first, message.entry))
            self._left_the_last_out = left_out

    def call_id(self, call: ToolCall) -> str:
        """The vendor's own id, unless it is used up or the vendor would not take it back."""
        chosen = call.wire_id
        if chosen in self._used or not self._valid_id(chosen):
            chosen = sha256(call.id.encode()).hexdigest()[: self._id_length]
        self._used.add(chosen)
        self.open_calls[call.id] = chosen
        return chosen

    def arguments(self, call: ToolCall) -> str:
        """The call's JSON as this model wrote it, which was with aliases for any odd parameter names."""
        return renamed(call.arguments, self._kept(call.opaque, "aliases"))

    def opened(self, opaque: Opaque) -> dict[str, Any]:
        """What `Reader.sealed` kept, if it came from this very model: another one would reject its signature."""
        return self._kept(opaque, "fields")

    def _kept(self, opaque: Opaque, key: str) -> dict[str, Any]:
        return opaque.get(key, {}) if opaque and opaque.get("origin") == self._origin else {}
