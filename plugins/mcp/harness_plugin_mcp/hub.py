"""All the servers of one harness, and the tools that they add up to."""

import asyncio
import json
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256

from harness_core import Alert, Config, Redactor, Run, Tool, UsageError, suggest
from harness_plugin_mcp.catalogue import Catalogue
from harness_plugin_mcp.search import CallTool, FindTools
from harness_plugin_mcp.server import Server, load_sdk
from harness_plugin_mcp.settings import Settings
from harness_plugin_mcp.sources import Listed
from harness_plugin_mcp.tools import ServerTool, tools_of

WAIT_IF_KNOWN = 3
"""Seconds to wait for a server whose last catalogue can stand in."""
WRAPPING_TOKENS = 20
MAX_SENT = 90
"""Some vendors take no more than 128 tools, and other plugins have theirs."""


def _labels(names: list[str]) -> dict[str, str]:
    """With no `__` in a label and no `_` at its ends, two servers' tools never share a name or a prefix."""
    plain = {name: re.sub(r"[^A-Za-z0-9-]+", "_", name).strip("_") for name in names}
    labels = [*plain.values()]
    return {
        name: label
        if label and (label == name or labels.count(label) == 1)
        else f"{label}-{sha256(name.encode()).hexdigest()[:6]}".lstrip("-")
        for name, label in plain.items()
    }


class Hub:
    """All the configured servers of one harness."""

    def __init__(self, listed: list[Listed], settings: Settings, config: Config) -> None:
        self.listed, self._settings, self._hidden = listed, settings, config.core.hide_tools
        self._secrets = [secret.get_secret_value() for each in listed for secret in each.config.secrets]
        self.redactor = Redactor()
        for secret in self._secrets + config.secrets:
            self.redactor.add(secret)
        config.secrets += self._secrets
        labels = _labels([each.name for each in listed])
        usable = [each for each in listed if not (each.fault or each.config.disabled)]
        self.servers = {each.name: Server(each, labels[each.name], settings, config, self.redactor) for each in usable}
        self.instructions = ""
        self.by_search = False
        self._offered: list[Tool] = []
        self._named: dict[str, Tool] = {}
        self._built_from: list[Catalogue | None] = []
        self._reported: dict[str, str] = {}
        self._given_up: dict[str, float] = {}
        self._sdk_loaded = 0.0

    def server(self, name: str) -> Server:
        """The enabled server of this name, or a `UsageError` that suggests a near one."""
        if name not in self.servers:
            raise UsageError(f"No MCP server {name!r} is in use.{suggest(name, self.servers)}")
        return self.servers[name]

    async def aclose(self) -> None:
        """Disconnect from all servers at once, which ends the local ones."""
        await asyncio.gather(*(server.aclose() for server in self.servers.values()))

    async def connect_all(self) -> None:
        """Start every server, and wait until each has listed its tools or failed."""
        for server in self.servers.values():
            server.start()
        for server in self.servers.values():
            await server.settled.wait()

    async def tools(self, run: Run) -> Sequence[Tool]:
        """The tools for a run's next step. Servers that are due are started, and waited for briefly."""
        waiting = run.log.branch.open_calls
        if not run.held:
            needed = [str(c.arguments.get("name")) if c.tool == CallTool.name else c.tool for c in waiting]
            await self._refresh(run, needed)
        self.build()
        # However large the catalogue has become, an open call finds its tool, and an agent has those that it names.
        names = [*(call.tool for call in waiting), *sorted(run.agent.only_tools or ())]
        extra = [self._named[name] for name in dict.fromkeys(names) if name in self._named]
        return self._offered + [tool for tool in extra if tool not in self._offered] if extra else self._offered

    async def _refresh(self, run: Run, needed: list[str]) -> None:
        for server in self.servers.values():
            if server.due:
                server.start()
        if busy := [server for server in self.servers.values() if not server.settled.is_set()]:
            if not self._sdk_loaded:
                await load_sdk()
                self._sdk_loaded = time.monotonic()
            await asyncio.gather(*(self._wait_for(server, run, needed) for server in busy))
        for name, server in self.servers.items():
            if server.error != self._reported.get(name, ""):
                self._reported[name] = server.error
                if server.error:
                    run.emit(Alert(f"The MCP server {name!r} is not available: {server.error}"))

    async def _wait_for(self, server: Server, run: Run, needed: list[str]) -> None:
        """Wait briefly for a server; or until it has settled, if an open call needs a tool that is not listed yet."""
        known = server.catalogue
        if {name for name in needed if name.startswith(server.prefix)} - {tool.name for tool in tools_of(server)}:
            await server.settled.wait()
        elif not server.error and self._given_up.get(server.name) != server.busy_since:
            seconds = min(self._settings.startup_wait, WAIT_IF_KNOWN) if known else self._settings.startup_wait
            with suppress(TimeoutError):
                async with asyncio.timeout(max(server.busy_since, self._sdk_loaded) + seconds - time.monotonic()):
                    await server.settled.wait()
                    return
            self._given_up[server.name] = server.busy_since
            if not (server.connected or (known and known.tools)):
                run.emit(Alert(f"The MCP server {server.name!r} is slow to start. Its tools are added once it has."))
                await server.note_slow()

    def build(self) -> None:
        """If a catalogue has changed, make the tools again, and choose between sending all and offering search."""
        catalogues = [server.catalogue for server in self.servers.values()]
        if catalogues == self._built_from:  # Quick, since unchanged catalogues are the same objects.
            return
        self._built_from = catalogues
        every = [tool for server in self.servers.values() for tool in tools_of(server)]
        # The kernel hides a tool that it is offered, but cannot see those that are behind `mcp_call`.
        tools = [tool for tool in every if tool.name not in self._hidden]
        instructions = "\n\n".join(
            f"The MCP server {server.name} says of its tools ({server.prefix}*):\n{server.catalogue.instructions}"
            for server in dict.fromkeys(tool.server for tool in tools)
            if server.catalogue and server.catalogue.instructions
        )
        tokens = len(instructions.encode()) // 4 + sum(map(_tokens, tools))
        self.by_search = tokens > self._settings.max_tool_tokens or len(tools) > MAX_SENT
        stand_ins: list[Tool] = [FindTools(tools), CallTool(tools)]
        self._offered = stand_ins if self.by_search else [*every]
        self.instructions = "" if self.by_search else instructions
        self._named = {tool.name: tool for tool in (*tools, *stand_ins)}


def _tokens(tool: ServerTool) -> int:
    spec = json.dumps([tool.name, tool.description, tool.parameters], ensure_ascii=False, separators=(",", ":"))
    return len(spec.encode()) // 4 + WRAPPING_TOKENS
