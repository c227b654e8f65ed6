"""Tools, resources and prompts from MCP servers."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from harness_core import (
    Alert,
    Command,
    Config,
    ContextProvider,
    Harness,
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
    from harness_plugin_mcp.hub import Hub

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
        self._without_effect: list[str] = []
        self._hub: Hub | None = None
        self._masked = False
        self._named = [Path(os.path.normpath(config.workspace / os.path.expanduser(name))) for name in settings.files]
        inside = [path for path in self._named if path.is_relative_to(config.workspace)]
        self.trusted_files = [*WORKSPACE_FILES, *(str(path.relative_to(config.workspace)) for path in inside)]

    async def __aenter__(self) -> Self:
        """Reads the configuration, and starts nothing."""
        config = self._config
        for path in self._named:
            if not path.is_file():
                raise UsageError(f"mcp.files names {path}, which is not a file.")
        # A settings file may name a path that each cloned repository fills as it likes. A flag names this very one.
        by_hand = "files" in config.remembered.get("mcp", {})
        needs_trust = {config.user_file.with_name(USER_FILE): False}
        needs_trust |= {config.workspace / name: True for name in WORKSPACE_FILES}
        needs_trust |= {path: not by_hand and path.is_relative_to(config.workspace) for path in self._named}
        files = {path: needs for path, needs in needs_trust.items() if os.path.isfile(path)}
        if files or self._settings.servers or self._plugins.collect("harness_mcp_servers"):
            self._hub = self._load(files)
        return self

    async def __aexit__(self, *_: object) -> None:
        hub, self._hub, self._masked = self._hub, None, False
        if hub:
            await hub.aclose()

    def _load(self, files: dict[Path, bool]) -> "Hub":
        from harness_plugin_mcp.hub import Hub
        from harness_plugin_mcp.sources import load

        offered = [item for _, item in self._plugins.collect("harness_mcp_servers")]
        servers = load(offered, files, self._settings, self._config)
        self._without_effect = [
            f"For the server {each.name!r} in {each.origin}, these have no effect here: {', '.join(each.ignored_keys)}."
            for each in servers
            if each.ignored_keys
        ]
        return Hub(servers, self._settings, self._config)

    def _mask_secrets(self, harness: Harness) -> None:
        if not self._masked:
            self._masked = True
            for secret in self._config.secrets:  # Those in files and variables were found after it was made.
                harness.redactor.add(secret)

    async def tools(self, run: Run) -> Sequence[Tool]:
        if not self._hub:
            return ()
        self._mask_secrets(run.harness)
        while self._without_effect and not run.held:
            if self._config.is_news(text := self._without_effect.pop(0)):
                run.emit(Alert(text))
        tools = await self._hub.tools(run)
        for server in self._hub.servers.values():
            server.share_secrets(run.harness)
        return tools

    async def instructions(self, run: Run) -> str | None:
        return self._hub.instructions if self._hub else None

    def _prompt_names(self) -> dict[str, str]:
        if not self._hub:
            return {}
        from harness_plugin_mcp.commands import prompts

        return {name: prompt.get("description", "") for name, (_, prompt) in prompts(self._hub).items()}

    async def _from_chat(self, context: SlashContext) -> SlashReply:
        from harness_plugin_mcp.commands import from_chat

        self._mask_secrets(context.harness)
        return await from_chat(self._hub or self._load({}), context)

    async def _from_terminal(self, args: Namespace) -> int:
        from harness_plugin_mcp.commands import from_terminal

        # Made again, because flags such as --set were not known when the commands were collected.
        config = Config(args.workspace or ".", args.settings)
        async with Plugin(config.resolve("mcp", Settings), config, Plugins(config, lenient=True)) as plugin:
            for warning in dict.fromkeys(config.warnings):
                print(printable(warning), file=sys.stderr)
            return await from_terminal(plugin._hub or plugin._load({}), args)

    async def _servers(self, run: Run) -> list[dict[str, str]]:
        from harness_plugin_mcp.commands import findings

        self._mask_secrets(run.harness)
        ignored = [{"name": "No effect", "detail": text} for text in self._without_effect]
        return [*await findings(self._hub), *ignored] if self._hub else []

    @hookimpl(optionalhook=True)
    def harness_doctor_checks(self) -> list[object]:
        return [self._servers]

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
