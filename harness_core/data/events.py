"""Events: what a run tells its front end. Those in this file pass by; those in `entries` are also logged."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar, Generic

from pydantic import TypeAdapter
from typing_extensions import TypeVar

from harness_core.data.approval import Pending
from harness_core.data.messages import Usage
from harness_core.data.text import shorten

OutputT = TypeVar("OutputT", covariant=True, default=object)

adapter_for: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)
"""Built on first use, so that importing a class costs no schema."""


@dataclass
class Event:
    """Subclass this as a dataclass, with a `kind` that starts with your plugin's name."""

    kind: ClassVar[str]
    session: str = field(default="", kw_only=True)
    """The session that it happened in. In a parent's stream, a child's events keep the child's id."""

    def summary(self) -> str | None:
        """Plain text for a front end that does not know this kind, or None to show nothing."""
        return None

    def to_dict(self) -> dict[str, Any]:
        """The event as data that can be written as JSON, with its `kind`."""
        return {"kind": self.kind, **adapter_for(type(self)).dump_python(self, mode="json")}


@dataclass
class TextDelta(Event):
    """The next piece of the reply that is streaming."""

    kind = "text"
    text: str


@dataclass
class ReasoningDelta(Event):
    """The next piece of the model's reasoning."""

    kind = "reasoning"
    text: str


@dataclass
class TextWithdrawn(Event):
    """The reply that was streaming is void: discard its text and reasoning."""

    kind = "text_withdrawn"


@dataclass
class CallRequested(Event):
    """The model has asked for a call, which is yet to be judged."""

    kind = "call_requested"
    call: str
    tool: str
    arguments: dict[str, Any]


@dataclass
class CallOutput(Event):
    """Live output of a running tool."""

    kind = "call_output"
    call: str
    text: str


@dataclass
class CompactionStarted(Event):
    """The view, now of this many tokens, is being made smaller. That may take a model call."""

    kind = "compaction_started"
    tokens: int


@dataclass
class Alert(Event):
    """Something that the user should know, which does not stop the run."""

    kind = "alert"
    text: str

    def summary(self) -> str:
        return self.text


@dataclass
class CallNote:
    """A call that was denied, or whose outcome is unknown."""

    id: str
    tool: str
    arguments: dict[str, Any]
    reason: str = ""
    """Why it was denied."""


@dataclass(repr=False)
class Result(Generic[OutputT]):
    """How a run ended. Only `stop == "done"` is success, and any other stop can be resumed."""

    session: str
    stop: str
    text: str = ""
    detail: str = ""
    """Why it stopped, in words: for `error`, the error's message."""
    usage: Usage = field(default_factory=Usage)
    """What this run and its children used."""
    session_usage: Usage = field(default_factory=Usage)
    pending: list[Pending] = field(default_factory=list)
    denied: list[CallNote] = field(default_factory=list)
    unknown: list[CallNote] = field(default_factory=list)
    output: OutputT | None = None
    """The answer as the type given in `output=`. It is None unless `stop` is "done"."""
    alerts: list[str] = field(default_factory=list)
    """The warnings of this run and its children, such as a plugin that failed."""

    def __repr__(self) -> str:
        shown = {"stop": self.stop, "text": shorten(self.text), "detail": shorten(self.detail), "session": self.session}
        counts = {name: len(getattr(self, name)) for name in ("pending", "denied", "unknown", "alerts")}
        fields = [f"{name}={text!r}" for name, text in shown.items() if text]
        fields += [f"{name}=<{count}>" for name, count in counts.items() if count]
        return f"Result({', '.join(fields)}, tokens={self.usage.total_tokens})"


@dataclass
class RunFinished(Event):
    """The last event of every run. The session is free again when it arrives."""

    kind = "run_finished"
    result: Result[Any]
