"""Entries: the events that are kept. A session is nothing but these, in order."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from harness_core.data.approval import Action, Decision, Pending
from harness_core.data.events import Event
from harness_core.data.messages import Content, Message, Part, Usage, text_of

HISTORY = "history"
"""The `source` of the messages that came with `history=`, other than the user's and the tools'."""
ENTRY_CLASSES: "dict[str, type[Entry]]" = {}
"""The class that reads each kind of entry."""


@dataclass
class Entry(Event):
    """Subclass this as a dataclass, in a module that is imported with your plugin.

    When its fields change in a way that old data does not fit, raise `version` and write `upgrade`.
    """

    version: ClassVar[int] = 1
    id: int = field(default=0, kw_only=True)
    parent: int = field(default=0, kw_only=True)
    time: float = field(default=0, kw_only=True)

    def __init_subclass__(cls) -> None:
        if "kind" not in vars(cls):
            return
        first = ENTRY_CLASSES.get(cls.kind, cls)
        # A class may be defined again: by a notebook's cell, or by a script that is also imported.
        same_module = first.__module__ == cls.__module__ or "__main__" in (first.__module__, cls.__module__)
        if first.__name__ != cls.__name__ or not same_module:
            raise TypeError(f"The entry kind {cls.kind!r} belongs to {first.__module__}.{first.__name__} already.")
        ENTRY_CLASSES[cls.kind] = cls

    @classmethod
    def upgrade(cls, version: int, data: dict[str, Any]) -> dict[str, Any]:
        """Turn the data that an older `version` wrote into today's."""
        return data


@dataclass
class UnknownEntry(Entry):
    """An entry of a plugin that is not loaded. It stays in the log untouched."""

    kind = "unknown"
    stored_kind: str
    data: dict[str, Any]


@dataclass
class Configured(Entry):
    """How the run was set up. Logged when it differs from the last time."""

    kind = "configured"
    model: str
    base_url: str | None
    key_variable: str | None
    workspace: str
    plugins: list[str]
    guards: list[str]
    settings: dict[str, Any]
    """Those given as variables, flags or arguments. Files are read again on resume."""
    has_workspace: bool = True
    """False if the agent was given none. `workspace` is then only the folder that its program ran in."""


@dataclass
class RunOptions(Entry):
    """What a run was given beside its prompt, which a resume keeps. Logged when it differs from the last time."""

    kind = "run_options"
    model: str = ""
    """The name of the model that was chosen for this run; empty for the harness's own."""
    model_is_object: bool = False
    output: str = ""
    """The name of its output type."""
    instructions: str = ""
    """Those that were given for this run."""
    needs: list[str] = field(default_factory=list)
    """What it had that cannot be logged, and that a resume must have again: `deps`, `instructions`, `api_key`."""


@dataclass
class Tagged(Entry):
    """One of the session's tags. Its value never changes."""

    kind = "tagged"
    key: str
    value: str


@dataclass
class SecretMasked(Entry):
    """From here on, a mask that the model has read may stand for a real secret."""

    kind = "secret_masked"


@dataclass
class ToolSpec:
    """A tool as the model is told of it."""

    name: str
    description: str
    parameters: dict[str, Any]
    owner: str = ""
    """The plugin that brings it; empty for a tool of the embedding program."""


@dataclass
class Briefed(Entry):
    """The system text, by who wrote each section, and the tools. Logged when either changes."""

    kind = "briefed"
    instructions: dict[str, str]
    tools: list[ToolSpec]


@dataclass
class Prompt(Entry):
    """A message from the user."""

    kind = "prompt"
    parts: list[Content]
    steering: bool = False
    """Whether it was sent during a run, rather than starting a turn."""

    @property
    def text(self) -> str:
        """Its text, without images."""
        return text_of(self.parts)


@dataclass
class Notice(Entry):
    """Something that the kernel or a plugin told the model."""

    kind = "notice"
    text: str
    source: str = "harness"
    topic: str = ""


