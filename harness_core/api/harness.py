"""`Harness`: the object that a program holds."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar, Unpack, overload

from pydantic import SecretStr
from typing_extensions import TypeForm

from harness_core.api.arguments import ResumeArguments, RunArguments, prompting, resuming
from harness_core.api.blocking import run_blocking
from harness_core.api.run import Run
from harness_core.api.runner import result_of
from harness_core.api.stored import StoredSessions
from harness_core.contracts.extensions import InstructionsFunction
from harness_core.contracts.functions import ToolLike
from harness_core.contracts.models import Model
from harness_core.contracts.settings import CoreOptions
from harness_core.contracts.store import Blobs, Store
from harness_core.data.approval import Answer, Approver, Pending
from harness_core.data.entries import Configured, Prompt, Stopped
from harness_core.data.errors import SessionBusy, UsageError
from harness_core.data.events import Event, OutputT, Result
from harness_core.engine import decisions
from harness_core.engine.background import Background
from harness_core.engine.calls import close_calls
from harness_core.engine.channel import Channel
from harness_core.engine.extensions import of_the_program
from harness_core.engine.following import follow
from harness_core.engine.journal import CANCEL
from harness_core.engine.lifecycle import Start, release_session, take_session
from harness_core.engine.lifetime import Lifetime
from harness_core.engine.models import Models
from harness_core.engine.options import checked_tags, log_tags, recall_model, take_up
from harness_core.engine.prompts import PromptInput, prompt_parts
from harness_core.engine.results import store_images
from harness_core.engine.scheduler import Scheduler
from harness_core.engine.services import Given, Services, open_store
from harness_core.engine.state import AgentConfig, RunState
from harness_core.log.log import Log
from harness_core.log.view import TokenCounter, estimate_tokens
from harness_core.settings.config import Config
from harness_core.settings.plugins import Plugins
from harness_core.storage.sessions import check_session_id, last_setup, load_log
from harness_core.storage.sqlite import SQLiteStore

KeyFunction = Callable[[Run[Any]], str | Awaitable[str | None] | None]
"""Gives the key for a run's model, or None for the configured one."""
T = TypeVar("T")


