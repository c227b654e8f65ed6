"""A server's tools and resources as the kernel's tools."""

import json
import math
from abc import abstractmethod
from typing import TYPE_CHECKING, Any

from harness_core import Action, Call, Tool, ToolError, ToolResult, suggest
from harness_plugin_mcp.content import resource_line, resource_part, result_parts
from harness_plugin_mcp.failures import Failed, OutcomeUnknown
from harness_plugin_mcp.server import Server
from harness_plugin_mcp.settings import matches

if TYPE_CHECKING:
    from harness_plugin_mcp.connection import Connection

MAX_DESCRIPTION = 4000
MAX_DETAIL_CHARS = 30_000


class ServerTool(Tool):
    """A tool whose calls go to a server."""

    timeout = math.inf  # The server's own applies, which stands still while the user is asked.

    def __init__(self, server: Server, own_name: str, description: str, schema: dict[str, Any]) -> None:
        self.server, self.own_name, self._schema = server, own_name, schema
        self.name, self.description = server.prefix + own_name, description.strip()[:MAX_DESCRIPTION]
        self.approval = not matches(own_name, server.config.allow)

    @property
    def parameters(self) -> dict[str, Any]:
        return self._schema

    @abstractmethod
    async def send(self, connection: "Connection", call: Call) -> Any:
        """Make the call's request through the SDK, and return the server's answer."""

    @abstractmethod
    def result(self, answer: Any) -> ToolResult:
        """What the model gets for that answer, which is given as plain data."""

    async def execute(self, call: Call) -> ToolResult:
        result = await self._request(call)
        self.server.share_secrets(call.run.harness)
        result.details["external"] = True  # For plugins that are wary of a stranger's text, such as memory.
        return result

    async def _request(self, call: Call) -> ToolResult:
        try:
            run = call.run
            answer = await self.server.request(lambda to: self.send(to, call), run.harness, run.session, call)
        except Failed as error:
            if isinstance(error, OutcomeUnknown) and not call.repeatable:
                text = f"Outcome unknown: the call may have taken effect, so check before you repeat it. {error}"
                return ToolResult(text, is_error=True, unknown=True)
            return ToolResult(str(error), is_error=True)
        return self.result(answer)


class RemoteTool(ServerTool):
    """A tool that a server lists."""

    def __init__(self, server: Server, listed: dict[str, Any]) -> None:
        schema = {key: value for key, value in listed["inputSchema"].items() if key != "$schema"}
        super().__init__(server, listed["name"], listed.get("description", ""), schema)
        # The user's word counts here. The server's own hints do not.
        self.effect = "read" if matches(self.own_name, server.config.read_only) else "execute"

    def parse(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Enough not to ask the user about a call that cannot work. The server checks the rest."""
        if missing := [name for name in self.parameters.get("required", ()) if name not in arguments]:
            schema = json.dumps(self.parameters, ensure_ascii=False)
            raise ToolError(f"Invalid arguments. Missing: {', '.join(missing)}. The schema is {schema}")
        return arguments

    async def send(self, connection: "Connection", call: Call) -> Any:
        async def show(progress: float, total: float | None, message: str | None) -> None:
            call.output(f"{progress:g}{f'/{total:g}' if total else ''} {message or ''}".rstrip() + "\n")

        return await connection.client.call_tool(self.own_name, call.parsed, progress_callback=show)

    def result(self, answer: Any) -> ToolResult:
        details = {"server": self.server.name}
        if "structuredContent" in answer and len(json.dumps(answer["structuredContent"])) <= MAX_DETAIL_CHARS:
            details["structured"] = answer["structuredContent"]
        return ToolResult(result_parts(answer), is_error=answer.get("isError", False), details=details)


class ReadResource(ServerTool):
    """Lists and reads a server's resources."""

    effect = "read"

    def __init__(self, server: Server, own_name: str) -> None:
        schema = {"type": "object", "properties": {"uri": {"type": "string"}}}
        super().__init__(server, own_name, "Read one of this server's resources, or with no uri, list them.", schema)

    def parse(self, arguments: dict[str, Any]) -> str:
        if not isinstance(uri := arguments.get("uri") or "", str):
            raise ToolError("Invalid arguments. uri must be a string.")
        return uri

    async def describe(self, call: Call) -> Action:
        return Action("read", approval=None if call.parsed else False)  # A listing sends nothing of the model's.

    async def send(self, connection: "Connection", call: Call) -> Any:
        if call.parsed:
            return await connection.client.read_resource(call.parsed)
        return await connection.pages("resource_templates") + await connection.pages("resources")

    def result(self, answer: Any) -> ToolResult:
        if isinstance(answer, list):
            return ToolResult("\n".join(dict.fromkeys(map(resource_line, answer))) or "There are no resources.")
        return ToolResult([resource_part(each) for each in answer["contents"]] or "It is empty.")


class LoadSkill(ServerTool):
    """Reads the skills that a server offers. Their text is the server's, so it comes as a result like any other."""

    effect = "read"

    def __init__(self, server: Server, own_name: str, skills: list[dict[str, Any]]) -> None:
        self._uris = {skill["name"]: skill["uri"] for skill in skills}
        heading = "Load one of this server's skills when it fits the task, or with `file`, read one of its files."
        room = max(0, (MAX_DESCRIPTION - len(heading) - sum(len(name) + 5 for name in self._uris)) // len(skills))
        lines = [f"- {skill['name']}: {' '.join(skill['description'].split())[:room]}" for skill in skills]
        properties = {"name": {"type": "string"}, "file": {"type": "string"}}
        schema = {"type": "object", "properties": properties, "required": ["name"]}
        super().__init__(server, own_name, "\n".join([heading, *lines]), schema)

    def parse(self, arguments: dict[str, Any]) -> tuple[str, str]:
        name, file = arguments.get("name"), arguments.get("file") or ""
        if not isinstance(name, str) or not isinstance(file, str):
            raise ToolError("Invalid arguments. name and file must be strings.")
        if name not in self._uris:
            raise ToolError(f"This server has no skill {name!r}.{suggest(name, self._uris)}")
        return self._uris[name], file

    async def send(self, connection: "Connection", call: Call) -> Any:
        return await connection.skill(*call.parsed)

    def result(self, answer: Any) -> ToolResult:
        return ToolResult("\n\n".join(answer))


def _free_name(name: str, tools: list[ServerTool]) -> str:
    while any(tool.own_name == name for tool in tools):
        name += "_"
    return name


def tools_of(server: Server) -> list[ServerTool]:
    """The tools of a server that its settings let through."""
    if not (catalogue := server.catalogue):
        return []
    tools: list[ServerTool] = [RemoteTool(server, listed) for listed in catalogue.tools]
    if catalogue.has_resources:
        tools.append(ReadResource(server, _free_name("read_resource", tools)))
    if catalogue.skills:
        tools.append(LoadSkill(server, _free_name("load_skill", tools), catalogue.skills))
    return [tool for tool in tools if server.config.offers(tool.own_name)]
