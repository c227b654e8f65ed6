"""Images and documents in a prompt."""

from pathlib import Path

from harness_core import File, Image, Prompt

ATTACHED_WHEN_MENTIONED = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf")


def attachment(path: str | Path) -> Image | File:
    """A file as the kind of part that its content calls for."""
    file = File.from_path(path)
    return Image.from_bytes(file.data) if Image.type_of(file.data) else file


def with_attachments(prompt: Prompt) -> str:
    """A prompt's text, and a label for each thing that is attached to it."""
    parts = [part for part in prompt.parts if isinstance(part, Image | File)]
    return prompt.text + "".join(
        f" [{part.name or 'file'}]" if isinstance(part, File) else " [image]" for part in parts
    )
