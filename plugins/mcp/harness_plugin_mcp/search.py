"""Two fixed tools that stand in for a catalogue too large to send."""

import json
import math
import re
from collections import Counter
from typing import Any

from harness_core import Call, Run, Tool, ToolError, in_thread, suggest
from harness_plugin_mcp.tools import ServerTool

WITH_SCHEMAS, BY_NAME = 5, 40
SERVER_LIST_CHARS = 1200
NAME_WEIGHT = 3


def _words(text: str) -> list[str]:
    """Names are split as words are, plurals are dropped, and a script with no spaces goes by characters."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    found = re.findall(r"\d+|[\u3040-\u9fff]|[^\W\d_\u3040-\u9fff]+", text)
    return [re.sub(r"(?<=\w{3})(ies|es|s|e|y|ing|ed)$", "", word) for word in found]


class Index:
    """Ranks by BM25, with a tool's name counting more than its description."""

    def __init__(self, tools: list[ServerTool]) -> None:
        self._tools = tools
        self._counts = [
            Counter(
                _words(tool.name.removeprefix("mcp__")) * NAME_WEIGHT
                + _words(" ".join([tool.description, *tool.parameters.get("properties", ())]))
            )
            for tool in tools
        ]
        self._spread = Counter(word for counts in self._counts for word in counts)
        self._mean_length = sum(counts.total() for counts in self._counts) / max(1, len(tools))

    def search(self, query: str) -> list[ServerTool]:
        """The tools that match: those that the query names first, and then the rest by score."""
        named = set(re.split(r"[\s,]+", query)) | {query}
        rarity = {word: math.log(1 + len(self._tools) / (self._spread[word] + 0.5)) for word in _words(query)}
        ranked = []
        for tool, counts in zip(self._tools, self._counts, strict=True):
            damping = 0.3 + 0.9 * counts.total() / (self._mean_length or 1)
            score = sum(weight * counts[word] / (counts[word] + damping) for word, weight in rarity.items())
            if (is_named := tool.name in named or tool.own_name == query) or score:
                ranked.append((not is_named, -score, tool.name, tool))
        return [tool for *_, tool in sorted(ranked)]


class FindTools(Tool):
    """Searches the servers' tools, when there are too many to offer each."""

    name = "mcp_search"
    effect = "read"

    def __init__(self, tools: list[ServerTool]) -> None:
        servers = ", ".join(dict.fromkeys(tool.server.name for tool in tools))[:SERVER_LIST_CHARS]
        self.description = f"Find more tools, and their schemas, by keywords or name. They come from: {servers}."
        self._tools = tools
        self._index: Index | None = None

    @property
    def parameters(self) -> dict[str, Any]:
        return {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}

    def parse(self, arguments: dict[str, Any]) -> str:
        if not isinstance(query := arguments.get("query"), str):
            raise ToolError("Invalid arguments. query must be a string.")
        return query.strip()

    async def execute(self, call: Call) -> str:
        index = self._index = self._index or await in_thread(lambda: Index(self._tools))
        if not (found := index.search(call.parsed)):
            return f"No tool matches. Try other words, or one of these names: {_names(self._tools, 5 * BY_NAME)}"
        room, sections = call.run.harness.config.core.max_result_chars // 2, []
        shown: list[ServerTool] = []
        for tool in found[:WITH_SCHEMAS]:
            schema = json.dumps(tool.parameters, ensure_ascii=False, separators=(",", ":"))
            section = f"{tool.name}\n{tool.description}\nArguments: {schema}"
            if (room := room - len(section)) < 0 and shown:
                break
            sections.append(section)
            shown.append(tool)
        if others := found[len(shown) :]:
            sections.append(f"Also matching (search for a name to get its schema): {_names(others, BY_NAME)}")
        told = call.run.state.setdefault(FindTools, set())
        for server in dict.fromkeys(tool.server for tool in shown):
            if server not in told and server.catalogue and server.catalogue.instructions:
                sections.append(f"The server {server.name} says of its tools:\n{server.catalogue.instructions}")
                told.add(server)
        return "\n\n".join(["Call these with mcp_call.", *sections])


def _names(tools: list[ServerTool], most: int) -> str:
    return ", ".join(tool.name for tool in tools[:most]) + (f" and {len(tools) - most} more" * (len(tools) > most))


class CallTool(Tool):
    """Calls a tool by name. Policies judge that tool, not this one."""

    name = "mcp_call"
    description = "Call a tool that mcp_search found."
    approval = True

    def __init__(self, tools: list[ServerTool]) -> None:
        self._tools = {tool.name: tool for tool in tools}

    @property
    def parameters(self) -> dict[str, Any]:
        # A string, because some vendors take an object with no listed properties to be empty.
        arguments = {"type": "string", "description": "A JSON object."}
        properties = {"name": {"type": "string"}, "arguments": arguments}
        return {"type": "object", "properties": properties, "required": ["name"]}

    async def resolve(self, run: Run, arguments: dict[str, Any]) -> tuple[Tool, dict[str, Any]]:
        """Policies and the user see the inner call, just as if it had been made directly."""
        name, inner = str(arguments.get("name")), arguments.get("arguments") or {}
        if name not in self._tools:
            raise ToolError(f"There is no MCP tool {name!r}.{suggest(name, self._tools)} Find one with mcp_search.")
        if stray := sorted(arguments.keys() - {"name", "arguments"}):
            raise ToolError(f"Invalid arguments. Put {', '.join(stray)} inside `arguments`.")
        try:
            inner = json.loads(inner) if isinstance(inner, str) else inner
        except ValueError as error:
            raise ToolError(f"Invalid arguments. `arguments` is not valid JSON: {error}") from error
        if not isinstance(inner, dict):
            raise ToolError("Invalid arguments. `arguments` must be a JSON object.")
        return run.tools.get(name, self._tools[name]), inner  # The run may have a tool that replaces it.

    async def execute(self, call: Call) -> object:
        raise AssertionError("The kernel runs the tool that `resolve` gives.")
