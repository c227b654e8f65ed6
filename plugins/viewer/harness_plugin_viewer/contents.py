"""The texts and images of a page. Each is stored once, however many rows and requests show it."""

import json
from collections.abc import Iterable
from typing import Any

from harness_core import File, Image, Part, Text, ToolCall, VendorBlock, printable


class Contents:
    """Numbers each distinct text, and collects the images."""

    def __init__(self) -> None:
        self.texts: dict[str, int] = {"": 0}
        self.images: dict[str, str] = {}
        """Media types, by blob."""
        self.room_for_results = 30 * 2**20
        """Bytes that are left for the whole text of results that were cut."""

    def text(self, text: str) -> int:
        """Its number in the page; 0 if it is empty. What could hide or reorder text is spelled out."""
        return self.texts.setdefault(printable(text), len(self.texts))

    def json(self, value: object) -> int:
        """The number of a value's text, written as JSON."""
        return self.text(json.dumps(value, ensure_ascii=False))

    def changes(self, changes: Iterable[dict[str, str]]) -> list[dict[str, int]]:
        """Files' changes, with each of their fields as a text's number."""
        return [{name: self.text(value) for name, value in change.items()} for change in changes]

    def parts(self, parts: Iterable[Part]) -> list[list[Any]]:
        """A message's parts as the page's script reads them: each a type, then a text's number or an image's blob."""
        return [self._part(part) for part in parts]

    def _part(self, part: Part) -> list[Any]:
        match part:
            case ToolCall():
                return [part.type, self.text(part.arguments), self.text(part.name)]
            case File():
                return self._part(Text(f"[The file {part.name}, {part.media_type}]"))
            case Image():
                self.images[part.blob] = part.media_type
                return [part.type, part.blob]
            case VendorBlock():
                return [part.type, self.json(part.opaque)]
        return [part.type, self.text(part.text)]
