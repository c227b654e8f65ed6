"""The base classes of what hooks return. Override only the methods that you need.

Objects of one kind are used in rising `order`, then by their plugin's name.
"""

from abc import ABC, abstractmethod
from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from harness_core.approval import Verdict
from harness_core.entries import Again, Stopped
from harness_core.errors import UnknownSession
from harness_core.events import Event
from harness_core.log import Log
from harness_core.messages import Message
from harness_core.model import Completion, ModelRequest
from harness_core.storage.store import Store
from harness_core.tools import Call, Pause, ToolResult

if TYPE_CHECKING:
    from harness_core.harness import Harness
    from harness_core.run import Run


class ContextProvider:
    order: int = 0

    async def instructions(self, run: "Run") -> str | None:
        """A section of the system text, asked for once a run. Put nothing in it that changes."""
        return None

    async def notices(self, run: "Run") -> str | Mapping[str, str] | None:
        """The present state in words, or several by topic. Asked for before each step, so be quick.

        The kernel tells the model only when the text has changed, or compaction has removed it.
        """
        return None


class CompactionStrategy(ABC):
    order: int = 0

    @abstractmethod
    async def compact(self, run: "Run", messages: Sequence[Message], target: int) -> Sequence[Message] | None:
        """Fewer or shorter messages, aiming at `run.tokens(result) <= target`; or None to pass.

        A result that is no smaller, or that parts a call from its result, is discarded.
        """


class ApprovalPolicy(ABC):
    order: int = 0

    @abstractmethod
    async def judge(self, run: "Run", call: Call) -> Verdict | None:
        """A verdict on `call.action`, or None. It may be asked more than once, and raising denies.

        A child's call is also judged with each ancestor as `run`, so their state is its ceiling.
        """

    def offer(self, run: "Run", call: Call) -> str | None:
        """What this policy would grant if the user answered for the session or for always."""
        return None


class LoopEvaluator(ABC):
    order: int = 0

    @abstractmethod
    async def evaluate(self, run: "Run", answer: str) -> Again | None:
        """None if the work is done. Children's runs are evaluated too: see `run.parent`."""


class Middleware:
    """The lowest `order` is outermost. A method that is not overridden costs nothing."""

    order: int = 0

    async def run(self, run: "Run", call_next: Callable[[], Awaitable[Stopped]]) -> Stopped:
        """Around a whole run. `call_next` returns how it ended, also after an error or a cancel."""
        return await call_next()

    async def model(
        self, run: "Run", request: ModelRequest, call_next: Callable[[ModelRequest], Awaitable[Completion]]
    ) -> Completion:
        """Around each model call, side calls too. `call_next` may be called again.

        What it raises, a cancel too, has a `usage` if the attempt has cost anything.
        """
        return await call_next(request)

    async def tool(
        self, run: "Run", call: Call, call_next: Callable[[], Awaitable[ToolResult | Pause]]
    ) -> ToolResult | Pause:
        """Around an approved call whose start is logged. Only a repeatable call can be entered twice."""
        return await call_next()

    def observe(self, run: "Run", event: Event) -> None:
        """Sees the run's own events, but for text, reasoning and live output. Raising only alerts the user."""


class StoreOpener(ABC):
    order: int = 0
    schemes: Collection[str]

    @abstractmethod
    async def open(self, url: str) -> Store: ...


@dataclass
class Command:
    """A subcommand of `harness`. The one named "" runs when none is given."""

    name: str
    help: str
    run: Callable[[Namespace], int | Awaitable[int]]
    """Returns the exit status. `args.settings` is for `Harness(settings=...)`; `args.plugins` is loaded."""
    configure: Callable[[ArgumentParser], object] | None = None
    agent_flags: bool = False
    """Whether it takes every flag that a setting declares, and not only the general ones."""


@dataclass
class SlashContext:
    harness: "Harness"
    session: str
    """It may not be in the store yet."""
    name: str
    argument: str = ""

    async def log(self) -> Log:
        """The session's log, which is empty before its first prompt."""
        try:
            return await self.harness.live_log(self.session)
        except UnknownSession:
            return Log(self.session)


@dataclass
class SlashReply:
    text: str = ""
    """Shown to the user."""
    prompt: str = ""
    """Sent to the model as the user's next prompt."""


@dataclass
class SlashCommand:
    name: str
    help: str
    run: Callable[[SlashContext], Awaitable[SlashReply]]
    names: Callable[[], Mapping[str, str]] | None = None
    """More names that it answers to, with their help, where finding them takes work."""
