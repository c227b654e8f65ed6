"""The vectors in SQLite. Each embedder has a space of its own, so a change of embedder destroys nothing."""

import os
from array import array
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec

import apsw

from harness_plugin_memory.storage import KINDS, Kind, Space


@cache
def _extension() -> str:
    """Found without importing `sqlite_vec`, which would import numpy."""
    spec = find_spec("sqlite_vec")
    if not spec or not spec.origin:
        raise ModuleNotFoundError("sqlite-vec is not installed.")
    return os.path.join(os.path.dirname(spec.origin), "vec0")


def load(db: apsw.Connection) -> None:
    """Give the connection sqlite-vec."""
    if not db.execute("SELECT 1 FROM pragma_module_list WHERE name = 'vec0'").get:
        db.enable_load_extension(True)
        db.load_extension(_extension())


def _number(db: apsw.Connection, space: Space) -> int | None:
    number: int | None = db.execute("SELECT id FROM spaces WHERE embedder = ? AND dimensions = ?", space).get
    return number


def _numbers(db: apsw.Connection) -> list[int]:
    if numbers := [number for (number,) in db.execute("SELECT id FROM spaces")]:
        load(db)
    return numbers


def _last(db: apsw.Connection, space: Space, kind: Kind) -> int:
    return db.execute(f"SELECT last_{kind} FROM spaces WHERE embedder = ? AND dimensions = ?", space).get or 0


def count_missing(db: apsw.Connection, space: Space) -> int:
    """How many facts and passages have no vector yet."""
    return sum(db.execute(f"SELECT count(*) FROM {k}s WHERE id > ?", (_last(db, space, k),)).get for k in KINDS)


def missing(db: apsw.Connection, space: Space, kind: Kind, limit: int) -> dict[int, str]:
    """The next texts that have no vector yet."""
    query = f"SELECT id, text FROM {kind}s WHERE id > ? ORDER BY id LIMIT ?"
    return dict(db.execute(query, (_last(db, space, kind), limit)))


def store(db: apsw.Connection, space: Space, kind: Kind, vectors: dict[int, Sequence[float]]) -> None:
    """Takes the vectors for what `missing` gave. Meanwhile another process may have stored or deleted any of it."""
    load(db)
    number = _number(db, space) or _create(db, space)
    query = f"SELECT id FROM {kind}s WHERE id > ? AND id <= ? ORDER BY id"
    wanted = [each for (each,) in db.execute(query, (_last(db, space, kind), max(vectors)))]
    if wanted and all(each in vectors for each in wanted):  # Otherwise the space was emptied under us.
        rows = [(each, array("f", vectors[each]).tobytes()) for each in wanted]
        db.executemany(f"INSERT INTO {kind}_vectors_{number} (rowid, vector) VALUES (?, ?)", rows)
        db.execute(f"UPDATE spaces SET last_{kind} = ? WHERE id = ?", (wanted[-1], number))


def _create(db: apsw.Connection, space: Space) -> int:
    number: int = db.execute("INSERT INTO spaces (embedder, dimensions) VALUES (?, ?) RETURNING id", space).get
    column = f"vector float[{space.dimensions}] distance_metric=cosine"
    db.execute(f"CREATE VIRTUAL TABLE fact_vectors_{number} USING vec0({column}, chunk_size=64)")
    db.execute(f"CREATE VIRTUAL TABLE passage_vectors_{number} USING vec0({column})")
    return number


def nearest(db: apsw.Connection, space: Space, kind: Kind, vector: Sequence[float], limit: int) -> dict[int, float]:
    """Ids with their cosine similarity, best first."""
    if not (number := _number(db, space)):
        return {}
    load(db)
    query = f"SELECT rowid, distance FROM {kind}_vectors_{number} WHERE vector MATCH ? AND k = ? ORDER BY distance"
    rows = db.execute(query, (array("f", vector).tobytes(), limit))
    return {each: 1 - distance for each, distance in rows if distance is not None}


def delete(db: apsw.Connection, kind: Kind, ids: Sequence[tuple[int]]) -> None:
    """Erase the vectors of some facts or passages, in every space."""
    for number in _numbers(db):
        db.executemany(f"DELETE FROM {kind}_vectors_{number} WHERE rowid = ?", ids)


def drop_all(db: apsw.Connection) -> None:
    """Remove every space."""
    for number in _numbers(db):
        db.execute(f"DROP TABLE fact_vectors_{number}; DROP TABLE passage_vectors_{number}")
    db.execute("DELETE FROM spaces")
