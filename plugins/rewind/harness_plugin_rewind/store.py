"""One workspace's snapshots: content by hash, an index of the files as last seen, and who changed what.

A call is watched from the scan before it to the scan after it. Any scan, by any process, puts what it finds
down to the calls that are being watched. What it finds while none is, is the user's, and is not kept.
All of this blocks, and belongs to one thread.
"""

import json
import os
import secrets
import sqlite3
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from harness_core import HarnessError, private_folder
from harness_plugin_rewind.listing import Scope
from harness_plugin_rewind.scan import Change, Index, Scanner
from harness_plugin_rewind.states import DOUBTFUL, State

FOLDER, FORMAT = "rewind", 1
DAY = 86_400
PULSE_SECONDS, GRACE_SECONDS = 0.2, 0.7
"""A running call touches a file this often. It counts as dead, with all that it started, this long after."""
SCHEMA = """
    CREATE TABLE IF NOT EXISTS objects (digest TEXT PRIMARY KEY, data BLOB NOT NULL);
    CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, signature, state TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS keys (key TEXT PRIMARY KEY, time REAL NOT NULL) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS changes (id INTEGER PRIMARY KEY, key TEXT, path BLOB, before TEXT, after TEXT);
    CREATE INDEX IF NOT EXISTS changes_by_key ON changes (key);
    CREATE TABLE IF NOT EXISTS watches (id TEXT PRIMARY KEY, key TEXT, paths TEXT, began REAL, given_up INTEGER);
"""


def folder_for(home: Path, workspace: Path) -> Path:
    return home / FOLDER / sha256(os.fsencode(workspace)).hexdigest()[:20]


def digest_of(data: bytes) -> str:
    return sha256(data).hexdigest()


