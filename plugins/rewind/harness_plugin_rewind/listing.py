"""The paths in a workspace. A folder is listed again only when it, or a rule on what to ignore, has changed."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from harness_core import HarnessError
from harness_plugin_files.paths import is_too_broad
from harness_plugin_files.walk import walk
from harness_plugin_rewind.states import UNSETTLED, settled_signature

Listed = tuple[str, bool]
"""A path from the workspace, and whether git ignores it."""
RULE_FILES = (".gitignore", ".git/info/exclude")


class TooLarge(HarnessError):
    """Past a limit, so nothing was stored."""


def is_rule_file(path: str) -> bool:
    """Whether it says what git ignores."""
    return any(f"/{path}".endswith(f"/{name}") for name in RULE_FILES)


def parents(path: str) -> Iterator[str]:
    """The folders above a path from the workspace, nearest first."""
    while path := path.rpartition(os.sep)[0]:
        yield path


class Scope:
    """Some paths, with the folders above them and all that is below."""

    def __init__(self, paths: Collection[str]) -> None:
        self.paths = set(paths)
        self.above = {parent for path in paths for parent in parents(path)}

    def __contains__(self, path: str) -> bool:
        return path in self.above or self.covers(path)

    def covers(self, path: str) -> bool:
        """Whether it is one of the paths, or lies below one."""
        return path in self.paths or not self.paths.isdisjoint(parents(path))


class Listing:
    """Lists the workspace's paths, up to a limit."""

    def __init__(self, workspace: Path, limit: int, private: Collection[str]) -> None:
        self.top = os.path.join(workspace, "")
        self._workspace, self._limit = workspace, limit
        self._private = {path[len(self.top) :] for path in private if path.startswith(self.top)}
        self._folders: dict[str, tuple[int, list[Listed]]] = {}
        """Each with its signature from just before it was listed."""
        self._rules: dict[str, int] = {}

    def is_private(self, path: str) -> bool:
        """Whether it is, or lies in, the harness's own data."""
        return path in self._private or not self._private.isdisjoint(parents(path))

    def below(self, folder: str) -> Iterator[str]:
        """All that lies in a folder, ignored or not. `.git` and the harness's data are named but not entered."""
        top = len(self.top)

        def enter(inner: str) -> bool:
            return os.path.basename(inner) != ".git" and inner[top:] not in self._private

        found = walk(self.top + folder, enter=enter, ignoring=False) if enter(self.top + folder) else ()
        for count, (entry, _, _) in enumerate(found):
            self._check(count)
            yield entry.path[top:]

    def everything(self) -> list[Listed]:
        """The whole workspace, without what lies in ignored folders."""
        if is_too_broad(str(self._workspace)):
            raise TooLarge(f"the workspace is all of {self._workspace}, which is never copied.")
        reused, listed = bool(self._folders), self._refresh()
        holders = {os.path.dirname(self.top + path) for path, _ in listed if path.endswith((".gitignore", ".git"))}
        holders.update(map(str, self._workspace.parents))
        files = (os.path.join(folder, name) for folder in holders for name in RULE_FILES)
        before, self._rules = self._rules, {file: _signature_at(file) for file in files}
        if reused and (before != self._rules or UNSETTLED in before.values()):
            self._folders = {}
            return self._refresh()
        return listed

    def _refresh(self) -> list[Listed]:
        known, top = self._folders, len(self.top)
        stale = Scope([f for f, (was, _) in known.items() if was == UNSETTLED or was != _signature_at(self.top + f)])
        fresh: dict[str, tuple[int, list[Listed]]] = {"": (UNSETTLED, [])}

        def enter(folder: str) -> bool:
            path = folder[top:]
            if path in self._private or (path in known and path not in stale.paths and path not in stale.above):
                return False
            fresh[path] = _signature_at(folder), []
            return True

        for count, (entry, _, ignored) in enumerate(walk(self._workspace, enter=enter)):
            self._check(count)
            if (path := entry.path[top:]) not in self._private:
                fresh[path.rpartition(os.sep)[0]][1].append((path, ignored))
        # From the top down, so that folders that are gone drop out.
        available = {folder: item for folder, item in known.items() if folder not in stale.paths} | fresh
        self._folders, waiting = {}, [""]
        listed: list[Listed] = []
        for folder in waiting:
            self._folders[folder] = _, inner = available[folder]
            listed += inner
            waiting += [path for path, ignored in inner if path in available and not ignored]
        self._check(len(listed))
        return listed

    def _check(self, count: int) -> None:
        if count > self._limit:
            raise TooLarge(
                f"the workspace has more than {self._limit:,} files. Ignore large folders in .gitignore, or raise "
                "rewind.max_files."
            )


def _signature_at(path: str) -> int:
    try:
        return settled_signature(os.lstat(path))
    except OSError:
        return -1
