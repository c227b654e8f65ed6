"""Holds the commands of any sandbox to the rules on paths, from the start of the first to the end of the last."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from threading import Lock
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakKeyDictionary

from harness_core import Alert, Call, Config, Middleware, Pause, Run, Stopped, ToolResult, in_thread
from harness_plugin_files.rules import Rules
from harness_plugin_files.workspace.mounts import Mounts, outermost

if TYPE_CHECKING:
    from harness_plugin_files.workspace.area import Area

__all__ = ["Watch"]

ADVICE = "A sandboxed command may not make or change protected paths. That takes a call that the user confirms."
MAX_REPORTS = 20
T = TypeVar("T")
logger = logging.getLogger("harness")


class Watch(Middleware):
    """There is one for each harness: `Watch.of(config)`.

    As middleware it checks the workspace after each sandboxed call and, while a job runs, at every call and run.
    A back end calls `begin` for a command's mounts, and `end` when nothing of the command is left.
    """

    order = 450  # Close to the tool, so that other middleware sees the workspace as it is left.
    _all: "WeakKeyDictionary[Config, Watch]" = WeakKeyDictionary()

    def __init__(self) -> None:
        self._commands: set[object] = set()
        """A token for each sandboxed command that may be running."""
        self._calls: dict[int, Call] = {}
        self._lock = Lock()
        self._areas: dict[str, Area] = {}
        """The workspace, and each folder that the user has added to it."""
        self._reports: list[str] = []

    @classmethod
    def of(cls, config: Config) -> "Watch":
        """The watch of the harness that has this configuration."""
        return cls._all.setdefault(config, cls())

    async def begin(self, run: Run, command: object, revealed: Iterable[str] = ()) -> Mounts:
        """The mounts for a command that is about to start. Call `end` with the same object, also if this raises."""
        rules, calls = Rules.of(run), [call for call in self._running_calls() if call.run is run]
        self._commands.add(command)

        def mounts() -> Mounts:
            if not calls or not self._is_watching():
                self._check(rules)
            found = Mounts()
            for area in self._areas.values():
                area.add_mounts(found, rules, revealed)
            return found

        guarded = await self._locked(mounts)
        for call in calls:
            if call.action.sandboxed:
                rules.unwritable[call.id] = [*guarded.read_only, *guarded.hidden]
        return guarded

    async def end(self, command: object) -> None:
        """Check what the command has left."""
        self._commands.discard(command)

        def check() -> None:
            if not any(call.action.sandboxed for call in self._running_calls()):  # The end of one is checked anyway.
                self._check(None)
                if self._reports:  # The harness may be closing, and then there is no run to tell.
                    logger.warning(" ".join(self._reports))

        await self._locked(check)

    async def run(self, run: Run, call_next: Callable[[], Awaitable[Stopped]]) -> Stopped:
        """Check first, because a job may have written instructions while the user was away."""
        if self._commands:
            await self._locked(lambda: self._check(None))
        self._report(run)
        return await call_next()

    async def tool(
        self, run: Run, call: Call, call_next: Callable[[], Awaitable[ToolResult | Pause]]
    ) -> ToolResult | Pause:
        """Check the workspace before and after the call, if it or a job runs in a sandbox."""

        def check_and_forget() -> None:
            try:
                self._check(Rules.of(run))
            finally:
                self._calls.pop(id(call), None)

        try:
            if call.action.sandboxed:
                self._commands.add(id(call))
            if self._commands:
                await self._locked(lambda: self._check(Rules.of(run)))
            self._calls[id(call)] = call
            return await call_next()
        finally:
            self._commands.discard(id(call))
            if self._commands or self._is_watching():
                await self._locked(check_and_forget)
            self._calls.pop(id(call), None)
            self._report(run)

    def _is_watching(self) -> bool:
        return any(area.baseline for area in list(self._areas.values()))

    def _running_calls(self) -> list[Call]:
        return list(self._calls.values())  # A copy, because the event loop adds to them while a thread looks.

    def _report(self, run: Run) -> None:
        if self._reports:
            reports, self._reports = self._reports, []
            more = f" There are {len(reports) - MAX_REPORTS} more." if reports[MAX_REPORTS:] else ""
            text = f"{' '.join(reports[:MAX_REPORTS])}{more} {ADVICE}"
            run.emit(Alert(text))
            run.notice(text)

    async def _locked(self, work: Callable[[], T]) -> T:
        """Do it in a thread, one piece of work at a time, and to the end even if the caller is cancelled."""

        def locked() -> T:
            with self._lock:
                return work()

        result: T = await asyncio.shield(in_thread(locked))
        return result

    def _check(self, rules: Rules | None) -> None:
        from harness_plugin_files.workspace.area import Area  # Only a run with a sandboxed command needs it.

        is_idle = not self._commands
        for folder in outermost([rules.workspace, *rules.added]) if rules else ():
            self._areas.setdefault(folder, Area(folder, self._running_calls))
        for area in self._areas.values():
            area.check(rules, self._reports, is_idle=is_idle)
