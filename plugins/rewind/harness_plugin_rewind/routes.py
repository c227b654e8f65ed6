"""Reads from a session's log where a rewind or an undo leads, and which changes it takes back."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from harness_core import Entry, Log, Prompt, UsageError
from harness_plugin_rewind.entries import Recording, Rewinding, Rewound, unfinished


@dataclass
class Route:
    """One way back."""

    keys: list[str]
    """Those of the changes to take back."""
    start: Rewinding
    """The entry to log before any file is changed."""
    branch_at: int | None = None
    """The entry that the conversation goes back to. None if it stays as it is."""
    dropped: Sequence[Entry] = ()
    undoable: bool = False
    turn: int | None = None
    """The turn that the session will be just before. None for an undo."""
    prompt: str = ""


def turns(log: Log) -> list[Prompt]:
    """The prompt of each turn."""
    return [prompt for prompt in log.entries(Prompt) if not prompt.steering]


def route_to_turn(log: Log, turn: int | None) -> Route:
    """To just before a turn, by default the last."""
    prompts = turns(log)
    if not prompts:
        raise UsageError(f"Session {log.session!r} has no turn to go back on.")
    if not 1 <= (turn := len(prompts) if turn is None else turn) <= len(prompts):
        raise UsageError(f"Session {log.session!r} has no turn {turn}. Its turns are 1 to {len(prompts)}.")
    prompt = prompts[turn - 1]
    if _has_open_calls(log, prompt):  # `Run.branch` would refuse too, but only after the files had gone back.
        earlier = next((n for n in range(turn - 1, 1, -1) if not _has_open_calls(log, prompts[n - 1])), 1)
        raise UsageError(
            f"Turn {turn} began while a call was waiting for approval, so the session cannot go back to that point. "
            f"It can go back to before turn {earlier}."
        )
    dropped = _after(log, prompt)
    start = Rewinding(_key_for_way_back(log))
    return Route(_keys(log, dropped), start, prompt.parent, dropped, undoable=True, turn=turn, prompt=prompt.text)


def route_of_undo(log: Log) -> Route:
    """To before the last rewind, whether that was finished or not."""
    rewinds: list[Rewinding | Rewound] = [entry for entry in unfinished(log) if not entry.undo]
    rewinds += [entry for entry in log.entries(Rewound) if entry.undoable]
    if not rewinds:
        raise UsageError(f"Session {log.session!r} has no rewind to undo.")
    last = max(rewinds, key=lambda entry: entry.id)
    if isinstance(last, Rewinding):  # It never came to the conversation.
        return Route([last.key], Rewinding(last.key))
    dropped = _after(log, last)
    drops_turns = any(isinstance(entry, Prompt) for entry in dropped)
    start = Rewinding(_key_for_way_back(log), undo=True)
    return Route([last.key, *_keys(log, dropped)], start, last.left, dropped, undoable=drops_turns)


def _has_open_calls(log: Log, prompt: Prompt) -> bool:
    """Whether `keep_pending` had left a call waiting when this prompt was sent."""
    return bool(log.branch_at(prompt.parent).open_calls)


def _after(log: Log, start: Entry) -> list[Entry]:
    return [entry for entry in log.branch.entries if entry.id > start.id]


def _keys(log: Log, dropped: list[Entry]) -> list[str]:
    """The keys of the changes made during these entries, by turns and by rewinds that were interrupted."""
    interrupted = {entry.id for entry in unfinished(log)}
    return [e.key for e in dropped if isinstance(e, Recording) or (isinstance(e, Rewinding) and e.id in interrupted)]


def _key_for_way_back(log: Log) -> str:
    """A rewind that takes over from an interrupted one shares its key, so that one undo takes back both."""
    interrupted, prompt = unfinished(log), log.last(Prompt)
    if interrupted and not (prompt and prompt.id > interrupted[-1].id):
        return interrupted[-1].key
    return secrets.token_hex(8)
