"""The checks on the paths that a command names."""

import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from harness_plugin_approvals.options import Worrying, require
from harness_plugin_approvals.words import MAX_MATCHES, Word
from harness_plugin_files.paths import may_be_inside
from harness_plugin_files.rules import Rules
from harness_plugin_files.walk import walk

SECONDS = 3.0
"""For one proof. Past that, the command asks."""


@dataclass(frozen=True)
class Place:
    """A folder in which a command may start."""

    rules: Rules
    directory: str
    variables: Mapping[str, str] = field(default_factory=dict)
    """Those that earlier commands have exported."""
    deadline: float = field(default_factory=lambda: time.monotonic() + SECONDS)

    @property
    def is_late(self) -> bool:
        """Whether the proof has run out of time."""
        return time.monotonic() >= self.deadline

    def program_folders(self, *, in_workspace: bool = False) -> list[str]:
        """The folders on the command's PATH; with `in_workspace`, only those that the agent can change, resolved."""
        folders = [os.path.join(self.directory, folder) for folder in os.get_exec_path(self._path_variable)]
        return list(filter(self._is_the_agents, map(os.path.realpath, folders))) if in_workspace else folders

    @property
    def _path_variable(self) -> Mapping[str, str] | None:
        return self.variables if "PATH" in self.variables else None

    def _is_the_agents(self, path: str) -> bool:
        return may_be_inside(path, self.rules.workspace) or self.rules.is_writable(path)

    def program(self, name: str) -> str:
        """Where the PATH leads for a name, or nothing."""
        return shutil.which(name, path=os.pathsep.join(self.program_folders())) or ""

    def is_displaced(self, name: str) -> bool:
        """Whether an exported PATH leads to another program than the user's own PATH does."""
        return "PATH" in self.variables and "/" not in name and self.program(name) not in ("", shutil.which(name))

    def is_the_systems(self, name: str) -> bool:
        """False if the PATH, with a virtual environment on it, say, leads to a namesake."""
        found = self.program(name)
        is_planted = bool(found) and any(map(self._is_the_agents, (found, os.path.realpath(found))))
        return "/" not in name and not is_planted and not self.is_displaced(name)

    def expand(self, word: Word) -> list[str]:
        """The arguments that a word becomes, if there are not too many."""
        expanded = word.expand(self.directory)
        require(len(expanded) <= MAX_MATCHES)
        return expanded

    def arguments(self, words: Iterable[Word]) -> list[str]:
        """The arguments that the words become, if all are known and no glob could pose as an option."""
        arguments: list[str] = []
        for word in words:
            require(word.known)
            names = word.pattern.split("/")
            wild = next((at for at, name in enumerate(names) if "*" in name), None)
            if wild is not None:
                # A glob must not roam outside, and in some shells `.*` matches `..`.
                self.names(["/".join(word.text.split("/")[:wild]) or "/"] if wild else [])
                require(not any(name.startswith(".") and not name.strip(".*") for name in names[wild:] if name != "."))
            expanded = self.expand(word)
            require(expanded == [word.text] or not any(name.startswith("-") for name in expanded))
            arguments += expanded
        return arguments

    def names(self, paths: Iterable[str]) -> list[str]:
        """The paths resolved, if the command may learn what they are called and how large they are."""
        resolved = []
        for path in paths:
            resolved.append(real := os.path.realpath(os.path.join(self.directory, path)))
            require(self.rules.is_readable(real) and not self.rules.is_private(real))
            require(not self.is_late)
        return resolved

    def contents(self, paths: Iterable[str]) -> None:
        """Check that the command may show what is in these files."""
        for path in (path for path in paths if path not in ("-", "/dev/null")):
            (real,) = self.names([path])
            self.no_secrets([real, os.path.normpath(os.path.join(self.directory, path))])
            require(os.path.isfile(real) or os.path.isdir(real) or not os.path.exists(real))

    def no_secrets(self, paths: Iterable[str]) -> None:
        """Check that none of these resolved paths is secret."""
        for path in paths:
            if self.rules.is_hidden(path):
                raise Worrying(f"It could show {self.rules.relative(path)}, which may hold secrets.")

    def below(self, paths: Iterable[str], enter: Callable[[str], bool] | None = None) -> Iterator[os.DirEntry[str]]:
        """Everything under these paths, ignored or not."""
        for top in self.names(paths):
            for found in walk(top, enter=enter, ignoring=False):
                require(not self.is_late)
                yield found.entry
