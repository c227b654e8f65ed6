"""`Client`: hands runs to the workers, and follows them in the log."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, aclosing, contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any, Generic, Self, TypeVar, Unpack

from temporalio.client import WorkflowExecutionStatus, WorkflowFailureError, WorkflowHandle
from temporalio.exceptions import CancelledError, TerminatedError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from harness_core import (
    Event,
    File,
    Harness,
    HarnessError,
    Image,
    Log,
    Message,
    NeedsProgram,
    PluginError,
    Prompt,
    PromptInput,
    Result,
    ResumeArguments,
    Run,
    RunArguments,
    RunFinished,
    SessionBusy,
    Stop,
    UsageError,
    events_from,
    history_messages,
    prompt_parts,
    result_of,
    store_images,
)
from harness_plugin_temporal.connection import connect
from harness_plugin_temporal.entries import Refused, Requested, Withdrawn
from harness_plugin_temporal.progress import DRAINING
from harness_plugin_temporal.settings import Settings
from harness_plugin_temporal.workflow import UNKNOWN_SESSION, WAKE, WORKFLOW, Order

OutputT = TypeVar("OutputT", covariant=True)
Handle = WorkflowHandle[Any, int]
Started = tuple[Order, Handle]
ERRORS = {error.__name__: error for error in (UsageError, PluginError, NeedsProgram)}


class Client(Generic[OutputT]):
    """Enters and leaves `harness`, which gives it the store, the settings and the `output` type. It runs nothing.

    It is a `Runner`, as `Harness` is, and its methods mean the same.
    """

    def __init__(self, harness: Harness[OutputT]) -> None:
        self.harness = harness
        # These need only the store.
        self.steer, self.decide, self.pending = harness.steer, harness.decide, harness.pending
        self.log, self.sessions, self.usage = harness.log, harness.sessions, harness.usage
        self._settings = harness.config.resolve("temporal", Settings)
        self._entered = AsyncExitStack()

    async def __aenter__(self) -> Self:
        self._temporal = await connect(self.harness, self._settings)
        await self._entered.enter_async_context(self.harness)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._entered.aclose()

    async def run(self, prompt: PromptInput, **arguments: Unpack[RunArguments]) -> Result[OutputT]:
        """Have a worker run a prompt, and wait for the result."""
        return await result_of(self._attend(lambda: self._start(prompt, arguments), live=False))

    async def resume(self, session: str, **arguments: Unpack[ResumeArguments]) -> Result[OutputT]:
        """Have a worker carry a session on, and wait for the result."""
        return await result_of(self._attend(lambda: self._resume(session, arguments), live=False))

    def stream(self, prompt: PromptInput, **arguments: Unpack[RunArguments]) -> AsyncGenerator[Event, None]:
        """Run a prompt and yield what it logs, then a `RunFinished`. Closing the stream cancels the run."""
        return self._attend(lambda: self._start(prompt, arguments), live=True)

    def stream_resume(self, session: str, **arguments: Unpack[ResumeArguments]) -> AsyncGenerator[Event, None]:
        """Like `resume`, as events."""
        return self._attend(lambda: self._resume(session, arguments), live=True)

    async def start(self, prompt: PromptInput, **arguments: Unpack[RunArguments]) -> str:
        """Queue a run that goes on whatever becomes of this process. Returns the session's id."""
        order, _ = await self._start(prompt, arguments)
        return order.session

    async def start_resume(self, session: str, **arguments: Unpack[ResumeArguments]) -> None:
        """Like `resume`, without waiting."""
        await self._resume(session, arguments)

    def follow(self, session: str, after: int | None = 0) -> AsyncGenerator[Event, None]:
        """The session's events after entry `after`, up to the end of its latest run. Closing this cancels nothing."""
        return self._follow(session, after, self._latest(session), live=True)

    async def cancel(self, session: str) -> None:
        """Stop the session's run, whether it is going, queued, or between two workers."""
        workflow = None
        try:
            with _asking_temporal():
                found = await self._latest(session).describe()
                workflow = found.run_id if found.status == WorkflowExecutionStatus.RUNNING else None
            if workflow:
                with suppress(SessionBusy):
                    async with self.harness.open(session) as held:
                        held.append(Withdrawn())
        finally:  # A run that is going needs no Temporal to be stopped.
            await self.harness.cancel(session)
        if workflow:  # Unlike Temporal's own cancel, this needs no worker to be there.
            with _asking_temporal():
                await self._temporal.get_workflow_handle(found.id, run_id=workflow).terminate(reason="cancelled")

    def _workflow_id(self, session: str) -> str:
        return f"{self._settings.queue}/{session}"

    def _latest(self, session: str) -> Handle:
        return self._temporal.get_workflow_handle(self._workflow_id(session), result_type=int)

    async def _start(self, prompt: PromptInput, arguments: RunArguments) -> Started:
        model, session = self._model_in(arguments, RunArguments), arguments.get("session")
        session = self.harness.new_session_id() if session is None else session
        parts, history = prompt_parts(prompt), history_messages(arguments.get("history"))
        async with self.harness.open(
            session, create=True, deps=arguments.get("deps"), tags=arguments.get("tags")
        ) as held:
            _check_unchanged(held.log, arguments.get("expect"))
            history = [await _stored(held, message) for message in history] or _history_not_yet_given(held)
            request = Requested([], arguments.get("instructions") or "", history)
            try:
                request.parts = await held.screen(parts)  # Before the request is logged, so nothing blocked is stored.
            except Stop as stop:
                request.refusal = stop.reason, stop.detail
            request = held.append(request)
        return await self._give(Order(session, request.id, True, model, self._settings.heartbeat_seconds))

    async def _resume(self, session: str, arguments: ResumeArguments) -> Started:
        model, log = self._model_in(arguments, ResumeArguments), await self.harness.log(session)
        _check_unchanged(log, arguments.get("expect"))
        for key, value in (arguments.get("tags") or {}).items():
            if log.tags.get(key) != value:
                raise UsageError(f"Session {session!r} has another value for the tag {key!r}.")
        approve, deny, answers = arguments.get("approve", ()), arguments.get("deny", ()), arguments.get("answers")
        if decides := bool(approve or deny or answers):
            await self.harness.decide(session, approve=approve, deny=deny, answers=answers)
        order = Order(session, len(log.all), False, model, self._settings.heartbeat_seconds)
        return await self._give(order, join=decides)

    def _model_in(self, arguments: Mapping[str, Any], known: type) -> str | None:
        """The model's name, once it is clear that a worker can be given all the arguments."""
        for unknown in sorted(arguments.keys() - known.__annotations__):
            raise TypeError(f"There is no argument {unknown!r}.")
        if arguments.get("deps") is not None and not self.harness.make_deps:
            raise UsageError("`deps` cannot be sent to a worker. Give the harness `make_deps`, to make them from tags.")
        if not isinstance(model := arguments.get("model"), str | None):
            raise UsageError("A worker can be given a model's name, but not a Model. Set that in the worker's --app.")
        return model

    async def _give(self, order: Order, *, join: bool = False) -> Started:
        """With `join`, a workflow that is going is told to look again, and takes the order's place."""
        try:
            return order, await self._temporal.start_workflow(
                WORKFLOW,
                order,
                id=self._workflow_id(order.session),
                task_queue=self._settings.queue,
                result_type=int,
                task_timeout=timedelta(seconds=min(order.heartbeat_seconds, 10)),
                start_signal=WAKE if join else None,
            )
        except WorkflowAlreadyStartedError:
            raise SessionBusy(f"Session {order.session!r} is busy: another run is queued or going.") from None
        except RPCError as error:
            raise HarnessError(f"Temporal did not confirm the run of session {order.session!r}: {error}") from error

    async def _attend(self, start: Callable[[], Awaitable[Started]], *, live: bool) -> AsyncGenerator[Event, None]:
        order, handle = await start()
        finished = False
        try:
            async with aclosing(self._follow(order.session, order.after, handle, live=live)) as events:
                async for event in events:
                    finished = isinstance(event, RunFinished)
                    yield event
        except (GeneratorExit, asyncio.CancelledError):
            if not finished:
                await self.cancel(order.session)
                await self._until_released(order.session)
            raise

    async def _follow(
        self, session: str, after: int | None, handle: Handle, *, live: bool
    ) -> AsyncGenerator[Event, None]:
        log = await self.harness.log(session) if live else None
        shown = after = log.before_last_run if log and after is None else after or 0
        ending = asyncio.create_task(self._ending(session, handle))
        try:
            while log and not ending.done():
                for event in events_from(log.all[shown:]):
                    yield event
                shown = max(shown, len(log.all))
                await asyncio.wait([ending], timeout=self._settings.poll_seconds)
                log = await self.harness.log(session, log)
            ended = await ending
        finally:
            ending.cancel()
        log = await self.harness.log(session, log)
        if ended and ended < len(log.all):  # The session has moved on already.
            log = Log(session, log.all[:ended])
        for event in events_from(log.all[shown:] if live else ()):
            yield event
        if log.all and isinstance(last := log.all[-1], Refused):
            raise ERRORS.get(last.error, HarnessError)(last.message)
        # Someone who joins a run may have seen its last entry already.
        result = await self.harness.result(log, min(after, len(log.all) - 1) if ended else after)
        if result.stop in (DRAINING, "interrupted", "running"):  # Its workflow is over, so no worker takes it up.
            result.stop = "cancelled"
        yield RunFinished(result, session=session)

    async def _ending(self, session: str, handle: Handle) -> int | None:
        """The entry that the run ended with; None if it was stopped from outside, or Temporal has forgotten it."""
        try:
            with _asking_temporal():
                return await handle.result()
        except WorkflowFailureError as error:
            if getattr(error.cause.__cause__, "type", None) == UNKNOWN_SESSION:
                raise UsageError(
                    f"The worker's store has no session {session!r}. Give it the client's store."
                ) from None
            if not isinstance(error.cause, TerminatedError | CancelledError):
                raise HarnessError(f"The workflow of session {session!r} failed: {error.cause}") from error
        await self._until_released(session)
        return None

    async def _until_released(self, session: str) -> None:
        while (await self.harness.store.info(session)).running:
            await asyncio.sleep(self._settings.poll_seconds)


def _check_unchanged(log: Log, expect: int | None) -> None:
    if expect not in (None, len(log.all)):
        raise SessionBusy(f"Session {log.session!r} has changed since it was read.")


def _history_not_yet_given(held: Run) -> list[Message]:
    """The history that came with a first prompt which was refused, and so never reached a worker."""
    last = held.last(Requested)
    return last.history if last and last.refusal and not held.log.last(Prompt, every_branch=True) else []


async def _stored(held: Run, message: Message) -> Message:
    """A message that can be logged, because its images and files are blobs."""
    parts = [
        (await store_images(held.blobs, [part]))[0] if isinstance(part, Image | File) else part
        for part in message.parts
    ]
    return replace(message, parts=parts)


@contextmanager
def _asking_temporal() -> Iterator[None]:
    """A workflow that has ended, or never was, just ends the block."""
    try:
        yield
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise HarnessError(f"Temporal does not answer, and any run that it has goes on: {error}") from error
