"""Calling code that may block, or may be async."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def in_thread(work: Callable[[], T]) -> "asyncio.Future[T]":
    """Run blocking work on a daemon thread. Unlike a pool's thread, one that hangs does not hold up exit."""
    future: Future[T] = Future()

    def serve() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(work())
            except StopIteration as error:  # A future cannot carry this one.
                future.set_exception(RuntimeError(repr(error)))
            except BaseException as error:
                future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(serve,), daemon=True).start()
    return asyncio.wrap_future(future)


async def awaited(value: T | Awaitable[T]) -> T:
    """What a function returned, whether it was async or not."""
    return await value if inspect.isawaitable(value) else value
