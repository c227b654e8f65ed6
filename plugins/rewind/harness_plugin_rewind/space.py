"""Keeps the stores of all workspaces together under their cap, and off the last of the disk."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness_core import HarnessError
from harness_plugin_rewind.database import Database, bytes_on_disk, require_free_space
from harness_plugin_rewind.listing import TooLarge
from harness_plugin_rewind.pruning import essential_bytes, forget, opened, store_folders
from harness_plugin_rewind.settings import MB

EMPTY_STORE_BYTES = 64 * 1024
"""A store's tables take this much even when they are empty. It cannot be pruned, so it is not counted."""
REMEASURE_SECONDS = 5
THIN_ABOVE_BYTES = MB / 4
"""Larger versions from the middle of a turn are the first to go, since no rewind needs them."""


class OverCap(TooLarge):
    """The stores have no room for `needed` more bytes."""

    def __init__(self, needed: int, cap: float) -> None:
        super().__init__(f"the snapshots would take more than {cap / MB:,g} MB. Raise rewind.max_store_mb.")
        self.needed = needed


class Space:
    """The room that one workspace's store has."""

    def __init__(self, database: Database, cap: float) -> None:
        self._database, self._cap = database, cap
        self._others: dict[Path, int] = {}
        self._others_size = 0
        self._measured_at = -float("inf")

    def require_disk(self, size: int) -> None:
        """Raise unless the disk can take this much twice: in the journal, and then in the store."""
        require_free_space(self._database.folder, 2 * size)

    def has_room(self, size: int = 0) -> bool:
        """Whether the stores would be within the cap with this much more."""
        return self._used() + size <= self._cap

    def over_cap(self, needed: int) -> OverCap:
        """The error for bytes that do not fit."""
        return OverCap(needed, self._cap)

    def make_room(self, size: int, key: str) -> None:
        """Forget the oldest turns of any workspace until this much fits, or raise. This turn and running calls stay."""
        self._measure()
        if self.has_room(size):
            return
        spare = self._cap - size - essential_bytes(self._database, key, THIN_ABOVE_BYTES)
        if spare < 0:
            raise self.over_cap(size)
        wanted = size + int(min(self._cap / 10, spare / 2))  # So that the next call does not start this again.
        turns = []
        for folder in [self._database.folder, *self._others]:
            # A store that is damaged is passed over.
            with suppress(HarnessError), self._store(folder) as database:
                self._forget(database, [])
                running = {watch.key for watch in database.watches() if not watch.is_dead} | {key}
                rows = database.execute("SELECT time, key FROM keys")
                turns += [(used_at, folder, other) for used_at, other in rows if other not in running]
        turns.sort()
        self._measure()
        while turns and not self.has_room(wanted):
            count = 1 + len(turns) // 20  # Each round reads whole indexes, so rounds are kept few.
            oldest, turns = turns[:count], turns[count:]
            by_folder = defaultdict(list)
            for _, folder, other in oldest:
                by_folder[folder].append(other)
            for folder, keys in by_folder.items():
                with suppress(HarnessError), self._store(folder) as database:
                    self._forget(database, keys)
            self._measure()
        if not self.has_room(size):
            raise self.over_cap(size)

    def _forget(self, database: Database, keys: list[str]) -> None:
        forget(database, keys, thin_above=THIN_ABOVE_BYTES, keep_index=database is self._database)

    @contextmanager
    def _store(self, folder: Path) -> Iterator[Database]:
        if folder == self._database.folder:
            yield self._database
        else:
            with opened(folder) as database:
                yield database

    def _used(self) -> int:
        if time.monotonic() - self._measured_at > REMEASURE_SECONDS:
            self._measure()
        return max(0, self._database.size - EMPTY_STORE_BYTES) + self._others_size

    def _measure(self) -> None:
        self._others, self._measured_at = {}, time.monotonic()
        for folder in store_folders(self._database.folder.parent):
            size = bytes_on_disk(folder) - EMPTY_STORE_BYTES
            if size > 0 and folder != self._database.folder:
                self._others[folder] = size
        self._others_size = sum(self._others.values())
