"""A conversation that took place elsewhere, as the first entries of a new session."""

from base64 import b64decode
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_core import to_json

from harness_core.data.entries import HISTORY, CallFinished, Notice, Prompt, Reply, Status
from harness_core.data.errors import UsageError, explain
from harness_core.data.messages import Content, File, Image, Message, Part, Text, ToolCall
from harness_core.engine.requests import checked_call
from harness_core.engine.results import store_images
from harness_core.engine.state import RunState
from harness_core.log.view import check_pairing

HistoryInput = Sequence[Message | Mapping[str, Any]]
"""Earlier messages: ours, or dictionaries as in OpenAI's Chat Completions."""


def history_messages(history: HistoryInput | None) -> list[Message]:
    """A history as our messages. Raises `UsageError` if no model would accept it."""
    messages = []
    for index, item in enumerate(history or ()):
        try:
            messages.append(item if isinstance(item, Message) else _from_chat(item))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise UsageError(f"history[{index}] is not a Chat Completions message. {explain(error)}") from error
    try:
        check_pairing(messages)
    except ValueError as error:
        raise UsageError(f"In the history, {error}.") from error
    return messages


def _from_chat(item: Mapping[str, Any]) -> Message:
    content = item.get("content") or item.get("refusal") or []
    parts: list[Part] = [Text(content)] if isinstance(content, str) else [_from_chat_part(part) for part in content]
    match item["role"]:
        case "user":
            return Message("user", parts)
        case "system" | "developer":
            return Message("user", parts, source=HISTORY)
        case "tool":
            return Message("tool", parts, item["tool_call_id"])
        case "assistant":
            for call in item.get("tool_calls") or ():
                name, arguments = call["function"]["name"], call["function"].get("arguments") or "{}"
                parts.append(
                    ToolCall(name, arguments if isinstance(arguments, str) else to_json(arguments).decode(), call["id"])
                )
            return Message("assistant", parts, source=HISTORY)
    raise ValueError(f"it has the role {item['role']!r}")


def _from_chat_part(part: Mapping[str, Any]) -> Content:
    if part["type"] in ("text", "refusal"):
        return Text(part[part["type"]])
    if part["type"] == "image_url" and (url := part["image_url"]["url"]).startswith("data:"):
        return Image.from_bytes(b64decode(url.partition(",")[2]), "An image in the history")
    if part["type"] == "file" and (data := part["file"].get("file_data")):
        return File(b64decode(data.rpartition(",")[2]), name=part["file"].get("filename", ""))
    raise ValueError(
        f"of its parts only text, and images and files in data: URLs, can be taken, and one is {part['type']!r}"
    )


async def log_history(run: RunState, messages: Sequence[Message]) -> None:
    """Log the messages as if they had been said here. The front end is not sent them, since they are not news."""
    calls: dict[str, ToolCall] = {}
    for message in messages:
        content = await store_images(run.blobs, [p for p in message.parts if isinstance(p, Text | Image | File)])
        if message.role == "tool":
            call = calls[message.call_id]
            status: Status = "error" if message.is_error else "ok"
            run.journal.append(CallFinished(call.id, call.name, status, content or [Text("(no output)")]))
        elif message.role == "assistant" and (message.calls or message.text.strip()):
            calls = {call.id: checked_call(run, call, cut_off=False) for call in message.for_vendor(HISTORY).calls}
            said: list[Part] = [Text(message.text)] if message.text.strip() else []
            run.journal.append(Reply([*said, *calls.values()], vendor=HISTORY))
        elif message.role == "user" and (message.text.strip() or any(not isinstance(part, Text) for part in content)):
            run.journal.append(Notice(message.text, HISTORY) if message.source == HISTORY else Prompt(content))
