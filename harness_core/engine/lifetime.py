"""Keeps a harness's store and plugins open for as long as anything uses them."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from harness_core.data.errors import UsageError


class Lifetime:
    """The first user opens, and the last one closes.

    Both happen in one task of their own, because what a plugin opens may belong to the task that opened it.
    """

    def __init__(self, open_all: Callable[[], Awaitable[None]], close_all: Callable[[], Awaitable[None]]) -> None:
        self._open_all, self._close_all = open_all, close_all
        self._users = 0
        self._keeper: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def use(self) -> AsyncIterator[None]:
        """All is open in this block."""
        while self._keeper and not self._keeper.done() and not self._users:
            await asyncio.wait([self._keeper])  # It is closing.
        if not self._keeper or self._keeper.done():
            self._opened: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            self._keeper = asyncio.create_task(self._keep(self._opened), name="harness lifetime")
        keeper = self._keeper
        if keeper.get_loop() is not asyncio.get_running_loop():
            raise UsageError("This harness is in use on another event loop. Give each loop a harness of its own.")
        self._users += 1
        try:
            await asyncio.shield(self._opened)
            yield
        finally:
            self._users -= 1
            if not self._users:
                keeper.cancel()
                await asyncio.wait([keeper])

    async def _keep(self, opened: "asyncio.Future[None]") -> None:
        try:
            await self._open_all()
        except Exception as error:
            return opened.set_exception(error)
        opened.set_result(None)
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:  # By the last user, or by the end of the event loop.
            if task := asyncio.current_task():
                task.uncancel()
        await self._close_all()
