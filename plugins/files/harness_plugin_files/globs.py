"""Patterns in the syntax of .gitignore.

They are matched name by name with `fnmatch`, whose expressions do not backtrack: a pattern from a
model or a cloned repository cannot hang the process, as one expression for the whole path could.
"""

import fnmatch
import glob
import re
from collections.abc import Iterable, Sequence
from itertools import islice, product

from harness_core import ToolError
from harness_plugin_files.paths import fold

__all__ = ["Globs"]

MAX_ALTERNATIVES = 256


def _expression(name: str) -> str:
    unescaped = re.sub(r"\\(.)|\[\^", lambda found: glob.escape(found[1]) if found[1] else "[!", name)
    return fnmatch.translate(unescaped)


def _bracket_spellings(text: str) -> list[str]:
    """The glob, with the brackets of each name read both as a class and as themselves."""
    choices = [dict.fromkeys([name, re.sub(r"(?<!\\)\[", r"\\[", name)]) for name in text.split("/")]
    return ["/".join(names) for names in islice(product(*choices), MAX_ALTERNATIVES)]


class _Pattern:
    def __init__(self, text: str, *, folded: bool = False) -> None:
        self.folded = folded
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

    def passes_through(self, name: str) -> bool:
        return any(step and step.match(fold(name) if self.folded else name) for step in self._steps[:-1])


class Globs:
    """A list of patterns, of which the last that matches decides. Paths are relative and use `/`.

    Patterns that are `restricting` match in any case and Unicode normalisation too. Their exceptions, with `!`, do not.
    """

    def __init__(self, lines: Iterable[str], *, restricting: bool = False) -> None:
        trimmed = (line.rstrip(" ") + " " * line.endswith("\\ ") for line in lines if not line.startswith("#"))
        self.lines = tuple(filter(None, trimmed))
        self._restricting = restricting
        self._patterns: list[_Pattern] = []
        for line in reversed(self.lines):
            self._patterns.append(_Pattern(line))  # Also as written, since `[!a-z]` matches less once folded.
            if restricting and not line.startswith("!"):
                self._patterns.append(_Pattern(fold(line), folded=True))
        self._could_match = re.compile("|".join(pattern.last for pattern in self._patterns) or "(?!)").match

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Globs) and (self.lines, self._restricting) == (other.lines, other._restricting)

    @classmethod
    def typed(cls, text: str, *, restricting: bool = False, literal_brackets: bool = False) -> "Globs":
        """One glob as a person types it: it may start with `./` or `!`, and hold `{a,b}`.

        With `literal_brackets`, `[id]` also matches a name that has those very brackets, as web frameworks' routes do.
        """
        texts = [text.removeprefix(".") if text.startswith("./") else text]
        while any(groups := [re.search(r"\{([^{}]*)\}", text) for text in texts]):
            texts = [
                text[: group.start()] + choice + text[group.end() :] if group else text
                for text, group in zip(texts, groups, strict=True)
                for choice in (group[1].split(",") if group else [""])
            ]
            if len(texts) > MAX_ALTERNATIVES:
                raise ToolError(f"The glob has more than {MAX_ALTERNATIVES} alternatives.")
        if literal_brackets:
            texts = [spelling for text in texts for spelling in _bracket_spellings(text)]
        return cls(["*", *texts] if text.startswith("!") else texts, restricting=restricting)

    def decide(self, path: str, is_folder: bool = False) -> bool | None:
        """Whether this very path is matched (False: by a `!` pattern), or None if no pattern speaks."""
        name = path[path.rfind("/") + 1 :]
        if self._could_match(name) or (self._restricting and self._could_match(fold(name))):
            for pattern in self._patterns:
                names = (fold(path) if pattern.folded else path).split("/")
                if (is_folder or not pattern.folders_only) and pattern.matches(names):
                    return not pattern.negated
        return None

    def passes_through(self, name: str) -> bool:
        """Whether a pattern names a folder like this one on its way to something below."""
        return any(pattern.passes_through(name) for pattern in self._patterns)

    def covers(self, path: str, is_folder: bool = False) -> bool:
        """Whether the path is matched, or if no pattern speaks of it, the nearest folder above it."""
        while path:
            if (decided := self.decide(path, is_folder)) is not None:
                return decided
            path, is_folder = path.rpartition("/")[0], True
        return False
