"""Tools: what one is, what it is given, and what it may return."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from harness_core.data.approval import Action, Effect
from harness_core.data.events import CallOutput
from harness_core.data.messages import Content, File, Image, Text

if TYPE_CHECKING:
    from harness_core.api.run import Run


@dataclass
class Pause:
    """Returned by a tool that needs an answer from the user. It is entered again with `call.answer` set."""

    question: str
    choices: list[str] = field(default_factory=list)


@dataclass
class ToolResult:
    """What a tool returns when text or JSON alone will not do."""

    content: Any
    """Text, an `Image`, a `File`, a list of those, or anything that can be written as JSON."""
    is_error: bool = False
    details: dict[str, Any] = field(default_factory=dict)
    """JSON data for plugins and front ends. The model does not see it."""
    unknown: bool = False
    """Whether the side effect may or may not have happened, as when a server dies mid-call."""
    full_text: str = ""
    """If the tool has cut `content` itself: the whole text, which is stored with the session."""

    @property
    def is_json(self) -> bool:
        """Whether the content is data that is written as JSON, rather than text or attachments."""
        items = self.content if isinstance(self.content, list | tuple) else [self.content]
        has_parts = any(isinstance(item, Text | Image | File) for item in items)
        return not has_parts and not isinstance(self.content, str | bytes | None)

    def parts(self) -> list[Content]:
        """The content as the text, images and files that the model gets."""
        items = self.content if isinstance(self.content, list | tuple) else [self.content]
        if not any(isinstance(item, Text | Image | File) for item in items):
            items = [self.content]
        return [item if isinstance(item, Text | Image | File) else Text(_as_text(item)) for item in items]


def _as_text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    try:
        return to_json(value, fallback=str).decode()
    except ValueError:  # Text that is not Unicode, or a cycle. The tool did run, so say what it gave.
        return repr(value)


class Injected:
    """A base of `Call` and `Run`. A tool's parameter of such a type is filled in by the kernel, not by the model."""


@dataclass
class Call(Injected):
    """One call, as its tool, the policies and the middleware see it. A function gets it by annotation."""

    id: str
    """Unique, and the same after a crash: fit to be an idempotency key."""
    tool: "Tool"
    arguments: dict[str, Any]
    run: "Run"
    answers: Sequence[str] = ()
    """What the user has answered to this call's `Pause`s, oldest first."""
    owner: str = ""
    """The plugin that brings the tool; empty for a tool of the embedding program."""
    action: Action = field(default_factory=Action)
    parsed: Any = None
    """What `Tool.parse` made of the arguments."""
    made: Counter[str] = field(default_factory=Counter, repr=False)
    """How often it has made each call through `Run.call_tool`."""
    shows_output: bool = True
    """Middleware that checks results clears this, so that no live output gets past it."""

    @property
    def answer(self) -> str | None:
        """The latest answer to a `Pause`; None when the tool is entered for the first time."""
        return self.answers[-1] if self.answers else None

    @property
    def repeatable(self) -> bool:
        """Whether running it twice would do no harm."""
        return self.action.effect == "read" or self.tool.idempotent

    def output(self, text: str) -> None:
        """Show live output to the user. Safe to call from a thread."""
        if self.shows_output:
            self.run.emit(CallOutput(self.id, text))


class Tool(ABC):
    """Subclass this where the schema is data, as for a remote tool. Otherwise write a function."""

    name: str
    description: str = ""
    effect: Effect = "execute"
    approval: bool = False
    """Whether a call asks when no policy has a verdict."""
    idempotent: bool = False
    """Whether a call that was cut off by a crash may be run again."""
    timeout: float | None = None
    """Seconds. None is the `tool_timeout` setting, and `math.inf` is no limit."""
    replaces: bool = False
    """Whether it takes the place of another tool with its name. Otherwise two tools with one name are an error."""
    short_form: tuple[str, Collection[str]] | None = None
    """For a small window: a shorter description, and the only arguments to tell of, with `?` after an optional one."""
    aliases: Collection[str] = ()
    """Other names that a model may call it by, in any letter case. The model is not told of them."""
    argument_aliases: Mapping[str, str | None] = {}
    """Other names for its arguments, each with the real one, or with None for an argument to drop."""

    @property
    @abstractmethod
    def parameters(self) -> dict[str, Any]:
        """The JSON schema of its arguments."""

    def normalize(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments in this tool's own terms, given the `name` that the model used. The log holds only these."""
        normal = dict(arguments)
        for alias, real in self.argument_aliases.items():
            if alias in normal and real not in normal:
                value = normal.pop(alias)
                if real:
                    normal[real] = value
        return normal

    async def resolve(self, run: "Run", arguments: dict[str, Any]) -> "tuple[Tool, dict[str, Any]]":
        """The call that this one stands for. In a tool that calls others by name, it lets policies see the real one."""
        return self, arguments

    def parse(self, arguments: dict[str, Any]) -> Any:
        """Check the arguments, before any policy sees them. Raise `ToolError` to say what to fix."""
        return arguments

    def stands_in_for(self, call: Call) -> Collection[str]:
        """Other tools whose work this call does. A user's rule that restricts one of them by name holds for it too."""
        return ()

    async def describe(self, call: Call) -> Action:
        """Say what the call would do, and do none of it. Raise `ToolError` if it cannot work."""
        return Action(self.effect)

    @abstractmethod
    async def execute(self, call: Call) -> object:
        """Return a `ToolResult`, its content alone, or a `Pause`."""


class Toolset(ABC):
    """Tools that depend on the run, or that change."""

    order: int = 0

    @abstractmethod
    async def tools(self, run: "Run") -> "Sequence[Tool]":
        """Called before each step, so return objects that you keep. A change costs the vendor's cache."""

    async def hides(self, run: "Run") -> Collection[str]:
        """The names of other tools to leave out of the run. Called before each step."""
        return ()
