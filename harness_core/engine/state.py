"""The state of one run, which the rest of the engine works on."""

import asyncio
import logging
import traceback
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

from harness_core.contracts.extensions import InstructionsFunction, Role
from harness_core.contracts.functions import ToolLike
from harness_core.contracts.models import Model
from harness_core.contracts.store import Blobs
from harness_core.contracts.tools import Tool, Toolset
from harness_core.data.entries import Entry, Notice, SecretMasked, Stopped
from harness_core.data.errors import Stop, StoreError, explain
from harness_core.data.events import Alert, Event, Result
from harness_core.data.messages import Message, Usage
from harness_core.engine.channel import Channel
from harness_core.engine.extensions import of_the_program
from harness_core.engine.journal import Journal
from harness_core.engine.models import RunKey
from harness_core.engine.services import Prefix, Services
from harness_core.log.log import Log
from harness_core.log.masking import MASK
from harness_core.log.view import View, message_tokens
from harness_core.settings.plugins import Contribution

E = TypeVar("E", bound=Entry)
logger = logging.getLogger("harness.run")


@dataclass
class AgentConfig:
    """What may differ between the runs of one `Harness`. A plugin finds it in `run.agent`."""

    name: str
    instructions: str | InstructionsFunction
    max_steps: int
    model: str | Model | None = None
    """None is the configured model."""
    output: Any = None
    tools: list[Contribution] = field(default_factory=list)
    """Beside the harness's own."""
    only_tools: frozenset[str] | None = None
    """If it is set, the names of the only tools that are offered."""
    only_toolsets: list[Toolset] = field(default_factory=list)
    """Beside `only_tools`, the toolsets whose tools are all offered."""

    def with_tools(self, tools: Sequence[str | ToolLike] | None, present: list[Contribution]) -> "AgentConfig":
        """A copy that has only these tools: names of those that are `present`, or new ones. None keeps all."""
        if tools is None:
            return replace(self)
        given = of_the_program(item for item in tools if not isinstance(item, str))
        known = [getattr(each.item, "function", each.item) for each in present]
        new = [each for each in given if getattr(each.item, "function", each.item) not in known]
        toolsets = [each.item for each in given if isinstance(each.item, Toolset)]
        names = {item for item in tools if isinstance(item, str)}
        names |= {each.item.name for each in given if not isinstance(each.item, Toolset)}
        return replace(self, tools=self.tools + new, only_tools=frozenset(names), only_toolsets=toolsets)


