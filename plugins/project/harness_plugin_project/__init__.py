"""What the model is told of the project: its AGENTS.md, and a first look around. It also holds `core_tools`."""

import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

from harness_core import (
    Alert,
    Call,
    Config,
    ContextProvider,
    Middleware,
    Pause,
    Run,
    ToolResult,
    hookimpl,
)
from harness_plugin_project.files import Reader
from harness_plugin_project.orientation import SHARED_FOR, Orientation, TaskLast
from harness_plugin_project.settings import Settings
from harness_plugin_project.subfolders import FolderInstructions, Subfolders

__all__ = ["FolderInstructions", "Plugin", "Settings"]

HEADING = "The project's instructions follow. A nearer folder's override a farther one's, and the user's override all."


class Plugin(ContextProvider, Middleware):
    """Gives the instruction files from the root down as system text, and a subfolder's when a call first goes there."""

    def __init__(self, settings: Settings, config: Config) -> None:
        self._settings, self._workspace = settings, config.workspace
        self._read_at = -SHARED_FOR
        self._paths: set[Path] = set()
        self._text: str | None = None
        self._warned: set[str] = set()

    @hookimpl
    def harness_context_providers(self) -> list[ContextProvider]:
        return [Orientation(), self] if self._settings.orient else [self]

    @hookimpl
    def harness_middleware(self) -> list[Middleware]:
        return [self, TaskLast()]

    def _reader(self, run: Run) -> Reader:
        def warn(text: str) -> None:
            if text not in self._warned:
                self._warned.add(text)
                run.emit(Alert(text))

        return Reader(self._workspace, self._settings.files, self._settings.max_chars, warn)

    async def instructions(self, run: Run) -> str | None:
        if len(run.harness.running) <= 1 or time.monotonic() - self._read_at > SHARED_FOR:
            self._paths, sections = self._reader(run).from_the_root_down()
            self._text, self._read_at = "\n\n".join([HEADING, *sections]) if sections else None, time.monotonic()
        return self._text

    async def notices(self, run: Run) -> Mapping[str, str] | None:
        return (await self._subfolders(run)).notices if run.last(FolderInstructions) else None

    async def tool(
        self, run: Run, call: Call, call_next: Callable[[], Awaitable[ToolResult | Pause]]
    ) -> ToolResult | Pause:
        for path in (*call.action.paths, call.action.directory):
            if path:
                await (await self._subfolders(run)).enter(path)
        return await call_next()

    async def _subfolders(self, run: Run) -> Subfolders:
        if Subfolders not in run.state:
            run.state[Subfolders] = Subfolders(run, self._reader(run), self._paths)
            await run.state[Subfolders].choose()
        subfolders: Subfolders = run.state[Subfolders]
        return subfolders

    Settings = Settings
