"""Patterns in the syntax of .gitignore.

They are matched name by name with `fnmatch`, whose expressions do not backtrack: a pattern from a
model or a cloned repository cannot hang the process, as one expression for the whole path could.
"""

import fnmatch
import glob
import re
from collections.abc import Iterable, Sequence

from harness_core import ToolError

MAX_ALTERNATIVES = 256


def _expression(name: str) -> str:
    unescaped = re.sub(r"\\(.)|\[\^", lambda found: glob.escape(found[1]) if found[1] else "[!", name)
    return fnmatch.translate(unescaped)


class _Pattern:
    def __init__(self, text: str) -> None:
        self.negated = text.startswith("!")
        self.folders_only = text.endswith("/")
        text = text.removeprefix("!").removesuffix("/")
        names = text.removeprefix("/").split("/") if "/" in text else ["**", text]
        if names[-1] == "**":
            names.append("*")
        self.last = _expression(names[-1])
        self._steps = [None if name == "**" else re.compile(_expression(name)) for name in names]

    def matches(self, names: Sequence[str]) -> bool:
        reached = {0}
        for step in self._steps:
            if step is None:
                reached = set(range(min(reached), len(names) + 1))
            elif not (reached := {at + 1 for at in reached if at < len(names) and step.match(names[at])}):
                return False
        return len(names) in reached


class Globs:
    """A list of patterns, of which the last that matches decides. Paths are relative and use `/`."""

    def __init__(self, lines: Iterable[str]) -> None:
        trimmed = (line.rstrip(" ") + " " * line.endswith("\\ ") for line in lines if not line.startswith("#"))
        self._patterns = [_Pattern(line) for line in trimmed if line][::-1]
        self._could_match = re.compile("|".join(pattern.last for pattern in self._patterns) or "(?!)").match

    @classmethod
    def typed(cls, text: str) -> "Globs":
        """One glob as a person types it: it may start with `./` or `!`, and hold `{a,b}`."""
        texts = [text.removeprefix(".") if text.startswith("./") else text]
        while any(groups := [re.search(r"\{([^{}]*)\}", text) for text in texts]):
            texts = [
                text[: group.start()] + choice + text[group.end() :] if group else text
                for text, group in zip(texts, groups, strict=True)
                for choice in (group[1].split(",") if group else [""])
            ]
            if len(texts) > MAX_ALTERNATIVES:
                raise ToolError(f"The glob has more than {MAX_ALTERNATIVES} alternatives.")
        return cls(["*", *texts] if text.startswith("!") else texts)

    def decide(self, path: str, is_folder: bool = False) -> bool | None:
        """Whether this very path is matched (False: by a `!` pattern), or None if no pattern speaks."""
        if self._could_match(path, path.rfind("/") + 1):
            names = path.split("/")
            for pattern in self._patterns:
                if (is_folder or not pattern.folders_only) and pattern.matches(names):
                    return not pattern.negated
        return None

    def covers(self, path: str, is_folder: bool = False) -> bool:
        """Whether the path is matched, or if no pattern speaks of it, the nearest folder above it."""
        while path:
            if (decided := self.decide(path, is_folder)) is not None:
                return decided
            path, is_folder = path.rpartition("/")[0], True
        return False
