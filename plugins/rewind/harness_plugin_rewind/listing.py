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
        self._rule_holders: set[str] = set()
        """The paths that show their folder to have rules of its own."""
        self.paths: dict[str, bool] = {}
        """The whole workspace, without what lies in ignored folders. Each path comes with whether git ignores it."""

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

    def refresh(self, suspects: Collection[str] | None = None) -> set[str]:
        """Bring `paths` up to date, and return those that came, went, or began or ceased to be ignored.

        With `suspects`, all other folders are known to be unchanged.
        """
        if is_too_broad(str(self._workspace)):
            raise TooLarge(f"the workspace is all of {self._workspace}, which is never copied.")
        known, reused = self._folders, bool(self._folders)
        doubted = known if suspects is None else [path for path in ("", *suspects) if path in known]
        stale = [f for f in doubted if known[f][0] == UNSETTLED or known[f][0] != _signature_at(self.top + f)]
        different = self._list_again(stale) if stale or not reused else set()
        holders = {os.path.dirname(self.top + path) for path in self._rule_holders}
        holders.update(map(str, self._workspace.parents))
        files = (os.path.join(folder, name) for folder in holders for name in RULE_FILES)
        rules = {file: _signature_at(file) for file in files}
        if reused and (rules != self._rules or UNSETTLED in self._rules.values()):
            different |= self._list_again(list(known))
        self._rules = rules
        self._check(len(self.paths))
        return different

    def _list_again(self, folders: list[str]) -> set[str]:
        """List these, the folders above them, and all new ones. Returns the paths whose entry is now different."""
        known, top, stale = self._folders, len(self.top), Scope(folders)
        fresh: dict[str, tuple[int, list[Listed]]] = {"": (_signature_at(self.top), [])}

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
        # A folder that was not entered is gone, ignored or no folder any more, and so is all that was below it.
        dropped = [folder for folder in stale.paths | stale.above if folder not in fresh]
        old = {item for folder in fresh if folder in known for item in known[folder][1]}
        new = {item for _, inner in fresh.values() for item in inner}
        dropped += [path for path, _ in old - new if path not in fresh]
        for folder in dropped:
            _, inner = known.pop(folder, (UNSETTLED, []))
            old.update(inner)
            dropped += [path for path, _ in inner]
        known |= fresh
        went, came = old - new, new - old
        for path, _ in went:
            del self.paths[path]
            self._rule_holders.discard(path)
        self.paths.update(sorted(came))  # So that a folder comes before what is in it.
        self._rule_holders.update(path for path, _ in came if path.endswith((".gitignore", ".git")))
        return {path for path, _ in went | came}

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
