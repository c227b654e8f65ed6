"""Forgets old turns, and deletes the copies that nothing needs any more.

SQLite must write in order to delete. So this works in small steps, whose journal fits in space that was set aside.
"""

import os
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from math import inf
from pathlib import Path

from harness_core import HarnessError
from harness_plugin_rewind.database import FILE_NAME, Database, explained
from harness_plugin_rewind.listing import TooLarge
from harness_plugin_rewind.settings import MB
from harness_plugin_rewind.states import ABSENT, Note, State, is_copied

DAY = 86_400
RESERVE_FILE, RESERVE_BYTES = "reserve", 2 * MB
ROWS_PER_STEP, PAGES_PER_STEP = 64, 128
"""A step changes at most about three pages of 4 kB for each."""
MAX_FREE_PAGES = 8192
"""Shrinking searches the list of free pages for each page, so that list is kept short."""


def store_folders(root: Path) -> list[Path]:
    """The folder of each workspace's store."""
    return sorted(file.parent for file in root.glob(f"*/{FILE_NAME}"))


@contextmanager
def opened(folder: Path) -> Iterator[Database]:
    """A workspace's store. Its faults are raised as `HarnessError`."""
    with explained(folder), closing(Database(folder)) as database:
        yield database


def prune(root: Path, days: float) -> list[HarnessError]:
    """Forget what is older than this, in every workspace. Returns the faults of the stores that could not be pruned."""
    faults, before = [], time.time() - days * DAY
    folders = store_folders(root)
    (root / RESERVE_FILE).unlink(missing_ok=True)
    for folder in folders:
        try:
            with opened(folder) as database:
                old = database.execute("SELECT key FROM keys WHERE time < ?", (before,))
                forget(database, [key for (key,) in old])
        except TooLarge:
            faults.append(HarnessError(f"the disk of {folder} is full. Free {RESERVE_BYTES // MB} MB, and try again."))
        except HarnessError as error:
            faults.append(error)
    set_space_aside(root)
    return faults


def prune_daily(root: Path, days: float) -> None:
    """Prune if a day has passed. Another workspace's fault must not cost this one its snapshots, so none is raised."""
    stamp = root / "pruned"
    if not stamp.exists() or time.time() - stamp.stat().st_mtime > DAY:
        stamp.touch(0o600)
        prune(root, days)
    set_space_aside(root)


def set_space_aside(root: Path) -> None:
    """Keep a file whose removal lets pruning start on a full disk."""
    reserve = root / RESERVE_FILE
    if not reserve.exists():
        try:
            reserve.touch(0o600)
            reserve.write_bytes(os.urandom(RESERVE_BYTES))  # Zeros would take no space where the disk compresses.
        except OSError:
            with suppress(OSError):
                reserve.unlink()


def forget(database: Database, keys: Collection[str], *, thin_above: float = inf, keep_index: bool = False) -> None:
    """Forget these turns, and what only they needed. The index goes with a workspace's last turn.

    Copies larger than `thin_above` go too if a rewind would only pass through them.
    """
    for some in _steps(list(keys)):
        with _step(database):
            database.executemany("DELETE FROM keys WHERE key = ?", some)
            database.executemany("INSERT OR IGNORE INTO forgotten VALUES (?)", some)
    for (watch,) in database.execute("SELECT id FROM watches WHERE key NOT IN (SELECT key FROM keys)").fetchall():
        with _step(database):
            database.drop_watch(watch)
    orphans = database.execute("SELECT id FROM changes WHERE key NOT IN (SELECT key FROM keys) ORDER BY id")
    for some in _steps([row[0] for row in orphans], ROWS_PER_STEP * 16):  # Neighbours share their pages.
        with _step(database):
            database.executemany("DELETE FROM changes WHERE id = ?", some)
    deleted_long_ago = "state = '' AND path NOT IN (SELECT path FROM changes)"
    _unindex(database, deleted_long_ago, still="state = ''")
    if not keep_index:
        no_turns = "NOT EXISTS (SELECT 1 FROM keys)"
        _unindex(database, no_turns, still=no_turns)
    _delete_unused_copies(database, thin_above)
    database.shrink(PAGES_PER_STEP)
    database.empty_journal()


def essential_bytes(database: Database, key: str, thin_above: float) -> int:
    """What the copies would still take if every turn but this one were forgotten."""
    return sum(_sizes_needed(database, thin_above, key).values())


def _unindex(database: Database, condition: str, still: str) -> None:
    """Delete the rows of the index that meet a condition. A scan may come between steps, so each checks `still`."""
    paths = [path for (path,) in database.execute(f"SELECT path FROM files WHERE {condition} ORDER BY path")]
    for some in _steps(paths):
        with _step(database):
            database.executemany(f"DELETE FROM files WHERE path = ? AND {still}", some)
            database.invalidate()


def _delete_unused_copies(database: Database, thin_above: float) -> None:
    version, needed = database.version, _sizes_needed(database, thin_above)
    # Newest first: those lie at the end of the file, which can be cut off without moving anything.
    stored = database.execute("SELECT digest, length(data) FROM objects ORDER BY rowid DESC")
    unused = [(digest, size) for digest, size in stored if digest not in needed]
    large = [digest for digest, size in unused if size > MB]
    small = [digest for digest, size in unused if size <= MB]
    for some in [*_steps(large, 1), *_steps(small)]:
        with _step(database):
            if database.version != version:  # A scan elsewhere may have found a use for one.
                version, needed = database.version, _sizes_needed(database, thin_above)
            database.executemany("DELETE FROM objects WHERE digest = ?", [row for row in some if row[0] not in needed])
        if database.pragma("freelist_count") > MAX_FREE_PAGES:
            database.shrink(PAGES_PER_STEP)


def _sizes_needed(database: Database, thin_above: float, only_key: str | None = None) -> dict[str, int]:
    """By digest, the size of each copy that the index or a change needs."""
    needed = {state for (state,) in database.execute("SELECT state FROM files")}
    passed_through = set()
    latest: dict[tuple[str, bytes], str] = {}
    query = "SELECT key, path, before, after, note FROM changes WHERE key = coalesce(?, key) ORDER BY id"
    for key, path, before, after, note in database.execute(query, (only_key,)):
        previous = latest.get((key, path), ABSENT)
        if previous == before:
            passed_through.add(before)
        else:
            needed |= {before, previous}
        rewind_may_stop_here = note in (Note.MOVED_IN, Note.UNHIDDEN, Note.PLANNED) or not is_copied(before)
        if rewind_may_stop_here:
            needed |= {before, after}
        latest[key, path] = after
    essential = {State.parse(state).digest for state in needed.union(latest.values())}
    optional = {State.parse(state).digest for state in passed_through} - essential
    sizes = dict(database.execute("SELECT digest, length(data) FROM objects"))
    kept = essential | {digest for digest in optional if sizes.get(digest, 0) <= thin_above}
    return {digest: sizes[digest] for digest in kept & sizes.keys()}


def _steps(values: Sequence[object], size: int = ROWS_PER_STEP) -> Iterator[list[tuple[object]]]:
    """The values as parameters for `executemany`, one step's worth at a time."""
    for start in range(0, len(values), size):
        yield [(value,) for value in values[start : start + size]]


@contextmanager
def _step(database: Database) -> Iterator[None]:
    with database.writing():
        yield
    database.empty_journal()
