"""Calls, requests and results in plain words. Whoever prints these passes them through `printable`."""

import json
import re
from typing import Any

from harness_core.data.approval import Action, Pending
from harness_core.data.entries import CallFinished
from harness_core.data.messages import Usage
from harness_core.data.text import shorten

STATUS_WORDS = {"error": "failed", "denied": "denied", "not_run": "not run", "unknown": "outcome unknown"}
"""What to call each status of a call but "ok"."""
WITHDRAWN = "(The text above is withdrawn.)"
"""For `TextWithdrawn`, where text cannot be taken off the screen."""
DEFERRED = "still waits for approval"
"""For `CallDeferred`."""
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
    """A call as one short line."""
    return shorten(f"{tool} {call_subject(arguments, action)}")


def failure_line(finished: CallFinished) -> str:
    """Why a call did not succeed, as one short line."""
    words, text = STATUS_WORDS[finished.status], shorten(finished.text, 160)
    return text[0].lower() + text[1:] if text.lower().startswith(words) else f"{words}: {text}"


def fenced(text: str, language: str = "") -> str:
    """The text as a Markdown code block that it cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return "\n".join([fence + language, text.removesuffix("\n"), fence])


def without_padding(text: str) -> str:
    """Counts long runs of white space in place of showing them, so that they push nothing out of sight."""
    text = PADDING.sub(lambda run: f" ‹{len(run[0]):,} blanks› ", text)
    return EMPTY_LINES.sub(lambda run: "\n‹{:,} empty lines›\n".format(run[0].count("\n") - 1), text).rstrip("\n")


def request_title(request: Pending) -> str:
    """The question, or which tool asks and why."""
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
    """Where the command would run, and what a lasting approval would allow."""
    action, notes = request.action, []
    if action.input_to:
        notes.append(f"as input to {action.input_to}")
    if action.command and action.directory:
        notes.append(f"in {action.directory}{', sandboxed' if action.sandboxed else ''}")
    if request.offer:
        notes.append(f"Session and always would allow {request.offer}")
    if request.similar_offer:
        notes.append(f"Similar {'commands' if request.action.command else 'calls'} are {request.similar_offer}")
    return [without_padding(note) for note in notes]


def request_text(request: Pending) -> str:
    """All that the user is asked to agree to. Nothing is left out."""
    lines = [request_title(request)]
    lines += [f"  │ {line}" for subject in request_subjects(request) for line in subject.split("\n")]
    lines += [f"  {note}" for note in request_notes(request)]
    return "\n".join([*lines, *(f"  {n}. {choice}" for n, choice in enumerate(request.choices, 1))])


def usage_text(usage: Usage) -> str:
    """Tokens, and the cost if it is known."""
    tokens = f"{'about ' if usage.estimated else ''}{usage.total_tokens:,} tokens"
    return tokens if usage.cost is None else f"{tokens}, ${usage.cost:.4f}"
