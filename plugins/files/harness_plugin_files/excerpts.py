"""Long lines, shortened for the model."""

import re

SHOWN = 300
"""Characters of a long line."""


def excerpt(line: str, around: int = 0) -> str:
    """The part of a line around a position. It is cut between words, because half a secret is not masked."""
    if len(line) <= SHOWN:
        return line
    left = max(0, around - SHOWN // 3)
    part = line[left : left + SHOWN]
    part = "…" + re.sub(r"^[\w+/=-]{1,90}", "", part) if left else part
    return part if left + SHOWN >= len(line) else re.sub(r"[\w+/=-]{1,150}$", "", part) + "…"
