"""What the user says, on its way into the log."""

from collections.abc import Sequence
from dataclasses import replace

from harness_core.data.entries import Prompt
from harness_core.data.errors import Stop, UsageError
from harness_core.data.messages import Content, File, Image, Text
from harness_core.engine.context import load_attachment
from harness_core.engine.results import store_images
from harness_core.engine.state import RunState

PromptInput = str | Sequence[str | Text | Image | File]
"""A prompt: text, or a list of text, images and files."""


def prompt_parts(prompt: PromptInput) -> list[Content]:
    """A prompt as the parts that are logged. Raises `UsageError` if it is empty."""
    items = [prompt] if isinstance(prompt, str | Image | File) else prompt
    parts = [Text(item) if isinstance(item, str) else item for item in items]
    if not all(isinstance(part, Text | Image | File) for part in parts):
        raise UsageError("A prompt is a string, or a list of strings, images and files.")
    if not (parts := [part for part in parts if not isinstance(part, Text) or part.text.strip()]):
        raise UsageError("The prompt is empty.")
    return parts


async def screen(run: RunState, parts: list[Content]) -> list[Content]:
    """The prompt as the middleware lets it through, ready to be logged. Raises `Stop` if it is refused."""
    for _, check in run.extensions.screens:
        for part in parts:
            if not isinstance(part, Text):  # In steering, it has been through the store.
                await load_attachment(run, part)
        parts = prompt_parts(await check(run.public, parts))
    return await store_images(run.blobs, parts)


async def take_steering(run: RunState) -> None:
    """Log the user's messages that wait in the inbox."""
    for item, prompt in run.journal.peek(Prompt):
        try:
            run.append(replace(prompt, parts=await screen(run, prompt.parts)))
        except Stop as stop:
            if stop.reason != "blocked":
                raise
            run.alert(f"A message was blocked: {stop.detail}")
        run.journal.remove(item)
