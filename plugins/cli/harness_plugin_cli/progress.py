"""A run's events on plain streams: the answer on stdout, and the rest on stderr."""

import json
import sys
from typing import Any

from harness_core import (
    ApprovalAnswered,
    CallFinished,
    CallMade,
    CallRequested,
    CallStarted,
    Event,
    Reply,
    RunFinished,
    TextDelta,
    TextWithdrawn,
    printable,
)
from harness_core.frontend import WITHDRAWN, call_line, failure_line
from harness_plugin_cli.summaries import result_text


def note(text: str) -> None:
    """Print a line for the user on standard error."""
    print(printable(text), file=sys.stderr, flush=True)


def print_json(event: Event) -> None:
    """Print an event as one line of JSON."""
    print(json.dumps(event.to_dict()), flush=not isinstance(event, TextDelta))


class Progress:
    """Shows a run's events as plain lines."""

    def __init__(self, session: str, store_flag: str = "") -> None:
        self._session = session
        self._store_flag = store_flag
        self._streams = sys.stdout.isatty()
        self._mid_line = self._streamed_answer = False
        self._arguments: dict[str, dict[str, Any]] = {}

    def __call__(self, event: Event) -> None:
        own = event.session == self._session
        if isinstance(event, TextDelta):
            if own and self._streams:
                print(printable(event.text), end="", flush=True)
                self._mid_line, self._streamed_answer = not event.text.endswith("\n"), True
            return
        if self._mid_line and own:
            print(flush=True)
            self._mid_line = False
        if isinstance(event, RunFinished) and own:
            result = event.result
            if result.text and not self._streamed_answer and result.stop in ("done", "max_steps", "unfinished"):
                print(printable(result.text) if self._streams else result.text, flush=True)
            note(result_text(result, self._store_flag))
        elif line := self._line(event, own):
            note(line if own else f"[{event.session.removeprefix(self._session + '.')}] {line}")

    def _line(self, event: Event, own: bool) -> str | None:
        match event:
            case CallRequested() | CallMade():
                self._arguments[event.call] = event.arguments
            case ApprovalAnswered(request=request):  # The call may have been requested in another process.
                self._arguments[request.id] = {**request.arguments, **(event.decision.arguments or {})}
            case CallStarted():
                return f"→ {call_line(event.tool, self._arguments.pop(event.call, {}), event.action)}"
            case CallFinished() if event.status != "ok":
                return f"  {event.tool} {failure_line(event)}"
            case Reply() if own and not self._streams and any(part.type == "call" for part in event.parts):
                return event.text.strip()
            case TextWithdrawn() if own and self._streams:
                return WITHDRAWN
            case RunFinished():
                return event.result.stop
        return event.summary()
