"""The base classes of what hooks return. Override only the methods that you need.

Objects of one kind are used in rising `order`, then by their plugin's name.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Any

from harness_core.contracts.functions import ToolLike
from harness_core.contracts.models import Completion, Model, ModelRequest
from harness_core.contracts.store import Store
from harness_core.contracts.tools import Call, Pause, ToolResult
from harness_core.data.approval import Verdict
from harness_core.data.entries import Again, Stopped
from harness_core.data.events import Event
from harness_core.data.messages import Content, Message

if TYPE_CHECKING:
    from harness_core.api.run import Run


InstructionsFunction = Callable[["Run[Any]"], str | Awaitable[str]]
"""Gives the instructions for a run, for example from `run.deps` or `run.tags`."""


@dataclass(frozen=True, eq=False)
class Role:
    """An agent that takes a run's steps in place of the harness's own. Policies and budgets stay as they are."""

    name: str
    instructions: str | InstructionsFunction = ""
    tools: Sequence[str | ToolLike] | None = None
    """Names of the run's tools, or new tools. By default it has all of the run's."""
    model: str | Model | None = None
    """By default, the run's."""


class Order(IntEnum):
    """The `order` of the standard plugins' middleware, outermost first. Place yours as in `Order.RETRY - 1`."""

    REWIND = -1_000_000
    """Outside all others, so that what they do to a file, such as formatting it, is recorded."""
    TRACING = -200
    MODES = -100
    AGENTS = -50
    GUARDRAILS = -25
    DEFAULT = 0
    TIME_LIMIT = 90
    STALL = 100
    RETRY = 200
    BUDGET = 300


class ContextProvider:
    """Tells the model things beside the conversation. Return one from `harness_context_providers`."""

    order: int = 0

    async def instructions(self, run: "Run") -> str | None:
        """A section of the system text, asked for once a run. Put nothing in it that changes.

        If it raises, nothing is sent, and the run ends as an error that can be resumed.
        """
        return None

    async def notices(self, run: "Run") -> str | Mapping[str, str] | None:
        """The present state in words, or several by topic. Asked for before each step, so be quick.

        The kernel tells the model only when the text has changed, or compaction has removed it. Raising only alerts the
        user.
        """
        return None

    async def role(self, run: "Run") -> Role | None:
        """Who takes the next step, if not the run's own agent. Asked before each step, so return objects that you keep.

        The first provider to name one decides. If it raises, the run ends as an error that can be resumed.
        """
        return None


class CompactionStrategy(ABC):
    """Makes the view smaller when it nears the context window. Return one from `harness_compaction_strategies`."""

    order: int = 0

    @abstractmethod
    async def compact(self, run: "Run", messages: Sequence[Message], target: int) -> Sequence[Message] | None:
        """Fewer or shorter messages, aiming at `run.tokens(result) <= target`; or None to pass.

        A result that is no smaller, or that parts a call from its result, is discarded.
        """


class ApprovalPolicy(ABC):
    """Decides whether calls run, ask or are denied. Return one from `harness_approval_policies`."""

    order: int = 0

    @abstractmethod
    async def judge(self, run: "Run", call: Call) -> Verdict | None:
        """A verdict on `call.action`, or None. It may be asked more than once, and raising denies.

        A child's call is also judged with each ancestor as `run`, so their state is its ceiling.
        """

    def offer(self, run: "Run", call: Call) -> str | None:
        """What this policy would grant if the user answered for the session or for always."""
        return None

    def offer_similar(self, run: "Run", call: Call) -> str | None:
        """The wider grant that such an answer would make with `similar=True`, in words that say all that it covers."""
        return None


class LoopEvaluator(ABC):
    """Decides whether the model's answer ends the run. Return one from `harness_loop_evaluators`."""

    order: int = 0

    @abstractmethod
    async def evaluate(self, run: "Run", answer: str) -> Again | None:
        """Asked each time the model answers. Return None if the work is done, or an `Again` that says what is left.

        It may call tools and models through `run`. Children's runs are evaluated too: see `run.parent`.
        """


class Middleware:
    """Wraps runs, model calls and tool calls. Return one from `harness_middleware`.

    The lowest `order` is outermost: see `Order`. A method that is not overridden costs nothing.
    """

    order: int = 0

    async def prompt(self, run: "Run", parts: list[Content]) -> list[Content]:
        """Before a prompt or steering is logged, titled or sent: return it, or what should take its place.

        To refuse it, raise `Stop("blocked", why)`. It is then kept nowhere.
        """
        return parts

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
    """Opens the stores whose URLs have one of its `schemes`. Return one from `harness_session_stores`."""

    order: int = 0
    schemes: Collection[str]

    @abstractmethod
    async def open(self, url: str) -> Store:
        """Connect to the store. Called when a harness is entered; the harness also closes it."""
