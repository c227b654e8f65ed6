"""Which of the processes that hold leases in a SQLite store are still alive."""

import secrets
import sqlite3
from contextlib import closing
from pathlib import Path
from sqlite3 import Connection


class Owners:
    """Tells live lease holders from dead ones, with no clock and no process id.

    Each holder keeps a lock on a file of its own, which the OS drops when it dies. The lock
    is SQLite's, because that works alike on every platform and between threads.
    """

    def __init__(self, folder: Path | None) -> None:
        self.me = secrets.token_hex(8)
        self._folder = folder
        self._lock: Connection | None = None

    def join(self) -> None:
        """Take this process's lock, before its first lease."""
        if self._folder and not self._lock:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            self._lock = sqlite3.connect(self._folder / self.me, isolation_level=None, check_same_thread=False)
            self._lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")

    def alive(self, owner: str | None) -> bool:
        """Whether an owner still holds its lock. A dead one's file is removed."""
        if not owner or owner == self.me or not self._folder:
            return owner == self.me
        path = self._folder / owner
        try:
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=0)) as probe:
                probe.execute("PRAGMA schema_version")
        except sqlite3.OperationalError:
            return path.exists()
        path.unlink(missing_ok=True)
        return False

    def leave(self) -> None:
        """Give this process's lock up."""
        if self._folder and self._lock:
            self._lock.close()
            (self._folder / self.me).unlink(missing_ok=True)
