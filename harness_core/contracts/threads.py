"""Calling code that may block, or may be async."""

import asyncio
import contextvars
import inspect
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import TypeVar

T = TypeVar("T")
_Jobs = SimpleQueue[Callable[[], None]]
MAX_IDLE_THREADS = 8
_idle: list[_Jobs] = []
"""The queue of each thread that waits for a job."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)  # A child has none of its parent's threads.


def in_thread(work: Callable[[], T]) -> "asyncio.Future[T]":
    """Run blocking work on a daemon thread. Unlike in a pool, work that hangs holds up neither other work nor exit."""
    future: Future[T] = Future()

    def job() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except StopIteration as error:  # A future cannot carry this one.
                future.set_exception(RuntimeError(repr(error)))
            except BaseException as error:
                future.set_exception(error)

    try:
        jobs = _idle.pop()
    except IndexError:
        threading.Thread(target=_serve, args=(jobs := SimpleQueue(),), name="harness-work", daemon=True).start()
    jobs.put(partial(contextvars.copy_context().run, job))
    return asyncio.wrap_future(future)


def _serve(jobs: _Jobs) -> None:
    """To start a thread costs more than most jobs do, so a few stay for the next."""
    while True:
        jobs.get()()
        if len(_idle) >= MAX_IDLE_THREADS:
            return
        _idle.append(jobs)


async def awaited(value: T | Awaitable[T]) -> T:
    """What a function returned, whether it was async or not."""
    return await value if inspect.isawaitable(value) else value
