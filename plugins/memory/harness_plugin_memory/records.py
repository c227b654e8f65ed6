"""The tables of a memory in SQLite."""

from collections.abc import Iterable, Mapping, Sequence

import apsw

from harness_plugin_memory import vectors as vec
from harness_plugin_memory.storage import Hit, Kind, Records, Space

_COLUMNS = {"fact": "id, text, saved, '', 0, outcome, origins", "passage": "id, text, 0, path, line"}


class SQLiteRecords(Records):
    """Keywords are indexed by FTS5, and vectors by sqlite-vec."""

    def __init__(self, db: apsw.Connection) -> None:
        self._db = db

    def get(self, kind: Kind, id: int) -> Hit | None:
        if not 0 < id < 1 << 63:
            return None
        row = self._db.execute(f"SELECT {_COLUMNS[kind]} FROM {kind}s WHERE id = ?", (id,)).get
        return Hit(kind, *row) if row else None

    def facts(self) -> list[Hit]:
        return [Hit("fact", *row) for row in self._db.execute(f"SELECT {_COLUMNS['fact']} FROM facts ORDER BY id")]

    def fact_with(self, sameness: str) -> int | None:
        id: int | None = self._db.execute("SELECT id FROM facts WHERE sameness = ?", (sameness,)).get
        return id

    def add_fact(self, fact: Hit, sameness: str, words: str) -> int:
        insert = "INSERT INTO facts (text, saved, outcome, origins, sameness) VALUES (?, ?, ?, ?, ?) RETURNING id"
        id: int = self._db.execute(insert, (fact.text, fact.saved, fact.outcome, fact.origins, sameness)).get
        self._db.execute("INSERT INTO fact_words (rowid, words) VALUES (?, ?)", (id, words))
        return id

    def renew_fact(self, id: int, text: str, saved: float) -> None:
        self._db.execute("UPDATE facts SET text = ?, saved = ? WHERE id = ?", (text, saved, id))

    def delete_fact(self, id: int) -> None:
        self._delete("fact", [(id,)])

    def _delete(self, kind: Kind, ids: Sequence[tuple[int]]) -> None:
        if ids:
            self._db.executemany(f"DELETE FROM {kind}s WHERE id = ?", ids)
            self._db.executemany(f"DELETE FROM {kind}_words WHERE rowid = ?", ids)
            vec.delete(self._db, kind, ids)

    def answer_to(self, call: str) -> str | None:
        answer: str | None = self._db.execute("SELECT outcome FROM calls WHERE id = ?", (call,)).get
        return answer

    def keep_answer(self, call: str, answer: str) -> None:
        self._db.execute("INSERT INTO calls VALUES (?, ?)", (call, answer))

    def sources(self) -> list[str]:
        return [path for (path,) in self._db.execute("SELECT path FROM sources")]

    def add_sources(self, paths: Iterable[str]) -> None:
        self._db.executemany("INSERT OR IGNORE INTO sources VALUES (?)", [(path,) for path in paths])

    def drop_sources(self, paths: Iterable[str]) -> None:
        self._db.executemany("DELETE FROM sources WHERE path = ?", [(path,) for path in paths])

    def digests(self) -> dict[str, str]:
        return dict(self._db.execute("SELECT path, digest FROM files"))

    def add_file(self, path: str, digest: str, passages: Iterable[tuple[int, str, str]]) -> None:
        self._db.execute("INSERT INTO files VALUES (?, ?)", (path, digest))
        insert = "INSERT INTO passages (path, line, text) VALUES (?, ?, ?) RETURNING id"
        for line, text, words in passages:
            id = self._db.execute(insert, (path, line, text)).get
            self._db.execute("INSERT INTO passage_words (rowid, words) VALUES (?, ?)", (id, words))

    def drop_files(self, paths: Iterable[str]) -> None:
        for path in paths:
            self._delete("passage", list(self._db.execute("SELECT id FROM passages WHERE path = ?", (path,))))
            self._db.execute("DELETE FROM files WHERE path = ?", (path,))

    def forget_all(self) -> None:
        self.drop_vectors()
        for table in ("facts", "fact_words", "passages", "passage_words", "files", "sources"):
            self._db.execute(f"DELETE FROM {table}")

    def purge(self) -> None:
        """FTS5 keeps the words of deleted passages until it merges its index."""
        self._db.execute("INSERT INTO passage_words (passage_words) VALUES ('optimize')")

    def count_matches(self, kind: Kind, term: str, limit: int) -> int:
        query = f"SELECT count(*) FROM (SELECT 1 FROM {kind}_words WHERE {kind}_words MATCH ? LIMIT ?)"
        count: int = self._db.execute(query, (f'"{term}"', limit)).get
        return count

    def best_matches(self, kind: Kind, counts: Mapping[str, int], limit: int) -> list[int]:
        table = f"{kind}_words"
        query = f"SELECT rowid FROM {table} WHERE {table} MATCH ? ORDER BY bm25({table}), rowid DESC LIMIT ?"
        return [id for (id,) in self._db.execute(query, (" OR ".join(f'"{term}"' for term in counts), limit))]

    def terms_held(self, kind: Kind, id: int, terms: Sequence[str]) -> int:
        query = f"SELECT 1 FROM {kind}_words WHERE {kind}_words MATCH ? AND rowid = ?"
        return sum(self._db.execute(query, (f'"{term}"', id)).get or 0 for term in terms)

    def count_unembedded(self, space: Space) -> int:
        return vec.count_missing(self._db, space)

    def unembedded(self, space: Space, kind: Kind, limit: int) -> dict[int, str]:
        return vec.missing(self._db, space, kind, limit)

    def store_vectors(self, space: Space, kind: Kind, vectors: dict[int, Sequence[float]]) -> None:
        vec.store(self._db, space, kind, vectors)

    def nearest(self, space: Space, kind: Kind, vector: Sequence[float], limit: int) -> dict[int, float]:
        return vec.nearest(self._db, space, kind, vector, limit)

    def drop_vectors(self) -> None:
        vec.drop_all(self._db)
