"""`Harness`: the object that a program holds."""

import asyncio
import inspect
import secrets
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from harness_core.approval import Answer, Approver, Pending
from harness_core.config.loader import Plugins
from harness_core.config.settings import Config
from harness_core.config.setup import restored_settings
from harness_core.engine import decisions
from harness_core.engine.assembly import program_tools
from harness_core.engine.calls import close_calls, store_images
from harness_core.engine.channel import Channel
from harness_core.engine.decisions import Approvals, Denials, collect_decisions
from harness_core.engine.journal import CANCEL, read_log
from harness_core.engine.lifecycle import PromptInput, Start, prompt_parts, release_session, take_session
from harness_core.engine.models import Models
from harness_core.engine.runs import Runs
from harness_core.entries import CallStarted, Configured, Prompt, Reply, Stopped
from harness_core.errors import SessionBusy, UsageError
from harness_core.events import Event, Result
from harness_core.log import Log
from harness_core.model import Model
from harness_core.output import parse_output
from harness_core.redact import URL_PASSWORD, Redactor
from harness_core.run import Agent, Run
from harness_core.storage import sessions
from harness_core.storage.sqlite import SQLiteStore
from harness_core.storage.store import Blobs, Store
from harness_core.view import TokenCounter, estimate_tokens


class Harness:
    """An agent, assembled from the installed plugins. It serves many sessions at once.

    Any of the kernel's settings can be a keyword: `base_url`, `api_key`, `instructions`, `temperature`,
    `max_steps`, `disable` and so on. `settings` holds those too, and a table for each plugin.
    With `lazy`, the model's SDK and the tools' schemas are left for the first run to load.
    """

    def __init__(
        self,
        model: str | Model | None = None,
        *,
        tools: Sequence[Any] = (),
        workspace: str | Path = ".",
        store: str | Path | Store | None = None,
        output: Any = None,
        approver: Approver | None = None,
        plugins: Sequence[object] = (),
        settings: Mapping[str, Any] | None = None,
        count_tokens: TokenCounter = estimate_tokens,
        lazy: bool = False,
        restored: Configured | None = None,
        **core_settings: Any,
    ) -> None:
        core_settings["model"] = None if isinstance(model, Model) else model
        core_settings["store"] = None if store is None or isinstance(store, Store) else str(store)
        given = {**(settings or {}), **{key: value for key, value in core_settings.items() if value is not None}}
        self.config = Config(workspace, given, restored=restored_settings(restored, given) if restored else None)
        self.plugins = Plugins(self.config, plugins)
        self.approver = approver
        self.count_tokens = count_tokens
        core = self.config.core
        self.agent = Agent(core.name, core.instructions, core.max_steps, model if isinstance(model, Model) else None)
        """What each run starts from. Set its `model` to switch all later runs."""
        self.agent.output = output
        self.redactor = Redactor()
        passwords = [found[2] for url in (core.base_url, core.store) if (found := URL_PASSWORD.search(url or ""))]
        for secret in self.config.secrets + passwords:
            self.redactor.add(secret)
        self.inner = Runs(self.plugins, program_tools(tools))
        """The kernel's own. It is not for programs or plugins."""
        self.running: Mapping[str, Run] = self.inner.running
        """The runs that are going in this harness, by session."""
        self._lazy = lazy
        if not lazy:
            self.inner.assemble()  # So that a bad tool is reported here, and not by the first run.
        # One in memory is kept from entry to entry, or a second `run_sync` would find it empty.
        self._kept_store = SQLiteStore(core.store) if core.store == ":memory:" else store
        self._resources: AsyncExitStack | None = None

    @classmethod
    async def restore(cls, session: str, **arguments: Any) -> Self:
        """A harness set up as the session's last run was. `arguments` override, and add what was code."""
        finder = {key: arguments[key] for key in ("settings", "plugins", "store", "workspace") if key in arguments}
        config = Config(finder.get("workspace", "."), finder.get("settings"))
        location = finder.get("store") or config.core.store
        async with AsyncExitStack() as stack:
            if not isinstance(store := location, Store):
                store = await sessions.open_store(Plugins(config, finder.get("plugins", ()), lenient=True), store)
                stack.push_async_callback(store.aclose)
            setup = await sessions.last_setup(store, session)
        return cls(**{"workspace": setup.workspace if setup else ".", **arguments, "store": location}, restored=setup)

    async def __aenter__(self) -> Self:
        if self._resources:
            raise UsageError("This harness is in use already.")
        async with AsyncExitStack() as stack:
            self.models = Models(self.plugins, self.redactor)
            stack.push_async_callback(self.models.aclose)
            if isinstance(self._kept_store, Store):
                self.store = self._kept_store
            else:
                self.store = await sessions.open_store(self.plugins)
                stack.push_async_callback(self.store.aclose)
            for plugin in self.plugins.active:
                if isinstance(plugin.instance, AbstractAsyncContextManager):
                    try:
                        await stack.enter_async_context(plugin.instance)
                    except UsageError:
                        raise
                    except Exception as error:
                        self.plugins.fail(plugin, error)
                        self.inner.assembly = None
            if self.config.core.model and not self._lazy:
                await self.models.connect(self.agent.model)
            self._resources = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        for run in list(self.running.values()):
            await self.inner.abandon(run)
        resources, self._resources = self._resources, None
        if resources:
            await resources.aclose()

    def stream(
        self,
        prompt: PromptInput,
        *,
        session: str | None = None,
        model: str | Model | None = None,
        output: Any = None,
        expect: int | None = None,
    ) -> AsyncGenerator[Event, None]:
        """Run a prompt and yield its events, the last a `RunFinished`. Closing the stream cancels the run.

        With `expect`, it starts only if the log has that many entries, as when you last read it.
        """
        session = self.new_session_id() if session is None else session
        return self._stream(session, Start(prompt_parts(prompt), {}, expect), model, output)

    def stream_resume(
        self,
        session: str,
        *,
        approve: Approvals = (),
        deny: Denials = (),
        answers: Mapping[str, str] | None = None,
        model: str | Model | None = None,
        output: Any = None,
        expect: int | None = None,
    ) -> AsyncGenerator[Event, None]:
        """Carry a session on, after a stop or a crash. `deny` may map calls to reasons."""
        return self._stream(session, Start(None, collect_decisions(approve, deny, answers), expect), model, output)

    async def run(
        self, prompt: PromptInput, *, session: str | None = None, model: str | Model | None = None, output: Any = None
    ) -> Result:
        return await result_of(self.stream(prompt, session=session, model=model, output=output))

    async def resume(self, session: str, **arguments: Any) -> Result:
        """Like `stream_resume`, without the events."""
        return await result_of(self.stream_resume(session, **arguments))

    def run_sync(self, prompt: PromptInput, **arguments: Any) -> Result:
        """Enter the harness, `run`, and leave it: for scripts that have no event loop."""

        async def once() -> Result:
            async with self:
                return await self.run(prompt, **arguments)

        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            raise UsageError("An event loop is running here, so use `async with harness` and `await harness.run`.")
        return asyncio.run(once())

    async def steer(self, session: str, prompt: PromptInput) -> None:
        """Send a message that lands before the session's next model call, in whichever process runs it."""
        await asyncio.sleep(0)  # A run whose task was only just made gets to start.
        if run := self.running.get(session):
            await run.inner.begun.wait()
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
                    close_calls(run, "the run was cancelled")
                    run.append(Stopped("cancelled"))
            for child in waiting - {session}:
                await self.cancel(child)
        except SessionBusy:
            await self.store.post(session, CANCEL, 1, b"{}")

    async def decide(
        self, session: str, *, approve: Approvals = (), deny: Denials = (), answers: Mapping[str, str] | None = None
    ) -> None:
        """Record decisions and run nothing. A run that is waiting for them, anywhere, carries on."""
        await decisions.decide(
            self.store, self.redactor, await self.log(session), collect_decisions(approve, deny, answers)
        )

    async def pending(self, session: str | Log) -> list[Pending]:
        """What waits for the user, in the session and its children."""
        return await decisions.pending_in(self.store, session if isinstance(session, Log) else await self.log(session))

    async def log(self, session: str, known: Log | None = None) -> Log:
        """A session as it stands. A `known` log is brought up to date, which reads only what is new."""
        return await (read_log(self.store, session, known) if known else sessions.load_log(self.store, session))

    async def live_log(self, session: str) -> Log:
        """The log that this harness's runs of the session add to. It reads only what is new, and goes on changing."""
        if (run := self.running.get(session)) and run.inner.begun.is_set():
            return run.log
        log = await sessions.load_log(self.store, session, self.inner.take_log(session))
        self.inner.keep_log(log)
        return log

    async def result(self, log: Log, after: int | None = None) -> Result:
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
        elif self.agent.output is not None:
            result.output = parse_output(self.agent.output, result.text)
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
        run = self._new_run(session, model, None, None)
        if connect or model:
            run.model = await self.models.connect(run.agent.model)
        await take_session(run, create=create)
        known = len(run.log.all)
        try:
            yield run
        finally:
            stopped = run.last(Stopped)
            await release_session(run, stopped.reason if stopped and len(run.log.all) > known else None)

    @staticmethod
    def new_session_id() -> str:
        return secrets.token_hex(6)

    async def ask_approver(self, request: Pending) -> Answer:
        """The approver's answer; None if there is no approver."""
        answer: Any = self.approver(request) if self.approver else None
        return await answer if inspect.isawaitable(answer) else answer  # type: ignore[no-any-return]

    def _new_run(self, session: str, model: str | Model | None, output: Any, channel: Channel | None) -> Run:
        if not self._resources:
            raise UsageError("Enter the harness first (`async with Harness(...) as harness`), or use `run_sync`.")
        agent = replace(self.agent, model=model or self.agent.model, output=output or self.agent.output)
        return Run(self, sessions.check_session_id(session), agent, channel=channel)

    def _stream(
        self, session: str, start: Start, model: str | Model | None, output: Any
    ) -> AsyncGenerator[Event, None]:
        return self.inner.stream(session, start, partial(self._new_run, session, model, output))


async def result_of(events: AsyncGenerator[Event, None]) -> Result:
    """Read a run's events to the end, and return its result."""
    async with aclosing(events):
        async for last in events:  # noqa: B007
            pass
    result: Result = last.result  # type: ignore[attr-defined]
    return result
