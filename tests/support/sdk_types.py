"""Requests are judged, and replies are built, by the types in each vendor's own SDK."""

import json
import re
import struct
from base64 import b64encode
from collections.abc import Iterable, Mapping
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Literal, NotRequired, Required, Union, get_args, get_origin
from zlib import crc32

from pydantic import TypeAdapter, ValidationError
from typing_extensions import get_type_hints, is_typeddict


@cache
def fields_of(typed_dict):
    return get_type_hints(typed_dict, include_extras=True)


def misfit(value, kind, at, extras):
    """Where a value departs from a type, or None. pydantic checks an `Iterable` lazily, and so cannot do this."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Required, NotRequired, Annotated):
        return misfit(value, arguments[0], at, extras)
    if hasattr(kind, "__value__"):
        return misfit(value, kind.__value__, at, extras)
    if origin in (Union, UnionType):
        found = [misfit(value, option, at, extras) for option in arguments]
        return max(found, key=lambda text: (".type " not in text, text.split()[0].count("."))) if all(found) else None
    if is_typeddict(kind) and isinstance(value, dict):
        fields = fields_of(kind)
        for name in sorted(value, key=lambda name: name != "type"):
            if name not in fields and not extras:
                return f"{at}.{name} is unknown"
            if name in fields and (found := misfit(value[name], fields[name], f"{at}.{name}", extras)):
                return found
        missing = [name for name, field in fields.items() if get_origin(field) is Required and name not in value]
        return f"{at} lacks {missing}" if missing else None
    if origin in (dict, Mapping):
        fits = isinstance(value, dict)
    elif origin is Literal:
        fits = value in arguments
    elif origin in (list, Iterable) or "Sequence" in str(origin):
        if fits := isinstance(value, list):
            found = (misfit(item, arguments[0], f"{at}.{index}", extras) for index, item in enumerate(value))
            return next(filter(None, found), None)
    else:
        fits = kind is object or (
            kind in (str, int, float, bool, NoneType) and type(value) in (kind, kind is float and int)
        )
    return None if fits else f"{at} cannot be {str(value)[:60]}"


def request_fault(path, body):
    """Why the SDK of the protocol's owner would not send this request, or None."""
    if path.endswith(":streamGenerateContent"):
        return gemini_fault(body)
    if path.endswith(("/messages", "/invoke-with-response-stream", ":streamRawPredict")):
        from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming

        if "anthropic_version" in body:  # A cloud has these in the path, or in place of headers.
            body = {k: v for k, v in body.items() if not k.startswith("anthropic_")} | {
                "model": "claude",
                "stream": True,
            }
        return misfit(body, MessageCreateParamsStreaming, "body", extras="claude" not in body["model"])
    # Other vendors add fields and hosted tools of their own to OpenAI's protocols.
    if is_dialect := not re.match(r"gpt-(?!oss)|o\d", body.get("model", "")):
        body = body | {"tools": [tool for tool in body.get("tools", ()) if tool["type"] == "function"]}
        body.pop("reasoning_effort", None)
    if "mistral" in body.get("model", ""):  # Its replies go back with parts of a type of its own.
        body["messages"] = [m | {"content": ""} if m["role"] == "assistant" else m for m in body["messages"]]
    if path.endswith("/responses"):
        from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

        # The SDK has no type for a reply's message without its id. The API refuses an id whose reasoning is missing.
        replayed = {"id": "msg", "status": "completed"}
        body = body | {"input": [replayed | item if item.get("type") == "message" else item for item in body["input"]]}
        return misfit(body, ResponseCreateParamsStreaming, "body", is_dialect)
    if path.endswith("/chat/completions"):
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

        return misfit(body, CompletionCreateParamsStreaming, "body", is_dialect)
    return None


def gemini_fault(body):
    from google.genai import types

    fields = {
        "contents": list[types.Content],
        "systemInstruction": types.Content,
        "generationConfig": types.GenerationConfig,
        "tools": list[types.Tool],
        "toolConfig": types.ToolConfig,
    }
    try:
        for name, value in body.items():
            adapter(fields[name]).validate_json(json.dumps(value))
    except (KeyError, ValidationError) as error:
        return repr(error)
    return None


adapter = cache(TypeAdapter)


def checked(kind, events):
    """The JSON of each event, as the SDK's class for it writes it."""
    made = [adapter(kind).validate_json(json.dumps(event)) for event in events]
    return [event.model_dump_json(exclude_unset=True, by_alias=True).encode() for event in made]


