"""Checks on prompts, answers and tool results, as plain functions: `Harness(plugins=[Guardrails(input=[check])])`."""

import inspect
import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from typing import Any

from harness_core import (
    Call,
    Completion,
    Content,
    Entry,
    File,
    Middleware,
    ModelRequest,
    Order,
    Part,
    Pause,
    Run,
    Stop,
    Text,
    ToolCall,
    ToolResult,
    UsageError,
    awaited,
    hookimpl,
    in_thread,
    text_of,
)

__all__ = ["Blocked", "Check", "Guardrails"]

Outcome = str | bool | None
Check = Callable[[str], Outcome | Awaitable[Outcome]] | Callable[[str, Run[Any]], Outcome | Awaitable[Outcome]]
"""Gets the text, and the run if it has a second parameter. It returns True or None to let the text through, or other
text to take its place. To block, it returns False or raises `Blocked`."""
KEPT_DETAILS = ("exit_code", "external")
"""What a rewritten result keeps of its details. The others, such as a diff, may hold the text that was taken out."""


class Blocked(Exception):
    """Raised by a check. The message says why, and is logged, so it must not quote what was blocked."""


@dataclass
class Rewritten(Entry):
    """A prompt was rewritten ahead of its run, as by Temporal's client. The run must not rewrite it a second time."""

    kind = "guardrails.rewritten"
    digests: list[str]
    """One for each new text, which also covers the names of the checks that made it."""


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
        earlier = None if run.held else run.last(Rewritten)
        rewritten: list[str] = []

        async def check_once(text: str) -> str:
            if earlier and _digest(self.input, run.mask(text)) in earlier.digests:
                return text
            if (checked := await _checked(self.input, text, run)) != text:
                rewritten.append(checked)
            return checked

        try:
            parts = await _checked_parts(check_once, parts)
        except Blocked as blocked:
            raise Stop("blocked", str(blocked)) from None
        if all(isinstance(part, Text) and not part.text.strip() for part in parts):
            raise Stop("blocked", "A guardrail left nothing of the prompt.")
        if rewritten and run.held:
            run.append(Rewritten([_digest(self.input, run.mask(text)) for text in rewritten]))
        return parts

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
        # Reasoning and hosted searches stay as they are, because vendors sign them and want them back.
        kept: list[Part] = [part for part in completion.parts if not isinstance(part, Text | ToolCall)]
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
        check, before = partial(_checked, self.tool_result, run=run), result.parts()
        try:
            parts = await _checked_parts(check, before)
            whole = result.full_text and await check(result.full_text)
        except Blocked as blocked:
            return ToolResult(f"The tool ran, but its result is withheld. {blocked}", True, unknown=result.unknown)
        if parts is before and whole == result.full_text:
            return result
        content: object = parts
        if result.is_json:  # A script that made the call expects data.
            with suppress(ValueError):
                content = json.loads(text_of(parts))
        details = {key: result.details[key] for key in KEPT_DETAILS if key in result.details}
        return replace(result, content=content, full_text=whole, details=details)


async def _checked_parts(check: Callable[[str], Awaitable[str]], parts: list[Content]) -> list[Content]:
    """The same list if nothing changes. The text parts are checked as one, so that no word can be split across two."""
    for index, part in enumerate(parts):
        if isinstance(part, File):
            text = await in_thread(part.as_text)
            if (checked := await check(text)) != text:
                parts = [*parts[:index], File(checked.encode(), "text/plain", part.name), *parts[index + 1 :]]
    text = "\n".join(part.text for part in parts if isinstance(part, Text))
    if (checked := await check(text)) == text:
        return parts
    return [Text(checked), *(part for part in parts if not isinstance(part, Text))]


def _digest(checks: Sequence[Check], text: str) -> str:
    """The checks count too, so that a worker with other guardrails than the client's still runs them."""
    named: list[Any] = [check if hasattr(check, "__qualname__") else type(check) for check in checks]
    names = [f"{getattr(each, '__module__', '')}.{each.__qualname__}" for each in named]
    return sha256(json.dumps([names, text]).encode()).hexdigest()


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
        elif outcome is not None and outcome is not True:  # A regular expression's match could mean either.
            raise UsageError(f"The guardrail {name!r} returned a {type(outcome).__name__}, not text, a bool or None.")
    return text
