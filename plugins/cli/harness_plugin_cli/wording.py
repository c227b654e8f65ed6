"""Calls, requests and results in plain words. Whoever prints these passes them through `printable`."""

import json
import re
import shlex
import time
from typing import Any

from harness_core import Action, CallFinished, Pending, Result, SessionInfo, Usage, shorten

STATUS_WORDS = {"error": "failed", "denied": "denied", "not_run": "not run", "unknown": "outcome unknown"}
WITHDRAWN = "(The text above is withdrawn.)"
BLANK = r"(?:[^\S\n]|[\u2800\u3164\uffa0])"
PADDING = re.compile(rf"{BLANK}{{41,}}|\t{{11,}}")
EMPTY_LINES = re.compile(rf"\n(?:{BLANK}*\n){{4,}}")


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def call_subject(arguments: dict[str, Any], action: Action | None = None) -> str:
    """What a call is about, at a glance. It may be shortened, so it will not do for approval."""
    if action and (subject := action.command or action.url):
        return shorten(subject, 200)
    # After a path come a file's contents, which say little at a glance.
    values = [*arguments.values()][: 2 if action and not action.paths else 1]
    return shorten(" · ".join(map(_as_text, values)), 200)


def call_line(tool: str, arguments: dict[str, Any], action: Action | None = None) -> str:
    return shorten(f"{tool} {call_subject(arguments, action)}")


def failure_line(finished: CallFinished) -> str:
    words, text = STATUS_WORDS[finished.status], shorten(finished.text, 160)
    return text[0].lower() + text[1:] if text.lower().startswith(words) else f"{words}: {text}"


def without_padding(text: str) -> str:
    """Counts long runs of white space in place of showing them, so that they push nothing out of sight."""
    text = PADDING.sub(lambda run: f" ‹{len(run[0]):,} blanks› ", text)
    return EMPTY_LINES.sub(lambda run: "\n‹{:,} empty lines›\n".format(run[0].count("\n") - 1), text).rstrip("\n")


def request_title(request: Pending) -> str:
    if request.kind == "question":
        return without_padding(request.reason)
    title = f"{request.tool} needs {'confirmation' if request.kind == 'confirm' else 'approval'}"
    return without_padding(f"{title}: {request.reason}" if request.reason else title)


def request_subjects(request: Pending) -> list[str]:
    """All that the call would do: its description, and the arguments that this does not account for."""
    if request.kind == "question":
        return []
    action = request.action
    subjects = [text for text in dict.fromkeys([action.command, action.url, *action.paths, action.preview]) if text]
    if not action.preview:
        given = {name: _as_text(value) for name, value in request.arguments.items()}
        subjects += [
            f"{name}: {value}"
            for name, value in given.items()
            if value not in subjects and not any(path.endswith(f"/{value}") for path in action.paths)
        ]
    return [without_padding(subject) for subject in subjects]


def request_notes(request: Pending) -> list[str]:
    action, notes = request.action, []
    if action.command and action.directory:
        notes.append(f"in {action.directory}{', sandboxed' if action.sandboxed else ''}")
    if request.offer:
        notes.append(f"Session and always would allow {request.offer}")
    return [without_padding(note) for note in notes]


def request_text(request: Pending) -> str:
    """All that the user is asked to agree to. Nothing is left out."""
    lines = [request_title(request)]
    lines += [f"  │ {line}" for subject in request_subjects(request) for line in subject.split("\n")]
    lines += [f"  {note}" for note in request_notes(request)]
    return "\n".join([*lines, *(f"  {n}. {choice}" for n, choice in enumerate(request.choices, 1))])


def scroll_warning(lines: int) -> str:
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
    return "\n".join(lines)


def session_rows(sessions: list[SessionInfo]) -> list[str]:
    width = max((len(info.id) for info in sessions), default=0)
    state_width = max((len(info.state) for info in sessions), default=0)
    return [
        f"{info.id:{width}}  {time.strftime('%Y-%m-%d %H:%M', time.localtime(info.updated))}  "
        f"{info.state:{state_width}}  {shorten(info.title, 60)}"
        for info in sessions
    ]


def usage_text(usage: Usage) -> str:
    tokens = f"{'about ' if usage.estimated else ''}{usage.total_tokens:,} tokens"
    return tokens if usage.cost is None else f"{tokens}, ${usage.cost:.4f}"


def result_text(result: Result, store_flag: str = "") -> str:
    lines = [f"Denied: {call_line(call.tool, call.arguments)}" for call in result.denied]
    lines += [f"Outcome unknown: {call_line(call.tool, call.arguments)}" for call in result.unknown]
    if result.pending:
        lines.append(pending_text(result.session, result.pending, store_flag))
    if result.detail:
        lines.append(result.detail)
    lines.append(f"[{result.stop}] session {result.session}, {usage_text(result.session_usage)}")
    if result.stop != "done" and not result.pending:
        lines.append(f"To carry on: harness resume {shlex.quote(result.session)}{store_flag}")
    return "\n".join(lines)
