"""Messages as plain text, and text made to fit."""

from collections.abc import Sequence

from harness_core import File, Image, Message, Part, Run, Text, ToolCall


def spell(parts: Sequence[Part]) -> str:
    """What was said and called. Reasoning is left out."""
    lines = []
    for part in parts:
        if isinstance(part, Text):
            lines.append(part.text)
        elif isinstance(part, ToolCall):
            lines.append(f"{part.name}({part.arguments})")
        elif isinstance(part, Image):
            lines.append("(image)")
        elif isinstance(part, File):
            lines.append(f"(file {part.name})")
    return "\n".join(lines)


def chars_in(run: Run, text: str, tokens: int) -> int:
    """About how many characters of this text make so many tokens."""
    return max(1, len(text) * tokens // run.tokens([Message.user(text)]))


def without_middle(text: str, chars: int, entry: int = 0) -> str:
    """The start and the end of a text. With its `entry`, the gap says how to read the rest."""
    if len(text) <= chars:
        return text
    head = chars * 2 // 3
    gap = f"[Cut to fit. recall(id={entry}, offset={head}) reads on.]" if entry else "[...]"
    return f"{text[:head]}\n{gap}\n{text[len(text) - (chars - head) :]}"
