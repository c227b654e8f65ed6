"""Gives stored texts their vectors, after the fact: storing never depends on the embedder."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from harness_core import HarnessError, explain
from harness_plugin_memory.extensions import Embedder
from harness_plugin_memory.storage import KINDS, Database, Kind, Space

BATCH = 32
REST_SECONDS = 30
"""After a failure, searches do without the embedder for this long rather than each wait for it."""
CATCH_UP_SECONDS = 1
"""How long a search waits for missing vectors before it leaves them to the background."""


class EmbedderFault(HarnessError):
    """The embedder is down, or has given what cannot be used."""


class Indexer:
    """An embedder, and its work in the background on the memories of a harness."""

    def __init__(self, embedder: Embedder, model: str, timeout: float) -> None:
        self._embedder, self._model, self._timeout = embedder, model, timeout
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._resting_until = 0.0
        self._failure = ""

    async def embed(self, texts: Sequence[str], *, query: bool = False) -> tuple[Space, Sequence[Sequence[float]]]:
        """The vectors, checked, and their space. Raises `EmbedderFault`."""
        try:
            found = await self._embedder.embed(self._model, texts, query=query)
            sizes = {len(vector) for vector in found}
            if len(found) != len(texts) or len(sizes) != 1 or not all(0 < math.hypot(*v) < math.inf for v in found):
                raise EmbedderFault("it did not give one valid vector for each text")
        except Exception as error:
            raise EmbedderFault(f"The embedder failed: {explain(error).rstrip('.')}.") from error
        return Space(self._embedder.identity(self._model), sizes.pop()), found

    async def fill(self, database: Database, space: Space, advance: Callable[[int], object] = int) -> None:
        """Embed all that has no vector in the space. Each batch is kept as it is done."""
        for kind in KINDS:
            while count := await self._fill_batch(database, space, kind):
                advance(count)

    async def _fill_batch(self, database: Database, space: Space, kind: Kind) -> int:
        if texts := await database.read(lambda records: records.unembedded(space, kind, BATCH)):
            made_in, found = await self.embed(list(texts.values()))
            if made_in != space:
                raise EmbedderFault("The embedder failed: the size of its vectors changes.")
            batch = dict(zip(texts, found, strict=True))
            await database.write(lambda records: records.store_vectors(space, kind, batch))
        return len(texts)

    async def prepare(self, database: Database, query: str) -> tuple[Space, Sequence[float]] | None:
        """The query's vector, with the memory's own being brought up to date. None while the embedder is down."""
        if time.monotonic() < self._resting_until:
            return None
        try:
            space, (vector,) = await asyncio.wait_for(self.embed([query], query=True), self._timeout)
        except (EmbedderFault, TimeoutError) as error:
            self._rest(str(error) or f"The embedder did not answer in {self._timeout:g} s.")
            return None
        behind = await database.read(lambda records: records.count_unembedded(space))
        if behind and database.name not in self._tasks:
            task = self._tasks[database.name] = asyncio.create_task(self._fill_in_background(database, space))
            await asyncio.wait([task], timeout=CATCH_UP_SECONDS)
        return space, vector

    async def _fill_in_background(self, database: Database, space: Space) -> None:
        try:
            await self.fill(database, space)
        except (HarnessError, OSError) as error:
            self._rest(str(error))
        finally:
            del self._tasks[database.name]

    def _rest(self, failure: str) -> None:
        self._resting_until, self._failure = time.monotonic() + REST_SECONDS, failure

    def take_warning(self) -> str:
        """What has gone wrong since this was last called, if anything."""
        failure, self._failure = self._failure, ""
        return failure and f"{failure} Memory is searched by keyword for now."

    async def aclose(self) -> None:
        """End the work in the background."""
        for task in list(self._tasks.values()):
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task
        await self._embedder.aclose()
