"""The door to a model: a request goes in, and a stream of parts comes out."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from harness_core.data.entries import ToolSpec
from harness_core.data.errors import HarnessError
from harness_core.data.events import Event
from harness_core.data.messages import File, Message, Part, ToolCall, Usage, text_of
from harness_core.log.view import View

Failure = Literal[
    "auth", "quota", "not_found", "invalid", "refused", "overflow", "too_large",
    "rate_limit", "server", "connection", "stream", "empty",
]  # fmt: skip
"""The kinds of `ModelError`."""


class ModelError(HarnessError):
    """A request that failed. The kernel answers `overflow` by compacting; the rest are left to middleware."""

    def __init__(
        self, message: str, kind: Failure, *, retry_after: float | None = None, window: int | None = None
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        """The seconds that the server asked us to wait."""
        self.window = window
        """The context window, if an overflow error named it."""
        self.usage: Usage | None = None
        """What the failed request was billed for, if anything."""
        self.final = False
        """Whether the server said that another try would fail too."""
        self.tool: str | None = None
        """The tool whose definition the server refused."""
        self.remedy = ""
        """What the model does otherwise from now on, because of this error. The request can then be sent again."""

    @property
    def transient(self) -> bool:
        """Whether the same request may succeed if it is sent again."""
        return not self.final and self.kind in ("rate_limit", "server", "connection", "stream", "empty")


@dataclass(slots=True)
class ModelRequest:
    """All that a model is asked. Middleware passes a changed copy on with `dataclasses.replace`."""

    model: "Model"
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    """The same object from step to step until the tools change, so an adapter can cache by identity."""
    tool_choice: Literal["auto", "none"] = "auto"
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    max_output_tokens: int | None = None
    thinking: str | None = None
    """`off`, `on`, or an effort from `minimal` to `max`. None leaves it to the model."""
    hosted_search: bool = False
    """Whether to offer the vendor's own web search, where it has one."""
    extra_body: dict[str, Any] = field(default_factory=dict)
    purpose: str = "step"
    """`step` for the loop's own requests; for a side call, whatever its caller says."""
    output_schema: dict[str, Any] | None = None
    """The JSON schema of the final answer. `system` states it; an adapter may also have the vendor enforce it."""
    session: str = ""
    """The session that it is for, by which a vendor may route its cache."""
    hold_text: bool = False
    """Whether the front end gets the reply only once the middleware has passed it, and not as it streams."""

    @property
    def view(self) -> View:
        """The messages, with `View.fold` to encode each of them once."""
        return self.messages if isinstance(self.messages, View) else View(self.messages)


@dataclass(slots=True)
class Completion:
    """A whole reply: the last item of a model's stream."""

    parts: list[Part]
    finish: Literal["stop", "length", "refused"] = "stop"
    usage: Usage | None = None
    """None if the server sent none; the kernel then estimates it before middleware sees it."""
    model: str = ""
    vendor: str = ""
    """The kernel fills these two in."""
    output: Any = None
    """The parsed answer, for `Run.complete(output=...)`."""
    reasoning_left_out: list[tuple[int, int]] = field(default_factory=list)
    """Ranges of `Message.entry`, first and last, whose reasoning was in the request and was not sent to the vendor."""
    id: str = ""
    """The vendor's id of the response."""
    detail: str = ""
    """Why it ended, in the vendor's words, if that says more than `finish`."""

    @property
    def text(self) -> str:
        """Its text, without reasoning or calls."""
        return text_of(self.parts)

    @property
    def calls(self) -> list[ToolCall]:
        """The tool calls in it."""
        return [part for part in self.parts if isinstance(part, ToolCall)]


class Model(ABC):
    """One model at one endpoint. It serves many sessions at once."""

    name: str = "model"
    vendor: str = "custom"
    """Opaque fields go back only to a model with the same `vendor`."""
    base_url: str | None = None
    key_variable: str | None = None
    url_variable: str | None = None
    """The environment variables that its key and its URL came from."""

    @abstractmethod
    def stream(self, request: ModelRequest) -> AsyncGenerator[Event | Completion, None]:
        """Yield `TextDelta` and `ReasoningDelta` events, then one `Completion`; or raise `ModelError`."""

    def takes(self, file: File) -> bool:
        """Whether `stream` can be given this file as it is. Otherwise the kernel puts the file's text in its place."""
        return False

    async def context_window(self) -> int | None:
        """Asked at most once, and only when it matters: for a large prompt, or to choose the tools' forms."""
        return None

    async def served_names(self) -> list[str]:
        """The names of the models at its server, for a user to choose from. Empty if the server does not say."""
        return []

    async def aclose(self) -> None:
        """Close its connections. The harness calls this when it is left, for each model that it connected by name."""
        return None


@dataclass(frozen=True)
class ModelSpec:
    """A model as the user named it."""

    name: str
    vendor: str | None = None
    """The prefix of `vendor:model`."""
    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Discovered:
    """A model that could be used right now, and what says so."""

    model: str
    why: str


class ModelAdapter(ABC):
    """Turns a model's name into a `Model`. Return one from `harness_model_adapters`."""

    order: int = 0
    vendors: Collection[str] = ()
    """The prefixes that it answers to."""

    def claim(self, spec: ModelSpec) -> str | None:
        """The vendor that would serve a model named without a prefix, or None to pass."""
        return None

    async def discover(self) -> list[Discovered]:
        """Models implied by a key in the environment or a local server, best first. Import no SDK."""
        return []

    @abstractmethod
    async def connect(self, spec: ModelSpec) -> Model:
        """Import the SDK and make the model. Raise `UsageError` if a key or a URL is missing."""
