"""Chat Completions: the request."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import cached_property
from typing import Any
from urllib.parse import quote

from openai import AsyncAzureOpenAI
from pydantic_core import to_json

from harness_core import (
    Completion,
    Event,
    File,
    Image,
    Message,
    ModelError,
    ModelRequest,
    Reasoning,
    Text,
    ToolCall,
    ToolSpec,
)
from harness_core.wire import Concession, History, schema_in_words, tool_alias, without
from harness_plugin_openai.base import LEFT_OUT_IF_REFUSED, LOWEST_EFFORT, OpenAIModel, data_url, pdf_fields
from harness_plugin_openai.chat_reader import ChatReader
from harness_plugin_openai.profile import Profile
from harness_plugin_openai.responses import ResponsesModel
from harness_plugin_openai.vendors import MISTRAL_TEMPLATE

SCHEMA = schema_in_words("response_format", r"response.format|json.schema|structured.output|grammar")
# The name of an Azure deployment need not say which model it is, so only this refusal shows that it needs Responses.
BY_RESPONSES = Concession("messages", r"function tools with reasoning_effort are not", "the Responses protocol is used")


def _block(part: Text | Image | File) -> dict[str, Any]:
    if isinstance(part, Image):
        return {"type": "image_url", "image_url": {"url": data_url(part)}}
    return {"type": "file", "file": pdf_fields(part)} if isinstance(part, File) else {"type": "text", "text": part.text}


def _content(parts: list[Any]) -> str | list[dict[str, Any]]:
    if not any(isinstance(part, Image | File) for part in parts):
        return "\n\n".join([part.text for part in parts if isinstance(part, Text)])
    return [_block(part) for part in parts if not isinstance(part, Text) or part.text.strip()]


class ChatHistory(History):
    """Each message in `data` has a comma before it."""

    def __init__(self, origin: str, profile: Profile) -> None:
        super().__init__(origin, profile.id_pattern, profile.id_length)
        self._profile, self._last_role = profile, ""
        self._attached: list[Text | Image | File] = []
        self._last_user: tuple[int, list[Any]] = 0, []
        """Where the last user message starts in `data`, and its parts."""

    def add(self, message: Message) -> None:
        if message.role == "user":
            self._write_user(message.parts)
        elif message.role == "tool":
            self._add_result(message)
        elif message.calls or message.text.strip():
            # Only an imported history has a reply that follows nothing, or another reply. Some servers refuse that.
            if not self._last_role or (self._last_role == "assistant" and not self._profile.user_after_user):
                self._write_user([Text("(no message)")])
            self._write(self._reply(message))

    def _write_user(self, parts: list[Any]) -> None:
        if self._last_role == "tool" and not self._profile.user_after_tool:
            self._write({"role": "assistant", "content": "OK."})
        if self._last_role == "user" and not self._profile.user_after_user:
            start, earlier = self._last_user
            del self.data[start:]
            parts = [*earlier, *parts]
        self._last_user = len(self.data), parts
        self._write({"role": "user", "content": _content(parts)})

    def _write(self, wire: dict[str, Any]) -> None:
        self._last_role = wire["role"]
        self.data += b"," + to_json(wire)

    def _add_result(self, message: Message) -> None:
        """A tool message holds only text, so images and files follow the last result, in a user message."""
        call = self.open_calls.pop(message.call_id)
        text = "\n".join([part.text for part in message.parts if isinstance(part, Text)])
        self._write({"role": "tool", "tool_call_id": call, "content": text if text.strip() else "(no output)"})
        if attached := [part for part in message.parts if isinstance(part, Image | File)]:
            self._attached += [Text(f"From the result of tool call {call}, not from the user:"), *attached]
        if self._attached and not self.open_calls:
            self._write_user(self._attached)
            self._attached = []

    def _reply(self, message: Message) -> dict[str, Any]:
        text = message.text
        wire: dict[str, Any] = {"role": "assistant", "content": text if text.strip() else None}
        if calls := message.calls:
            wire["tool_calls"] = [self._call(call) for call in calls]
            if not any(self.opened(call.opaque) for call in calls):
                wire["tool_calls"][0] |= self._profile.unsigned_call
        thought = next((part for part in message.parts if isinstance(part, Reasoning)), None)
        kept, way = self.opened(thought.opaque if thought else None), self._profile.reasoning_back
        if way in ("reasoning", "reasoning_content"):
            if thought or self._profile.reasoning_required:
                wire[way] = thought.text if thought else ""
        elif thought and way != "never":
            if "reasoning_details" in kept:
                wire["reasoning_details"] = kept["reasoning_details"]
            elif kept.get("field") == "content":  # Mistral's typed parts.
                thinking = {"type": "thinking", "thinking": [_block(Text(thought.text))]}
                wire["content"] = [thinking, *([_block(Text(text))] if text.strip() else [])]
            elif "field" in kept and way != "tags":
                wire[kept["field"]] = thought.text
            elif way in ("inline", "tags"):
                wire["content"] = f"<think>{thought.text}</think>\n\n{text}"
        return wire

    def _call(self, call: ToolCall) -> dict[str, Any]:
        function = {"name": tool_alias(call.name), "arguments": self.arguments(call)}
        return {"id": self.call_id(call), "type": "function", "function": function, **self.opened(call.opaque)}


class ChatModel(OpenAIModel[ChatHistory]):
    """A model that speaks Chat Completions, through a client of your own: `ChatModel(name, AsyncOpenAI(...))`."""

    protocol = "chat"
    concessions = (
        *(BY_RESPONSES, LOWEST_EFFORT, SCHEMA, *LEFT_OUT_IF_REFUSED),
        *map(without, ("cache_control", "reasoning_effort", "seed", "stream_options")),
    )
    _strict_twin: "ChatModel | None" = None
    """The same model with turns that alternate, once its server has asked for that."""

    def new_history(self) -> ChatHistory:
        return ChatHistory(self.origin, self.profile)

    def encode_tool(self, alias: str, tool: ToolSpec) -> dict[str, Any]:
        return {"type": "function", "function": self.function(alias, tool)}

    @cached_property
    def _path(self) -> str:
        # Azure's client finds the deployment in a request's fields, and ours are bytes by then.
        by_deployment = isinstance(self.endpoint.client, AsyncAzureOpenAI) and self.base_url.endswith("/openai")
        return f"/deployments/{quote(self.name, safe='')}/chat/completions" if by_deployment else "/chat/completions"

    @cached_property
    def _responses_twin(self) -> ResponsesModel:
        twin = ResponsesModel(
            self.name, self.endpoint, self.profile, hosted_search=self.hosted_search, idle_timeout=self.idle_timeout
        )
        twin.key_variable = self.key_variable
        return twin

    def stream(self, request: ModelRequest) -> AsyncGenerator[Event | Completion, None]:
        if BY_RESPONSES in self.conceded or (self.profile.search == "responses" and self.searches(request)):
            return self._responses_twin.stream(request)
        if self._strict_twin:
            return self._strict_twin.stream(request)
        events = self.exchange(request, self._path, self._encode, ChatReader(self.origin, self.profile))
        # A served model can have any name, so only the server's refusal shows that its template is a strict one.
        may_be_strict = self.profile.self_hosted and self.profile.user_after_user
        return self._or_alternating(request, events) if may_be_strict else events

    async def _or_alternating(
        self, request: ModelRequest, events: AsyncGenerator[Event | Completion, None]
    ) -> AsyncGenerator[Event | Completion, None]:
        async with aclosing(events):
            try:
                async for event in events:
                    yield event
                return
            except ModelError as error:
                if not re.search(r"roles must alternate|role 'user' after role 'tool'", str(error)):
                    raise
        profile = replace(self.profile, **MISTRAL_TEMPLATE)
        self._strict_twin = ChatModel(self.name, self.endpoint, profile, idle_timeout=self.idle_timeout)
        self._strict_twin.key_variable = self.key_variable
        async with aclosing(self._strict_twin.stream(request)) as again:
            async for event in again:
                yield event

    def _encode(self, request: ModelRequest, history: ChatHistory) -> bytes:
        profile = self.profile
        fields = self.options(
            request, stream_options={"include_usage": True}, seed=request.seed, max_tokens=request.max_output_tokens
        )
        for old, new in profile.rename.items():
            fields[new] = fields.pop(old, None)
        fields |= profile.body | self.thinking_fields(request)
        if SCHEMA not in self.conceded and (output := self.output_format(request)):
            fields["response_format"] = {"type": "json_schema", "json_schema": output}
        may_search = self.searches(request) and (profile.search_beside_tools or not request.tools)
        if may_search and isinstance(profile.search, dict):
            fields |= profile.search
        if not request.system.strip():
            return self.body(request, fields, b'"messages":[', history.data[1:], b"]")
        system = to_json({"role": "system", "content": request.system})
        return self.body(request, fields, b'"messages":[', system, history.data, b"]")
