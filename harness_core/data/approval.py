"""The vocabulary of approval: what a call would do, what policies say of it, and what the user answers."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from harness_core.data.errors import UsageError
from harness_core.data.frozen import READ_ONLY, frozen

Effect = Literal["read", "session", "write", "network", "execute"]
"""What a call does: only read, change the session, write files, send over the network, or anything."""
VerdictKind = Literal["deny", "confirm", "grant", "ask", "allow"]
STRONGEST_FIRST: tuple[VerdictKind, ...] = ("deny", "confirm", "grant", "ask", "allow")


@dataclass
class Action:
    """A tool's description of one call. Policies and front ends read this, never the tool's name."""

    effect: Effect = "execute"
    paths: list[str] = field(default_factory=list)
    """Absolute, with symlinks resolved."""
    command: str = ""
    directory: str = ""
    """Where the command would start."""
    url: str = ""
    sandboxed: bool = False
    preview: str = ""
    """What to show the user who is asked: a diff, a plan, a request."""
    approval: bool | None = None
    """Whether this call asks when no policy has a verdict. None leaves it to the tool's `approval`."""
    remote: bool = False
    """Whether it talks to another machine, where neither `effect` nor `url` says so, as in a search."""
    variables: dict[str, str] = field(default_factory=dict)
    """What earlier commands have changed in the command's environment. A value that might be secret is left empty."""
    input_to: str = ""
    """If `command` is typed into a program that is running: the command that started that program."""
    language: str = ""
    """That of `command`, such as "powershell", if it is not the POSIX shell's."""

    @property
    def uses_network(self) -> bool:
        """Also to only read: that too sends words out, and brings a stranger's in."""
        return self.effect == "network" or self.remote or bool(self.url)


@dataclass(frozen=True)
class Verdict:
    """A policy's judgement of one call, with the reason that the user or the model is shown."""

    kind: VerdictKind
    reason: str = ""
    exact: bool = False
    """A grant for exactly these arguments lifts a `confirm`, unless that is exact too: about this very call."""
    advice: str = ""
    """For a denial of what is probably a mistake: what to do instead. Without it, the model is told to give up."""


def strongest(verdicts: Iterable[Verdict]) -> Verdict | None:
    """The verdict that holds, of those that the policies gave; None if they gave none."""
    ranked = sorted(verdicts, key=lambda verdict: STRONGEST_FIRST.index(verdict.kind))
    if not ranked:
        return None
    if ranked[0].kind == "confirm":
        return next((v for v in ranked if v.exact and v.kind in ("confirm", "grant")), ranked[0])
    return ranked[0]


@dataclass
class Pending:
    """A call that waits for the user: for approval (`ask`, `confirm`), or for an answer (`question`)."""

    id: str
    kind: Literal["ask", "confirm", "question"]
    session: str
    tool: str
    arguments: dict[str, Any]
    """Read-only. To change them, use `Decision.arguments`."""
    action: Action = field(default_factory=Action)
    reason: str = ""
    """Why it asks; for a question, the question."""
    choices: list[str] = field(default_factory=list)
    offer: str = ""
    """What an answer for the session or for always would grant. Empty if no plugin would remember one."""
    similar_offer: str = ""
    """What it would grant with `similar`, such as `npm run ...`. Empty if there is no such grant."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "arguments", frozen(self.arguments))

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "arguments" and name in vars(self):
            raise TypeError(READ_ONLY)
        object.__setattr__(self, name, value)


@dataclass(frozen=True)
class Decision:
    """The user's answer to a `Pending` request. With a `scope`, an approval also covers later calls."""

    approved: bool
    text: str = ""
    """The reason for a denial, a note on an approval, or the answer to a question. The model sees it."""
    scope: Literal["once", "session", "always"] = "once"
    similar: bool = False
    """With a `scope`: grant what `Pending.similar_offer` says, in place of `Pending.offer`."""
    arguments: dict[str, Any] | None = None
    """With an approval: the arguments to change. The call is then validated and judged again."""
    by: str = ""
    """Who decided, for the log. The model is not told."""

    def __post_init__(self) -> None:
        if self.arguments and self.scope != "once":
            raise UsageError(
                "A decision that changes a call's arguments holds for that call alone, so it has no scope."
            )


Answer = Decision | bool | str | None
Approver = Callable[[Pending], Answer | Awaitable[Answer]]
"""Returns True or False, a `Decision`, a string that answers a question, or None to leave it pending."""


def as_decision(answer: Answer, pending: Pending) -> Decision | None:
    """The decision that an answer amounts to. A bare yes answers no question, and text approves no call."""
    if isinstance(answer, str):
        return Decision(pending.kind == "question", answer)
    decision = Decision(answer) if isinstance(answer, bool) else answer
    if decision and pending.kind == "question" and decision.approved and not decision.text:
        return None
    return decision
