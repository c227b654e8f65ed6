"""`Harness`: the object that a program holds."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Generic, Self, TypedDict, TypeVar, Unpack, overload

from typing_extensions import TypeForm

from harness_core.api.run import Run
from harness_core.contracts.functions import ToolLike
from harness_core.contracts.models import Model
from harness_core.contracts.output import parse_output
from harness_core.contracts.settings import CoreOptions
from harness_core.contracts.store import Blobs, Store
from harness_core.data.approval import Answer, Approver, Pending
from harness_core.data.entries import CallStarted, Configured, Prompt, Reply, Stopped
from harness_core.data.errors import SessionBusy, UsageError
from harness_core.data.events import Event, OutputT, Result
from harness_core.engine import decisions
from harness_core.engine.calls import close_calls
from harness_core.engine.channel import Channel
from harness_core.engine.decisions import Approvals, Denials, collect_decisions
from harness_core.engine.extensions import of_the_program
from harness_core.engine.journal import CANCEL
from harness_core.engine.lifecycle import PromptInput, Start, connect_model, prompt_parts, release_session, take_session
from harness_core.engine.models import Models
from harness_core.engine.options import find_output, recall_model
from harness_core.engine.results import store_images
from harness_core.engine.scheduler import Scheduler
from harness_core.engine.services import Given, Services, open_store
from harness_core.engine.state import AgentConfig, RunState
from harness_core.log.log import Log
from harness_core.log.view import TokenCounter, estimate_tokens
from harness_core.settings.config import Config
from harness_core.settings.plugins import Plugins
from harness_core.storage import sessions
from harness_core.storage.sqlite import SQLiteStore

T = TypeVar("T")


class RunArguments(TypedDict, total=False):
    """The keywords of `Harness.run` and `Harness.stream`, beside `output`."""

    session: str | None
    """The session to start or continue. By default, a new one."""
    model: str | Model | None
    """For this run, in place of the harness's own."""
    expect: int | None
    """Start only if the log has this many entries, as when you last read it."""


class Decisions(TypedDict, total=False):
    """The keywords of `Harness.decide`. Each names calls by their `Pending.id`."""

    approve: Approvals
    """Ids, or a `Decision` for each."""
    deny: Denials
    """Ids, or a reason for each."""
    answers: Mapping[str, str] | None
    """The answer to each question."""


class ResumeArguments(Decisions, total=False):
    """The keywords of `Harness.resume` and `Harness.stream_resume`, beside `output`."""

    model: str | Model | None
    """By default, the one that the run was given."""
    expect: int | None


