"""Gives each run a task of its own, so that it can put its log in order whatever its caller does."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from typing import Any

from harness_core.data.errors import SessionBusy
from harness_core.data.events import Event, Result
from harness_core.engine.channel import Channel
from harness_core.engine.lifecycle import Start, drive
from harness_core.engine.state import RunState


class Scheduler:
    """The runs that are going in one harness."""

    def __init__(self) -> None:
        self.running: dict[str, RunState] = {}
        self.public: dict[str, Any] = {}
        """The same runs, as plugins and programs see them."""

    async def stream(
        self, session: str, start: Start, new_run: Callable[[Channel], RunState]
    ) -> AsyncGenerator[Event, None]:
        """Start a run and yield its events. To leave before the end stops it."""
        if session in self.running:
            # A stream that was left with `break` is closed by the event loop a moment later.
            await asyncio.sleep(0.01)
            if (previous := self.running.get(session)) and previous.stopping and previous.task:
                await asyncio.wait([previous.task])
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

    async def complete(self, run: RunState, start: Start) -> Result[Any]:
        """Start a child's run and wait for its result."""
        try:
            return await asyncio.shield(self._launch(run, start))
        finally:
            await self.abandon(run)

    def _launch(self, run: RunState, start: Start) -> "asyncio.Task[Result[Any]]":
        if run.session in self.running:
            raise SessionBusy(f"Session {run.session!r} is busy: another run holds it.")

        async def registered() -> Result[Any]:
            try:
                return await drive(run, start)
            finally:
                del self.running[run.session], self.public[run.session]

        self.running[run.session], self.public[run.session] = run, run.public
        run.task = asyncio.create_task(registered(), name=f"harness run {run.session}")
        return run.task

    async def abandon(self, run: RunState) -> None:
        """Stop a run that nobody waits for any more, and wait until it has ended."""
        if run.task and not run.task.done():
            cause = run.parent.stopping if run.parent else None
            run.stop(cause.reason if cause else "cancelled", now=True)
            await asyncio.wait([run.task])
