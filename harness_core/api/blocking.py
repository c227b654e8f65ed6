"""Waits for a coroutine in code that is not async."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import Any, TypeVar

T = TypeVar("T")


def run_blocking(work: Coroutine[Any, Any, T], interrupt: Callable[[], None]) -> T:
    """Run it on a new event loop. If this thread has one already, as in a notebook, that takes another thread.

    Ctrl-C does not reach that thread, so `interrupt` is called to end the work.
    """
    if not _a_loop_is_running():
        return asyncio.run(work)
    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(copy_context().run, asyncio.run, work).result()
        finally:
            interrupt()


def _a_loop_is_running() -> bool:
    with suppress(RuntimeError):
        return bool(asyncio.get_running_loop())
    return False
