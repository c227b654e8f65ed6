"""The kernel's side of a `Harness`: the tasks of its runs, and what one run leaves for the next."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from typing import TYPE_CHECKING

from harness_core.config.loader import Owned, Plugins
from harness_core.engine.assembly import Assembly
from harness_core.engine.channel import Channel
from harness_core.engine.context import Briefing
from harness_core.engine.lifecycle import Start, drive
from harness_core.errors import SessionBusy
from harness_core.events import Event, Result
from harness_core.log import Log

if TYPE_CHECKING:
    from harness_core.run import Run

RECENT_LOGS = 4
"""Sessions kept in memory after a run, so that the next turn reads only what is new."""


class Runs:
    def __init__(self, plugins: Plugins, tools: list[Owned]) -> None:
        self._plugins, self._tools = plugins, tools
        self.assembly: Assembly | None = None
        self.last_briefing = Briefing()
        self.running: dict[str, Run] = {}
        self._recent_logs: dict[str, Log] = {}

    def assemble(self) -> Assembly:
        self.assembly = self.assembly or Assembly(self._plugins, self._tools)
        return self.assembly

    def take_log(self, session: str) -> Log | None:
        """Whoever takes a log is alone in adding to it, until they give it back."""
        return self._recent_logs.pop(session, None)

    def keep_log(self, log: Log) -> None:
        self._recent_logs[log.session] = log
        if len(self._recent_logs) > RECENT_LOGS:
            del self._recent_logs[next(iter(self._recent_logs))]

    async def stream(
        self, session: str, start: Start, new_run: Callable[[Channel], "Run"]
    ) -> AsyncGenerator[Event, None]:
        if session in self.running:
            # A stream that was left with `break` is closed by the event loop a moment later.
            await asyncio.sleep(0.01)
            if (previous := self.running.get(session)) and previous.stopping and previous.inner.task:
                await asyncio.wait([previous.inner.task])
        run = new_run(channel := Channel())
        task = self._launch(run, start)
        task.add_done_callback(lambda _: channel.close())
        try:
            while await channel.more():
                while channel.events:
                    yield channel.events.popleft()
            task.result()
        finally:
            channel.close()
            await self.abandon(run)

    async def complete(self, run: "Run", start: Start) -> Result:
        try:
            return await asyncio.shield(self._launch(run, start))
        finally:
            await self.abandon(run)

    def _launch(self, run: "Run", start: Start) -> "asyncio.Task[Result]":
        """A run has a task of its own, so that it can put its log in order whatever its caller does."""
        if run.session in self.running:
            raise SessionBusy(f"Session {run.session!r} is busy: another run holds it.")

        async def registered() -> Result:
            try:
                return await drive(run, start)
            finally:
                del self.running[run.session]

        self.running[run.session] = run
        run.inner.task = asyncio.create_task(registered(), name=f"harness run {run.session}")
        return run.inner.task

    async def abandon(self, run: "Run") -> None:
        if (task := run.inner.task) and not task.done():
            cause = run.parent.stopping if run.parent else None
            run.stop(cause.reason if cause else "cancelled", now=True)
            await asyncio.wait([task])
