"""Whether anything would be lost if a command changed or deleted some paths."""

import os
import stat
import time
from collections.abc import Iterable
from functools import cached_property

from harness_core import CallStarted, Log, Stopped
from harness_plugin_rewind.entries import Recording
from harness_plugin_rewind.listing import parents
from harness_plugin_rewind.states import ABSENT, IGNORED, NOT_COPIED, Note, is_copied, kind_of
from harness_plugin_rewind.store import Snapshots

CACHE_NAMES = {
    *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".coverage"),
    *("htmlcov", "node_modules", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache", ".eslintcache", ".gradle"),
}
CACHE_ENDINGS = (".pyc", ".egg-info", ".tsbuildinfo")
SECONDS = 5.0
CLOCK_SLACK = 0.02
"""A file's time comes from a coarser clock than the log's."""


class OwnFiles:
    """Tells the files that a session made. It reads the history only if it is asked, which few commands need."""

    def __init__(self, snapshots: Snapshots, log: Log) -> None:
        self._snapshots, self._log = snapshots, log

    def include(self, path: str, modified: float) -> bool:
        """Whether the session made this file. Lying in a folder that it made is not enough, since the user may have
        put the file there, so it must also have been written while the session was working.
        """
        if self._made.isdisjoint([path, *parents(path)]):
            return False
        return any(start - CLOCK_SLACK <= modified <= end for start, end in self._working_periods)

    @cached_property
    def _made(self) -> set[str]:
        changes = self._snapshots.changes([entry.key for entry in self._log.entries(Recording, every_branch=True)])
        return {each.path for each in changes if each.before == ABSENT and each.note in (Note.NONE, Note.UNSURE)}

    @cached_property
    def _working_periods(self) -> list[tuple[float, float]]:
        """From the first call of each run to its end."""
        periods, start = [], None
        entries = [*self._log.entries(CallStarted, every_branch=True), *self._log.entries(Stopped, every_branch=True)]
        for entry in sorted(entries, key=lambda entry: entry.id):
            if isinstance(entry, CallStarted):
                start = start or entry.time
            elif start:
                periods.append((start, entry.time))
                start = None
        return [*periods, (start, float("inf"))] if start else periods


def first_loss(snapshots: Snapshots, paths: Iterable[str], log: Log, *, caches: bool) -> str | None:
    """Names a file at or under these paths that has no copy, and was not made by the session.

    With `caches`, those are no loss either. The paths are from the workspace, and the snapshot must be up to date.
    """
    top, deadline = snapshots.scanner.top, time.monotonic() + SECONDS
    own = OwnFiles(snapshots, log)
    pending = [path for path in paths if not (caches and any(_is_cache(top + folder) for folder in parents(path)))]
    while pending:
        path = pending.pop()
        state = snapshots.state_of(path)
        if time.monotonic() > deadline:
            return "there are too many files to check."
        try:
            status = os.lstat(top + path)
            if caches and path and _is_cache(top + path):
                continue
            if stat.S_ISDIR(status.st_mode):
                pending += [os.path.join(path, name) for name in os.listdir(top + path)]
                continue
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError:
            return f"{path} cannot be read."
        in_git = ".git" in path.split(os.sep)
        if state != ABSENT and is_copied(state) and not in_git:
            continue
        if not own.include(path, status.st_mtime):
            reason = "part of a git repository" if in_git else NOT_COPIED.get(kind_of(state), NOT_COPIED[IGNORED])
            return f"{path} is {reason}."
    return None


def _is_cache(path: str) -> bool:
    name = os.path.basename(path)
    if name in CACHE_NAMES or name.endswith(CACHE_ENDINGS):
        return True
    # Cargo and others tag their folders. A virtual environment under another name may hold a whole project.
    markers = ["CACHEDIR.TAG", *(["pyvenv.cfg"] if "env" in name else [])]
    return any(os.path.isfile(os.path.join(path, marker)) for marker in markers)
