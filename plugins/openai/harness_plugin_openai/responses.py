"""The Responses protocol, without state on the server: every item goes back with each request."""

from collections.abc import AsyncGenerator
from typing import Any

from pydantic_core import to_json

from harness_core import (
    Completion,
    Event,
    File,
    Image,
    Message,
    ModelRequest,
    Part,
    Reasoning,
    ReasoningDelta,
    Text,
    TextDelta,
    ToolCall,
    ToolSpec,
    Usage,
    VendorBlock,
)
from harness_core.wire import History, Reader, StreamFault, schema_in_words, tool_alias, without
from harness_plugin_openai.base import LEFT_OUT_IF_REFUSED, LOWEST_EFFORT, OpenAIModel, data_url, pdf_fields

REASONING_DELTAS = ("response.reasoning_summary_text.delta", "response.reasoning_text.delta")
SCHEMA = schema_in_words("format", r"text\.format|response.format|json.schema")
WITHOUT_REASONING = without("reasoning")._replace(sign=r"reasoning\.(effort|summary)")


def _input(part: Part) -> dict[str, Any] | None:
    if isinstance(part, Image):
        return {"type": "input_image", "image_url": data_url(part), "detail": "auto"}
    if isinstance(part, File):
        return {"type": "input_file", **pdf_fields(part)}
    return {"type": "input_text", "text": part.text} if isinstance(part, Text) and part.text.strip() else None


def _inputs(parts: list[Part]) -> list[dict[str, Any]]:
    return [block for part in parts if (block := _input(part))]


class ResponsesHistory(History):
    """`data` is the items, joined by commas."""

    def add(self, message: Message) -> None:
        if message.role == "user":
            self._write({"role": "user", "content": _inputs(message.parts)})
        elif message.role == "tool":
            is_rich = any(isinstance(part, Image | File) for part in message.parts)
            output = _inputs(message.parts) if is_rich else message.text or "(no output)"
            call = self.open_calls.pop(message.call_id)
            self._write({"type": "function_call_output", "call_id": call, "output": output})
        else:
            items = [item for part in message.parts if (item := self._item(part))]
            while items and items[-1]["type"] == "reasoning":  # It must be followed by what it led to.
                items.pop()
            for item in items:
                self._write(item)

    def _write(self, item: dict[str, Any]) -> None:
        self.data += b"," + to_json(item) if self.data else to_json(item)

    def _item(self, part: Part) -> dict[str, Any] | None:
        if isinstance(part, Reasoning | VendorBlock):
            return self.opened(part.opaque)
        if isinstance(part, ToolCall):
            call = {"call_id": self.call_id(part), "name": tool_alias(part.name), "arguments": self.arguments(part)}
            return {"type": "function_call", **call, **self.opened(part.opaque)}
        if isinstance(part, Text) and part.text.strip():
            content = [{"type": "output_text", "text": part.text, "annotations": []}]
            return {"type": "message", "role": "assistant", "content": content, **self.opened(part.opaque)}
        return None


