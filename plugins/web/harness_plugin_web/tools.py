"""The two tools as the model sees them. Their machinery is imported by the first call."""

import math
from functools import cached_property
from importlib import import_module
from types import MappingProxyType
from typing import Any

from harness_core import Action, Call, Tool, ToolError, ToolResult, in_thread
from harness_plugin_web.parts import Parts
from harness_plugin_web.request import Request

STRING = {"type": "string"}


class WebSearch(Tool):
    """The tool `web_search`."""

    name = "web_search"
    aliases = ("websearch",)
    description = "Search the web."
    effect = "read"

    def __init__(self, web: Parts) -> None:
        self.web = web

    @property
    def parameters(self) -> dict[str, Any]:
        return {"type": "object", "properties": {"query": STRING}, "required": ["query"]}

    def parse(self, arguments: dict[str, Any]) -> str:
        if not isinstance(query := arguments.get("query"), str) or not query.strip():
            raise ToolError("Invalid arguments. query: give the words to search for.")
        return query.strip()

    async def describe(self, call: Call) -> Action:
        return Action("read", remote=True)

    async def execute(self, call: Call) -> ToolResult:
        await in_thread(lambda: import_module("harness_plugin_web.searching"))
        return await self.web.searcher.search(call.parsed)


class FetchUrl(Tool):
    """The tool `fetch_url`."""

    name = "fetch_url"
    description = "Read a page or PDF as Markdown, or make an HTTP request. `offset` continues a long text."
    aliases = ("webfetch", "web_fetch")
    argument_aliases = MappingProxyType({"start": "offset", "prompt": None})
    approval = True
    timeout = math.inf  # Each stage has a limit of its own.

    def __init__(self, web: Parts) -> None:
        self.web = web

    @cached_property
    def parameters(self) -> dict[str, Any]:
        properties = {
            "url": STRING,
            "offset": {"type": "integer"},
            "method": STRING,
            "headers": {"type": "object", "additionalProperties": STRING},
            "body": STRING,
        }
        scripts = {"run_javascript": {"type": "boolean"}} if self.web.renderer else {}
        return {"type": "object", "properties": properties | scripts, "required": ["url"]}

    def parse(self, arguments: dict[str, Any]) -> Request:
        request = Request.parse(arguments)
        if request.run_javascript and not (self.web.renderer and request.is_plain):
            raise ToolError("run_javascript needs the `browser` plugin, and a GET with no headers or body.")
        return request

    async def describe(self, call: Call) -> Action:
        request: Request = call.parsed
        preview = "" if request.is_plain else str(request)
        return Action("read" if request.only_reads else "network", url=request.url, preview=preview)

    async def execute(self, call: Call) -> ToolResult:
        await in_thread(lambda: import_module("harness_plugin_web.fetching"))
        return await self.web.fetcher.fetch(call)
