"""Checks on prompts, answers and tool results, as plain functions: `Harness(plugins=[Guardrails(input=[check])])`."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from harness_core import (
    Call,
    Completion,
    Content,
    File,
    Middleware,
    ModelRequest,
    Order,
    Part,
    Pause,
    Reasoning,
    Run,
    Stop,
    Text,
    ToolResult,
    UsageError,
    awaited,
    hookimpl,
    in_thread,
)

__all__ = ["Blocked", "Check", "Guardrails"]

Outcome = str | bool | None
Check = Callable[[str], Outcome | Awaitable[Outcome]] | Callable[[str, Run[Any]], Outcome | Awaitable[Outcome]]
"""Gets the text, and the run if it has a second parameter. It returns True or None to let the text through, or other
text to take its place. To block, it returns False or raises `Blocked`."""


class Blocked(Exception):
    """Raised by a check. The message says why, and is logged, so it must not quote what was blocked."""


@dataclass(kw_only=True)
class Guardrails(Middleware):
    """Runs each list of checks in order. One that fails with another exception lets nothing through."""

    input: Sequence[Check] = ()
    """On the user's prompts and steering, before they are logged, titled or sent."""
    output: Sequence[Check] = ()
    """On the model's text, before it is streamed or logged."""
    tool_result: Sequence[Check] = ()
    """On what a tool returns, before it is logged or the model sees it."""

    name = "guardrails"
    guard = True
    order = Order.GUARDRAILS

    @hookimpl
    def harness_middleware(self) -> list[Middleware]:
        """The plugin is its own middleware."""
        return [self]

    async def prompt(self, run: Run, parts: list[Content]) -> list[Content]:
        if run.parent or not self.input:  # A child's prompt is not the user's.
            return parts
        try:
            return await _checked_parts(self.input, parts, run)
        except Blocked as blocked:
            raise Stop("blocked", str(blocked)) from None

    async def model(
        self, run: Run, request: ModelRequest, call_next: Callable[[ModelRequest], Awaitable[Completion]]
    ) -> Completion:
        if not self.output or request.purpose != "step":
            return await call_next(request)
        completion = await call_next(replace(request, hold_text=True))
        if not completion.text.strip():
            return completion
        try:
            text = await _checked(self.output, completion.text, run)
        except Blocked as blocked:
            raise Stop("blocked", str(blocked)) from None
        if text == completion.text:
            return completion
        if not text.strip() and not completion.calls:
            raise Stop("blocked", "A guardrail left nothing of the answer.")
        # Reasoning stays as it is, because vendors sign it and want it back.
        kept: list[Part] = [part for part in completion.parts if isinstance(part, Reasoning)]
        return replace(completion, parts=[*kept, *([Text(text)] if text.strip() else []), *completion.calls])

    async def tool(
        self, run: Run, call: Call, call_next: Callable[[], Awaitable[ToolResult | Pause]]
    ) -> ToolResult | Pause:
        if not self.tool_result:
            return await call_next()
        call.shows_output = False
        result = await call_next()
        if isinstance(result, Pause):
            return result
        try:
            parts = await _checked_parts(self.tool_result, before := result.parts(), run)
            whole = result.full_text and await _checked(self.tool_result, result.full_text, run)
        except Blocked as blocked:
            return ToolResult(f"The tool ran, but its result is withheld. {blocked}", True, unknown=result.unknown)
        if parts is before and whole == result.full_text:
            return result
        return replace(
            result, content=parts, full_text=whole, details={}
        )  # Details, such as a diff, hold the text too.


async def _checked_parts(checks: Sequence[Check], parts: list[Content], run: Run) -> list[Content]:
    """The same list if the checks change nothing. They see all its text at once, so none can be split past them."""
    for index, part in enumerate(parts):
        if (
            isinstance(part, File)
            and (safe := await _checked(checks, await in_thread(part.as_text), run)) != part.as_text()
        ):
            parts = [*parts[:index], File(safe.encode(), "text/plain", part.name), *parts[index + 1 :]]
    text = "\n".join(part.text for part in parts if isinstance(part, Text))
    if (checked := await _checked(checks, text, run)) == text:
        return parts
    return [Text(checked), *(part for part in parts if not isinstance(part, Text))]


async def _checked(checks: Sequence[Check], text: str, run: Run) -> str:
    for check in checks:
        name = getattr(check, "__name__", "check")
        required = [p for p in inspect.signature(check).parameters.values() if p.default is p.empty]
        work: Callable[[], Any] = partial(check, *(text, run)[: max(1, len(required))])  # type: ignore[arg-type]
        outcome = await awaited(work() if inspect.iscoroutinefunction(check) else await in_thread(work))
        if outcome is False:
            raise Blocked(f"The guardrail {name!r} blocked it.")
        if isinstance(outcome, str):
            text = outcome
        elif (
            outcome is not None and outcome is not True
        ):  # Such as a regular expression's match, which could mean either.
            raise UsageError(f"The guardrail {name!r} returned a {type(outcome).__name__}, not text, a bool or None.")
    return text
