"""`Run`: a plugin's one door to the kernel."""

import asyncio
import secrets
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, cast

from typing_extensions import TypeVar

from harness_core.contracts.functions import ToolLike
from harness_core.contracts.models import Completion, Model
from harness_core.contracts.tools import Call, Injected, Tool
from harness_core.data.approval import Verdict
from harness_core.data.entries import Branched, Briefed, CallFinished, ChildStarted, Entry, Stopped
from harness_core.data.errors import UsageError, suggest
from harness_core.data.events import Alert, CallOutput, Event, Result
from harness_core.data.messages import Content, Message, Usage
from harness_core.engine import approval, calls, compaction, context, results
from harness_core.engine.lifecycle import Start
from harness_core.engine.options import take_up
from harness_core.engine.prompts import PromptInput, prompt_parts, screen
from harness_core.engine.requests import new_request, side_call
from harness_core.engine.scheduler import Scheduler
from harness_core.engine.services import Given
from harness_core.engine.state import AgentConfig, RunState
from harness_core.log.log import Log
from harness_core.log.view import View

if TYPE_CHECKING:
    from harness_core.api.harness import Harness

E = TypeVar("E", bound=Entry)
DepsT = TypeVar("DepsT", covariant=True, default=object)


class Run(Injected, Generic[DepsT]):
    """One stretch of work on a session. Every extension's method is given it, and so is a tool that asks for it.

    Annotate it as `Run[MyDeps]` to give `deps` a type.
    """

    def __init__(self, harness: "Harness", scheduler: Scheduler, state: RunState) -> None:
        self._scheduler, self._state, state.public = scheduler, state, self
        self._thread = threading.get_ident()
        self.harness = harness
        """With its `config`, `store`, `models` and `redactor`."""
        self.session = state.session
        """The session's id."""
        self.lineage: list[Run] = [each.public for each in state.lineage]
        """This run, its parent, and so on up to `root`."""
        self.parent: Run | None = self.lineage[1] if state.parent else None
        self.root: Run = self.lineage[-1]
        self.workspace = harness.config.workspace
        """The folder that tools may work in."""
        self.readable_roots: list[Path] = self.parent.readable_roots[:] if self.parent else []
        """Folders outside the workspace that tools may read. Plugins add to it."""
        self.blobs = state.blobs
        """For large data, which an entry then names by its hash."""
        self.state = state.scratch
        """Plugins' scratch space, gone when the run ends. What must last goes in the log."""

    @property
    def deps(self) -> DepsT:
        """The object that the run was given, or that `make_deps` made. A child has its parent's."""
        return cast("DepsT", self._state.deps)

    @property
    def tags(self) -> dict[str, str]:
        """The session's tags. A child has its root's."""
        return self.root.log.tags

    @property
    def agent(self) -> AgentConfig:
        """This run's name, model, output type and step limit."""
        return self._state.agent

    @property
    def model(self) -> Model:
        """The model that takes this run's steps."""
        return self._state.model

    @property
    def usage(self) -> Usage:
        """Since this run began, with its children's. `log.usage` is the whole session's."""
        return self._state.usage

    @property
    def children(self) -> "list[Run]":
        """Those that are running."""
        return [child.public for child in self._state.children]

    @property
    def stopping(self) -> Stopped | None:
        """Why the run is ending, once `stop` has been called."""
        return self._state.stopping

    @property
    def held(self) -> bool:
        """Whether the session is only held, through `Harness.open`. Then no front end gets its events."""
        return self._state.task is None

    @property
    def log(self) -> Log:
        """The session's log, with what is not committed yet."""
        return self._state.log

    @property
    def view(self) -> View:
        """The messages that the model sees now."""
        return self.log.branch.view

    @property
    def tools(self) -> Mapping[str, Tool]:
        """The tools that the model is offered now, by name."""
        return self._state.public_tools

    @property
    def answer(self) -> str:
        """The text of the last reply to the present prompt."""
        return self.log.answer

    def entries(self, kind: type[E]) -> Sequence[E]:
        """The entries of one class on this branch, oldest first."""
        return self._state.log.entries(kind)

    def last(self, kind: type[E]) -> E | None:
        """The latest entry of one class on this branch."""
        return self._state.log.last(kind)

    def append(self, entry: E) -> E:
        """Log an entry and emit it. It is durable with the next commit, such as that of your tool's result."""

        async def on_the_loop() -> E:
            return self._state.append(entry)

        if threading.get_ident() != self._thread:
            return asyncio.run_coroutine_threadsafe(on_the_loop(), self._state.loop).result()
        return self._state.append(entry)

    async def commit(self, *, sync: bool = False) -> None:
        """Make all that was appended durable now; with `sync`, against a power cut too."""
        await self._state.journal.commit(sync=sync)

    def branch(self, at: int) -> None:
        """Go back to just after entry `at`. What came later stays in the log, on its own branch."""
        if not self.held:
            raise UsageError("A session cannot branch while it runs. Use `Harness.open`.")
        if self.log.branch_at(at).open_calls:
            raise UsageError(f"Entry {at} is in the middle of a step. A branch starts between steps.")
        calls.close_calls(self._state, "the session went back", deferred_too=True)
        self._state.publish(self._state.journal.append(Branched(), parent=at))

    def emit(self, event: Event) -> None:
        """Tell the front end, without logging it. An `Alert` also goes into the result. Safe in a thread."""
        state = self._state
        if threading.get_ident() != self._thread:
            state.loop.call_soon_threadsafe(self.emit, event)
        elif isinstance(event, Alert):
            state.alert(event.text)
        elif isinstance(event, CallOutput):
            state.show(replace(event, text=state.redactor.text(event.text)))
        else:
            state.publish(state.redactor.value(event))

    def notice(self, text: str, source: str = "harness") -> None:
        """Tell the model something once. It lands at the next place where a message may stand."""
        self._state.notice(text, source)

    def mask(self, text: str) -> str:
        """Mask known secrets. The kernel does so to all that is logged; call it first if you cut text for the model."""
        return self._state.mask(text)

    async def connect(self, model: str | Model) -> Model:
        """Another model for this run. If the run has a key of its own, a model of the same vendor uses it."""
        return await self._state.services.models.connect(model, self._state.key)

    async def screen(self, prompt: PromptInput) -> list[Content]:
        """A prompt as `Middleware.prompt` lets it through, for one that you log yourself. Raises `Stop` if refused."""
        if self._state.extensions.screens and not hasattr(self._state, "model"):  # The session is only held.
            await take_up(self._state, Given(deps=self.deps))
        return await screen(self._state, prompt_parts(prompt))

    async def complete(
        self,
        messages: str | Sequence[Message],
        *,
        system: str = "",
        model: str | Model | None = None,
        output: Any = None,
        purpose: str = "side",
        **options: Any,
    ) -> Completion:
        """A side call, through the middleware and into the accounts. `options` are `ModelRequest` fields."""
        chosen = await self.connect(model) if model else self.model
        said = self._state.redactor.value([Message.user(messages)] if isinstance(messages, str) else list(messages))
        request = new_request(self._state, chosen, self.mask(system), said, purpose=purpose, **options)
        return await side_call(self._state, request, output)

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> CallFinished:
        """Call a tool through approval. If that has to wait the run stops, and your code is entered again.

        The calls that you made before then return their logged results. A tool that is not repeatable
        cannot be entered again, so there the call that would wait gets the status `not_run`.
        """
        if self._state.tools_made_from is None:
            await context.update_tools(self._state)
        return await calls.call_tool(self._state, name, arguments)

    async def verdicts(self, call: Call) -> list[tuple[str, Verdict]]:
        """What the policies would say of a call, each with its plugin's name. Nothing is run, asked or logged."""
        return await approval.verdicts(self._state, call)

    def child(
        self,
        instructions: str = "",
        tools: Sequence[str | ToolLike] | None = None,
        model: str | Model | None = None,
        *,
        name: str = "child",
        session: str | None = None,
        output: Any = None,
        max_steps: int | None = None,
    ) -> "Child":
        """A session under this one's policies and budget. Pass `session` to find it again after a crash.

        `tools` holds names of this run's tools, or new tools; by default it has all of this run's.
        """
        for unknown in sorted({item for item in tools or () if isinstance(item, str)} - self.tools.keys()):
            raise UsageError(f"There is no tool {unknown!r}.{suggest(unknown, self.tools)}")
        sources = self._state.extensions.tools + self.agent.tools
        agent = self.agent.with_tools(tools, [*self._state.tools.values(), *sources])
        agent.name, agent.instructions, agent.output = name, instructions, output
        agent.model, agent.max_steps = model or agent.model, max_steps or agent.max_steps
        return Child(self, session or f"{self.session}.{secrets.token_hex(3)}", agent)

    def stop(self, reason: str, detail: str = "", *, now: bool = False) -> None:
        """End the run and its children, resumably, before the next call. `now` cuts a running stream or tool too."""
        self._state.stop(reason, detail, now=now)

    @property
    def context_tokens(self) -> int:
        """The size of the next request, corrected by what the server has reported."""
        return self._state.context_tokens

    def tokens(self, messages: Sequence[Message]) -> int:
        """The size of some messages, corrected likewise."""
        return self._state.tokens(messages)

    async def context_window(self) -> int | None:
        """The model's window in tokens, if it can be found out."""
        return await compaction.context_window(self._state)

    async def has_small_window(self) -> bool:
        """Whether the window is so small that the model should be given only what it cannot do without."""
        return await context.has_small_window(self._state)

    async def context_room(self) -> int | None:
        """The tokens that messages may take, beside the instructions, the tools and the reply."""
        return await compaction.context_room(self._state)

    async def result_limit(self) -> int:
        """The characters that a tool's result may have in this window. The kernel cuts a longer one."""
        return await results.result_limit(self._state)

    async def prefix(self) -> Briefed:
        """The system text, by who wrote each section, and the tools, as the next request would have them."""
        await context.update_prefix(self._state)
        return Briefed(self._state.prefix.sections, self._state.prefix.specs)

    async def compact(self) -> bool:
        """Run the strategies now, or if calls are open, before the next step. True if the view shrank."""
        await context.update_prefix(self._state)
        return await compaction.compact(self._state)

    def replace_view(self, messages: Sequence[Message], source: str) -> None:
        """From now on the model sees these messages, and whatever is appended. It is logged as a compaction."""
        compaction.replace_view(self._state, messages, source)


@dataclass
class Child:
    """A child session, from `Run.child`. Steer or cancel it through the `Harness`, by its id."""

    parent: Run
    session: str
    agent: AgentConfig

    async def run(self, prompt: PromptInput) -> Result[Any]:
        """Give it a prompt, and wait until it stops."""
        return await self._start(Start(prompt_parts(prompt)))

    async def resume(self) -> Result[Any]:
        """Carry it on after a stop or a crash."""
        return await self._start(Start())

    async def _start(self, start: Start) -> Result[Any]:
        parent, scheduler = self.parent._state, self.parent._scheduler
        parent.raise_if_stopping()
        if not any(entry.child == self.session for entry in parent.log.entries(ChildStarted)):
            call = calls.current_call.get()
            parent.append(ChildStarted(self.session, self.agent.name, call.id if call else ""))
            await parent.journal.commit(sync=True)  # The child's side effects must not outlast the record of it.
        state = RunState(parent.services, self.session, replace(self.agent), parent, parent.channel)
        Run(self.parent.harness, scheduler, state)
        parent.children.append(state)
        try:
            return await scheduler.complete(state, start)
        finally:
            parent.children.remove(state)
