"""One attempt at the activity: drives a session until its run stops, or has to move to another worker."""

import asyncio
import logging
from datetime import timedelta

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from harness_core import (
    Entry,
    Harness,
    Result,
    SessionBusy,
    Stopped,
    StoreError,
    UnknownSession,
    explain,
    result_of,
)
from harness_plugin_temporal.entries import Attempted, Refused, Requested, Withdrawn
from harness_plugin_temporal.progress import DRAINING, progress_of
from harness_plugin_temporal.workflow import UNKNOWN_SESSION, Order

logger = logging.getLogger("harness.temporal")

MAX_FRUITLESS_ATTEMPTS = 10
"""A session that kills its workers, or whose next entry cannot be stored, must not be paid for without end."""
GIVEN_UP = f"{MAX_FRUITLESS_ATTEMPTS} attempts in a row recorded no step. See the workers' logs, and then resume."


class Attempt:
    """One worker's try at an order."""

    def __init__(self, harness: Harness, order: Order, worker: str, drain_seconds: float) -> None:
        info = activity.info()
        self._harness, self._order, self._worker, self._drain_seconds = harness, order, worker, drain_seconds
        self._activity = f"{info.workflow_run_id}/{info.activity_id}"
        self._running = self._stopping = False

    async def make(self) -> int:
        """The entry that the order ended with. What this raises enters Temporal's history, so it says little."""
        try:
            if ended := await self._supervise():
                return ended
        except UnknownSession:
            raise ApplicationError("No such session", type=UNKNOWN_SESSION, non_retryable=True) from None
        except Exception as error:
            logger.warning("Session %r: %s", self._order.session, self._harness.redactor.text(explain(error)))
            raise ApplicationError("See the worker's log", type=type(error).__name__) from None
        raise ApplicationError(
            "Left for another worker",
            type="HandedOver",
            next_retry_delay=timedelta(milliseconds=100),
            category=ApplicationErrorCategory.BENIGN,
        )

    async def _supervise(self) -> int:
        """The work has a task of its own, because cancelling a stream would end the run for good."""
        work, drain = asyncio.create_task(self._work()), asyncio.create_task(self._drain())
        try:
            while not work.done():
                activity.heartbeat()
                try:
                    await asyncio.wait([work], timeout=self._order.heartbeat_seconds / 4)
                except asyncio.CancelledError:
                    if (why := activity.cancellation_details()) and why.cancel_requested:
                        self._wind_up("cancelled", now=True)
                    else:  # Temporal has given this attempt up. While the lease holds, a running tool may finish.
                        self._wind_up(DRAINING)
            return work.result()
        finally:
            drain.cancel()

    async def _drain(self) -> None:
        await activity.wait_for_worker_shutdown()
        self._wind_up(DRAINING)
        await asyncio.sleep(self._drain_seconds)
        self._wind_up(DRAINING, now=True)

    def _wind_up(self, reason: str, *, now: bool = False) -> None:
        self._stopping = True
        if self._running and (run := self._harness.running.get(self._order.session)):
            run.stop(reason, now=now)

    async def _work(self) -> int:
        pause = 0.02
        while not self._stopping:
            try:
                return await self._take_up()
            except SessionBusy:  # As a rule, the lease of a worker that has gone silent.
                await asyncio.sleep(pause)
                pause = min(pause * 2, 1)
        return 0

    async def _take_up(self) -> int:
        harness, order = self._harness, self._order
        async with harness.open(order.session) as held:
            if len(held.log.all) < order.after:  # It was deleted, and its id used again.
                raise UnknownSession(order.session)
            progress = progress_of(order, self._activity, held.log)
            if progress.ended or self._stopping:
                return progress.ended
            if progress.fruitless >= MAX_FRUITLESS_ATTEMPTS:
                return held.append(Refused("HarnessError", GIVEN_UP)).id
            if progress.prompt and progress.prompt.refusal:
                return held.append(Stopped(*progress.prompt.refusal)).id
            mark = held.append(Attempted(self._activity, self._worker)).id
        if held.stopping:  # A cancel that was meant for the run came while we held the session.
            return await self._end_with(Withdrawn())
        if self._stopping:
            return 0
        try:
            result = await self._run(progress.prompt, mark)
        except (SessionBusy, StoreError, UnknownSession):
            raise
        except Exception as error:
            return await self._end_with(Refused(type(error).__name__, explain(error)))
        # The log says how it ended, and not the result: a run whose last commit failed has not ended.
        ended = progress_of(order, self._activity, await harness.log(order.session)).ended
        if not ended and result.stop == "error":
            raise StoreError(result.detail)
        return ended

    async def _run(self, prompt: Requested | None, mark: int) -> Result:
        # `expect` keeps a worker that was frozen here from giving the prompt again after another worker has.
        harness, session, model = self._harness, self._order.session, self._order.model
        if prompt:
            events = harness.stream(
                prompt.parts,
                session=session,
                model=model,
                expect=mark,
                instructions=prompt.instructions,
                history=prompt.history,
            )
        else:
            events = harness.stream_resume(session, model=model, expect=mark)
        self._running = True
        try:
            return await result_of(events)
        finally:
            self._running = False

    async def _end_with(self, entry: Entry) -> int:
        async with self._harness.open(self._order.session) as held:
            return held.append(entry).id
