"""Compares a workspace with its index, and copies what is new.

As in git, an ignore rule keeps a file out of the index, but does not take one out. A file that is in the index is
followed by every scan, also to see whether it comes back after a call has deleted it.
"""

import os
import stat
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from harness_plugin_files.temporary import is_temporary
from harness_plugin_files.timestamps import tick
from harness_plugin_files.watcher import Watcher
from harness_plugin_rewind.listing import Listed, Listing, Scope, TooLarge, parents
from harness_plugin_rewind.settings import MB, Settings
from harness_plugin_rewind.states import (
    ABSENT,
    FILE,
    FOLDER,
    IGNORED,
    LARGE,
    LINK,
    PRIVATE,
    UNSETTLED,
    State,
    digest_of,
    is_copied,
    kind_of,
    not_copied,
    read_state,
    settled_signature,
    signature,
)

Index = dict[str, tuple[int, str]]
"""By path from the workspace: its mark, which changes whenever its state may have, and its state."""
Keep = Callable[[bytes], str]
"""Stores content, and returns its digest."""
NOT_INDEXED = UNSETTLED, ABSENT


class Difference(NamedTuple):
    """A path that is not as the index has it."""

    path: str
    before: str
    after: str
    ctime: float = 0
    written: float = float("inf")
    """The latest time at which its content can have been written. Moving a file leaves this as it is."""


@dataclass
class Scan:
    """What to change in the index, and the differences that this amounts to."""

    updated: Index = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    incomplete: str = ""
    """Why new paths could not be looked for, if so."""


class _Stale(NamedTuple):
    path: str
    status: os.stat_result
    mark: int
    ignored: bool


