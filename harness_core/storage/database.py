"""One SQLite connection on a thread of its own. Writes that queue up together share a commit."""

import asyncio
import queue
import sqlite3
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal, TypeVar

from harness_core.data.errors import HarnessError, StoreError

T = TypeVar("T")
Access = Literal["read", "write", "sync"]


@dataclass(slots=True)
class _Job:
    work: Callable[[sqlite3.Connection], Any]
    access: Access
    future: "asyncio.Future[Any]"
    value: Any = None
    error: Exception | None = None


class Database:
    """Runs functions on one connection, in the order in which they are asked for."""

    def __init__(self, name: str, connect: Callable[[], sqlite3.Connection]) -> None:
        self._name = name
        self._connect = connect
        self._connection: sqlite3.Connection | None = None
        self._syncing: bool | None = None
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="harness-sqlite", daemon=True)
        self._thread.start()

    def run(self, access: Access, work: Callable[[sqlite3.Connection], T]) -> "asyncio.Future[T]":
        """Call `work` on the thread. It may raise a `HarnessError`, but only before it has written."""
        if not self._thread.is_alive():
            raise StoreError(f"The store {self._name} is closed.")
        job = _Job(work, access, asyncio.get_running_loop().create_future())
        self._jobs.put(job)
        return job.future

    def close_soon(self) -> None:
        """Close once the work that waits is done, without waiting for that."""
        self._jobs.put(None)

    async def aclose(self) -> None:
        """Close, and wait until it is closed."""
        self.close_soon()
        await asyncio.to_thread(self._thread.join)

    def _serve(self) -> None:
        closing = False
        while not closing:
            waiting = [self._jobs.get()]
            while not self._jobs.empty():
                waiting.append(self._jobs.get())
            jobs = [job for job in waiting if job]
            closing = len(jobs) < len(waiting)
            if jobs:
                self._transact(jobs)
                _wake_callers(jobs)
            del waiting, jobs  # They would keep the store alive while we sleep.
        if self._connection:
            self._connection.close()

    def _transact(self, jobs: list[_Job]) -> None:
        accesses = {job.access for job in jobs}
        try:
            db = self._connection = self._connection or self._connect()
            if ("sync" in accesses) != self._syncing:
                self._syncing = "sync" in accesses
                db.execute("PRAGMA synchronous = FULL" if self._syncing else "PRAGMA synchronous = NORMAL")
            with db:
                if accesses != {"read"}:
                    db.execute("BEGIN IMMEDIATE")
                for job in jobs:
                    try:
                        job.value = job.work(db)
                    except HarnessError as error:
                        job.error = error
        except Exception as error:
            if len(jobs) > 1:  # All was rolled back. Alone, only the jobs at fault fail.
                for job in jobs:
                    job.error = None
                    self._transact([job])
            elif isinstance(error, HarnessError):
                jobs[0].error = error
            else:
                jobs[0].error = StoreError(f"The store {self._name} failed: {error}")


def _wake_callers(jobs: list[_Job]) -> None:
    """Threads with an event loop each may share one database."""
    for loop, of_one_loop in groupby(jobs, lambda job: job.future.get_loop()):
        with suppress(RuntimeError):  # The loop has closed, so nobody waits.
            loop.call_soon_threadsafe(_resolve, list(of_one_loop))


def _resolve(jobs: list[_Job]) -> None:
    for job in jobs:
        if job.future.cancelled():
            continue
        if job.error:
            job.future.set_exception(job.error)
        else:
            job.future.set_result(job.value)