class RunState:
    """Everything that one run knows. Plugins never see it: they get `public`, which the engine only passes on."""

    public: Any
    model: Model
    own_model: Model
    """`model`, unless a role has another."""
    log: Log

    def __init__(
        self, services: Services, session: str, agent: AgentConfig, parent: "RunState | None", channel: Channel | None
    ) -> None:
        self.services, self.session, self.agent, self.parent, self.channel = services, session, agent, parent, channel
        self.core, self.extensions, self.redactor = services.core, services.extensions, services.redactor
        self.lineage: list[RunState] = [self, *(parent.lineage if parent else ())]
        self.children: list[RunState] = []
        self.own_agent, self.role = agent, cast("Role | None", None)
        """`agent` is made from these two."""
        self.deps: Any = parent.deps if parent else None
        self.key: RunKey | None = parent.key if parent else None
        self.own_instructions = ""
        """Those that were given for this run."""
        self.followers: list[Channel] = []
        self.streaming: list[Event] = []
        """What has been shown of the reply that is not logged yet, for a follower who joins now."""
        self.journal = Journal(services.redactor)
        self.blobs = Blobs(services.store, session, self.mask)
        self.usage = Usage()
        self.alerts: list[str] = []
        self.scratch: dict[Any, Any] = {}

        self.task: asyncio.Task[Result[Any]] | None = None
        self.loop = asyncio.get_running_loop()
        self.begun = asyncio.Event()
        self.started = False
        """Whether it got past all that can keep a run from starting."""
        self.in_grace = False
        """Whether its reader has left, and a tool is being given time to finish."""
        self.stopping: Stopped | None = None
        self.interruptible = False
        """Whether the task may be cancelled: not while it puts its log in order."""

        self.tools: dict[str, Contribution] = {}
        self.public_tools: Mapping[str, Tool] = {}
        """The same without their owners. Plugins look at it in every step."""
        self.tools_made_from: object = None
        """What the toolsets offered when `tools` was worked out."""
        self.instructions: dict[str, str] | None = None
        self.prefix = self.logged_prefix = Prefix()

        self.calls_made: Counter[str] = Counter()
        """How often plugins have made each call through `Run.call_tool`."""
        self.unmasked: dict[str, dict[str, Any]] = {}
        """The real arguments of the calls that the log holds with a mask. They are never stored."""
        self.masked_a_secret = False

        self.compaction_wanted = False
        """Whether a compaction was asked for while calls were open."""
        self.compaction_is_stuck = False
        """Whether the last compaction could not get under the threshold."""
        self.overflowed_at: int | None = None
        """The size that an overflow has shown to be too much, in our own count."""
        self._held_notices: list[Notice] | None = None

    def append(self, entry: E) -> E:
        """Log an entry, with secrets masked, and publish it."""
        logged = self.journal.append(entry)
        self.publish(logged)
        if logged is not entry and repr(logged).count(MASK) > repr(entry).count(MASK):
            self._note_masking()
        if self.masked_a_secret and not self.log.last(SecretMasked):
            self.journal.append(SecretMasked())
        return logged

    def mask(self, text: str) -> str:
        """Text for the model, with secrets masked. Safe in a thread."""
        masked = self.redactor.text(text)
        if masked is not text and masked.count(MASK) > text.count(MASK):
            self._note_masking()
        return masked

    def _note_masking(self) -> None:
        for run in self.lineage:  # A child's model may pass a mask on to its parent.
            run.masked_a_secret = True

    def show(self, event: Event) -> None:
        """Send an event to the front end alone, as it is. A stream's fragments take this short way."""
        event.session = self.session
        if self.channel:
            self.channel.send(event)
        for run in self.lineage:
            for follower in run.followers:
                follower.send(event)

    def publish(self, event: Event) -> None:
        """Send an event that holds no secret to the observers and the front end."""
        event.session = self.session
        for owner, observe in self.extensions.observers:
            try:
                observe(self.public, event)
            except Exception as error:
                self.alert(_failure(owner, error), error, observed=False)
        self.show(event)

    def alert(self, text: str, error: Exception | None = None, *, observed: bool = True) -> None:
        """Warn the user, once a run: in the stream, in the result, and through `logging`."""
        text = self.redactor.text(text)
        if text in self.alerts:  # A plugin that is broken fails again at every step.
            return
        self.report(logging.WARNING, text, error)
        for run in self.lineage:
            run.alerts.append(text)
        (self.publish if observed else self.show)(Alert(text))

    def report(self, level: int, text: str, error: BaseException | None, to: logging.Logger = logger) -> None:
        """Tell `logging`, with secrets masked in the traceback too."""
        if to.isEnabledFor(level):
            info = (type(error), error, error.__traceback__) if error else None
            record = to.makeRecord(to.name, level, __file__, 0, "Session %s: %s", (self.session, text), info)
            record.exc_text = self.redactor.text("".join(traceback.format_exception(error)).rstrip()) if error else None
            to.handle(record)

    def plugin_failed(self, owner: str, error: Exception) -> None:
        """Alert the user, and let the run go on. A `StoreError` is not the plugin's fault, and is raised again."""
        if isinstance(error, StoreError):
            raise error
        self.alert(_failure(owner, error), error)

    def stop(self, reason: str, detail: str = "", *, now: bool = False) -> None:
        """End the run and its children before the next call; with `now`, at once. Safe in a thread."""
        if not self.stopping or reason == "cancelled":
            self.stopping = Stopped(reason, detail)
        self.loop.call_soon_threadsafe(self._interrupt, self.stopping, now)

    def _interrupt(self, stop: Stopped, now: bool) -> None:
        self.journal.wake.set()
        for child in self.children:
            child.stop(stop.reason, stop.detail, now=now)
        if now and self.task and self.interruptible:
            self.interruptible = False
            self.task.cancel()

    def raise_if_stopping(self) -> None:
        """Act on a `stop`."""
        if self.stopping:
            raise Stop(self.stopping.reason, self.stopping.detail)

    async def checkpoint(self) -> None:
        """Wait until the front end has seen every event, so that what it did in answer takes effect here."""
        if self.channel:
            await self.channel.caught_up()
        self.raise_if_stopping()

    def notice(self, text: str, source: str = "harness") -> None:
        """Tell the model something, now or when the notices that are held are released."""
        if self._held_notices is None:
            self.append(Notice(text, source))
        else:
            self._held_notices.append(Notice(text, source))

    @contextmanager
    def holding_notices(self) -> Iterator[None]:
        """While a reply or a new view is being made, a notice must come after it."""
        self.release_notices(hold_more=True)
        try:
            yield
        finally:
            self.release_notices(hold_more=False)

    def release_notices(self, *, hold_more: bool) -> None:
        """Log the notices that were held."""
        held, self._held_notices = self._held_notices, [] if hold_more else None
        for notice in held or ():
            self.append(notice)

    def tokens(self, messages: Sequence[Message]) -> int:
        """The size of some messages, corrected by what the server has reported."""
        count = self.services.count_tokens
        ours = messages.tokens(count) if isinstance(messages, View) else sum(message_tokens(m, count) for m in messages)
        return round(ours * self.log.branch.scale)

    @property
    def context_tokens(self) -> int:
        """The size of the next request."""
        return self.tokens(self.log.branch.view) + round(self.prefix.tokens * self.log.branch.scale)


def _failure(owner: str, error: Exception) -> str:
    return f"Plugin {owner!r} failed, and the run goes on: {explain(error)}"
