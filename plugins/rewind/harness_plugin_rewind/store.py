"""One workspace's snapshots: content by hash, an index of the files as last seen, and which call changed what.

All of this blocks, and belongs to one thread.
"""

import json
import os
import secrets
import sqlite3
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from harness_core import HarnessError
from harness_plugin_files.temporary import remove_abandoned
from harness_plugin_rewind.alibis import Alibi
from harness_plugin_rewind.blame import Blame, Subject, Watch
from harness_plugin_rewind.clues import arrivals
from harness_plugin_rewind.database import GRACE_SECONDS, Database
from harness_plugin_rewind.listing import TooLarge, is_rule_file
from harness_plugin_rewind.scan import NOT_INDEXED, Index, Scan, Scanner
from harness_plugin_rewind.settings import MB
from harness_plugin_rewind.space import OverCap, Space
from harness_plugin_rewind.states import (
    ABSENT,
    IGNORED,
    NOT_COPIED,
    UNSETTLED,
    Change,
    Note,
    digest_of,
    is_copied,
    kind_of,
)

Paths = Collection[str] | None
"""Paths from the workspace. None stands for all of it."""


class NotCopied(HarnessError):
    """A path that a call names cannot be copied."""


class Snapshots:
    """Records what calls change, and gives it back."""

    def __init__(self, folder: Path, scanner: Scanner, cap: float) -> None:
        self.scanner = scanner
        self._db = Database(folder)
        self._space = Space(self._db, cap)
        self.close, self.pulse_file, self.drop = self._db.close, self._db.pulse_file, self._db.drop_watch
        self._index: Index = {}
        self._index_version: tuple[int, int] | None = None
        self._copied_bytes = 0
        """By the present transaction."""

    def check(self, key: str, paths: Collection[str]) -> None:
        """Raise if these paths could not be copied now. Nothing is copied, since the call may yet be denied."""
        sizes: dict[str, int] = {}

        def measure(data: bytes) -> str:
            if not self._has(digest := digest_of(data)):
                sizes[digest] = len(data)
            return digest

        _require_copies(self.scanner.scan(self._current_index(), paths, measure))
        self._space.require_disk(size := sum(sizes.values()))
        if size and not self._space.has_room(size):
            self._space.make_room(size, key)

    def refresh(self, key: str) -> None:
        """Copy what a command's snapshot would, so that `state_of` says what could be restored."""
        self._write(key, lambda: self._scan(None))

    def state_of(self, path: str) -> str:
        """The path's state when it was last seen."""
        return self._current_index().get(path, NOT_INDEXED)[1]

    def begin(self, key: str, paths: Paths, subject: Subject, *, must_copy: bool) -> str:
        """Bring the index up to date, and start to watch a call. With `must_copy`, a path with no copy is an error."""
        watch = secrets.token_hex(8)

        def start() -> None:
            scan = self._scan(paths)
            if must_copy:
                _require_copies(scan)
            described = replace(subject, arrivals=arrivals(subject.command, subject.directory, self._has_copy_of))
            listed, now = None if paths is None else list(paths), time.time()
            row = watch, key, json.dumps(listed), now, json.dumps(asdict(described))
            self._db.execute("INSERT INTO watches VALUES (?,?,?,?,0,?)", row)
            self._touch(key, first_command=now if paths is None else None)

        if paths and any(map(is_rule_file, paths)):  # What is about to be ignored gets into the index first.
            with suppress(TooLarge):
                self.refresh(key)
        self._write(key, start)
        self.pulse_file(watch).touch(0o600)
        return watch

    def end(self, watch: str, alibi: Alibi | None = None) -> None:
        """Record what a call has changed, and stop watching it. Raises if some of that could not be found."""
        row = self._db.execute("SELECT key, paths, began FROM watches WHERE id = ?", (watch,)).fetchone()
        if not row:  # It was pruned meanwhile.
            return
        key, paths, began = row[0], json.loads(row[1]), row[2]
        # If a power cut undoes this, the call looks killed, and the next scan finds what it did within the grace.
        sync = paths is None or time.time() - began > GRACE_SECONDS

        def finish(*, copying: bool) -> Scan:
            scan = self._scan(paths, watch, alibi, copying=copying)
            self.drop(watch)
            return scan

        try:
            self._write(key, lambda: finish(copying=True), sync=sync)
        except (TooLarge, sqlite3.OperationalError):
            # The old content is safe by now, and to put it back, the hash of the new is enough.
            with self._db.writing():
                scan = finish(copying=False)
            if scan.incomplete:
                raise TooLarge(scan.incomplete) from None

    def close_killed(self, keys: Collection[str]) -> list[str]:
        """Find what the calls under these keys had changed when their process died. Returns what to tell the user."""
        remarks = []
        with self._db.writing():
            for watch in self._db.watches():
                if watch.key in keys:
                    if incomplete := self._scan(watch.paths, copying=False).incomplete:
                        remarks.append(f"The files that it made cannot be found: {incomplete}")
                    self._give_up(watch)
        if any(key in keys for (key,) in self._db.execute("SELECT key FROM watches").fetchall()):
            remarks.insert(0, "A call was cut off. What changed while it ran is taken as its work.")
        return remarks

    def _write(self, key: str, work: Callable[[], object], *, sync: bool = True) -> None:
        """Do the work in a transaction that keeps to the cap, making room if it does not at first."""

        def attempt() -> None:
            with self._db.writing(sync=sync):
                self._copied_bytes, size_before = 0, self._db.size
                work()
                if self._copied_bytes and not self._space.has_room():
                    raise self._space.over_cap(self._db.size - size_before)

        try:
            attempt()
        except OverCap as error:
            self._space.make_room(error.needed, key)
            attempt()
        if self._copied_bytes > 4 * MB:
            self._db.empty_journal()

    def _scan(self, paths: Paths, ending: str = "", alibi: Alibi | None = None, *, copying: bool = True) -> Scan:
        watches, index, started = self._db.watches(ending), self._current_index(), time.time()
        watches = [replace(watch, alibi=alibi) if watch.id == ending else watch for watch in watches]
        scan = self.scanner.scan(index, paths, self.keep if copying else None)
        followed_on: Index = {}
        for watch, change in Blame(self.scanner.top, index, scan.differences, started).changes(watches):
            self._record(watch.key, change, watch.subject)
            if change.after == ABSENT and is_copied(change.before):
                followed_on[change.path] = UNSETTLED, ABSENT
        self._update_index(scan.removed, scan.updated | followed_on)
        for watch in watches:
            if watch.is_dead and (paths is None or watch.paths == paths):
                self._give_up(watch)
        return scan

    def _update_index(self, removed: list[str], updated: Index) -> None:
        self._db.executemany("DELETE FROM files WHERE path = ?", [(os.fsencode(path),) for path in removed])
        rows = ((os.fsencode(path), *known) for path, known in updated.items())
        self._db.executemany("INSERT OR REPLACE INTO files VALUES (?,?,?)", rows)
        for path in removed:
            del self._index[path]
        self._index |= updated

    def _give_up(self, watch: Watch) -> None:
        """The call was killed, and all that it did is now known. Its row stays, so that a rewind can say so."""
        self._db.execute("UPDATE watches SET given_up = 1 WHERE id = ?", (watch.id,))
        for folder in {os.path.dirname(path) for path in watch.paths or ()}:
            remove_abandoned(Path(self.scanner.top, folder), before=watch.alive_until)

    def _record(self, key: str, change: Change, subject: Subject) -> None:
        row = key, os.fsencode(change.path), change.before, change.after, change.note.value
        self._db.execute("INSERT INTO changes VALUES (NULL,?,?,?,?,?,?,?)", (*row, subject.session, subject.call))

    def _touch(self, key: str, first_command: float | None = None) -> None:
        self._db.execute(
            "INSERT INTO keys VALUES (?,?,?) ON CONFLICT (key) DO UPDATE"
            " SET time = excluded.time, first_command = coalesce(first_command, excluded.first_command)",
            (key, time.time(), first_command),
        )

    def _current_index(self) -> Index:
        if (version := self._db.version) != self._index_version:
            rows = self._db.execute("SELECT path, signature, state FROM files")
            self._index, self._index_version = {os.fsdecode(row[0]): row[1:] for row in rows}, version
        return self._index

    def _has_copy_of(self, absolute_path: str) -> bool:
        known = self._index.get(absolute_path.removeprefix(self.scanner.top))
        return known is not None and is_copied(known[1])

    def _has(self, digest: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM objects WHERE digest = ?", (digest,)).fetchone())

    def keep(self, data: bytes) -> str:
        """Store content in the open transaction, and return its digest."""
        if not self._has(digest := digest_of(data)):
            self._copied_bytes += len(data)
            self._space.require_disk(self._copied_bytes)
            self._db.execute("INSERT INTO objects VALUES (?,?)", (digest, data))
        return digest

    def record_plan(self, key: str, changes: Iterable[Change], copy: Callable[[str], object]) -> None:
        """Store what a rewind is about to do. `copy` passes a path's content to `keep`, whatever the cap."""
        with self._db.writing():
            self._copied_bytes = 0
            for change in changes:
                copy(change.path)
                self._record(key, change._replace(note=Note.PLANNED), Subject())
            self._touch(key)

    def content(self, digest: str) -> bytes:
        """What was stored under a digest."""
        row = self._db.execute("SELECT data FROM objects WHERE digest = ?", (digest,)).fetchone()
        if not row or digest_of(row[0]) != digest:
            raise HarnessError("its copy is missing or damaged")
        data: bytes = row[0]
        return data

    def knows(self, key: str) -> bool:
        """Whether anything was recorded under a key, and is still here."""
        return bool(self._db.execute("SELECT 1 FROM keys WHERE key = ?", (key,)).fetchone())

    def has_forgotten(self, key: str) -> bool:
        """Whether some of what was recorded under a key has been pruned."""
        return bool(self._db.execute("SELECT 1 FROM forgotten WHERE key = ?", (key,)).fetchone())

    def changes(self, keys: Collection[str]) -> list[Change]:
        """The changes that were recorded under these keys, oldest first."""
        return [change for *_, change in self.changes_by_call(keys)]

    def changes_by_call(self, keys: Collection[str]) -> list[tuple[str, str, str, Change]]:
        """Oldest first, each after its key, session and call. A store of format 1 did not record the last two."""
        query = "SELECT id, key, session, call, path, before, after, note FROM changes WHERE key = ?"
        rows = sorted(row for key in set(keys) for row in self._db.execute(query, (key,)))
        return [
            (key, session or "", call or "", Change(os.fsdecode(path), before, after, Note(note)))
            for _, key, session, call, path, before, after, note in rows
        ]

    def first_command(self, keys: Collection[str]) -> float | None:
        """When the first call began, under any of these keys, that may have changed anything."""
        query = "SELECT first_command FROM keys WHERE key = ? AND first_command"
        return min((began for key in keys for (began,) in self._db.execute(query, (key,))), default=None)

    def ignored_paths(self) -> list[str]:
        """The paths that were ignored when last seen, and have no copy."""
        return sorted(path for path, (_, state) in self._current_index().items() if kind_of(state) == IGNORED)


def _require_copies(scan: Scan) -> None:
    for path, (_, state) in scan.updated.items():
        if not is_copied(state):
            raise NotCopied(f"{path} is {NOT_COPIED[kind_of(state)]}.")
