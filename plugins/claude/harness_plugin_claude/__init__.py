"""Finds what the user has set up for Claude Code, and hands each part to the plugin that can use it."""

from collections.abc import Awaitable, Callable, Iterable
from functools import cached_property
from typing import Annotated, Any

from pydantic import Field

from harness_core import Alert, Config, Flag, Middleware, Order, PluginSettings, Run, Stopped, hookimpl
from harness_plugin_claude.settings_files import WORKSPACE_FILES
from harness_plugin_claude.setup import Setup

__all__ = ["Plugin", "Settings"]

Items = Iterable[dict[str, Any]]


class Settings(PluginSettings):
    """The `[claude]` table."""

    plugins: Annotated[list[str], Flag("--plugin-dir", "FOLDER", general=True)] = Field(
        [], description="Folders of Claude Code plugins to use."
    )
    installed_plugins: bool = Field(True, description="Whether to use the plugins that are enabled in Claude Code.")
    mcp_servers: bool = Field(True, description="Whether to use the MCP servers of Claude Code and of its plugins.")


class Plugin(Middleware):
    """Implements the other plugins' hooks for rules, hooks, skills, commands, agents and MCP servers."""

    name = "claude"
    order = Order.AGENTS - 1  # So that a child that is resumed can read the plugins' folders too.

    def __init__(self, settings: Settings, config: Config) -> None:
        self._settings, self._config = settings, config

    @cached_property
    def _setup(self) -> Setup:
        return Setup(self._settings.plugins, self._config, installed=self._settings.installed_plugins)

    async def __aenter__(self) -> Setup:
        """Reads the files, so that the first run tells of their faults."""
        return self._setup

    async def __aexit__(self, *_: object) -> None:
        pass

    @cached_property
    def trusted_files(self) -> list[str]:
        """For `harness trust`."""
        inside = [str(path.relative_to(self._config.workspace)) for path in self._setup.bundle_files()]
        return [*WORKSPACE_FILES, *inside]

    async def run(self, run: Run, call_next: Callable[[], Awaitable[Stopped]]) -> Stopped:
        """Names what has no effect, and lets the agent read the files that the plugins' texts refer to."""
        if not run.parent:
            roots = [bundle.root.resolve() for bundle in self._setup.bundles]
            run.readable_roots += [root for root in roots if not root.is_relative_to(run.workspace)]
            for text in filter(self._config.is_news, self._setup.ignored):
                run.emit(Alert(text))
        return await call_next()

    @hookimpl
    def harness_middleware(self) -> list[Middleware]:
        return [self]

    @hookimpl(optionalhook=True)
    def harness_doctor_checks(self) -> Items:
        setup = self._setup
        for file in setup.files:
            rules = sum(rule["origin"] == str(file.path) for rule in setup.rules)
            state = "" if file.trusted else ", not trusted"
            yield {"name": "Settings", "detail": f"{file.path}: {rules} permission rules{state}"}
        yield from ({"name": "Plugin", "detail": f"{bundle.name}: {bundle.root}"} for bundle in setup.bundles)
        yield from ({"name": "No effect", "detail": text} for text in setup.ignored)

    @hookimpl(optionalhook=True)
    def harness_approval_rules(self) -> Items:
        return self._setup.rules

    @hookimpl(optionalhook=True)
    def harness_hook_tables(self) -> Items:
        return self._setup.hook_tables()

    @hookimpl(optionalhook=True)
    def harness_skill_folders(self) -> Items:
        return self._setup.folders("skills")

    @hookimpl(optionalhook=True)
    def harness_command_folders(self) -> Items:
        return self._setup.folders("commands")

    @hookimpl(optionalhook=True)
    def harness_agent_folders(self) -> Items:
        return self._setup.folders("agents")

    @hookimpl(optionalhook=True)
    def harness_mcp_servers(self) -> Items:
        return self._setup.mcp_servers() if self._settings.mcp_servers else ()

    Settings = Settings
