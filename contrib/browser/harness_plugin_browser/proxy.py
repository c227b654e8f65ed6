"""A SOCKS5 proxy that is a page's only way out.

Intercepting requests in the browser misses redirects, workers and sockets, and leaves DNS to the browser.
Here every connection passes the guard, and goes to the address that the guard checked.
"""

import asyncio
from asyncio import StreamReader, StreamWriter
from contextlib import suppress
from ipaddress import ip_address
from typing import Self

from harness_core import ToolError
from harness_plugin_web.addresses import AddressChecker, Blocked

NO_AUTHENTICATION = b"\x05\x00"
CONNECTED, FAILED = (b"\x05" + code + b"\x00\x01" + bytes(6) for code in (b"\x00", b"\x02"))
CONNECT_SECONDS = 8


async def _destination(reader: StreamReader, writer: StreamWriter) -> tuple[str, int]:
    """The handshake of RFC 1928, up to the request."""
    _, methods = await reader.readexactly(2)
    await reader.readexactly(methods)
    writer.write(NO_AUTHENTICATION)
    _, command, _, kind = await reader.readexactly(4)
    if command != 1:
        raise ValueError("only CONNECT is served")
    if kind == 3:
        host = (await reader.readexactly((await reader.readexactly(1))[0])).decode("ascii")
    else:
        host = str(ip_address(await reader.readexactly(4 if kind == 1 else 16)))
    return host, int.from_bytes(await reader.readexactly(2))


class GuardedProxy:
    def __init__(self, guard: AddressChecker, max_bytes: int) -> None:
        self._guard, self._bytes_left = guard, max_bytes
        self._connections: set[asyncio.Task[None]] = set()
        self.refused: dict[str, Blocked] = {}

    @property
    def exhausted(self) -> bool:
        return self._bytes_left < 0

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.url = f"socks5://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    def _accept(self, reader: StreamReader, writer: StreamWriter) -> None:
        connection = asyncio.create_task(self._serve(reader, writer))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)
        connection.add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: StreamReader, writer: StreamWriter) -> None:
        try:
            far_reader, far_writer = await self._connect(*await _destination(reader, writer))
        except (ToolError, OSError, ValueError, EOFError) as error:
            if isinstance(error, Blocked):
                self.refused[error.place] = error
            writer.write(FAILED)
            return
        try:
            writer.write(CONNECTED)
            await asyncio.gather(self._relay(reader, far_writer), self._relay(far_reader, writer))
        finally:
            far_writer.close()

    async def _connect(self, host: str, port: int) -> tuple[StreamReader, StreamWriter]:
        for address in await self._guard.addresses(host, port):
            with suppress(OSError):
                return await asyncio.wait_for(asyncio.open_connection(str(address), port), CONNECT_SECONDS)
        raise ConnectionError(host)

    async def _relay(self, reader: StreamReader, writer: StreamWriter) -> None:
        with suppress(OSError):
            while not self.exhausted and (chunk := await reader.read(65536)):
                self._bytes_left -= len(chunk)
                writer.write(chunk)
                await writer.drain()
        writer.close()
