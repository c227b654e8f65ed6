"""Text from a model, a tool or a file, made safe to print."""

import re

# Controls, the marks that reorder text, invisible characters, and lone surrogates.
UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff"
    "\U000e0000-\U000e007f]"
)


def printable(text: str) -> str:
    """Spell out each character that could move the cursor, hide text or reorder it. Tabs and newlines stay."""
    return UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def shorten(text: str, width: int = 100) -> str:
    """The start of a text, as one line."""
    line = " ".join(text[: width * 20].split())
    return line if len(line) <= width else line[: width - 1] + "…"
