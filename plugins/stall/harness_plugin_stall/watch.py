"""Reads the log a step at a time, and says when the steps have stopped leading anywhere."""

import re
from collections import deque
from typing import Any, NamedTuple

from pydantic_core import from_json

from harness_core import CallFinished, Entry, File, Image, Notice, Prompt, Reply, Stopped, ToolCall

LONGEST_CYCLE = 4
LONGEST_GAP = 3
"""The steps that may lie between two failures that count as a series."""
LOOK_BACK = 400
"""The entries that a new run reads, so that a stall is also seen across stops for approval."""
DURATION = r"\b\d+(\.\d+)? ?(ms|s|secs?|seconds)\b"


class Stall(NamedTuple):
    """What is being repeated, and whether a correction has failed already."""

    what: str
    hopeless: bool


class Outcome(NamedTuple):
    """A call and its result, in a form that can be compared."""

    tool: str
    arguments: dict[str, Any]
    status: str
    content: object


class Series(NamedTuple):
    """One failure that has come back in step after step."""

    failure: str
    steps: int
    last_step: int


def _failure(result: CallFinished, arguments: dict[str, Any]) -> str | None:
    """What went wrong, without what differs between tries for no good reason: the time, and the arguments."""
    if result.status == "ok" and not result.details.get("exit_code"):
        return None
    text = re.sub(DURATION, "", result.text.replace(result.call, ""))
    for value in arguments.values():
        if isinstance(value, str) and len(value) > 3:
            text = text.replace(value, "")
    return text


class Watch:
    """Looks for repetition in the log, reading each entry once."""

    def __init__(self, entries: list[Entry], repeats: int, failures: int) -> None:
        self._entries, self._read = entries, max(0, len(entries) - LOOK_BACK)
        self._repeats, self._failures = repeats, failures
        self._open: dict[str, ToolCall] = {}
        self._results: dict[str, CallFinished] = {}
        self._forget()

    def _forget(self) -> None:
        self.corrected = False
        """Whether the model has been told of the present stall."""
        self._stall: Stall | None = None
        self._step = 0
        self._recent: deque[list[Outcome]] = deque(maxlen=LONGEST_CYCLE)
        self._echoes = [0] * LONGEST_CYCLE
        """For each period, how many steps in a row were the same as the one that far before."""
        self._series: dict[str, Series] = {}

    def catch_up(self) -> Stall | None:
        """Read the entries that are new, and return the stall that the latest steps amount to, if any."""
        for entry in self._entries[self._read :]:
            if isinstance(entry, Reply):
                self._open = {part.id: part for part in entry.parts if isinstance(part, ToolCall)}
                self._results = {}
                if not self._open:
                    self._forget()
            elif isinstance(entry, CallFinished) and entry.call in self._open:
                self._results[entry.call] = entry
                if len(self._results) == len(self._open):
                    self._end_step()
            elif isinstance(entry, Prompt) or (isinstance(entry, Stopped) and entry.reason == "stalled"):
                self._forget()
            elif isinstance(entry, Notice) and entry.source == "stall":
                self.corrected = True
        self._read = len(self._entries)
        return self._stall

    def _end_step(self) -> None:
        self._step += 1
        step = []
        for call in self._open.values():
            result, arguments = self._results[call.id], from_json(call.arguments)
            failure = _failure(result, arguments)
            self._count_failure(call.name, failure)
            images = [part.blob for part in result.content if isinstance(part, Image | File)]
            content = (result.blob or result.text, images) if failure is None else failure
            step.append(Outcome(call.name, arguments, result.status, content))
        for back, earlier in enumerate(self._recent):
            self._echoes[back] = self._echoes[back] + 1 if step == earlier else 0
        self._recent.appendleft(step)
        stalls = self._cycles() + self._dead_ends()
        self._stall = max(stalls, key=lambda stall: stall.hopeless, default=None)
        self.corrected = self.corrected and bool(stalls)

    def _count_failure(self, tool: str, failure: str | None) -> None:
        """Any other result of the same tool is progress."""
        series = self._series.pop(tool, None)
        if failure is None:
            return
        if series and series.failure == failure and self._step - series.last_step <= LONGEST_GAP + 1:
            self._series[tool] = Series(failure, series.steps + (series.last_step < self._step), self._step)
        else:
            self._series[tool] = Series(failure, 1, self._step)

    def _cycles(self) -> list[Stall]:
        for period, echoes in enumerate(self._echoes, 1):
            if (extra := echoes - period * (self._repeats - 1)) >= 0:
                tools = ", ".join(dict.fromkeys(o.tool for step in list(self._recent)[:period][::-1] for o in step))
                same = "the same call" if period == len(self._recent[0]) == 1 else "the same calls"
                what = f"{same} ({tools}) gave the same result {echoes // period + 1} times"
                return [Stall(what, extra >= max(3, 2 * period))]
        return []

    def _dead_ends(self) -> list[Stall]:
        return [
            Stall(f"{tool} failed in the same way {series.steps} times", series.steps >= 2 * self._failures)
            for tool, series in self._series.items()
            if series.steps >= self._failures and self._step - series.last_step <= LONGEST_GAP
        ]
