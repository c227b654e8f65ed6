"""The hooks of the `project` plugin."""

import time
from collections.abc import Awaitable, Callable, Mapping

from harness_core import (
    Call,
    ContextProvider,
    Middleware,
    Pause,
    Run,
    ToolResult,
    hookimpl,
)
from harness_plugin_project.files import Reader, Reading
from harness_plugin_project.orientation import SHARED_FOR, Orientation, TaskLast
from harness_plugin_project.settings import Settings
from harness_plugin_project.subfolders import FolderInstructions, Subfolders

HEADING = "The project's instructions follow. A nearer folder's override a farther one's, and the user's override all."


class Plugin(ContextProvider, Middleware):
    """Gives the instruction files from the root down as system text, and a subfolder's when a call first goes there."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._read_at = -SHARED_FOR
        self._reading = Reading()
        self._warned: set[str] = set()

    @hookimpl
    def harness_context_providers(self) -> list[ContextProvider]:
        return [Orientation(), self] if self._settings.orient else [self]

    @hookimpl
    def harness_middleware(self) -> list[Middleware]:
        return [self, TaskLast()]

    @hookimpl(optionalhook=True)
    def harness_doctor_checks(self) -> list[object]:
        return [self._findings]

    async def _findings(self, run: Run) -> list[dict[str, str]]:
        faults: set[str] = set()
        reading = await Reader(run, self._settings, faults).from_the_root_down()
        found = [{"name": "Instructions", "detail": str(path)} for path in reading.paths]
        found += [{"name": "Rule for some files", "detail": str(rule.path)} for rule in reading.scoped_rules]
        return found + [{"name": "Not read", "detail": fault, "status": "warn"} for fault in sorted(faults)]

    async def instructions(self, run: Run) -> str | None:
        if len(run.harness.running) <= 1 or time.monotonic() - self._read_at > SHARED_FOR:
            self._reading = await Reader(run, self._settings, self._warned).from_the_root_down()
            self._read_at = time.monotonic()
        return "\n\n".join([HEADING, *self._reading.sections]) if self._reading.sections else None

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
            run.state[Subfolders] = Subfolders(run, Reader(run, self._settings, self._warned), self._reading)
            await run.state[Subfolders].choose()
        subfolders: Subfolders = run.state[Subfolders]
        return subfolders

    Settings = Settings