class Scanner:
    """Scans one workspace."""

    def __init__(self, workspace: Path, settings: Settings, private: Collection[str]) -> None:
        self.listing, self._settings = Listing(workspace, settings.max_files, private), settings
        self.top = self.listing.top
        self._largest = settings.max_file_mb * MB
        self._watcher = Watcher(str(workspace))
        self._compared_with: Index | None = None
        self._unconfirmed: set[str] = set()
        """The paths that the next scan must look at, even if the watcher does not report them."""

    def scan(self, index: Index, paths: Collection[str] | None, keep: Keep | None) -> Scan:
        """Look at these paths, ignored or not, or at the whole workspace.

        With `keep`, content is copied, and passing a limit raises `TooLarge`. Without, content is only hashed.
        """
        scan, scope = Scan(), None if paths is None else Scope(paths)
        try:
            stale, missing = self._look_at(index, scope) if scope else self._look_everywhere(index)
        except TooLarge as error:
            if keep:
                raise
            scan.incomplete = str(error)
            stale, missing = self._look_up(index, [path for path in index if not scope or path in scope])
        to_read = self._choose(index, stale, limited=keep is not None)
        for path, status, mark, _ in stale:
            if self.listing.is_private(path):
                state = not_copied(PRIVATE, status)
            elif path in to_read:
                state = read_state(self.top + path, status, self._largest, keep or digest_of)
            else:
                # Even `git status` touches .git, so all that counts is whether it is there.
                state = IGNORED if os.path.basename(path) == ".git" else not_copied(IGNORED, status)
            scan.updated[path] = mark if keep else UNSETTLED, state  # So that the next scan copies it.
            if difference := _difference(path, index.get(path, NOT_INDEXED)[1], state, status):
                scan.differences.append(difference)
        scan.removed = [path for path in missing if index.get(path, NOT_INDEXED)[1] != ABSENT]
        scan.differences += [Difference(path, index[path][1], ABSENT) for path in scan.removed]
        self._unconfirmed.update(scan.updated, scan.removed)
        return scan

    def _look_everywhere(self, index: Index) -> tuple[list[_Stale], set[str]]:
        """The paths that may have changed, and those that are gone."""
        suspects = self._suspects(index)
        different, ignored = self.listing.refresh(suspects), self.listing.paths
        if suspects is None:
            self._watcher.start(len(ignored))
            listed, unlisted = list(ignored.items()), index.keys() - ignored.keys()
        else:
            suspects |= different
            listed = [(path, ignored[path]) for path in sorted(suspects) if path in ignored]
            unlisted = {path for path in suspects if path in index and path not in ignored}
        stale, missing = self._look(index, listed, self._watcher.lstat)
        self._compared_with, self._unconfirmed = index, unlisted | missing

        @cache
        def is_out_of_view(folder: str) -> bool:
            if folder and folder not in ignored:
                return is_out_of_view(os.path.dirname(folder))
            return ignored.get(folder) or not os.access(self.top + folder, os.R_OK)

        followed = {path for path in unlisted if is_out_of_view(os.path.dirname(path))}
        more_stale, more_missing = self._look_up(index, followed)
        return stale + more_stale, missing | more_missing | (unlisted - followed)

    def _suspects(self, index: Index) -> set[str] | None:
        """The only paths that can differ from the index, or None if any can."""
        # The index is a new object once another process has written to it, or a transaction was rolled back.
        is_same_index, self._compared_with = index is self._compared_with, None
        changed = self._watcher.changed()
        if changed is None or not is_same_index:
            return None
        return self._unconfirmed | {path.removeprefix(self.top) for path in changed}

    def _look_up(self, index: Index, paths: Iterable[str]) -> tuple[list[_Stale], set[str]]:
        """The same for paths of the index that no listing has shown. What commands do to .git is never rewound."""
        wanted = [p for p in paths if ".git" not in p.split(os.sep)[:-1] and not self.listing.is_private(p)]
        reachable = self._not_behind_links(wanted)
        # The ignored folder at the top hides these, so those below it can stay plain folders.
        listed = [(path, kind_of(index[path][1]) not in (FOLDER, ABSENT)) for path in reachable]
        stale, missing = self._look(index, listed)
        return stale, missing | (set(wanted) - reachable)

    def _look_at(self, index: Index, scope: Scope) -> tuple[list[_Stale], set[str]]:
        """The same for the paths that a call names. For files, the cost does not grow with the workspace."""

        def kind(path: str) -> str:
            return kind_of(index.get(path, NOT_INDEXED)[1])

        # An ignored folder stays so in the index, which still lacks most of its content.
        above = {path for path in scope.above if not (kind(path) == IGNORED and os.path.isdir(self.top + path))}
        wanted = scope.paths | above
        if any(kind(path) in (FOLDER, IGNORED) for path in scope.paths):
            wanted |= set(filter(scope.covers, index))
        inner = set()
        for path in self._not_behind_links(scope.paths):
            if not os.path.islink(self.top + path):
                inner |= set(self.listing.below(path))
        reachable = self._not_behind_links(wanted | inner)
        copied = {path: index[path] for path in reachable if path in index and is_copied(index[path][1])}
        listed = [(path, os.path.basename(path) == ".git" and path not in above) for path in reachable]
        stale, missing = self._look(copied, listed)
        return stale, missing | (wanted - reachable)

    def _not_behind_links(self, paths: Collection[str]) -> set[str]:
        folders = {parent for folder in set(map(os.path.dirname, paths)) for parent in (folder, *parents(folder))}
        links = {folder for folder in folders if folder and os.path.islink(self.top + folder)}
        return {path for path in paths if not links or links.isdisjoint(parents(path))}

    def _look(
        self, index: Index, listed: list[Listed], lstat: Callable[[str], os.stat_result] = os.lstat
    ) -> tuple[list[_Stale], set[str]]:
        """Find the stale and the missing paths. Without a watcher, this loop is most of what a command costs."""
        top, largest, stale, missing = self.top, self._largest, [], set()
        for path, ignored in listed:
            try:
                status = lstat(top + path)
            except PermissionError:  # A folder above it is locked, so it counts as unchanged.
                continue
            except OSError:
                missing.add(path)
                continue
            treatment = ignored + 2 * (status.st_size > largest)  # A new rule or limit can change the state too.
            is_known = (known := index.get(path)) is not None and known[0] == signature(status) + treatment
            if not is_known and not is_temporary(path):
                stale.append(_Stale(path, status, settled_signature(status) + treatment, ignored))
        return stale, missing

    def _choose(self, index: Index, stale: list[_Stale], *, limited: bool) -> set[str]:
        """The paths to read. Ignored files are followed unless they alone take a snapshot past its limit."""
        in_view = [item for item in stale if not item.ignored]
        followed = [
            item
            for item in stale
            if item.ignored
            and item.path in index
            and kind_of(index[item.path][1]) in (FILE, LINK, LARGE, FOLDER, ABSENT)
            and not stat.S_ISDIR(item.status.st_mode)
        ]
        for chosen in (in_view + followed, in_view):
            size = sum(item.status.st_size for item in chosen if item.status.st_size <= self._largest)
            if not limited or size <= self._settings.max_snapshot_mb * MB:
                return {item.path for item in chosen}
        raise TooLarge(
            f"a snapshot would copy {size / MB:,.0f} MB. Ignore large folders in .gitignore, or raise "
            "rewind.max_snapshot_mb."
        )


def _difference(path: str, before: str, after: str, status: os.stat_result) -> Difference | None:
    if before == after:
        return None
    if stat.S_ISDIR(status.st_mode):
        return Difference(path, before, after, status.st_ctime)
    if not is_copied(before) and State.parse(before).digest == str(signature(status)):
        return None  # It is untouched, and has only now been copied.
    return Difference(path, before, after, status.st_ctime, status.st_mtime + tick(status))
