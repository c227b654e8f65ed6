"""Lets a specialist take over the conversation: `Harness(plugins=[Handoffs(Specialist(...))])`."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness_core import (
    ContextProvider,
    Entry,
    InstructionsFunction,
    Model,
    Reply,
    Role,
    Run,
    Tool,
    ToolError,
    ToolLike,
    Toolset,
    UsageError,
    hookimpl,
    suggest,
    tool,
)

__all__ = ["HandedOff", "Handoffs", "Specialist"]

ALWAYS_OFFERED = ("hand_back", "recall")
"""A specialist must be able to end its turn, and to read what compaction has taken out of view."""


@dataclass(frozen=True)
class Specialist:
    """An agent that can be handed the conversation."""

    name: str
    description: str
    """When to hand over to it, for the main agent to read."""
    instructions: str | InstructionsFunction = ""
    """In place of the harness's. Those given to `run` still hold."""
    tools: Sequence[str | ToolLike] = ()
    """Its own tools, and names of the harness's. It has no others."""
    model: str | Model | None = None


@dataclass
class HandedOff(Entry):
    """The conversation has passed to a specialist, or with an empty name, back to the main agent."""

    kind = "handoff.handed_off"
    to: str

    def summary(self) -> str:
        return f"Handed over to {self.to}." if self.to else "Handed back."


class Handoffs(ContextProvider, Toolset):
    """The plugin. Who has the conversation is read from the log, so it lasts across turns and crashes."""

    name = "handoff"
    guard = True  # Without it, the main agent would carry on a specialist's work with other tools.

    def __init__(self, *specialists: Specialist) -> None:
        self._roles = {s.name: Role(s.name, s.instructions, [*s.tools, *ALWAYS_OFFERED], s.model) for s in specialists}
        if len(self._roles) < len(specialists) or "" in self._roles:
            raise UsageError("Each specialist needs a name of its own.")
        roster = "".join(f"\n- {s.name}: {s.description}" for s in specialists)
        about = f"Hand the conversation to a specialist, who sees all of it and answers the user from here on.{roster}"
        self._hand_off = tool(
            self._to_specialist, name="hand_off", description=about, effect="session", idempotent=True
        )
        self._hand_back = tool(hand_back, effect="session", idempotent=True)

    @hookimpl
    def harness_context_providers(self) -> list[ContextProvider]:
        """It says who takes each step."""
        return [self]

    @hookimpl
    def harness_tools(self) -> list[Toolset]:
        """It offers `hand_off` or `hand_back`."""
        return [self]

    async def role(self, run: Run) -> Role | None:
        name = _in_charge(run)
        if name and name not in self._roles:
            raise UsageError(f"Session {run.session!r} is with the specialist {name!r}, who is not in `Handoffs`.")
        return self._roles.get(name)

    async def tools(self, run: Run) -> list[Tool]:
        if run.parent or not self._roles:
            return []
        return [self._hand_back if _in_charge(run) else self._hand_off]

    async def _to_specialist(self, to: str, run: Run) -> str:
        if to not in self._roles:
            raise ToolError(
                f"There is no specialist {to!r}.{suggest(to, self._roles)} They are: {', '.join(self._roles)}."
            )
        _hand_over(run, to)
        return f"You are now the specialist {to!r}. Help the user, and call hand_back for what is not your field."


async def hand_back(run: Run) -> str:
    """Give the conversation back to the main agent, when your part is done or the user needs something else."""
    _hand_over(run, "")
    return "You are the main agent again. Carry on with the user."


def _hand_over(run: Run, to: str) -> None:
    # A call that outlives its reply would be run by the next agent, who may not have its tool.
    keeps_pending = run.harness.config.core.keep_pending
    if any(call.deferred or (call.waiting and keeps_pending) for call in run.log.branch.open_calls):
        raise ToolError("A call of yours is still waiting for approval, so the conversation stays with you until then.")
    run.append(HandedOff(to))


def _in_charge(run: Run) -> str:
    """The specialist's name, or "". The calls of a reply are all settled by the agent that made them."""
    reply = run.last(Reply) if run.log.branch.batch else None
    return next((e.to for e in reversed(run.entries(HandedOff)) if not reply or e.id < reply.id), "")
