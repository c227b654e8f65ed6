"""Sees one task through: queues it, runs or resumes its child, and waits out the child's approvals."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from harness_core import (
    ApprovalAnswered,
    Child,
    HarnessError,
    Log,
    NeedsProgram,
    Prompt,
    Result,
    Run,
    Stop,
    Stopped,
    StoreError,
    UnknownSession,
    explain,
)
from harness_plugin_agents.entries import TaskEnded, TaskGiven

POLL_SECONDS = 0.25
EMPTY_WAITS = 3
"""How often in a row a child may stop for approval with nothing pending, as when the answer arrives just then."""


class Missing(HarnessError):
    """The agent of an unfinished task is not in the roster."""


class Slot:
    """One of the limited number of tasks that may work at once."""

    def __init__(self, slots: asyncio.Semaphore) -> None:
        self._slots, self._held = slots, False

    async def take(self) -> None:
        """Wait for a free slot, unless this task holds one already."""
        if not self._held:
            await self._slots.acquire()
            self._held = True

    def give_up(self) -> None:
        """Let a queued task work. It does nothing if the slot is not held."""
        if self._held:
            self._held = False
            self._slots.release()


class Worker:
    """Runs one task's child session in the background."""

    def __init__(
        self, run: Run, given: TaskGiven, child: Callable[[], Child], slot: Slot, changed: asyncio.Event
    ) -> None:
        self.given, self.slot = given, slot
        self.state = "queued"
        self.asking: set[str] = set()
        """The sessions, the child's or those below it, that wait for the user."""
        self.failure: Exception | None = None
        """What must end the parent's run, and leave the task open."""
        self.dismissed = False
        """Whether the parent's run is over, so that nothing more may be logged or started."""
        self._run, self._child, self._changed = run, child, changed
        self._ending = asyncio.Lock()
        self.task = asyncio.create_task(self._serve(), name=f"harness task {given.task}")
        self.task.add_done_callback(lambda _: changed.set())

    @property
    def _stopping(self) -> bool:
        return self.dismissed or any(run.stopping for run in self._run.lineage)

    async def _serve(self) -> None:
        try:
            await self._work()
        except Stop:
            pass  # The parent is stopping, and takes the task up again on resume.
        except (StoreError, NeedsProgram, Missing) as error:
            self.failure = error
        except Exception as error:
            self._end("error", explain(error))
        finally:
            self.slot.give_up()

    async def _work(self) -> None:
        run, given = self._run, self.given
        if not given.child.startswith(f"{run.session}."):
            return self._end("cancelled", "It stayed with the session that this one was forked from.")
        log = await self._log()
        delivered = log.branch.turn > given.after
        was_done = delivered and (stopped := log.last(Stopped)) and stopped.reason == "done"
        if not was_done and run.log.branch.turn > given.id:
            return await self.close("The user sent a new prompt before it was finished. A follow-up continues it.")
        child, empty_waits = self._child(), 0
        while not self._stopping:
            await self.slot.take()
            if self._stopping:
                return
            self.state = "running"
            result = await (child.resume() if delivered else child.run(given.text))
            delivered = True
            self.slot.give_up()
            if result.stop != "done" and self._stopping:
                return
            empty_waits = 0 if result.pending else empty_waits + 1
            if result.stop == "needs_approval" and empty_waits <= EMPTY_WAITS:
                if not await self._await_decision({request.session for request in result.pending}):
                    return await self.close("The user cancelled it.")
                continue
            async with self._ending:
                if result.stop != "done" or not await has_waiting(run, given.child, Prompt.kind):
                    return self._end(result.stop, report_of(result))

    async def _log(self) -> Log:
        try:
            return await self._run.harness.log(self.given.child)
        except UnknownSession:
            return Log(self.given.child)

    async def _await_decision(self, sessions: set[str]) -> bool:
        """False if the child was cancelled in the meantime."""
        self.state, self.asking = "waiting for the user", sessions
        self._changed.set()
        try:
            while sessions and not await self.has_decision():
                await asyncio.sleep(POLL_SECONDS)
                stops = {s: (await self._run.harness.store.info(s)).stop for s in {self.given.child, *sessions}}
                if "cancelled" in stops.values():
                    return stops[self.given.child] != "cancelled"
            return True
        finally:
            self.state, self.asking = "queued", set()

    async def has_decision(self) -> bool:
        """Whether the user has answered one of the requests that the task waits on."""
        return any([await has_waiting(self._run, session, ApprovalAnswered.kind) for session in self.asking])

    async def steer(self, text: str) -> bool:
        """Send the child a message. False if the task has ended, and the text was not sent."""
        async with self._ending:
            if self.task.done():
                return False
            await self._run.harness.steer(self.given.child, text)
            return True

    async def close(self, why: str) -> None:
        """End a task whose child is not running. What it or its descendants asked for can no longer be approved."""
        with suppress(UnknownSession):
            await self._run.harness.cancel(self.given.child)
        self._end("cancelled", why)

    def _end(self, stop: str, report: str) -> None:
        if not self.dismissed:
            self._run.append(TaskEnded(self.given.task, stop, report))


async def has_waiting(run: Run, session: str, kind: str) -> bool:
    """Whether an item of this kind waits in a session's inbox."""
    return any(item.kind == kind for item in await run.harness.store.inbox(session))


def report_of(result: Result) -> str:
    """A child's report. What went wrong comes first, whatever the child says and however much of it is cut."""
    lines = [f"[{result.detail}]"] if result.detail else []
    for what, notes in (("Denied, and not run", result.denied), ("Outcome unknown", result.unknown)):
        lines += [f"[{what}: {', '.join(note.tool for note in notes)}]"] if notes else []
    return "\n".join([*lines, result.text]).strip()
