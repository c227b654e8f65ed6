"""Tools, resources and prompts from MCP servers."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from harness_core import (
    Command,
    Config,
    ContextProvider,
    Plugins,
    Run,
    SlashCommand,
    SlashContext,
    SlashReply,
    Tool,
    Toolset,
    UsageError,
    hookimpl,
    hookspec,
    printable,
)
from harness_plugin_mcp.settings import ServerConfig, Settings

if TYPE_CHECKING:
    from harness_plugin_mcp.active import ActiveServers

__all__ = ["Plugin", "ServerConfig", "Settings"]

WORKSPACE_FILES = (".vscode/mcp.json", ".cursor/mcp.json", ".mcp.json")
USER_FILE = "mcp.json"


class Specs:
    """The hook that this plugin adds."""

    @hookspec
    def harness_mcp_servers(self) -> Iterable[dict[str, Any]]:
        """More servers. Each item has `servers` as in .mcp.json and an `origin`, and may have `variables` for them."""
        return ()


class Plugin(Toolset, ContextProvider):
    """Owns the servers, which last as long as the harness."""

    def __init__(self, settings: Settings, config: Config, plugins: Plugins) -> None:
        self._settings, self._config, self._plugins = settings, config, plugins
        self._active: ActiveServers | None = None
        self._named = [Path(os.path.normpath(config.workspace / os.path.expanduser(name))) for name in settings.files]
        inside = [path for path in self._named if path.is_relative_to(config.workspace)]
        self.trusted_files = [*WORKSPACE_FILES, *(str(path.relative_to(config.workspace)) for path in inside)]

    async def __aenter__(self) -> Self:
        """Reads the configuration, and starts nothing."""
        config = self._config
        for path in self._named:
            if not path.is_file():
                raise UsageError(f"mcp.files names {path}, which is not a file.")
        # A relative path in a settings file is a different file in each repository, so it needs trust. A flag does not.
        by_hand = "files" in config.remembered.get("mcp", {})
        needs_trust = {config.user_file.with_name(USER_FILE): False}
        needs_trust |= {config.workspace / name: True for name in WORKSPACE_FILES}
        needs_trust |= {path: not by_hand and path.is_relative_to(config.workspace) for path in self._named}
        files = {path: needs for path, needs in needs_trust.items() if os.path.isfile(path)}
        if files or self._settings.servers or self._plugins.collect("harness_mcp_servers"):
            self._active = self._load(files)
        return self

    async def __aexit__(self, *_: object) -> None:
        active, self._active = self._active, None
        if active:
            await active.hub.aclose()

    def _load(self, files: dict[Path, bool]) -> "ActiveServers":
        from harness_plugin_mcp.active import ActiveServers

        offered = [item for _, item in self._plugins.collect("harness_mcp_servers")]
        return ActiveServers(offered, files, self._settings, self._config)

    async def tools(self, run: Run) -> Sequence[Tool]:
        return await self._active.tools(run) if self._active else ()

    async def instructions(self, run: Run) -> str | None:
        return self._active.hub.instructions if self._active else None

    def _prompt_names(self) -> dict[str, str]:
        return self._active.prompt_names() if self._active else {}

    async def _from_chat(self, context: SlashContext) -> SlashReply:
        return await (self._active or self._load({})).from_chat(context)

    async def _from_terminal(self, args: Namespace) -> int:
        # Made again, because flags such as --set were not known when the commands were collected.
        config = Config(args.workspace or ".", args.settings)
        async with Plugin(config.resolve("mcp", Settings), config, Plugins(config, lenient=True)) as plugin:
            for warning in dict.fromkeys(config.warnings):
                print(printable(warning), file=sys.stderr)
            return await (plugin._active or plugin._load({})).from_terminal(args)

    async def _findings(self, run: Run) -> list[dict[str, str]]:
        return await self._active.findings(run) if self._active else []

    @hookimpl(optionalhook=True)
    def harness_doctor_checks(self) -> list[object]:
        return [self._findings]

    @hookimpl
    def harness_add_hookspecs(self) -> list[object]:
        return [Specs]

    @hookimpl
    def harness_tools(self) -> list[Toolset]:
        return [self]

    @hookimpl
    def harness_context_providers(self) -> list[ContextProvider]:
        return [self]

    @hookimpl
    def harness_commands(self) -> list[Command | SlashCommand]:
        summary = "Show the state of each MCP server."
        return [
            Command("mcp", summary, self._from_terminal, _configure),
            SlashCommand("mcp", f"{summary} /mcp tools lists what they offer.", self._from_chat, self._prompt_names),
        ]

    Settings = Settings


def _configure(parser: ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", default="list", choices=["list", "tools", "login", "logout"])
    parser.add_argument("name", nargs="?", help="One server.")
    parser.add_argument("--json", action="store_true", help="Print the states as JSON.")
