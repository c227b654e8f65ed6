"""The `streamGenerateContent` protocol."""

import re
from collections.abc import AsyncGenerator
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from google import genai

from harness_core import Completion, Event, File, ModelRequest, ToolSpec
from harness_core.wire import Concession, WireModel, nearest_effort, portable_schema, schema_in_words
from harness_plugin_gemini.endpoint import GoogleEndpoint
from harness_plugin_gemini.history import GeminiHistory
from harness_plugin_gemini.reader import GeminiReader

BUDGETS = {"minimal": 512, "low": 2048, "medium": 8192, "high": 24_576}
"""For Gemini 2.5, which takes tokens where later models take a level."""
LEVELS = {r"gemini-3-pro": ("low", "high"), r"gemini-3(\.[0-6])?-flash": tuple(BUDGETS), "": ("low", "medium", "high")}
"""The first pattern that is found in the name decides."""
SCHEMA = schema_in_words("responseJsonSchema", r"response_?(json_?)?schema|response.?mime.?type|json mode")
THINKING = Concession("thinkingConfig", r"thinking", "how much it thinks is left to the model")


class GeminiModel(WireModel[GeminiHistory]):
    """Gemini, through a client of your own: `GeminiModel(name, genai.Client(...))`. Call `aclose` when you are done."""

    protocol = "gemini"
    listed_as = "google"
    signs = {"quota": r"PerDay|enable billing"}
    concessions = (SCHEMA, THINKING)
    plain_parameters = True
    tools_template = b'{"functionDeclarations":[%b]}'

    def __init__(
        self,
        name: str,
        client: genai.Client | GoogleEndpoint,
        *,
        hosted_search: bool = False,
        idle_timeout: float = 300,
    ) -> None:
        endpoint = client if isinstance(client, GoogleEndpoint) else GoogleEndpoint(client)
        super().__init__(name, endpoint)
        self.hosted_search, self.idle_timeout, self._is_vertex = hosted_search, idle_timeout, endpoint.is_vertex
        self.vendor = "google-vertex" if endpoint.is_vertex else "google"
        folder = "" if "/" in name else "publishers/google/models/" if endpoint.is_vertex else "models/"
        self._path = folder + quote(name, safe="/@")
        self._is_older = bool(re.search(r"gemini-[12]|gemma", name))

    def takes(self, file: File) -> bool:
        # The type is guessed from the name, which makes a video of app.ts. Text has no null bytes.
        is_media = file.media_type.startswith(("audio/", "video/")) and b"\0" in file.data
        return is_media or file.media_type == "application/pdf"

    def new_history(self) -> GeminiHistory:
        return GeminiHistory(self.origin)

    def encode_tool(self, alias: str, tool: ToolSpec) -> dict[str, Any]:
        # `parameters` takes only a subset of OpenAPI. This field takes JSON Schema.
        schema = portable_schema(tool.parameters, inline=True)
        return {"name": alias, "description": tool.description, "parametersJsonSchema": schema}

    def stream(self, request: ModelRequest) -> AsyncGenerator[Event | Completion, None]:
        path = f"{self._path}:streamGenerateContent?alt=sse"
        return self.exchange(request, path, self._encode, GeminiReader(self.origin))

    def _encode(self, request: ModelRequest, history: GeminiHistory) -> bytes:
        extra, tool_config = dict(request.extra_body), dict[str, Any]()
        config = self._generation_config(request) | (extra.pop("generationConfig", None) or {})
        fields: dict[str, Any] = {
            "generationConfig": {key: value for key, value in config.items() if value is not None}
        }
        if request.system.strip():
            fields["systemInstruction"] = {"parts": [{"text": request.system}]}
        if request.tools and request.tool_choice == "none":
            tool_config["functionCallingConfig"] = {"mode": "NONE"}
        searches = request.hosted_search or (self.hosted_search and request.purpose == "step")
        if searches and not (self._is_older and request.tools):
            fields["tools"] = [{"googleSearch": {}}]
            if request.tools and not self._is_vertex:  # AI Studio combines the two kinds of tool only with this.
                tool_config["includeServerSideToolInvocations"] = True
        fields["toolConfig"] = tool_config or None
        return self.body(replace(request, extra_body=extra), fields, b'"contents":[', history.data, b"]}]")

    def _generation_config(self, request: ModelRequest) -> dict[str, Any]:
        config: dict[str, Any] = {"temperature": request.temperature, "topP": request.top_p, "seed": request.seed}
        config["maxOutputTokens"] = request.max_output_tokens
        if request.thinking and THINKING not in self.conceded:
            config["thinkingConfig"] = self._thinking(request.thinking)
        if request.output_schema and SCHEMA not in self.conceded and not (self._is_older and request.tools):
            config |= {"responseMimeType": "application/json", "responseJsonSchema": request.output_schema}
        return config

    def _thinking(self, wanted: str) -> dict[str, Any] | None:
        shown = {} if wanted == "off" else {"includeThoughts": True}
        if not self._is_older:
            levels = next(levels for pattern, levels in LEVELS.items() if re.search(pattern, self.name))
            return shown | {"thinkingLevel": nearest_effort(wanted, levels).upper()}
        if "gemini-2.5" not in self.name:
            return None
        is_off = wanted == "off" and "pro" not in self.name
        return shown | {"thinkingBudget": 0 if is_off else BUDGETS[nearest_effort(wanted, tuple(BUDGETS))]}

    async def context_window(self) -> int | None:
        served = None if self._is_vertex else (await self.endpoint.lookup(self._path)).get("inputTokenLimit")
        return served if isinstance(served, int) and served > 0 else await super().context_window()
