"""Facts, files and their passages: what is stored, as opposed to the indexes made from it."""

import json
import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date

import apsw

from harness_core import UsageError
from harness_plugin_files.paths import inside
from harness_plugin_memory import vectors, words
from harness_plugin_memory.database import Kind

Passage = tuple[int, str]
"""The line that it starts on, and its text."""


@dataclass
class Hit:
    kind: Kind
    id: int
    text: str
    saved: float = 0
    path: str = ""
    start: int = 0

    def fields(self) -> dict[str, object]:
        if self.kind == "fact":
            return {"id": self.id, "saved": date.fromtimestamp(self.saved).isoformat(), "text": self.text}
        return {"file": self.path, "line": self.start, "text": self.text}

    def line(self) -> str:
        """As JSON, so that its text cannot pass for another memory or for the words around it."""
        return json.dumps(self.fields(), ensure_ascii=False)


def get(db: apsw.Connection, kind: Kind, id: int) -> Hit | None:
    if not 0 < id < 1 << 63:
        return None
    columns = "text, saved" if kind == "fact" else "text, 0, path, line"
    row = db.execute(f"SELECT {columns} FROM {kind}s WHERE id = ?", (id,)).get
    return Hit(kind, id, *row) if row else None


def facts(db: apsw.Connection) -> list[Hit]:
    return [Hit("fact", *row) for row in db.execute("SELECT id, text, saved FROM facts ORDER BY id")]


def remember(db: apsw.Connection, text: str, replaces: int, call: str) -> str:
    """Add a fact, drop one, or both, and say what happened. The same `call` again changes nothing."""
    outcome: str | None = db.execute("SELECT outcome FROM calls WHERE id = ?", (call,)).get
    if outcome:
        return outcome
    said = []
    if replaces:
        forget_fact(db, replaces)
        said.append(f"Forgot fact {replaces}.")
    if text:
        said.append(_add_fact(db, text))
    db.execute("INSERT INTO calls VALUES (?, ?)", (call, outcome := " ".join(said)))
    return outcome


def _add_fact(db: apsw.Connection, text: str) -> str:
    values = (text, time.time(), words.sameness(text))
    if known := db.execute("UPDATE facts SET text = ?, saved = ? WHERE sameness = ? RETURNING id", values).get:
        return f"Already known, as fact {known}."
    new = db.execute("INSERT INTO facts (text, saved, sameness) VALUES (?, ?, ?) RETURNING id", values).get
    db.execute("INSERT INTO fact_words (rowid, words) VALUES (?, ?)", (new, words.indexed(text)))
    return f"Remembered as fact {new}."


def forget_fact(db: apsw.Connection, id: int) -> None:
    if not get(db, "fact", id):
        raise UsageError(f"There is no fact {id}, so nothing was changed.")
    _delete(db, "fact", [(id,)])


def _delete(db: apsw.Connection, kind: Kind, ids: Sequence[tuple[int]]) -> None:
    if ids:
        db.executemany(f"DELETE FROM {kind}s WHERE id = ?", ids)
        db.executemany(f"DELETE FROM {kind}_words WHERE rowid = ?", ids)
        vectors.delete(db, kind, ids)


def sources(db: apsw.Connection) -> list[str]:
    """The paths that the user has added."""
    return [path for (path,) in db.execute("SELECT path FROM sources")]


def add_sources(db: apsw.Connection, paths: Iterable[str]) -> None:
    db.executemany("INSERT OR IGNORE INTO sources VALUES (?)", [(path,) for path in paths])


def digests(db: apsw.Connection) -> dict[str, str]:
    return dict(db.execute("SELECT path, digest FROM files"))


def put_file(db: apsw.Connection, path: str, digest: str, passages: Sequence[Passage]) -> None:
    drop_files(db, [path])
    db.execute("INSERT INTO files VALUES (?, ?)", (path, digest))
    name = os.path.basename(path)
    for passage in passages:
        new = db.execute("INSERT INTO passages (path, line, text) VALUES (?, ?, ?) RETURNING id", (path, *passage)).get
        db.execute(
            "INSERT INTO passage_words (rowid, words) VALUES (?, ?)", (new, words.indexed(f"{name} {passage[1]}"))
        )


def drop_files(db: apsw.Connection, paths: Iterable[str]) -> None:
    for path in paths:
        _delete(db, "passage", list(db.execute("SELECT id FROM passages WHERE path = ?", (path,))))
        db.execute("DELETE FROM files WHERE path = ?", (path,))


def forget_path(db: apsw.Connection, top: str) -> int | None:
    """Drop a file or all under a folder. Returns how many files that was; None if nothing is known there."""
    files, added = ([path for path in paths if inside(path, top)] for paths in (digests(db), sources(db)))
    drop_files(db, files)
    db.executemany("DELETE FROM sources WHERE path = ?", [(path,) for path in added])
    return len(files) if files or added else None


def forget_all(db: apsw.Connection) -> None:
    vectors.drop_all(db)
    for table in ("facts", "fact_words", "passages", "passage_words", "files", "sources"):
        db.execute(f"DELETE FROM {table}")


def purge_words(db: apsw.Connection) -> None:
    """FTS5 keeps the words of deleted passages until it merges its index."""
    db.execute("INSERT INTO passage_words (passage_words) VALUES ('optimize')")
