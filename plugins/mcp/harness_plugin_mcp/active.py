"""Puts the servers that were found to work. It is imported only if there is one, or for a command."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness_core import Alert, Config, Harness, Run, SlashContext, SlashReply, Tool
from harness_plugin_mcp import commands
from harness_plugin_mcp.hub import Hub
from harness_plugin_mcp.settings import Settings
from harness_plugin_mcp.sources import load


class ActiveServers:
    """Those that other plugins have `offered`, and those of the settings and of `files`, which may need trust."""

    def __init__(self, offered: list[Any], files: dict[Path, bool], settings: Settings, config: Config) -> None:
        servers = load(offered, files, settings, config)
        self.hub = Hub(servers, settings, config)
        self._config, self._masked = config, False
        self._without_effect = [
            f"For the server {each.name!r} in {each.origin}, these have no effect here: {', '.join(each.ignored_keys)}."
            for each in servers
            if each.ignored_keys
        ]

    def _mask_secrets(self, harness: Harness) -> None:
        if not self._masked:
            self._masked = True
            for secret in self._config.secrets:  # The servers' own were found after the harness was made.
                harness.redactor.add(secret)

    async def tools(self, run: Run) -> Sequence[Tool]:
        """What the servers offer to a run."""
        self._mask_secrets(run.harness)
        while self._without_effect and not run.held:
            if self._config.is_news(text := self._without_effect.pop(0)):
                run.emit(Alert(text))
        tools = await self.hub.tools(run)
        for server in self.hub.servers.values():
            server.share_secrets(run.harness)
        return tools

    def prompt_names(self) -> dict[str, str]:
        """The slash command of each prompt, with its help."""
        return {name: prompt.get("description", "") for name, (_, prompt) in commands.prompts(self.hub).items()}

    async def from_chat(self, context: SlashContext) -> SlashReply:
        """`/mcp`, and the prompts."""
        self._mask_secrets(context.harness)
        return await commands.from_chat(self.hub, context)

    async def from_terminal(self, args: Namespace) -> int:
        """`harness mcp`."""
        return await commands.from_terminal(self.hub, args)

    async def findings(self, run: Run) -> list[dict[str, str]]:
        """For `harness doctor`."""
        self._mask_secrets(run.harness)
        ignored = [{"name": "No effect", "detail": text} for text in self._without_effect]
        return [*await commands.findings(self.hub), *ignored]
