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
        await self._let_previous_end(session)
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
            await self.abandon(run, grace=True)

    async def start(self, session: str, start: Start, new_run: Callable[[None], RunState]) -> "asyncio.Task[Any]":
        """Start a run that has no reader. Returns its task once it has started, or raises what kept it from that."""
        await self._let_previous_end(session)
        task = self._launch(run := new_run(None), start)
        await run.begun.wait()
        if not run.started:
            await task
        return task

    async def _let_previous_end(self, session: str) -> None:
        if session in self.running:
            # A stream that was left with `break` is closed by the event loop a moment later.
            await asyncio.sleep(0.01)
            if (previous := self.running.get(session)) and previous.stopping and previous.task:
                await asyncio.wait([previous.task])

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

    async def abandon(self, run: RunState, *, grace: bool = False) -> None:
        """Stop a run that nobody waits for any more, and wait until it has ended.

        With `grace`, a tool that is in the middle of a side effect first gets some time to finish.
        """
        if not run.task or run.task.done():
            return
        reason = run.parent.stopping.reason if run.parent and run.parent.stopping else "cancelled"
        if not run.parent and not run.channel:  # It was started to go on by itself, and nobody has called it off.
            reason = "interrupted"
        run.in_grace = grace and _is_in_a_side_effect(run)
        run.stop(reason, now=not run.in_grace)
        if run.in_grace:  # By a timer, because whoever waits here may be cancelled again.
            timer = run.loop.call_later(run.core.grace_seconds, lambda: run.stop(reason, now=True))
            run.task.add_done_callback(lambda _: timer.cancel())
        await asyncio.wait([run.task])


def _is_in_a_side_effect(run: RunState) -> bool:
    calls = run.log.branch.open_calls if run.started else []
    here = any(call.started and call.started.action.effect not in ("read", "session") for call in calls)
    return here or any(map(_is_in_a_side_effect, run.children))
