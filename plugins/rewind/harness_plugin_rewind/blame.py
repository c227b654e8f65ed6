"""Decides which call made each difference that a scan has found.

A call is watched from the scan before it to the scan after it. Any scan, by any process, puts what it finds down to
the calls that are being watched. What it finds while none is, is the user's, and is not kept.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from harness_plugin_rewind.alibis import Alibi
from harness_plugin_rewind.clues import mentions, only_copies
from harness_plugin_rewind.listing import Scope, parents
from harness_plugin_rewind.scan import NOT_INDEXED, Difference, Index
from harness_plugin_rewind.states import (
    ABSENT,
    DOUBTFUL,
    FOLDER,
    UNSEEN,
    Change,
    Note,
    State,
    hides,
    is_copied,
    kind_of,
)

LONG_COMMAND_SECONDS = 0.5
"""During a longer command, the user may well have saved a file."""


@dataclass
class Subject:
    """The call that a watch is for."""

    session: str = ""
    call: str = ""
    command: str = ""
    directory: str = ""
    arrivals: list[str] = field(default_factory=list)
    """The names of what the command is about to move in."""


@dataclass
class Watch:
    """A call that is running, or was when its process died."""

    id: str
    key: str
    paths: list[str] | None
    """Those that a file tool names. None for a call that may change anything."""
    subject: Subject
    began: float
    alive_until: float
    """Infinite for a call that is still running."""
    alibi: Alibi | None = None
    """Known only to the scan with which the call ends."""

    @cached_property
    def scope(self) -> Scope | None:
        """What a file tool's watch covers."""
        return None if self.paths is None else Scope(self.paths)

    @cached_property
    def only_copies(self) -> bool:
        """Whether the command explains new files with old times."""
        return only_copies(self.subject.command)

    @cached_property
    def arrivals(self) -> set[str]:
        """The names of what the command was about to move in."""
        return set(self.subject.arrivals)

    @property
    def is_dead(self) -> bool:
        """Whether its pulse has stopped."""
        return self.alive_until != float("inf")


class Blame:
    """The differences of one scan, and the index as it was before them."""

    def __init__(self, top: str, index: Index, differences: list[Difference], scanned_at: float) -> None:
        self._top, self._index, self._differences, self._scanned_at = top, index, differences, scanned_at
        self._hiding: dict[str, bool] = {"": False}
        self._deleted_later: dict[tuple[str, str], bool] = {}

    def changes(self, watches: list[Watch]) -> Iterator[tuple[Watch, Change]]:
        """Each difference with the call that made it: at most one for each key, and the earliest if several ran."""
        for found in self._differences if watches else ():
            suspects = sorted((watch for watch in watches if self._sees(watch, found)), key=lambda w: -w.began)
            running = [watch for watch in suspects if not watch.is_dead]
            naming = [watch for watch in running if watch.scope]
            by_key = {watch.key: watch for watch in naming or running or suspects}
            for watch in by_key.values():
                yield watch, self._change(watch, found, contested=len(by_key) > 1)

    def _sees(self, watch: Watch, found: Difference) -> bool:
        if watch.scope:
            return found.path in watch.scope
        if watch.alibi and watch.alibi.covers(self._top + found.path):
            return False
        # A file that comes into view was not made. The change of the folder that hid it stands for all in it.
        return found.path in self._index or not self._was_hiding(os.path.dirname(found.path))

    def _was_hiding(self, folder: str) -> bool:
        if folder not in self._hiding:
            state = self._index.get(folder, NOT_INDEXED)[1]
            self._hiding[folder] = hides(state) or self._was_hiding(os.path.dirname(folder))
        return self._hiding[folder]

    def _change(self, watch: Watch, found: Difference, *, contested: bool) -> Change:
        change = Change(found.path, found.before, found.after)
        if found.ctime > watch.alive_until:
            return change._replace(after=DOUBTFUL)
        if watch.scope:
            return change
        if found.after == ABSENT and watch.is_dead:
            return self._deletion_after_kill(watch, change)
        if self._may_have_moved_in(watch, found):
            if found.before == ABSENT and not is_copied(found.after):
                return change._replace(before=UNSEEN)
            return change._replace(note=Note.UNHIDDEN if self._uncopied_path_changed else Note.MOVED_IN)
        is_long = self._scanned_at - watch.began > LONG_COMMAND_SECONDS
        return change._replace(note=Note.UNSURE) if contested or is_long else change

    def _may_have_moved_in(self, watch: Watch, found: Difference) -> bool:
        if State.parse(found.after).digest in self._former_content:
            return False
        if found.written < watch.began:
            return self._uncopied_path_changed or not watch.only_copies
        return found.before == ABSENT and not watch.arrivals.isdisjoint(found.path.split(os.sep))

    @cached_property
    def _former_content(self) -> set[str]:
        """A file that has one of these digests was moved within the workspace. A folder, or a deletion, has none."""
        return {State.parse(found.before).digest for found in self._differences} | {""}

    @cached_property
    def _uncopied_path_changed(self) -> bool:
        return not all(is_copied(found.before) for found in self._differences)

    def _deletion_after_kill(self, watch: Watch, change: Change) -> Change:
        """A deletion has no time of its own, but it sets the time of the folder that it was made in."""
        deleted = self._outermost_deleted(change.path)
        folder = os.path.dirname(deleted)
        if self._ctime(folder) <= watch.alive_until or mentions(watch.subject.command, deleted):
            return change
        if (watch.id, deleted) not in self._deleted_later:
            others = (other for other in self._deleted_in[folder] if other != deleted)
            is_only_deletion = all(mentions(watch.subject.command, other) for other in others)
            # Then nothing else explains why the folder changed after the kill.
            self._deleted_later[watch.id, deleted] = is_only_deletion and self._newest_in(folder) <= watch.alive_until
        if self._deleted_later[watch.id, deleted]:
            return change._replace(after=DOUBTFUL)
        return change._replace(note=Note.UNSURE)

    @cached_property
    def _deleted(self) -> set[str]:
        return {found.path for found in self._differences if found.after == ABSENT}

    @cached_property
    def _deleted_in(self) -> dict[str, set[str]]:
        by_folder = defaultdict(set)
        for path in self._deleted:
            by_folder[os.path.dirname(path)].add(path)
        return by_folder

    def _outermost_deleted(self, path: str) -> str:
        return [path, *(parent for parent in parents(path) if parent in self._deleted)][-1]

    def _ctime(self, path: str) -> float:
        with suppress(OSError):
            return os.lstat(self._top + path).st_ctime
        return 0

    def _newest_in(self, folder: str) -> float:
        """When an entry may last have been added. A change inside a known subfolder does not touch this folder."""
        with suppress(OSError):
            paths = (os.path.join(folder, name) for name in os.listdir(self._top + folder))
            others = (path for path in paths if kind_of(self._index.get(path, NOT_INDEXED)[1]) != FOLDER)
            return max(map(self._ctime, others), default=0)
        return float("inf")
