"""Runs that outlive the call that started them."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field, replace
from functools import partial

from harness_core.data.approval import Pending
from harness_core.data.entries import ApprovalAnswered
from harness_core.data.errors import SessionBusy
from harness_core.engine.decisions import decide
from harness_core.engine.following import POLL_SECONDS
from harness_core.engine.lifecycle import Start
from harness_core.engine.scheduler import Scheduler
from harness_core.engine.services import Services
from harness_core.engine.state import RunState, logger
from harness_core.storage.sessions import load_log


@dataclass
class Background:
    """Starts them, and keeps their harness open until they end."""

    services: Services
    scheduler: Scheduler
    new_run: Callable[[str, None], RunState]
    kept_open: Callable[[], AbstractAsyncContextManager[None]]
    _tasks: "set[asyncio.Task[None]]" = field(default_factory=set)

    async def start(self, session: str, start: Start) -> None:
        """Return once the run has started, or raise what kept it from that."""
        async with self.kept_open():
            task = await self.scheduler.start(session, start, partial(self.new_run, session))
            await self._keep_open_for(asyncio.wait([task]))

    async def resume(self, session: str, start: Start) -> None:
        """Like `start`. If the session is running already, its run gets the decisions."""
        try:
            await self.start(session, start)
        except SessionBusy:
            if not start.decisions or start.expect is not None:
                raise
            async with self.kept_open():
                log = await load_log(self.services.store, session)
                if not start.given.tags.items() <= log.tags.items():
                    raise
                answered = await decide(self.services.store, self.services.redactor, log, start.decisions)
                await self._keep_open_for(self._resume_if_missed(session, replace(start, decisions={}), answered))

    def cancel(self) -> None:
        """Stop waiting, because the harness is closing."""
        for task in self._tasks:
            task.cancel()

    async def _keep_open_for(self, work: Awaitable[object]) -> None:
        async def keep_open() -> None:
            async with self.kept_open():
                try:
                    await work
                except Exception:
                    logger.exception("A session could not be resumed")

        self._tasks.add(task := asyncio.create_task(keep_open()))
        task.add_done_callback(self._tasks.discard)
        await asyncio.sleep(0)  # So that it has begun.

    async def _resume_if_missed(self, session: str, start: Start, answered: list[Pending]) -> None:
        """The run that decisions were posted to may end before it sees them."""
        for asker in {request.session for request in answered}:
            while any(item.kind == ApprovalAnswered.kind for item in await self.services.store.inbox(asker)):
                with suppress(SessionBusy):
                    return await self.start(session, start)
                await asyncio.sleep(POLL_SECONDS)