class ResponsesReader(Reader):
    """Reads one reply."""

    def __init__(self, origin: str) -> None:
        super().__init__(origin)
        self._items: list[dict[str, Any]] = []
        self._usage: dict[str, Any] = {}

    def feed(self, events: list[Any]) -> None:
        for event in filter(None, events):
            kind = event.get("type") or ""
            if kind in ("response.output_text.delta", "response.refusal.delta"):
                self.deltas.append(TextDelta(event["delta"]))
            elif kind in REASONING_DELTAS:
                self.deltas.append(ReasoningDelta(event["delta"]))
            elif kind == "response.output_item.done":  # Only here is an item sure to be whole.
                self._items.append(event["item"])
            elif kind in ("response.completed", "response.incomplete", "response.failed"):
                self._end(kind, event["response"])
            elif kind == "error" or event.get("error"):
                raise StreamFault(event)
            if kind.startswith("response.") and kind not in ("response.in_progress", "response.queued"):
                self.progress = True

    def _end(self, kind: str, response: dict[str, Any]) -> None:
        self.id, self._usage = response.get("id") or "", response.get("usage") or {}
        if kind == "response.failed":
            raise StreamFault(response.get("error") or "the response failed")
        self._items += (response.get("output") or [])[len(self._items) :]
        blocks = [block for item in self._items if item["type"] == "message" for block in item.get("content") or ()]
        reason = (response.get("incomplete_details") or {}).get("reason")
        self.detail = reason or ""
        refused = reason == "content_filter" or any(block.get("type") == "refusal" for block in blocks)
        self.finish = "refused" if refused else "length" if kind == "response.incomplete" else "stop"

    def parts(self) -> list[Part]:
        # An item with an id is tied to the reasoning before it, which can go back only if it came encrypted.
        reasoning = [item for item in self._items if item["type"] == "reasoning"]
        linked = bool(reasoning) and all(item.get("encrypted_content") for item in reasoning)
        return [self._part(item, linked) for item in self._items]

    def _part(self, item: dict[str, Any], linked: bool) -> Part:
        names = ("id", "status", "phase", "namespace") if linked else ("phase", "namespace")
        kept = self.sealed({name: item[name] for name in names if item.get(name)})
        if item["type"] == "function_call":
            return ToolCall(item["name"], item.get("arguments") or "", wire_id=item.get("call_id") or "", opaque=kept)
        texts = [block.get("text") or block.get("refusal") or "" for block in item.get("content") or ()]
        if item["type"] == "message":
            return Text("".join(texts), kept)
        if item["type"] == "reasoning":
            texts = [block["text"] for block in item.get("summary") or ()] or texts
            stands_alone = linked or (not item.get("encrypted_content") and item.get("content"))
            return Reasoning("\n\n".join(texts), self.sealed(item) if stands_alone else None)
        return VendorBlock(self.sealed(item) or {})

    def usage(self) -> Usage | None:
        if not (usage := self._usage):
            return None
        read, written = usage.get("input_tokens_details") or {}, usage.get("output_tokens_details") or {}
        return Usage(
            usage.get("input_tokens") or 0,
            usage.get("output_tokens") or 0,
            read.get("cached_tokens") or 0,
            read.get("cache_write_tokens") or 0,
            written.get("reasoning_tokens") or 0,
        )


class ResponsesModel(OpenAIModel[ResponsesHistory]):
    """A model that speaks Responses, through a client of your own: `ResponsesModel(name, AsyncOpenAI(...))`."""

    protocol = "responses"
    concessions = (LOWEST_EFFORT, SCHEMA, *LEFT_OUT_IF_REFUSED, WITHOUT_REASONING)

    def new_history(self) -> ResponsesHistory:
        return ResponsesHistory(self.origin, r"[\w-]{1,64}")

    def encode_tool(self, alias: str, tool: ToolSpec) -> dict[str, Any]:
        return {"type": "function", **self.function(alias, tool), "strict": False}

    def stream(self, request: ModelRequest) -> AsyncGenerator[Event | Completion, None]:
        return self.exchange(request, "/responses", self._encode, ResponsesReader(self.origin))

    def _encode(self, request: ModelRequest, history: ResponsesHistory) -> bytes:
        fields = self.options(request, store=False, max_output_tokens=request.max_output_tokens)
        system = b""
        if self.profile.system_in_input and request.system:
            system = to_json({"role": "developer", "content": request.system}) + b"," * bool(history.data)
        else:
            fields["instructions"] = request.system or None
        if SCHEMA not in self.conceded and (output := self.output_format(request)):
            fields["text"] = {"format": {"type": "json_schema", **output}}
        spelt = dict(self.thinking_fields(request))
        if effort := spelt.pop("reasoning_effort", None):
            # A summary is asked for only with thinking, as an organisation must be verified to get one.
            fields["reasoning"] = {"effort": effort} | ({} if request.thinking == "off" else {"summary": "auto"})
        if self.profile.thinking and not self.profile.self_hosted:
            fields["include"] = ["reasoning.encrypted_content"]
        if self.profile.search == "responses" and self.searches(request):
            fields["tools"] = [{"type": "web_search"}]
        return self.body(request, fields | spelt, b'"input":[', system, history.data, b"]")
