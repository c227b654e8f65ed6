"""The kernel's side of a `Run`: the working state that plugins do not see."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from harness_core.engine.channel import Channel
from harness_core.engine.context import Briefing
from harness_core.engine.fitting import Fitter
from harness_core.engine.journal import Journal
from harness_core.entries import Notice, Stopped
from harness_core.errors import Stop, StoreError, explain
from harness_core.events import Alert, Event, Result
from harness_core.tools import Tool, Toolset

if TYPE_CHECKING:
    from harness_core.run import Run


class InnerRun:
    def __init__(self, run: "Run", channel: Channel | None) -> None:
        self._run = run
        self.channel = channel
        self.journal = Journal(run.harness.redactor)
        self.fitter = Fitter(run)
        self.assembly = run.harness.inner.assemble()
        self.tools = self.assembly.tools + run.agent.tools
        self.toolsets = [owned for owned in self.tools if isinstance(owned.item, Toolset)]
        self.offers: list[list[Tool]] | None = None
        """What each toolset had when the briefing was made."""
        self.briefing = self.logged_briefing = Briefing()
        self.task: asyncio.Task[Result] | None = None
        self.begun = asyncio.Event()
        self.interruptible = False
        """Whether the task may be cancelled: not while it puts its log in order."""
        self.made: Counter[str] = Counter()
        """How often plugins have made each call through `Run.call_tool`."""
        self.output: Any = None
        self._held_notices: list[Notice] | None = None

    def show(self, event: Event) -> None:
        """For a stream's fragments: no masking and no observers, so it costs next to nothing."""
        event.session = self._run.session
        if self.channel:
            self.channel.send(event)

    def publish(self, event: Event) -> None:
        event.session = self._run.session
        for owner, observe in self.assembly.observers:
            try:
                observe(self._run, event)
            except Exception as error:
                self.show(self.isolating(owner).alert(error))
        self.show(event)

    def isolating(self, owner: str) -> "Isolation":
        return Isolation(self._run, owner)

    def interrupt(self, stop: Stopped, now: bool) -> None:
        self.journal.has_mail.set()  # Which wakes a wait for approval.
        for child in self._run.children:
            child.stop(stop.reason, stop.detail, now=now)
        if now and self.task and self.interruptible:
            self.interruptible = False
            self.task.cancel()

    def raise_if_stopping(self) -> None:
        if stopping := self._run.stopping:
            raise Stop(stopping.reason, stopping.detail)

    async def caught_up(self) -> None:
        """A point between steps: the front end has seen all, and what it did in answer takes effect."""
        if self.channel:
            await self.channel.caught_up()
        self.raise_if_stopping()

    def add_notice(self, notice: Notice) -> None:
        if self._held_notices is None:
            self._run.append(notice)
        else:
            self._held_notices.append(notice)

    @contextmanager
    def holding_notices(self) -> Iterator[None]:
        """While a reply or a new view is being made, a notice must come after it."""
        self.release_notices(hold_more=True)
        try:
            yield
        finally:
            self.release_notices(hold_more=False)

    def release_notices(self, *, hold_more: bool) -> None:
        held, self._held_notices = self._held_notices, [] if hold_more else None
        for notice in held or ():
            self._run.append(notice)


class Isolation(NamedTuple):
    """A plugin's failure in this block alerts the user, and the run goes on."""

    run: "Run"
    owner: str

    def alert(self, error: Exception) -> Alert:
        text = f"Plugin {self.owner!r} failed, and the run goes on: {explain(error)}"
        return Alert(self.run.harness.redactor.text(text))

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception) or isinstance(error, StoreError):
            return False
        self.run.emit(self.alert(error))
        return True
