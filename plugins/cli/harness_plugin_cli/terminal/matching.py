"""Fuzzy search, for paths and pickers."""

import re
from collections.abc import Callable


def scattered(typed: str) -> Callable[[str], object]:
    """A test of whether a text has these characters in this order. It reads the text once, whatever was typed."""
    return re.compile("".join(f"[^{letter}]*+{letter}" for letter in map(re.escape, typed))).match
