"""Prompts, replies, arguments and results in the conventions' form, for those who opt in."""

import json
import os
from collections.abc import Sequence
from typing import Any

from harness_core import Completion, File, Image, Message, ModelRequest, Part, Reasoning, Text, ToolCall
from harness_plugin_otel.attributes import finish_reason

SWITCH = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


def is_asked_for() -> bool:
    """Whether the environment asks for prompts and replies in spans."""
    return os.environ.get(SWITCH, "").strip().upper() in ("SPAN_ONLY", "SPAN_AND_EVENT")


def of_request(request: ModelRequest) -> dict[str, Any]:
    """The attributes that hold what was sent to the model."""
    tools = [
        {"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in request.tools
    ]
    return {
        "gen_ai.system_instructions": _parts([Text(request.system)]),
        "gen_ai.input.messages": [_message(message) for message in request.messages],
        "gen_ai.tool.definitions": tools,
    }


def of_completion(completion: Completion) -> dict[str, Any]:
    """The attribute that holds the model's reply."""
    reply = {"role": "assistant", "parts": _parts(completion.parts), "finish_reason": finish_reason(completion)}
    return {"gen_ai.output.messages": [reply]}


def _message(message: Message) -> dict[str, Any]:
    response = {"type": "tool_call_response", "id": message.call_id, "response": message.text}
    return {"role": message.role, "parts": [response] if message.role == "tool" else _parts(message.parts)}


def _parts(parts: Sequence[Part]) -> list[dict[str, Any]]:
    """An image or a file is named, not copied, and a vendor's opaque blocks are left out."""
    shown: list[dict[str, Any]] = []
    for part in parts:
        if isinstance(part, Text | Reasoning):
            shown.append({"type": part.type, "content": part.text})
        elif isinstance(part, ToolCall):
            shown.append({"type": "tool_call", "id": part.id or None, "name": part.name, "arguments": _json(part)})
        elif isinstance(part, Image | File):
            modality = "image" if isinstance(part, Image) else "document"
            shown.append({"type": "file", "modality": modality, "mime_type": part.media_type, "file_id": part.blob})
    return shown


def _json(call: ToolCall) -> object:
    try:
        return json.loads(call.arguments)
    except (ValueError, RecursionError):
        return call.arguments
