"""The ways to answer a request, and an approver that puts requests to a person."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from harness_core.data.approval import Decision, Pending

Ask = Callable[[Pending], Awaitable[Decision | None]]
"""Puts one request to the user."""


class Option(NamedTuple):
    """One way to answer a request."""

    word: str
    """Typing this, or its first letter, chooses the option. A question's choices have only their numbers."""
    label: str
    decision: Decision


def options(request: Pending) -> list[Option]:
    """The choices to offer for a request, in order."""
    if request.kind == "question":
        return [Option("", choice, Decision(True, choice)) for choice in request.choices]
    standing = [
        Option("session", "Yes, for this session", Decision(True, scope="session")),
        Option("always", "Yes, always", Decision(True, scope="always")),
    ]
    kind = "commands" if request.action.command else "calls"
    similar = [
        Option("like", f"Yes, and similar {kind} for this session", Decision(True, scope="session", similar=True)),
        Option("keep", f"Yes, and similar {kind} always", Decision(True, scope="always", similar=True)),
    ]
    return [
        Option("yes", "Yes, once" if request.offer else "Yes", Decision(True)),
        *(standing if request.offer else ()),
        *(similar if request.similar_offer else ()),
        Option("no", "No, or type the reason", Decision(False)),
    ]


def read_answer(request: Pending, line: str, offered: Sequence[Option] = ()) -> Decision | None:
    """What a typed line decides, or None if it is not an answer. `offered` takes the place of the usual options."""
    line = line.strip()
    for number, option in enumerate(offered or options(request), 1):
        if line and line not in request.choices and line.lower() in (str(number), option.word, option.word[:1]):
            return option.decision
    if request.kind == "question":
        return Decision(True, line) if line else None
    word, _, reason = line.partition(" ")
    return Decision(False, reason.strip()) if word.lower().rstrip(",:.") in ("n", "no") else None


class Asker:
    """The approver. What the flags do not answer goes to `ask`, one request at a time."""

    def __init__(self, ask: Ask | None, *, yes: bool = False, yes_to_all: bool = False) -> None:
        self._ask = ask
        self._approved_kinds = ("ask", "confirm") if yes_to_all else ("ask",) if yes else ()
        self.approves_unasked = yes or yes_to_all
        """Whether ordinary calls run without a question. Any approver can tell plugins so, by this attribute."""
        self._one_at_a_time = asyncio.Lock()

    async def __call__(self, request: Pending) -> Decision | None:
        if request.kind in self._approved_kinds:
            return Decision(True)
        if not self._ask:
            return None
        async with self._one_at_a_time:
            return await self._ask(request)
