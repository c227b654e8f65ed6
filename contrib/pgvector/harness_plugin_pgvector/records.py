"""The tables of a memory in PostgreSQL."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from typing import Any

from psycopg import Connection

from harness_plugin_memory.storage import Hit, Kind, Records, Space

OURS = "memory = %(memory)s"
TEXTS = f"harness_memory_texts t WHERE t.{OURS}"
HIT = "t.kind, t.id, t.text, t.saved, t.path, t.line, t.outcome, t.origins"
IN_SPACE = "embedder = %(embedder)s AND dimensions = %(dimensions)s"
UNEMBEDDED = f"""{TEXTS} AND NOT EXISTS (
    SELECT FROM harness_memory_vectors v WHERE (v.memory, v.kind, v.id) = (t.memory, t.kind, t.id) AND {IN_SPACE})"""


def _plain_words(text: str) -> str:
    """As SQLite's index sees them. PostgreSQL would keep accents, and take a path or a host for one word."""
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text.lower()))
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFC", unaccented)))


def _storable(text: str) -> str:
    """PostgreSQL's text cannot hold NUL."""
    return text.replace("\0", "\ufffd")


class PostgresRecords(Records):
    """Keywords are indexed by PostgreSQL's own text search, and vectors are pgvector's."""

    def __init__(self, connection: Connection[Any], memory: str) -> None:
        self._connection, self._memory = connection, memory

    def _ask(self, statement: str, /, **values: object) -> list[Any]:
        cursor = self._connection.execute(statement, {"memory": self._memory, **values})
        return cursor.fetchall() if cursor.description else []

    def get(self, kind: Kind, id: int) -> Hit | None:
        rows = self._ask(f"SELECT {HIT} FROM {TEXTS} AND kind = %(kind)s AND id = %(id)s", kind=kind, id=id)
        return Hit(*rows[0]) if rows else None

    def facts(self) -> list[Hit]:
        return [Hit(*row) for row in self._ask(f"SELECT {HIT} FROM {TEXTS} AND kind = 'fact' ORDER BY id")]

    def fact_with(self, sameness: str) -> int | None:
        rows = self._ask(f"SELECT id FROM {TEXTS} AND sameness = %(key)s", key=sha256(sameness.encode()).digest())
        return rows[0][0] if rows else None

    def add_fact(self, fact: Hit, sameness: str, words: str) -> int:
        return self._add(fact, words, sha256(sameness.encode()).digest())

    def _add(self, hit: Hit, words: str, sameness: bytes | None = None) -> int:
        statement = f"""
            WITH counted AS (
                UPDATE harness_memories SET last_{hit.kind} = last_{hit.kind} + 1 WHERE {OURS}
                RETURNING last_{hit.kind} AS id)
            INSERT INTO harness_memory_texts
            SELECT %(memory)s, %(kind)s, id, %(text)s, %(saved)s, %(path)s, %(start)s, %(outcome)s, %(origins)s,
                %(sameness)s, to_tsvector('english', %(words)s)
            FROM counted RETURNING id"""
        values = vars(hit) | {"text": _storable(hit.text), "words": _plain_words(words), "sameness": sameness}
        return int(self._ask(statement, **values)[0][0])

    def renew_fact(self, id: int, text: str, saved: float) -> None:
        update = "UPDATE harness_memory_texts SET text = %(text)s, saved = %(saved)s"
        self._ask(f"{update} WHERE {OURS} AND kind = 'fact' AND id = %(id)s", id=id, text=_storable(text), saved=saved)

    def delete_fact(self, id: int) -> None:
        self._ask(f"DELETE FROM {TEXTS} AND kind = 'fact' AND id = %(id)s", id=id)

    def answer_to(self, call: str) -> str | None:
        rows = self._ask(f"SELECT answer FROM harness_memory_calls WHERE {OURS} AND id = %(call)s", call=call)
        return rows[0][0] if rows else None

    def keep_answer(self, call: str, answer: str) -> None:
        self._ask("INSERT INTO harness_memory_calls VALUES (%(memory)s, %(call)s, %(said)s)", call=call, said=answer)

    def sources(self) -> list[str]:
        return [path for (path,) in self._ask(f"SELECT path FROM harness_memory_sources WHERE {OURS} ORDER BY path")]

    def add_sources(self, paths: Iterable[str]) -> None:
        insert = "INSERT INTO harness_memory_sources SELECT %(memory)s, unnest(%(paths)s::text[])"
        self._ask(f"{insert} ON CONFLICT DO NOTHING", paths=list(paths))

    def drop_sources(self, paths: Iterable[str]) -> None:
        self._ask(f"DELETE FROM harness_memory_sources WHERE {OURS} AND path = ANY(%(paths)s)", paths=list(paths))

    def digests(self) -> dict[str, str]:
        return dict(self._ask(f"SELECT path, digest FROM harness_memory_files WHERE {OURS}"))

    def add_file(self, path: str, digest: str, passages: Iterable[tuple[int, str, str]]) -> None:
        self._ask("INSERT INTO harness_memory_files VALUES (%(memory)s, %(path)s, %(sum)s)", path=path, sum=digest)
        for line, text, words in passages:
            self._add(Hit("passage", 0, text, path=path, start=line), words)

    def drop_files(self, paths: Iterable[str]) -> None:
        paths = list(paths)
        self._ask(f"DELETE FROM {TEXTS} AND kind = 'passage' AND path = ANY(%(paths)s)", paths=paths)
        self._ask(f"DELETE FROM harness_memory_files WHERE {OURS} AND path = ANY(%(paths)s)", paths=paths)

    def forget_all(self) -> None:
        for table in ("texts", "files", "sources"):
            self._ask(f"DELETE FROM harness_memory_{table} WHERE {OURS}")

    def count_matches(self, kind: Kind, term: str, limit: int) -> int:
        query = f"""SELECT count(*) FROM (
            SELECT FROM {TEXTS} AND kind = %(kind)s AND words @@ phraseto_tsquery('english', %(term)s)
            LIMIT %(limit)s) matches"""
        return int(self._ask(query, kind=kind, term=_plain_words(term), limit=limit)[0][0])

    def best_matches(self, kind: Kind, counts: Mapping[str, int], limit: int) -> list[int]:
        """`ts_rank` does not know how rare a word is, so each term is weighted as BM25 would."""
        [(total,)] = self._ask(f"SELECT count(*) FROM {TEXTS} AND kind = %(kind)s", kind=kind)
        weights = [math.log(1 + (total - count + 0.5) / (count + 0.5)) for count in counts.values()]
        query = f"""
            SELECT id FROM unnest(%(terms)s::text[], %(weights)s::float8[]) AS terms (term, weight),
                phraseto_tsquery('english', term) AS phrase, {TEXTS} AND kind = %(kind)s AND words @@ phrase
            GROUP BY id ORDER BY sum(weight * ts_rank(words, phrase, 1)) DESC, id DESC LIMIT %(limit)s"""
        rows = self._ask(query, kind=kind, terms=list(map(_plain_words, counts)), weights=weights, limit=limit)
        return [id for (id,) in rows]

    def terms_held(self, kind: Kind, id: int, terms: Sequence[str]) -> int:
        query = f"""SELECT count(*) FROM unnest(%(terms)s::text[]) AS term,
            {TEXTS} AND kind = %(kind)s AND id = %(id)s AND words @@ phraseto_tsquery('english', term)"""
        return int(self._ask(query, kind=kind, id=id, terms=list(map(_plain_words, terms)))[0][0])

    def count_unembedded(self, space: Space) -> int:
        return int(self._ask(f"SELECT count(*) FROM {UNEMBEDDED}", **space._asdict())[0][0])

    def unembedded(self, space: Space, kind: Kind, limit: int) -> dict[int, str]:
        query = f"SELECT id, text FROM {UNEMBEDDED} AND kind = %(kind)s ORDER BY id LIMIT %(limit)s"
        return dict(self._ask(query, kind=kind, limit=limit, **space._asdict()))

    def store_vectors(self, space: Space, kind: Kind, vectors: dict[int, Sequence[float]]) -> None:
        statement = f"""
            INSERT INTO harness_memory_vectors SELECT memory, kind, id, %(embedder)s, %(dimensions)s, %(vector)s::vector
            FROM {TEXTS} AND kind = %(kind)s AND id = %(id)s ON CONFLICT DO NOTHING"""
        for id, vector in vectors.items():
            self._ask(statement, kind=kind, id=id, vector=_literal(vector), **space._asdict())

    def nearest(self, space: Space, kind: Kind, vector: Sequence[float], limit: int) -> dict[int, float]:
        query = f"""
            SELECT id, 1 - (vector <=> %(vector)s::vector) AS similarity FROM harness_memory_vectors
            WHERE {OURS} AND kind = %(kind)s AND {IN_SPACE} ORDER BY similarity DESC LIMIT %(limit)s"""
        return dict(self._ask(query, kind=kind, vector=_literal(vector), limit=limit, **space._asdict()))

    def drop_vectors(self) -> None:
        self._ask(f"DELETE FROM harness_memory_vectors WHERE {OURS}")


def _literal(vector: Sequence[float]) -> str:
    return json.dumps(list(map(float, vector)))