def chat_events(text, calls):
    from openai.types.chat import ChatCompletionChunk

    deltas = [{"role": "assistant", "content": text}]
    for index, (name, arguments) in enumerate(calls):
        function = {"name": name, "arguments": json.dumps(arguments)}
        deltas.append(
            {"tool_calls": [{"index": index, "id": f"call_{index}", "type": "function", "function": function}]}
        )
    choices = [{"delta": delta} for delta in deltas] + [
        {"delta": {}, "finish_reason": "tool_calls" if calls else "stop"}
    ]
    head = {"id": "reply_1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    events = [head | {"choices": [{"index": 0, **choice}]} for choice in choices]
    events[-1]["usage"] = usage
    return checked(ChatCompletionChunk, events)


def responses_events(text, calls, error=None):
    from openai.types.responses import ResponseStreamEvent

    content = [{"type": "output_text", "text": text, "annotations": []}]
    items = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "SEALED"}]
    items.append({"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content})
    for index, (name, arguments) in enumerate(calls):
        items.append(
            {"type": "function_call", "call_id": f"call_{index}", "name": name, "arguments": json.dumps(arguments)}
        )
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    response = {"id": "reply_1", "object": "response", "created_at": 1, "model": "m", "output": items, "usage": usage}
    response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": [], "error": error}
    where = {"item_id": "msg_1", "output_index": 1, "content_index": 0, "logprobs": []}
    events = [{"type": "response.output_text.delta", "delta": text, **where}]
    events += [{"type": "response.output_item.done", "output_index": at, "item": item} for at, item in enumerate(items)]
    events.append({"type": "response.failed" if error else "response.completed", "response": response})
    return checked(ResponseStreamEvent, [event | {"sequence_number": at} for at, event in enumerate(events)])


def messages_events(text, calls, **ending):
    from anthropic.types import RawMessageStreamEvent

    blocks = [
        ({"type": "thinking", "thinking": "", "signature": ""}, {"type": "signature_delta", "signature": "SEALED"}),
        ({"type": "text", "text": ""}, {"type": "text_delta", "text": text}),
    ]
    for index, (name, arguments) in enumerate(calls):
        block = {"type": "tool_use", "id": f"toolu_{index}", "name": name, "input": {}}
        blocks.append((block, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}))
    message = {"id": "reply_1", "type": "message", "role": "assistant", "model": "m", "content": []}
    events = [{"type": "message_start", "message": message | {"usage": {"input_tokens": 100, "output_tokens": 1}}}]
    for index, (block, delta) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events.append({"type": "content_block_delta", "index": index, "delta": delta})
    usage = {"output_tokens": 10, "output_tokens_details": {"thinking_tokens": 4}}
    delta = {"stop_reason": "tool_use" if calls else "end_turn", **ending}
    return checked(RawMessageStreamEvent, [*events, {"type": "message_delta", "delta": delta, "usage": usage}])


def gemini_events(text, calls, finish="STOP"):
    from google.genai.types import GenerateContentResponse

    parts = [{"text": text}, *({"functionCall": {"name": name, "args": arguments}} for name, arguments in calls)]
    parts[bool(calls)]["thoughtSignature"] = "SEALEDAA"
    events = [{"responseId": "reply_1", "candidates": [{"content": {"role": "model", "parts": [p]}}]} for p in parts]
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 6, "thoughtsTokenCount": 4}
    return checked(
        GenerateContentResponse, [*events, {"candidates": [{"finishReason": finish}], "usageMetadata": usage}]
    )


def as_sse(events):
    return b"".join(b"data: %b\r\n\r\n" % event for event in events)


def aws_frame(payload, **headers):
    """One message of Amazon's event stream: lengths, headers and payload, with two checksums."""
    pairs = [(f":{name.replace('_', '-')}".encode(), value.encode()) for name, value in headers.items()]
    head = b"".join(bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value for name, value in pairs)
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(head) + len(body), len(head))
    frame = prelude + struct.pack(">I", crc32(prelude)) + head + body
    return frame + struct.pack(">I", crc32(frame))


def as_aws_frames(events):
    headers = {"message_type": "event", "event_type": "chunk", "content_type": "application/json"}
    return b"".join(aws_frame({"bytes": b64encode(event).decode()}, **headers) for event in events)


def sdk_reply(text="Done.", *calls, cut=False):
    """A reply for `Mock`, in the protocol of the request that it answers. With `cut`, its last event is lost."""

    def reply(body):
        if "contents" in body:
            build = gemini_events
        elif "input" in body:
            build = responses_events
        else:
            build = messages_events if "anthropic_version" in body or "claude" in body["model"] else chat_events
        events = build(text, calls)[: -1 if cut else None]
        return as_sse(events) if "stream" in body or "contents" in body else as_aws_frames(events)

    return reply