class Harness(StoredSessions[OutputT]):
    """An agent, assembled from the installed plugins. It serves many sessions at once.

    Without a `workspace` it has no files, shell, web, MCP or shared memory. Any of the kernel's settings can be a
    keyword, and `settings` holds a table for each plugin. With `lazy`, the model's SDK and the tools' schemas are left
    for the first run to load.

    `instructions` and `api_key` may be functions of the run, and `make_deps` gives `deps` to a run that was given none.
    Enter it with `async with` to keep its connections open. Otherwise each call opens and closes them.
    """

    def __init__(
        self,
        model: str | Model | None = None,
        *,
        tools: Sequence[ToolLike] = (),
        instructions: str | InstructionsFunction | None = None,
        api_key: str | SecretStr | KeyFunction | None = None,
        make_deps: Callable[[Run[Any]], object] | None = None,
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
        keywords["instructions"] = None if callable(instructions) else instructions
        keywords["api_key"] = None if callable(api_key) else api_key
        given = {**(settings or {}), **{key: value for key, value in keywords.items() if value is not None}}
        self.config = Config(workspace, given, restored=restored)
        """Where it works, and its settings."""
        self.plugins = Plugins(self.config, plugins)
        core = self.config.core
        self.agent = AgentConfig(core.name, instructions or core.instructions, core.max_steps, model_object, output)
        """What each run starts from. Set its `model` to switch all later runs."""
        self._services = Services(self.plugins, of_the_program(tools), count_tokens, lazy=lazy)
        self._services.approver, self._services.make_deps = approver, make_deps
        self._services.key_for = api_key if callable(api_key) else None
        self._services.model_overrides_session = bool(restored and (model or given.get("model")))
        self._scheduler = Scheduler()
        self.running: Mapping[str, Run] = self._scheduler.public
        """The runs that are going in this harness, by session."""
        self.redactor = self._services.redactor
        """Masks the secrets that this harness knows. A plugin may `add` its own."""
        self._lazy = lazy
        self._lifetime = Lifetime(self._open, self._close)
        self._background = Background(self._services, self._scheduler, self._new_run, self.kept_open)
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
            setup = await last_setup(store, session)
            if not setup:  # It has been opened, and has never run.
                arguments["workspace"] = arguments.get("workspace") or (await store.info(session)).workspace or None
        return cls(**{**arguments, "store": location}, restored=setup)

    async def __aenter__(self) -> Self:
        if self._is_entered or self._services.is_open:
            raise UsageError("This harness is in use already.")
        await self._open(connect=not self._lazy)
        self._is_entered = True
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self._close()
        finally:
            self._is_entered = False

    async def _open(self, *, connect: bool = False) -> None:
        is_named = bool(self.config.core.model) and not self.agent.model and not self._services.key_for
        await self._services.open(self._store, connect=connect and is_named)

    async def _close(self) -> None:
        self._background.cancel()
        await asyncio.gather(*(self._scheduler.abandon(run, grace=True) for run in self._scheduler.running.values()))
        await self._services.aclose()

    @property
    def make_deps(self) -> Callable[[Run[Any]], object] | None:
        """The function that gives `deps` to a run that was given none."""
        return self._services.make_deps

    @property
    def api_key_function(self) -> KeyFunction | None:
        """The `api_key` argument, if that is a function. No model is then connected before a run starts."""
        return self._services.key_for

    @property
    def models(self) -> Models:
        """Connects models by name."""
        return self._opened().models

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
        """Run a prompt and yield its events, the last a `RunFinished`.

        Closing the stream cancels the run, once a tool with side effects has had `grace_seconds` to finish.
        """
        return self._stream(self._session_of(arguments), prompting(prompt, output, arguments))

    def stream_resume(
        self, session: str, *, output: Any = None, **arguments: Unpack[ResumeArguments]
    ) -> AsyncGenerator[Event, None]:
        """Carry a session on, after a stop or a crash, with the model, output and instructions of its run."""
        return self._stream(session, resuming(output, arguments))

    async def start(self, prompt: PromptInput, *, output: Any = None, **arguments: Unpack[RunArguments]) -> str:
        """Start a run that outlives the caller, though not the harness. Returns the session's id."""
        session = self._session_of(arguments)
        await self._background.start(session, prompting(prompt, output, arguments))
        return session

    async def start_resume(self, session: str, *, output: Any = None, **arguments: Unpack[ResumeArguments]) -> None:
        """Like `resume`, without waiting. If a run is going, it gets the decisions."""
        await self._background.resume(session, resuming(output, arguments))

    async def follow(self, session: str, after: int | None = 0) -> AsyncGenerator[Event, None]:
        """The session's events after entry `after`, up to the end of its latest run. Closing this cancels nothing.

        With `after=None`, only the events of that run. If this harness runs it, text comes as it streams, and so do
        children's events. Otherwise each reply comes whole.
        """
        async with (
            self.kept_open(),
            aclosing(follow(self.store, self._scheduler, session, after, self.result)) as events,
        ):
            async for event in events:
                yield event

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
        """`run`, for code that is not async. Where an event loop is running, as in a notebook, it uses a thread."""
        session = arguments["session"] = self._session_of(arguments)

        def cut_short() -> None:  # Ctrl-C is an explicit cancel, so no tool is waited for.
            if run := self.running.get(session):
                run.stop("cancelled", now=True)

        async def once() -> Result[Any]:
            async with self:
                try:
                    return await asyncio.shield(result_of(self.stream(prompt, **arguments)))
                finally:
                    cut_short()

        if self._services.is_open:
            raise UsageError("This harness is in use on an event loop, so call `await harness.run` there.")
        return run_blocking(once(), cut_short)

    async def steer(self, session: str, prompt: PromptInput) -> None:
        """Send a message that lands before the session's next model call, in whichever process runs it."""
        await asyncio.sleep(0)  # A run whose task was only just made gets to start.
        if run := self._scheduler.running.get(session):
            await run.begun.wait()
        async with self.kept_open():
            await self.store.info(session)
            parts = await store_images(Blobs(self.store, session, self.redactor.text), prompt_parts(prompt))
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
                    close_calls(run._state, "the run was cancelled", deferred_too=True)
                    run.append(Stopped("cancelled"))
            for child in waiting - {session}:
                await self.cancel(child)
        except SessionBusy:
            async with self.kept_open():
                await self.store.post(session, CANCEL, 1, b"{}")

    async def live_log(self, session: str) -> Log:
        """The log that this harness's runs of the session add to. It reads only what is new, and goes on changing."""
        if (run := self._scheduler.running.get(session)) and run.begun.is_set():
            return run.log
        async with self.kept_open():
            log = await load_log(self.store, session, self._services.take_log(session))
        self._services.keep_log(log)
        return log

    @asynccontextmanager
    async def open(
        self,
        session: str,
        *,
        create: bool = False,
        model: str | Model | None = None,
        connect: bool = False,
        deps: object = None,
        tags: Mapping[str, str] | None = None,
    ) -> AsyncIterator[Run]:
        """Hold a session without running it: to append, compact or branch. `connect` for `run.model` and `run.deps`."""
        async with self.kept_open():
            run, tags = self._new_run(session, None), checked_tags(tags)
            run.deps = deps
            await take_session(run, create=create)
            known = len(run.log.all)
            try:
                log_tags(run, tags)
                if connect or model:
                    await take_up(run, Given(model or recall_model(run), deps=deps))
                yield run.public
            finally:
                stopped = run.log.last(Stopped) if len(run.log.all) > known else None
                await release_session(run, stopped.reason if stopped else None)

    async def ask_approver(self, request: Pending) -> Answer:
        """The approver's answer; None if there is no approver."""
        return await self._services.ask_approver(request)

    def _new_run(self, session: str, channel: Channel | None) -> RunState:
        state = RunState(self._opened(), check_session_id(session), replace(self.agent), None, channel)
        Run(self, self._scheduler, state)
        return state

    def _stream(self, session: str, start: Start) -> AsyncGenerator[Event, None]:
        events = self._scheduler.stream(session, start, partial(self._new_run, session))

        async def while_open() -> AsyncGenerator[Event, None]:
            async with self.kept_open(), aclosing(events):
                async for event in events:
                    yield event

        return events if self._is_entered else while_open()

    def _session_of(self, arguments: Mapping[str, Any]) -> str:
        session: str | None = arguments.get("session")
        return self.new_session_id() if session is None else session
