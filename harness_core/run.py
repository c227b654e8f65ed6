"""`Run`: a plugin's one door to the kernel."""

import asyncio
import secrets
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from harness_core.config.loader import Owned
from harness_core.engine import calls
from harness_core.engine.assembly import program_tools
from harness_core.engine.channel import Channel
from harness_core.engine.context import brief
from harness_core.engine.inner import InnerRun
from harness_core.engine.lifecycle import PromptInput, Start, prompt_parts
from harness_core.engine.requests import new_request, side_call
from harness_core.entries import (
    Branched,
    CallFinished,
    ChildStarted,
    Entry,
    Notice,
    Stopped,
)
from harness_core.errors import UsageError, suggest
from harness_core.events import CallOutput, CallRequested, Event, Result, RunFinished
from harness_core.log import Log
from harness_core.messages import Message, Usage
from harness_core.model import Completion, Model
from harness_core.storage.store import Blobs
from harness_core.tools import Tool
from harness_core.view import View, message_tokens

if TYPE_CHECKING:
    from harness_core.harness import Harness

E = TypeVar("E", bound=Entry)


@dataclass
class Agent:
    """What differs between the runs of one `Harness`."""

    name: str
    instructions: str
    max_steps: int
    model: str | Model | None = None
    output: Any = None
    tools: list[Owned] = field(default_factory=list)
    """Beside the harness's own."""
    only_tools: frozenset[str] | None = None


