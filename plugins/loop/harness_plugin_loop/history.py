"""What the log says of the present task."""

from itertools import takewhile
from typing import Any

from harness_core import Entry, Run


def since_the_prompt(run: Run) -> list[Entry]:
    """The prompt that began this turn, and all after it."""
    start = run.log.branch.turn
    return list(takewhile(lambda entry: entry.id >= start, reversed(run.log.branch.entries)))[::-1]


def last_of_kind(run: Run, kind: str) -> dict[str, Any]:
    """The fields of another plugin's latest entry. It is found by its kind, so that plugin need not be installed."""
    entries = run.log.branch.by_kind.get(kind)
    return entries[-1].to_dict() if entries else {}


def open_todos(run: Run) -> list[str]:
    """The items of the todo list that are not done, each as a line."""
    return [f"- {item['text']}" for item in last_of_kind(run, "todo.list").get("items", []) if item["status"] != "done"]


def shortened(text: str, chars: int, gap: str = "[...]") -> str:
    """The text without its middle. Most of what stays is the end, where a test run or an answer has its result."""
    head = chars // 4
    return text if len(text) <= chars else f"{text[:head]}\n{gap}\n{text[head - chars :]}"
