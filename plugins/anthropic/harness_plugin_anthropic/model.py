"""The Messages protocol."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any, Literal
from urllib.parse import quote

from anthropic import AsyncAnthropic
from pydantic_core import to_json

from harness_core import Completion, Event, File, ModelError, ModelRequest, Part, ToolSpec, Usage
from harness_core.wire import Endpoint, WireModel, portable_schema, schema_in_words, strict_schema, without
from harness_plugin_anthropic.abilities import BINDING_BETA, abilities_of
from harness_plugin_anthropic.clouds import CloudClient, CloudEndpoint, endpoint_of
from harness_plugin_anthropic.history import MessagesHistory
from harness_plugin_anthropic.reader import MessagesReader

MAX_PAUSES = 10
SEARCH_TOOL = {"type": "web_search_20250305", "name": "web_search"}
VERSION_WITH_SAMPLING = "2023-06-01"
"""What other vendors implement. The version that the SDK asks for has no `temperature` or `top_p`."""
EAGER, CACHE = without("eager_input_streaming"), without("cache_control")
SCHEMA = schema_in_words(
    "format", r"output_config\.format|output_config: |output.format|structured.output|grammar|schema is too"
)


class MessagesModel(WireModel[MessagesHistory]):
    """A model that speaks Messages, through a client of your own: `MessagesModel(name, AsyncAnthropic(...))`."""

    protocol = "messages"
    vendor = "anthropic"
    max_request_bytes = 32_000_000
    concessions = (EAGER, CACHE, SCHEMA, without("temperature"), without("top_p"))

    def __init__(
        self,
        name: str,
        client: AsyncAnthropic | CloudClient | Endpoint,
        *,
        cache: Literal["5m", "1h", "off"] = "5m",
        hosted_search: bool = False,
        structured_output: bool = True,
        idle_timeout: float = 300,
    ) -> None:
        """`client` stays yours to close."""
        super().__init__(name, client if isinstance(client, Endpoint) else endpoint_of(client))
        self.abilities, self.hosted_search, self.idle_timeout = abilities_of(name), hosted_search, idle_timeout
        self.structured_output, self.plain_parameters = structured_output, self.abilities.is_claude
        self.listed_as = "anthropic" if self.abilities.is_claude else None
        self._cloud = self.endpoint if isinstance(self.endpoint, CloudEndpoint) else None
        if self._cloud:
            self.vendor, self.listed_as = self._cloud.vendor, self._cloud.listed_as
            self.max_request_bytes = self._cloud.max_request_bytes
        self.long_cache = cache == "1h"
        self._mark = None if cache == "off" else {"type": "ephemeral"} | ({"ttl": "1h"} if self.long_cache else {})
        betas = [
            self.endpoint.client.default_headers.get("anthropic-beta"),
            BINDING_BETA if self.abilities.binds_thinking else None,
        ]
        self._headers = {"anthropic-beta": ",".join(filter(None, betas))} if any(betas) else {}
        if not self.abilities.is_claude and not self._cloud:
            self._headers["anthropic-version"] = VERSION_WITH_SAMPLING

    def takes(self, file: File) -> bool:
        return self.abilities.takes_pdf and file.media_type == "application/pdf"

    def new_history(self) -> MessagesHistory:
        return MessagesHistory(self.origin)

    def encode_tool(self, alias: str, tool: ToolSpec) -> dict[str, Any]:
        schema = portable_schema(tool.parameters, inline=not self.abilities.is_claude)
        # Otherwise the API holds each argument back until it is whole, which for a long file looks like a dead stream.
        eager = {EAGER.field: True} if self.abilities.is_claude and EAGER not in self.conceded else {}
        return {"name": alias, "description": tool.description, "input_schema": schema, **eager}

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Event | Completion, None]:
        """A turn that the server pauses is sent back as it is, until it ends. It is one reply to the kernel."""
        parts: list[Part] = []
        blocks: list[dict[str, Any]] = []
        used, encode = Usage(), partial(self._encode, paused=blocks)
        if self.hosted_search and request.purpose == "step":
            others = [tool for tool in request.tools if tool.name != SEARCH_TOOL["name"]]  # It takes that one's place.
            request = replace(request, hosted_search=True, tools=others)
        path = await self._cloud.path(self.name) if self._cloud else "/v1/messages"
        try:
            for _ in range(MAX_PAUSES):
                reader = MessagesReader(self.origin)
                async with aclosing(self.exchange(request, path, encode, reader, self._headers)) as items:
                    async for item in items:
                        if not isinstance(item, Completion):
                            yield item
                            continue
                        parts, used = parts + item.parts, used + (item.usage or Usage())
                        if not reader.paused:
                            yield replace(item, parts=parts, usage=used)
                            return
                blocks += [block for block in reader.blocks() if block["type"] != "text" or block["text"].strip()]
            raise ModelError(f"{self.name} paused its turn {MAX_PAUSES} times and did not finish it.", "invalid")
        except ModelError as error:
            error.usage = used + (error.usage or Usage()) if used.total_tokens else error.usage
            raise

    def _encode(self, request: ModelRequest, history: MessagesHistory, paused: list[dict[str, Any]]) -> bytes:
        # Writing to the cache costs extra, which a lone side call would never earn back.
        mark = self._mark if (request.purpose == "step" or request.tools) and CACHE not in self.conceded else None
        fields = self._fields(request) | (self._cloud.fields(self._headers) if self._cloud else {})
        if request.system.strip():
            fields["system"] = [{"type": "text", "text": request.system} | ({"cache_control": mark} if mark else {})]
        end = b',"cache_control":%b}]}' % to_json(mark) if mark and history.role == "user" else b"}]}"
        rest = b"," + to_json({"role": "assistant", "content": paused}) if paused else b""
        with memoryview(history.data)[:-1] as inside_last_block:
            return self.body(request, fields, b'"messages":[', inside_last_block, end, rest, b"]")

    def _fields(self, request: ModelRequest) -> dict[str, Any]:
        max_tokens = request.max_output_tokens or self.abilities.max_tokens
        fields: dict[str, Any] = {"model": self.name, "stream": True, "max_tokens": max_tokens}
        fields |= self.abilities.thinking_fields(request.thinking, max_tokens)
        if schema := self._enforced_schema(request):
            fields.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": schema}
        if not self.abilities.is_claude and request.thinking in (None, "off"):
            fields |= {"temperature": request.temperature and min(request.temperature, 1), "top_p": request.top_p}
        if request.tools and request.tool_choice == "none":
            fields["tool_choice"] = {"type": "none"}
        if request.hosted_search and all(tool.name != SEARCH_TOOL["name"] for tool in request.tools):
            fields["tools"] = [SEARCH_TOOL]
        return fields

    def _enforced_schema(self, request: ModelRequest) -> dict[str, Any] | None:
        is_able = self.structured_output and self.abilities.enforces_schemas and SCHEMA not in self.conceded
        if not request.output_schema or not is_able or request.hosted_search:  # A search's citations rule it out.
            return None
        return strict_schema(request.output_schema)

    async def context_window(self) -> int | None:
        if self._cloud:  # The clouds have no list of models.
            return await super().context_window()
        served = (await self.endpoint.lookup(f"/v1/models/{quote(self.name, safe='')}")).get("max_input_tokens")
        return served if isinstance(served, int) and served > 0 else await super().context_window()