class Harness(Generic[OutputT]):
    """An agent, assembled from the installed plugins. It serves many sessions at once.

    Without a `workspace` it has no files, shell, web, MCP or shared memory. Any of the kernel's settings can be a
    keyword, and `settings` holds a table for each plugin. With `lazy`, the model's SDK and the tools' schemas are left
    for the first run to load.
    """

    def __init__(
        self,
        model: str | Model | None = None,
        *,
        tools: Sequence[ToolLike] = (),
        workspace: str | Path | None = None,
        store: str | Path | Store | None = None,
        output: TypeForm[OutputT] | None = None,
        approver: Approver | None = None,
        plugins: Sequence[object] = (),
        settings: Mapping[str, Any] | None = None,
        count_tokens: TokenCounter = estimate_tokens,
        lazy: bool = False,
        restored: Configured | None = None,
        **core_settings: Unpack[CoreOptions],
    ) -> None:
        model_object = model if isinstance(model, Model) else None
        location = str(store) if isinstance(store, str | Path) else None
        keywords = {**core_settings, "model": None if model_object else model, "store": location}
        given = {**(settings or {}), **{key: value for key, value in keywords.items() if value is not None}}
        self.config = Config(workspace, given, restored=restored)
        """Where it works, and its settings."""
        self.plugins = Plugins(self.config, plugins)
        core = self.config.core
        self.agent = AgentConfig(core.name, core.instructions, core.max_steps, model_object, output)
        """What each run starts from. Set its `model` to switch all later runs."""
        self._services = Services(self.plugins, of_the_program(tools), count_tokens, lazy=lazy)
        self._services.approver = approver
        self._services.model_overrides_session = bool(restored and (model or given.get("model")))
        self._scheduler = Scheduler()
        self.running: Mapping[str, Run] = self._scheduler.public
        """The runs that are going in this harness, by session."""
        self.redactor = self._services.redactor
        """Masks the secrets that this harness knows. A plugin may `add` its own."""
        self._lazy = lazy
        # One in memory is kept from entry to entry, or a second `run_sync` would find it empty.
        self._store = (
            store if isinstance(store, Store) else SQLiteStore(":memory:") if core.store == ":memory:" else None
        )

    @classmethod
    async def restore(cls, session: str, **arguments: Any) -> Self:
        """A harness set up as the session's last run was. `arguments` override, and add what was code."""
        config = Config(arguments.get("workspace") or ".", arguments.get("settings"))
        location = arguments.get("store") or config.core.store
        async with AsyncExitStack() as stack:
            if not isinstance(store := location, Store):
                store = await open_store(Plugins(config, arguments.get("plugins", ()), lenient=True), store)
                stack.push_async_callback(store.aclose)
            setup = await sessions.last_setup(store, session)
            if not setup:  # It has been opened, and has never run.
                arguments["workspace"] = arguments.get("workspace") or (await store.info(session)).workspace or None
        return cls(**{**arguments, "store": location}, restored=setup)

    async def __aenter__(self) -> Self:
        if self._services.is_open:
            raise UsageError("This harness is in use already.")
        await self._services.open(
            self._store, connect=bool(self.config.core.model and not self.agent.model) and not self._lazy
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        for run in list(self._scheduler.running.values()):
            await self._scheduler.abandon(run)
        await self._services.aclose()

    @property
    def store(self) -> Store:
        """Where its sessions are kept."""
        return self._entered().store

    @property
    def models(self) -> Models:
        """Connects models by name."""
        return self._entered().models

    @property
    def approver(self) -> Approver | None:
        """The function that decides on calls that ask. It may be replaced at any time."""
        return self._services.approver

    @approver.setter
    def approver(self, approver: Approver | None) -> None:
        self._services.approver = approver

    def stream(
        self, prompt: PromptInput, *, output: Any = None, **arguments: Unpack[RunArguments]
    ) -> AsyncGenerator[Event, None]:
        """Run a prompt and yield its events, the last a `RunFinished`. Closing the stream cancels the run."""
        session = arguments.pop("session", None)
        start = Start(prompt_parts(prompt), {}, arguments.pop("expect", None), Given(output=output, **arguments))  # type: ignore[misc]
        return self._stream(self.new_session_id() if session is None else session, start)

    def stream_resume(
        self, session: str, *, output: Any = None, **arguments: Unpack[ResumeArguments]
    ) -> AsyncGenerator[Event, None]:
        """Carry a session on, after a stop or a crash, with the model and the output type that its run was given."""
        expect, given = arguments.pop("expect", None), Given(arguments.pop("model", None), output)
        return self._stream(session, Start(None, collect_decisions(**arguments), expect, given))  # type: ignore[misc]

    @overload
    async def run(self, prompt: PromptInput, **arguments: Unpack[RunArguments]) -> Result[OutputT]: ...
    @overload
    async def run(
        self, prompt: PromptInput, *, output: TypeForm[T], **arguments: Unpack[RunArguments]
    ) -> Result[T]: ...
    async def run(self, prompt: PromptInput, **arguments: Any) -> Result[Any]:
        """Like `stream`, without the events. Check `stop` in the result: a run that has started does not raise."""
        return await result_of(self.stream(prompt, **arguments))

    @overload
    async def resume(self, session: str, **arguments: Unpack[ResumeArguments]) -> Result[OutputT]: ...
    @overload
    async def resume(self, session: str, *, output: TypeForm[T], **arguments: Unpack[ResumeArguments]) -> Result[T]: ...
    async def resume(self, session: str, **arguments: Any) -> Result[Any]:
        """Like `stream_resume`, without the events."""
        return await result_of(self.stream_resume(session, **arguments))

    @overload
    def run_sync(self, prompt: PromptInput, **arguments: Unpack[RunArguments]) -> Result[OutputT]: ...
    @overload
    def run_sync(self, prompt: PromptInput, *, output: TypeForm[T], **arguments: Unpack[RunArguments]) -> Result[T]: ...
    def run_sync(self, prompt: PromptInput, **arguments: Any) -> Result[Any]:
        """Enter the harness, `run`, and leave it: for scripts that have no event loop."""

        async def once() -> Result[Any]:
            async with self:
                return await result_of(self.stream(prompt, **arguments))

        with suppress(RuntimeError):
            asyncio.get_running_loop()
            raise UsageError("An event loop is running here, so use `async with harness` and `await harness.run`.")
        return asyncio.run(once())

    async def steer(self, session: str, prompt: PromptInput) -> None:
        """Send a message that lands before the session's next model call, in whichever process runs it."""
        await asyncio.sleep(0)  # A run whose task was only just made gets to start.
        if run := self._scheduler.running.get(session):
            await run.begun.wait()
        await self.store.info(session)
        parts = await store_images(Blobs(self.store, session), prompt_parts(prompt))
        await decisions.post(self.store, self.redactor, session, Prompt(parts, steering=True))

    async def cancel(self, session: str) -> None:
        """Stop the session's run, wherever it is. If none is going, close the calls that wait."""
        if session not in self.running:
            await asyncio.sleep(0)  # As in `steer`.
        if run := self.running.get(session):
            return run.stop("cancelled", now=True)
        try:
            async with self.open(session) as run:
                waiting = {request.session for request in await decisions.pending_in(self.store, run.log)}
                if waiting or run.log.branch.open_calls:
                    close_calls(run._state, "the run was cancelled")
                    run.append(Stopped("cancelled"))
            for child in waiting - {session}:
                await self.cancel(child)
        except SessionBusy:
            await self.store.post(session, CANCEL, 1, b"{}")

    async def decide(self, session: str, **decided: Unpack[Decisions]) -> None:
        """Record decisions and run nothing. A run that is waiting for them, anywhere, carries on."""
        await decisions.decide(self.store, self.redactor, await self.log(session), collect_decisions(**decided))

    async def pending(self, session: str | Log) -> list[Pending]:
        """What waits for the user, in the session and its children."""
        return await decisions.pending_in(self.store, session if isinstance(session, Log) else await self.log(session))

    async def log(self, session: str, known: Log | None = None) -> Log:
        """A session as it stands. A `known` log is brought up to date, which reads only what is new."""
        return await (
            sessions.read_log(self.store, session, known) if known else sessions.load_log(self.store, session)
        )

    async def live_log(self, session: str) -> Log:
        """The log that this harness's runs of the session add to. It reads only what is new, and goes on changing."""
        if (run := self._scheduler.running.get(session)) and run.begun.is_set():
            return run.log
        log = await sessions.load_log(self.store, session, self._services.take_log(session))
        self._services.keep_log(log)
        return log

    async def result(self, log: Log, after: int | None = None) -> Result[OutputT]:
        """The result of a log's last run, or of all that came `after` an entry.

        If that run has not ended, `stop` is "running", or after a crash, "interrupted".
        """
        worked = max([entry.id for kind in (Prompt, Reply, CallStarted) if (entry := log.last(kind))], default=0)
        stops = list(log.entries(Stopped))
        if stops and stops[-1].id > max(worked, after or 0):
            stopped = stops.pop()
        else:
            stopped = Stopped("running" if (await self.store.info(log.session)).running else "interrupted")
        result = log.result(stopped, (stops[-1].id if stops else 0) if after is None else after)
        if result.stop != "done":
            result.pending = await self.pending(log)
        elif output := find_output(self._services, log, self.agent.output):
            result.output = parse_output(output, result.text)
        return result

    async def fork(self, session: str, at: int | None = None, *, name: str | None = None) -> str:
        """A new session that starts as a copy of this one up to entry `at`. Returns its id."""
        name = sessions.check_session_id(name or self.new_session_id())
        await sessions.fork(self.store, session, at, name)
        return name

    @asynccontextmanager
    async def open(
        self, session: str, *, create: bool = False, model: str | Model | None = None, connect: bool = False
    ) -> AsyncIterator[Run]:
        """Hold a session without running it: to append, compact or branch. `connect` if you need `run.model`."""
        run = self._new_run(session, None)
        await take_session(run, create=create)
        known = len(run.log.all)
        try:
            if connect or model:
                await connect_model(run, Given(model or recall_model(run)))
            yield run.public
        finally:
            stopped = run.log.last(Stopped)
            await release_session(run, stopped.reason if stopped and len(run.log.all) > known else None)

    @staticmethod
    def new_session_id() -> str:
        """A random id, for a caller that must know it before the run starts."""
        return secrets.token_hex(6)

    async def ask_approver(self, request: Pending) -> Answer:
        """The approver's answer; None if there is no approver."""
        return await self._services.ask_approver(request)

    def _entered(self) -> Services:
        if not self._services.is_open:
            raise UsageError("Enter the harness first (`async with Harness(...) as harness`), or use `run_sync`.")
        return self._services

    def _new_run(self, session: str, channel: Channel | None) -> RunState:
        state = RunState(self._entered(), sessions.check_session_id(session), replace(self.agent), None, channel)
        Run(self, self._scheduler, state)
        return state

    def _stream(self, session: str, start: Start) -> AsyncGenerator[Event, None]:
        return self._scheduler.stream(session, start, partial(self._new_run, session))


async def result_of(events: AsyncGenerator[Event, None]) -> Result[Any]:
    """Read a run's events to the end, and return its result."""
    async with aclosing(events):
        async for last in events:  # noqa: B007
            pass
    result: Result[Any] = last.result  # type: ignore[attr-defined]
    return result
