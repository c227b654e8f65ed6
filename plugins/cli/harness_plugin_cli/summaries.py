"""What the command prints of sessions and results. Whoever prints these passes them through `printable`."""

import json
import shlex
import time

from harness_core import ApprovalAnswered, Pending, Result, SessionInfo, shorten
from harness_core.frontend import call_line, request_text, usage_text


def scroll_warning(lines: int) -> str:
    """For a request that is taller than the terminal."""
    return f"This request is {lines:,} lines long. Scroll up to read all of it."


def pending_text(session: str, pending: list[Pending], store_flag: str = "") -> str:
    """What waits, and the commands that answer it."""
    target = shlex.quote(session)
    lines = []
    for request in pending:
        lines.append(request_text(request))
        if request.kind == "question":
            lines.append(f"  harness answer {target} TEXT --call {request.id}{store_flag}")
        else:
            lines += [f"  harness {verb} {target} {request.id}{store_flag}" for verb in ("approve", "deny")]
            if request.similar_offer:
                lines.insert(-1, f"  harness approve {target} {request.id} --scope session --similar{store_flag}")
    return "\n".join(lines)


def decision_text(answered: ApprovalAnswered) -> str:
    """Who decided what, with the arguments that they changed and what they said."""
    request, decision = answered.request, answered.decision
    verb = "denied" if not decision.approved else "answered" if request.kind == "question" else "approved"
    edits = [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in (decision.arguments or {}).items()]
    changed = f", changed to {shorten(', '.join(edits), 300)}" if edits and decision.approved else ""
    return f"{decision.by or 'The user'} {verb} {request.tool}{changed}. {decision.text}".rstrip()


def session_rows(sessions: list[SessionInfo]) -> list[str]:
    """A line for each session, in columns."""
    width = max((len(info.id) for info in sessions), default=0)
    state_width = max((len(info.state) for info in sessions), default=0)
    return [
        f"{info.id:{width}}  {time.strftime('%Y-%m-%d %H:%M', time.localtime(info.updated))}  "
        f"{info.state:{state_width}}  {shorten(info.title, 60)}"
        for info in sessions
    ]


def result_text(result: Result, store_flag: str = "") -> str:
    """How a run ended, and the command that carries it on."""
    lines = []
    for call in result.denied:
        lines.append(f"Denied: {call_line(call.tool, call.arguments)}")
        lines += [f"  {shorten(call.reason, 300)}"] if call.reason else []
    lines += [f"Outcome unknown: {call_line(call.tool, call.arguments)}" for call in result.unknown]
    if result.pending:
        lines.append(pending_text(result.session, result.pending, store_flag))
    if result.detail:
        lines.append(result.detail)
    lines.append(f"[{result.stop}] session {result.session}, {usage_text(result.session_usage)}")
    if result.stop not in ("done", "blocked") and not result.pending:
        lines.append(f"To carry on: harness resume {shlex.quote(result.session)}{store_flag}")
    return "\n".join(lines)