@dataclass
class Again(Entry):
    """An evaluator's request for another iteration. Evaluators return it and the kernel logs it."""

    kind = "again"
    feedback: str
    counts: bool = True
    """Whether the iteration counts towards `max_iterations`."""
    source: str = ""

    def summary(self) -> str:
        return f"Not done yet ({self.source}): {self.feedback}"


@dataclass
class Reply(Entry):
    """A whole reply of the model: text, reasoning and calls."""

    kind = "reply"
    parts: list[Part]
    model: str = ""
    vendor: str = ""
    finish: str = "stop"
    reasoning_left_out: list[tuple[int, int]] = field(default_factory=list)
    """As in `Completion`: so that the request can be rebuilt as it was sent."""

    @property
    def imported(self) -> bool:
        """Whether it came with `history=`, and not from a model of this session."""
        return self.vendor == HISTORY

    @property
    def text(self) -> str:
        """Its text, without reasoning or calls."""
        return text_of(self.parts)


@dataclass
class UsageReported(Entry):
    """One request's usage. It is logged in the session that made it and in each of its ancestors."""

    kind = "usage"
    usage: Usage
    model: str = ""
    purpose: str = "step"
    spender: str = ""
    """The descendant that made the request, if this session did not."""
    estimate: int = 0
    """Our own count of a step's prompt. Its ratio to the reported count corrects later ones."""
    copied: bool = False
    """Whether it came with a fork, and so was spent by the original."""


@dataclass
class CallMade(Entry):
    """A call made by a plugin through `Run.call_tool`. The model does not see it."""

    kind = "call_made"
    call: str
    tool: str
    arguments: dict[str, Any]
    by: str = ""
    """The call whose tool made it, if one did."""


@dataclass
class ApprovalAsked(Entry):
    """A call waits for the user."""

    kind = "approval_asked"
    request: Pending


@dataclass
class ApprovalAnswered(Entry):
    """The user has decided on a call that waited."""

    kind = "approval_answered"
    request: Pending
    decision: Decision


@dataclass
class CallDeferred(Entry):
    """A call goes on waiting while the conversation goes on. The model is told so, and later how it ended."""

    kind = "call_deferred"
    call: str


@dataclass
class CallStarted(Entry):
    """A call is about to run. This is committed first, so that after a crash the call is not run again unless
    `repeatable`.
    """

    kind = "call_started"
    call: str
    tool: str
    action: Action
    repeatable: bool = False


Status = Literal["ok", "error", "denied", "not_run", "unknown"]


@dataclass
class CallFinished(Entry):
    """The one result of a call, whether it ran or not."""

    kind = "call_finished"
    call: str
    tool: str
    status: Status
    content: list[Content]
    details: dict[str, Any] = field(default_factory=dict)
    """For plugins and front ends, never the model: `diff`, `exit_code` and the like."""
    blob: str = ""
    """The whole text, if `content` had to be cut."""

    @property
    def text(self) -> str:
        """The text that the model sees."""
        return text_of(self.content)


@dataclass
class Compacted(Entry):
    """The view from here on. A number stands for the message of that entry, as it was in the last view."""

    kind = "compacted"
    messages: list[int | Message]
    tokens_before: int = 0
    tokens_after: int = 0
    source: str = ""

    def summary(self) -> str:
        return f"Context compacted from {self.tokens_before:,} to {self.tokens_after:,} tokens."


@dataclass
class Branched(Entry):
    """The first entry of a new branch: its parent is the point that the session went back to."""

    kind = "branched"


@dataclass
class ChildStarted(Entry):
    """This session has started a child session."""

    kind = "child_started"
    child: str
    name: str = ""
    call: str = ""
    """The call that started it, if one did."""


@dataclass
class Stopped(Entry):
    """A run has ended. `reason` becomes `Result.stop`."""

    kind = "stopped"
    reason: str
    detail: str = ""
