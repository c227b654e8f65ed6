"""One server through its life: started on need, kept by a task of its own, and started again after it dies."""

import asyncio
import contextvars
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from hashlib import sha256
from importlib import import_module
from typing import TYPE_CHECKING, Any

from harness_core import Call, Config, Harness, Redactor, explain, in_thread
from harness_plugin_mcp.catalogue import Catalogue
from harness_plugin_mcp.failures import Failed, NotDelivered, OutcomeUnknown
from harness_plugin_mcp.questions import Questions
from harness_plugin_mcp.settings import Settings
from harness_plugin_mcp.sources import Listed

if TYPE_CHECKING:
    from harness_plugin_mcp.connection import Connection

LONGEST_PAUSE = 300
MAX_RELISTINGS = 3
"""How often in a row the tools are listed again. Some servers announce a change whenever they are asked."""


async def load_sdk() -> Any:
    """Import the module that needs the MCP SDK, which is slow, off the event loop."""
    return await in_thread(lambda: import_module("harness_plugin_mcp.connection"))


class Server:
    """Shared by all the runs of a harness."""

    def __init__(self, listed: Listed, label: str, settings: Settings, config: Config, redactor: Redactor) -> None:
        self.listed, self.name, self.config = listed, listed.name, listed.config
        self.prefix = f"mcp__{label}__"
        self.home, self.workspace, self.redactor = config.home, config.workspace, redactor
        self.timeout = self.config.timeout or settings.timeout
        self.connect_timeout = settings.connect_timeout
        self.questions = Questions(self.name)
        identity = listed.written.model_dump_json(include={"command", "args", "env", "cwd", "url", "headers"})
        key = sha256(f"{config.workspace}\0{self.name}\0{identity}".encode()).hexdigest()[:32]
        self._file = config.home / "mcp" / f"{key}.json"
        self.catalogue = Catalogue.read(self._file)
        """Replaced, never changed. None if the server was never heard from."""
        self.error = ""
        """Why the last attempt to connect failed."""
        self.settled = asyncio.Event()
        """Clear while it is connecting or listing."""
        self.settled.set()
        self.busy_since = 0.0
        self._connection: Connection | None = None
        self._keepers: set[asyncio.Task[None]] = set()
        self._limit: asyncio.Timeout | None = None
        self._starting = self._stale = self._closing = False
        self._woken = asyncio.Event()
        self._pause, self._retry_at = 1.0, 0.0
        self._new_secrets: list[str] = []

    def keep_secret(self, secret: str) -> None:
        """Mask a credential that was made for a connection."""
        self.redactor.add(secret)
        self._new_secrets.append(secret)

    def share_secrets(self, harness: Harness) -> None:
        """Have the harness mask those too, before anything that the server has said is logged."""
        while self._new_secrets:
            harness.redactor.add(self._new_secrets.pop())

    @property
    def connected(self) -> bool:
        """Whether it has listed its tools over a connection that is still open."""
        return bool(self._connection and not self._connection.closed)

    @property
    def due(self) -> bool:
        """Whether to start it unasked. One that has tools on offer is started again by a call to them."""
        if self._starting or self.connected:
            return False
        return not self.busy_since or (bool(self.error) and time.monotonic() > self._retry_at)

    def start(self) -> None:
        """Begin to connect in the background, unless it is up or starting. `settled` is set when that is over."""
        if not (self._starting or self.connected or self._closing):
            self._starting, self._woken = True, asyncio.Event()
            self._unsettle()
            # It outlives the call that needed it, so it takes none of that call's context.
            keeper = asyncio.create_task(self._keep(self._woken), context=contextvars.Context())
            self._keepers.add(keeper)
            keeper.add_done_callback(self._keepers.discard)

    def _unsettle(self) -> None:
        self.busy_since = time.monotonic()
        self.settled.clear()

    def wake(self) -> None:
        """Have the task that keeps the connection look at its state again."""
        self._woken.set()

    def list_changed(self) -> None:
        """Have the catalogue fetched again. A run's next step waits briefly for that."""
        self._stale = True
        if self.connected and self.settled.is_set():
            self._unsettle()
        self.wake()

    async def note_slow(self) -> None:
        """An empty catalogue keeps later runs from waiting long for a server that hangs."""
        if self.catalogue is None:
            await self._remember(Catalogue())

    async def _remember(self, catalogue: Catalogue) -> None:
        if catalogue != self.catalogue:
            self.catalogue = catalogue
            await in_thread(lambda: catalogue.write(self._file))

    async def _keep(self, woken: asyncio.Event) -> None:
        connection, was_up = None, False
        try:
            connection = (await load_sdk()).Connection(self)
            async with asyncio.timeout(0 if self._closing else self.connect_timeout) as limit:
                self._limit = limit
                async with connection.opened():
                    self._stale = False
                    await self._remember(await connection.catalogue())
                    limit.reschedule(None)
                    self._connection, self._limit, self._starting, was_up = connection, None, False, True
                    self.error, self._pause = "", 1.0
                    await self._follow(connection, woken)
        except Exception as error:
            if not was_up:
                reason = connection.explain(error) if connection else explain(error)
                reason = f"it did not answer in {self.connect_timeout:g} s" if type(error) is TimeoutError else reason
                self.error, self._pause = self.redactor.text(reason), min(self._pause * 2, LONGEST_PAUSE)
                self._retry_at = time.monotonic() + self._pause
        finally:
            if connection:
                connection.closed = True
            if not was_up:
                self._starting, self._limit = False, None
            if not (self._starting or self.connected):
                self.settled.set()

    async def _follow(self, connection: "Connection", woken: asyncio.Event) -> None:
        in_a_row = 0
        while not (connection.closed or self._closing):
            woken.clear()
            if self._stale and in_a_row < MAX_RELISTINGS:
                self._stale, in_a_row = False, in_a_row + 1
                with suppress(Exception):  # The old list is better than none.
                    await self._remember(await self._limited(connection.catalogue()))
            else:
                in_a_row = 0
                self.settled.set()
                await woken.wait()

    async def _limited(self, listing: Awaitable[Catalogue]) -> Catalogue:
        async with asyncio.timeout(self.connect_timeout) as limit:
            self._limit = limit
            try:
                return await listing
            finally:
                if self._limit is limit:
                    self._limit = None

    async def connect(self) -> "Connection":
        """The open connection, starting the server if need be. Raises `Failed` if it is not available."""
        if not self.connected:
            self.start()
            await self.settled.wait()
        if not (self._connection and self.connected):
            raise Failed(f"The MCP server {self.name!r} is not available: {self.error or 'it has stopped'}")
        return self._connection

    async def request(
        self, send: Callable[["Connection"], Awaitable[Any]], harness: Harness, session: str, call: Call | None = None
    ) -> Any:
        """A request is sent a second time only if the first certainly had no effect."""
        for last_try in (False, True):
            connection = await self.connect()
            try:
                async with self.questions.during_request(harness, session, call, self.timeout):
                    return await connection.request(send)
            except TimeoutError:
                raise OutcomeUnknown(f"The MCP server {self.name!r} gave no answer in {self.timeout:g} s.") from None
            except Failed as error:
                if last_try or not isinstance(error, NotDelivered):
                    raise type(error)(f"The MCP server {self.name!r} failed: {error}") from error

    async def aclose(self) -> None:
        """Disconnect for good, and cut short a start or a listing that is under way."""
        self._closing = True
        self.wake()
        if self._limit and not self._limit.expired():
            self._limit.reschedule(0)
        if self._keepers:
            await asyncio.wait(self._keepers)