class Run:
    model: Model

    def __init__(
        self,
        harness: "Harness",
        session: str,
        agent: Agent,
        parent: "Run | None" = None,
        channel: Channel | None = None,
    ) -> None:
        self.harness = harness
        self.session = session
        self.agent = agent
        self.parent = parent
        self.lineage: list[Run] = [self, *(parent.lineage if parent else ())]
        """This run, its parent, and so on up to the root."""
        self.root: Run = self.lineage[-1]
        self.workspace = harness.config.workspace
        self.readable_roots: list[Path] = parent.readable_roots[:] if parent else []
        """Folders outside the workspace that tools may read. Plugins add to it."""
        self.blobs = Blobs(harness.store, session)
        self.usage = Usage()
        """Since this run began, with its children's. `log.usage` is the whole session's."""
        self.state: dict[Any, Any] = {}
        """Plugins' scratch space, gone when the run ends. What must last goes in the log."""
        self.children: list[Run] = []
        """Those that are running."""
        self.stopping: Stopped | None = None
        self.inner: InnerRun = InnerRun(self, parent.inner.channel if parent else channel)
        """The kernel's own. It is not for plugins."""
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()

    @property
    def held(self) -> bool:
        """Whether the session is only held, through `Harness.open`. Then no front end gets its events."""
        return self.inner.task is None

    @property
    def log(self) -> Log:
        return self.inner.journal.log

    @property
    def view(self) -> View:
        """The messages that the model sees now."""
        return self.log.branch.view

    @property
    def tools(self) -> dict[str, Tool]:
        return {name: owned.item for name, owned in self.inner.briefing.named.items()}

    @property
    def answer(self) -> str:
        return self.log.answer

    def entries(self, kind: type[E]) -> Sequence[E]:
        """The entries of one class on this branch, oldest first."""
        return self.log.entries(kind)

    def last(self, kind: type[E]) -> E | None:
        return self.log.last(kind)

    def append(self, entry: E) -> E:
        """Log an entry and emit it. It is durable with the next commit, such as that of your tool's result."""
        if threading.get_ident() != self._thread:
            return asyncio.run_coroutine_threadsafe(self._append_on_loop(entry), self._loop).result()
        entry = self.inner.journal.append(entry)
        self.inner.publish(entry)
        return entry

    async def _append_on_loop(self, entry: E) -> E:
        return self.append(entry)

    async def commit(self, *, sync: bool = False) -> None:
        """Make all that was appended durable now; with `sync`, against a power cut too."""
        await self.inner.journal.commit(sync=sync)

    def branch(self, at: int) -> None:
        """Go back to just after entry `at`. What came later stays in the log, on its own branch."""
        if not self.held:
            raise UsageError("A session cannot branch while it runs. Use `Harness.open`.")
        if self.log.branch_at(at).open_calls:
            raise UsageError(f"Entry {at} is in the middle of a step. A branch starts between steps.")
        calls.close_calls(self, "the session went back")
        self.inner.publish(self.inner.journal.append(Branched(), parent=at))

    def emit(self, event: Event) -> None:
        """Tell the front end, without logging it."""
        if threading.get_ident() != self._thread:
            self._loop.call_soon_threadsafe(self.emit, event)
        elif isinstance(event, CallOutput):
            self.inner.show(replace(event, text=self.harness.redactor.text(event.text)))
        else:  # Those two hold only what is in the log, and so is clean.
            self.inner.publish(
                event if isinstance(event, RunFinished | CallRequested) else self.harness.redactor.value(event)
            )

    def notice(self, text: str, source: str = "harness") -> None:
        """Tell the model something once. It lands at the next place where a message may stand."""
        self.inner.add_notice(Notice(text, source))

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
        chosen = await self.harness.models.connect(model) if model else self.model
        said = [Message.user(messages)] if isinstance(messages, str) else list(messages)
        request = new_request(self, chosen, system, self.harness.redactor.value(said), purpose=purpose, **options)
        return await side_call(self, request, output)

    async def call_tool(self, name: str, arguments: dict[str, Any]) -> CallFinished:
        """Call a tool through approval. If that has to wait the run stops, and your code is entered again.

        The calls that you made before then return their logged results. A tool that is not repeatable
        cannot be entered again, so there the call that would wait gets the status `not_run`.
        """
        if self.inner.offers is None:
            await brief(self)
        return await calls.call_tool(self, name, arguments)

    def child(
        self,
        instructions: str = "",
        tools: Sequence[Any] | None = None,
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
        agent = Agent(name, instructions, max_steps or self.agent.max_steps, model or self.agent.model, output)
        agent.tools, agent.only_tools = self.agent.tools, self.agent.only_tools
        if tools is not None:
            names = {item for item in tools if isinstance(item, str)}
            for unknown in sorted(names - set(self.inner.briefing.named)):
                raise UsageError(f"There is no tool {unknown!r}.{suggest(unknown, self.inner.briefing.named)}")
            known = [owned.item for owned in self.inner.briefing.tools]
            given = program_tools(item for item in tools if not isinstance(item, str))
            functions = [getattr(tool, "function", tool) for tool in known]
            new = [owned for owned in given if getattr(owned.item, "function", owned.item) not in functions]
            agent.tools, agent.only_tools = agent.tools + new, frozenset(names | {o.item.name for o in given})
        return Child(self, session or f"{self.session}.{secrets.token_hex(3)}", agent)

    def stop(self, reason: str, detail: str = "", *, now: bool = False) -> None:
        """End the run and its children, resumably, before the next call. `now` cuts a running stream or tool too."""
        if not self.stopping or reason == "cancelled":
            self.stopping = Stopped(reason, detail)
        self._loop.call_soon_threadsafe(self.inner.interrupt, self.stopping, now)

    @property
    def context_tokens(self) -> int:
        """The size of the next request, corrected by what the server has reported."""
        return self.tokens(self.view) + round(self.inner.briefing.tokens * self.log.branch.scale)

    def tokens(self, messages: Sequence[Message]) -> int:
        count = self.harness.count_tokens
        ours = messages.tokens(count) if isinstance(messages, View) else sum(message_tokens(m, count) for m in messages)
        return round(ours * self.log.branch.scale)

    async def context_window(self) -> int | None:
        return await self.inner.fitter.window()

    async def context_room(self) -> int | None:
        """The tokens that messages may take, beside the instructions, the tools and the reply."""
        return await self.inner.fitter.room()

    async def compact(self) -> bool:
        """Run the strategies now, or if calls are open, before the next step. True if the view shrank."""
        await brief(self)
        return await self.inner.fitter.compact()

    def replace_view(self, messages: Sequence[Message], source: str) -> None:
        """From now on the model sees these messages, and whatever is appended. It is logged as a compaction."""
        self.inner.fitter.replace(messages, source)


@dataclass
class Child:
    """A child session. Steer or cancel it through the `Harness`, by its id."""

    parent: Run
    session: str
    agent: Agent

    async def run(self, prompt: PromptInput) -> Result:
        return await self._go(Start(prompt_parts(prompt)))

    async def resume(self) -> Result:
        return await self._go(Start())

    async def _go(self, start: Start) -> Result:
        parent = self.parent
        parent.inner.raise_if_stopping()
        if not any(entry.child == self.session for entry in parent.entries(ChildStarted)):
            call = calls.current_call.get()
            parent.append(ChildStarted(self.session, self.agent.name, call.id if call else ""))
            await parent.commit()
        run = Run(parent.harness, self.session, self.agent, parent)
        parent.children.append(run)
        try:
            return await parent.harness.inner.complete(run, start)
        finally:
            parent.children.remove(run)
