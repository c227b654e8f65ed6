"""The SQLite file that holds one workspace's snapshots. All of this blocks, and belongs to one thread."""

import json
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from harness_core import HarnessError, private_folder
from harness_plugin_rewind.blame import Subject, Watch
from harness_plugin_rewind.listing import TooLarge
from harness_plugin_rewind.settings import MB

ROOT_FOLDER, FILE_NAME = "rewind", "snapshots.db"
LEAVE_FREE_BYTES = MB
"""For the session's log, which is usually on the same disk."""
PULSE_SECONDS, GRACE_SECONDS = 0.2, 0.7
"""A running call touches a file this often. It counts as dead, with all that it started, this long after."""
MIGRATIONS = [
    [
        # Content, by hash.
        "CREATE TABLE objects (digest TEXT PRIMARY KEY, data BLOB NOT NULL)",
        # The index: each path as it was last seen.
        "CREATE TABLE files (path BLOB PRIMARY KEY, signature, state TEXT NOT NULL) WITHOUT ROWID",
        # A key stands for one turn, or one rewind, in a session's log.
        "CREATE TABLE keys (key TEXT PRIMARY KEY, time REAL NOT NULL) WITHOUT ROWID",
        "CREATE TABLE changes (id INTEGER PRIMARY KEY, key TEXT, path BLOB, before TEXT, after TEXT)",
        "CREATE INDEX changes_by_key ON changes (key)",
        "CREATE TABLE watches (id TEXT PRIMARY KEY, key TEXT, paths TEXT, began REAL, given_up INTEGER)",
    ],
    [
        "ALTER TABLE keys ADD COLUMN first_command REAL",
        "ALTER TABLE changes ADD COLUMN note TEXT NOT NULL DEFAULT ''",
        "ALTER TABLE changes ADD COLUMN session TEXT",
        "ALTER TABLE changes ADD COLUMN call TEXT",
        "ALTER TABLE watches ADD COLUMN subject TEXT NOT NULL DEFAULT '{}'",
        # A turn that goes on after it was pruned must not look whole.
        "CREATE TABLE forgotten (key TEXT PRIMARY KEY) WITHOUT ROWID",
    ],
]
"""The statements that lead to each version of the format, from 1."""


def folder_for(home: Path, workspace: Path) -> Path:
    """Where a workspace's snapshots are."""
    return home / ROOT_FOLDER / sha256(os.fsencode(workspace)).hexdigest()[:20]


def bytes_on_disk(folder: Path) -> int:
    """The size of a store, with the journal in which its latest content may still be."""
    size = 0
    for name in (FILE_NAME, f"{FILE_NAME}-wal"):
        with suppress(OSError):
            size += (folder / name).stat().st_size
    return size


def require_free_space(folder: Path, size: int) -> None:
    """Raise unless the disk has room for this many bytes."""
    if shutil.disk_usage(folder).free < size + LEAVE_FREE_BYTES:
        raise TooLarge("the disk is full. Free some space, or run `harness rewind --prune DAYS`.")


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    """Turns a fault of the store into an error for the user."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        with suppress(OSError):
            require_free_space(folder, 0)  # SQLite often calls a full disk an I/O error.
        raise HarnessError(f"the snapshots in {folder} cannot be used ({error}).") from error


class Database:
    """An open store, in the present format."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        private_folder(folder)
        (folder / FILE_NAME).touch(0o600)
        self._connection = sqlite3.connect(folder / FILE_NAME, timeout=60, isolation_level=None)
        self.execute, self.executemany = self._connection.execute, self._connection.executemany
        self.close = self._connection.close
        self._resets, self._syncs = 0, True
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def _prepare(self) -> None:
        # What is about to be overwritten must survive a power cut.
        self.execute("PRAGMA synchronous = FULL")
        self.execute("PRAGMA journal_size_limit = 4000000")
        self.execute("PRAGMA temp_store = MEMORY")
        # Wiping free pages would write as much as is pruned. `shrink` leaves none instead.
        self.execute("PRAGMA secure_delete = FAST")
        if self._format() < len(MIGRATIONS):
            self.execute("PRAGMA auto_vacuum = INCREMENTAL")
            with suppress(sqlite3.OperationalError):  # Another process is doing the same.
                self.execute("PRAGMA journal_mode = WAL")
            with self.writing():
                for statements in MIGRATIONS[self._format() :]:
                    for statement in statements:
                        self.execute(statement)
                self.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def _format(self) -> int:
        if (version := self.pragma("user_version")) > len(MIGRATIONS):
            raise HarnessError(f"{self.folder} was written by a newer version of harness. Upgrade to use it.")
        return version

    def pragma(self, name: str) -> int:
        """One of SQLite's counters."""
        return int(self.execute(f"PRAGMA {name}").fetchone()[0])

    @property
    def size(self) -> int:
        """The bytes that the file takes, with what the open transaction has added."""
        return self.pragma("page_count") * self.pragma("page_size")

    @property
    def version(self) -> tuple[int, int]:
        """Changes when another connection writes, or `invalidate` is called. What was read before may be stale."""
        return self.pragma("data_version"), self._resets

    def invalidate(self) -> None:
        """Make `version` change."""
        self._resets += 1

    @contextmanager
    def writing(self, *, sync: bool = True) -> Iterator[None]:
        """A transaction, for which other writers wait. Without `sync`, a power cut may undo it until one with it."""
        if sync != self._syncs:
            self.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
            self._syncs = sync
        self.execute("BEGIN IMMEDIATE")
        try:
            yield
            self._connection.commit()
        except BaseException:
            self.invalidate()
            self._connection.rollback()
            with suppress(sqlite3.Error):
                self.empty_journal()
            raise

    def empty_journal(self) -> None:
        """Give back the disk space of the write-ahead log."""
        self.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def shrink(self, pages_per_step: int) -> None:
        """Give free pages back to the disk. Pages in use are moved over them, and the end of the file is cut off."""
        while self.pragma("freelist_count") and self.pragma("auto_vacuum"):
            self._connection.executescript(f"PRAGMA incremental_vacuum({pages_per_step})")
            self.empty_journal()

    def pulse_file(self, watch: str) -> Path:
        """The file whose time says how long a call lived."""
        return self.folder / f"{watch}.pulse"

    def watches(self, ending: str = "") -> list[Watch]:
        """The calls that may have made a change. The one that is `ending` counts as alive, however late its pulse."""
        query = "SELECT id, key, paths, subject, began FROM watches WHERE NOT given_up OR id = ?"
        watches = []
        for watch, key, paths, subject, began in self.execute(query, (ending,)).fetchall():
            try:
                alive_until = self.pulse_file(watch).stat().st_mtime + GRACE_SECONDS
            except FileNotFoundError:
                alive_until = began + GRACE_SECONDS
            if watch == ending or alive_until >= time.time():
                alive_until = float("inf")
            watches.append(Watch(watch, key, json.loads(paths), Subject(**json.loads(subject)), began, alive_until))
        return watches

    def drop_watch(self, watch: str) -> None:
        """Stop watching a call."""
        self.execute("DELETE FROM watches WHERE id = ?", (watch,))
        self.pulse_file(watch).unlink(missing_ok=True)
