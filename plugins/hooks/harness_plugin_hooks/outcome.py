"""What the hooks of one event have answered, read from their exit statuses and their output."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

BLOCKING_STATUS = 2
PRINT_CONTEXT = ("UserPromptSubmit", "SessionStart")
"""The events at which plain output is for the model."""


class Exit(NamedTuple):
    """How a command ended."""

    status: int | None
    """None if it could not start, or was stopped. Then `stderr` says why."""
    stdout: str = ""
    stderr: str = ""


@dataclass
class Outcome:
    """The answers of all the hooks that ran for one event, taken together."""

    blocks: list[str] = field(default_factory=list)
    asks: list[str] = field(default_factory=list)
    allows: bool = False
    context: list[str] = field(default_factory=list)
    """For the model."""
    messages: list[str] = field(default_factory=list)
    """For the user."""
    failures: list[str] = field(default_factory=list)
    stops: list[str] = field(default_factory=list)
    """Reasons to end the run."""
    changed_input: dict[str, Any] = field(default_factory=dict)
    """The arguments that a hook wants otherwise."""

    def add(self, event: str, name: str, ended: Exit, tool_input: dict[str, Any]) -> None:
        """Take in one hook's answer."""
        answer = _object_in(ended.stdout)
        if ended.status == BLOCKING_STATUS:
            self.blocks.append(ended.stderr or str((answer or {}).get("reason") or f"The hook `{name}` objects."))
        elif ended.status != 0:
            status = "" if ended.status is None else f" with status {ended.status}"
            self.failures.append(f"The {event} hook `{name}` failed{status}: {ended.stderr or 'it gave no reason'}")
        elif answer is None and ended.stdout.startswith('{"') and event == "PreToolUse":
            self.failures.append(f"The {event} hook `{name}` failed: its answer is not valid JSON")
        elif answer is None and ended.stdout and event in PRINT_CONTEXT:
            self.context.append(ended.stdout)
        if answer and ended.status != BLOCKING_STATUS:
            self._add_answer(name, answer, tool_input)

    def _add_answer(self, name: str, answer: dict[str, Any], tool_input: dict[str, Any]) -> None:
        specific = found if isinstance(found := answer.get("hookSpecificOutput"), dict) else {}
        decision = specific.get("permissionDecision") or answer.get("decision")
        reason = str(specific.get("permissionDecisionReason") or answer.get("reason") or f"The hook `{name}` says so.")
        if decision in ("deny", "block"):
            self.blocks.append(reason)
        elif decision in ("ask", "defer"):
            self.asks.append(reason)
        elif decision in ("allow", "approve"):
            self.allows = True
        if isinstance(updated := specific.get("updatedInput"), dict):
            self.changed_input |= {key: value for key, value in updated.items() if tool_input.get(key) != value}
        if context := specific.get("additionalContext"):
            self.context.append(str(context))
        if message := answer.get("systemMessage"):
            self.messages.append(str(message))
        if answer.get("continue") is False:
            self.stops.append(str(answer.get("stopReason") or f"The hook `{name}` ended the run."))


def _object_in(text: str) -> dict[str, Any] | None:
    try:
        return dict(json.loads(text)) if text.startswith("{") else None
    except (ValueError, RecursionError):
        return None