class Snapshots:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        private_folder(folder)
        file = folder / "snapshots.db"
        file.touch(0o600)
        self._db = sqlite3.connect(file, timeout=60, isolation_level=None)
        self._index: Index | None = None
        self._index_version = -1
        try:
            self._prepare()
        except BaseException:
            self._db.close()
            raise

    def _prepare(self) -> None:
        [(version,)] = self._db.execute("PRAGMA user_version")
        if version > FORMAT:
            raise HarnessError(f"{self.folder} was written by a newer version of harness. Upgrade to use it.")
        if not version:
            self._db.execute("PRAGMA auto_vacuum = FULL")
            with suppress(sqlite3.OperationalError):  # Another process is doing the same.
                self._db.execute("PRAGMA journal_mode = WAL")
            self._db.executescript(f"BEGIN IMMEDIATE; {SCHEMA} PRAGMA user_version = {FORMAT}; COMMIT;")
        # What is about to be overwritten must survive a power cut.
        self._db.executescript("PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 4000000;")
        self._db.execute("PRAGMA secure_delete = ON")  # Some builds would leave a pruned file's bytes behind.

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        self._db.execute("BEGIN IMMEDIATE")
        try:
            yield
            self._db.commit()
        except BaseException:
            self._index = None
            self._db.rollback()
            raise

    def pulse_file(self, watch: str) -> Path:
        return self.folder / f"{watch}.pulse"

    def begin(self, scanner: Scanner, key: str, paths: Collection[str] | None) -> str:
        """Bring the index up to date, and start to watch these paths, or all."""
        watch = secrets.token_hex(8)
        with self._writing():
            self._scan(scanner, paths)
            self.pulse_file(watch).touch(0o600)
            listed = json.dumps(paths if paths is None else list(paths))
            self._db.execute("INSERT INTO watches VALUES (?,?,?,?,0)", (watch, key, listed, time.time()))
            self._db.execute("INSERT OR REPLACE INTO keys VALUES (?,?)", (key, time.time()))
        return watch

    def end(self, scanner: Scanner, watch: str) -> None:
        with self._writing():
            for (paths,) in self._db.execute("SELECT paths FROM watches WHERE id = ?", (watch,)).fetchall():
                self._scan(scanner, json.loads(paths), ending=watch)
            self.drop([watch])

    def drop(self, watches: Collection[str]) -> None:
        for watch in watches:
            self._db.execute("DELETE FROM watches WHERE id = ?", (watch,))
            self.pulse_file(watch).unlink(missing_ok=True)

    def close_killed(self, scanner: Scanner, keys: Collection[str]) -> bool:
        """Find what the calls under these keys had changed when their process died. False if none was killed."""
        with self._writing():
            watches = [
                row for row in self._db.execute("SELECT id, key, paths, given_up FROM watches") if row[1] in keys
            ]
            for _, _, paths, given_up in watches:
                if not given_up:
                    self._scan(scanner, json.loads(paths))
            self.drop([row[0] for row in watches])
        return bool(watches)

    def _scan(self, scanner: Scanner, paths: Collection[str] | None, ending: str = "") -> None:
        query = "SELECT id, key, paths, began FROM watches WHERE NOT given_up OR id = ?"
        watches, index = self._db.execute(query, (ending,)).fetchall(), self._current_index()
        since = max((began for *_, began in watches), default=0)
        started = time.time()
        scan = scanner.scan(index, None if paths is None else Scope(paths), since, self._keep)
        rows = ((os.fsencode(path), *known) for path, known in scan.updated.items())
        self._db.executemany("INSERT OR REPLACE INTO files VALUES (?,?,?)", rows)
        self._db.executemany("DELETE FROM files WHERE path = ?", [(os.fsencode(path),) for path in scan.removed])
        index |= scan.updated
        for path in scan.removed:
            del index[path]
        blamed: dict[tuple[str, str], Change] = {}
        for watch, key, listed, began in watches:
            scope = None if (watched := json.loads(listed)) is None else Scope(watched)
            alive_until = float("inf") if watch == ending else self._last_pulse(watch, began) + GRACE_SECONDS
            for change in scan.changes:
                if scope is not None and change.path not in scope:
                    continue
                if change.ctime <= alive_until:
                    blamed[key, change.path] = change
                else:
                    blamed.setdefault((key, change.path), change._replace(after=DOUBTFUL))
            if alive_until < started and (paths is None or watched == paths):
                self._db.execute("UPDATE watches SET given_up = 1 WHERE id = ?", (watch,))
        changes = ((key, os.fsencode(path), change.before, change.after) for (key, path), change in blamed.items())
        self._db.executemany("INSERT INTO changes VALUES (NULL,?,?,?,?)", changes)

    def _last_pulse(self, watch: str, began: float) -> float:
        try:
            return self.pulse_file(watch).stat().st_mtime
        except FileNotFoundError:
            return began

    def _current_index(self) -> Index:
        [(version,)] = self._db.execute("PRAGMA data_version")  # It changes when another connection writes.
        if self._index is None or version != self._index_version:
            rows = self._db.execute("SELECT path, signature, state FROM files")
            self._index, self._index_version = {os.fsdecode(row[0]): row[1:] for row in rows}, version
        return self._index

    def _keep(self, data: bytes) -> str:
        self._db.execute("INSERT OR IGNORE INTO objects VALUES (?,?)", (digest := digest_of(data), data))
        return digest

    def content(self, digest: str) -> bytes:
        row = self._db.execute("SELECT data FROM objects WHERE digest = ?", (digest,)).fetchone()
        if not row or digest_of(row[0]) != digest:
            raise HarnessError("its copy is missing or damaged")
        data: bytes = row[0]
        return data

    def knows(self, key: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM keys WHERE key = ?", (key,)).fetchone())

    def changes(self, keys: Collection[str]) -> list[Change]:
        """Oldest first."""
        query = "SELECT id, path, before, after FROM changes WHERE key = ?"
        rows = sorted(row for key in keys for row in self._db.execute(query, (key,)))
        return [Change(os.fsdecode(path), before, after) for _, path, before, after in rows]

    def forget(self, before: float) -> None:
        """Drop the changes made before a time, and every copy that nothing needs any more."""
        db = self._db
        with self._writing():
            db.execute("DELETE FROM keys WHERE time < ?", (before,))
            db.execute("DELETE FROM changes WHERE key NOT IN (SELECT key FROM keys)")
            self.drop([id for (id,) in db.execute("SELECT id FROM watches WHERE key NOT IN (SELECT key FROM keys)")])
            db.execute("DELETE FROM files WHERE NOT EXISTS (SELECT 1 FROM keys)")
            self._index = None
            states = db.execute(
                "SELECT state FROM files UNION SELECT before FROM changes UNION SELECT after FROM changes"
            )
            needed = {State.parse(state).digest for (state,) in states}
            unused = [row for row in db.execute("SELECT digest FROM objects") if row[0] not in needed]
            db.executemany("DELETE FROM objects WHERE digest = ?", unused)
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def prune(home: Path, days: float) -> int:
    """Forget what is older than this, in every workspace. Returns the bytes that are left."""
    files = list((home / FOLDER).glob("*/snapshots.db"))
    for file in files:
        with closing(Snapshots(file.parent)) as snapshots:
            snapshots.forget(time.time() - days * DAY)
    return sum(file.stat().st_size for file in files)


def prune_daily(home: Path, days: float) -> None:
    stamp = home / FOLDER / "pruned"
    if not stamp.exists() or time.time() - stamp.stat().st_mtime > DAY:
        stamp.touch(0o600)
        with suppress(sqlite3.Error, HarnessError):  # Another workspace's fault must not cost this one its snapshots.
            prune(home, days)
