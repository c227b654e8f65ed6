"""The file that holds one memory. It is opened through apsw, since many a `sqlite3` cannot load extensions."""

import os
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

import apsw

from harness_core import in_thread, private_folder
from harness_plugin_memory.records import SQLiteRecords
from harness_plugin_memory.storage import Database, MemoryFault, Records

T = TypeVar("T")
BUSY_MILLISECONDS = 60_000

# Ids are never reused, and only grow. So a stale id names nothing, and one number says how far embedding has come.
_TABLES = """
CREATE TABLE facts (id INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT NOT NULL, sameness TEXT UNIQUE, saved REAL);
CREATE TABLE calls (id TEXT PRIMARY KEY, outcome TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE sources (path TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE files (path TEXT PRIMARY KEY, digest TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE passages (id INTEGER PRIMARY KEY AUTOINCREMENT, path TEXT NOT NULL, line INTEGER, text TEXT NOT NULL);
CREATE INDEX passages_by_path ON passages (path);
CREATE TABLE spaces (
    id INTEGER PRIMARY KEY AUTOINCREMENT, embedder TEXT NOT NULL, dimensions INTEGER NOT NULL,
    last_fact INTEGER DEFAULT 0, last_passage INTEGER DEFAULT 0, UNIQUE (embedder, dimensions)
);
CREATE VIRTUAL TABLE fact_words USING fts5(words, tokenize = 'porter unicode61 remove_diacritics 2');
CREATE VIRTUAL TABLE passage_words USING fts5(words, tokenize = 'porter unicode61 remove_diacritics 2');
INSERT INTO fact_words (fact_words, rank) VALUES ('secure-delete', 1);
"""


_MIGRATIONS = [
    _TABLES,
    """ALTER TABLE facts ADD COLUMN outcome TEXT NOT NULL DEFAULT '';
    ALTER TABLE facts ADD COLUMN origins TEXT NOT NULL DEFAULT '';""",
]
"""Only ever appended to. A file's format is the number of them that have been applied."""
FORMAT = len(_MIGRATIONS)


class SQLiteDatabase(Database):
    """Each piece of work has a thread, a connection and a transaction of its own, so none waits for another's."""

    def __init__(self, path: Path) -> None:
        self.path, self.name = path, path.stem

    async def exists(self) -> bool:
        return self.path.exists()

    async def read(self, work: Callable[[Records], T]) -> T:
        result: T = await in_thread(lambda: self._transact(work, "DEFERRED"))
        return result

    async def write(self, work: Callable[[Records], T]) -> T:
        result: T = await in_thread(lambda: self._transact(work, "IMMEDIATE"))
        return result

    def _transact(self, work: Callable[[Records], T], mode: str) -> T:
        try:
            if not self.path.exists():
                self._create()
            with closing(apsw.Connection(str(self.path), flags=apsw.SQLITE_OPEN_READWRITE)) as db:
                db.set_busy_timeout(BUSY_MILLISECONDS)
                if db.pragma("user_version") != FORMAT:
                    self._migrate(db)
                db.pragma("secure_delete", 1)
                db.execute(f"BEGIN {mode}")
                result = work(SQLiteRecords(db))
                db.execute("COMMIT")
                return result
        except apsw.Error as error:
            raise MemoryFault(f"The memory {self.path} cannot be used: {error}") from error

    def _migrate(self, db: apsw.Connection) -> None:
        db.execute("BEGIN IMMEDIATE")  # Of processes that start together, the later find the work done.
        if (version := db.pragma("user_version")) > FORMAT:
            raise MemoryFault(f"{self.path} was written by a newer version of harness. Upgrade to use it.")
        db.execute(f"{''.join(_MIGRATIONS[version:])} PRAGMA user_version = {FORMAT}; COMMIT")

    def _create(self) -> None:
        """It is made aside and linked into place, so that no other process sees it half made."""
        private_folder(self.path.parent)
        descriptor, draft = tempfile.mkstemp(dir=self.path.parent, prefix=".tmp-")
        os.close(descriptor)
        try:
            with closing(apsw.Connection(draft)) as db:
                self._migrate(db)
                db.pragma("journal_mode", "wal")
            with suppress(FileExistsError):
                os.link(draft, self.path)
        finally:
            os.unlink(draft)
