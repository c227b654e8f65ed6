"""A proxy that is the only way out, for a page in a browser or a command in a sandbox. It speaks SOCKS5 and HTTP.

Every connection passes a check, and goes to the address that was checked, so a name is resolved only once.
"""

import asyncio
import base64
import math
import socket
from asyncio import StreamReader, StreamWriter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from typing import Self
from urllib.parse import unquote, urlsplit

from harness_core import ToolError
from harness_plugin_web.addresses import Address, Blocked, host_and_port

__all__ = ["GuardedProxy", "Upstream"]

SOCKS, NO_AUTHENTICATION = b"\x05", b"\x05\x00"
CONNECTED, FAILED = (b"\x05" + code + b"\x00\x01" + bytes(6) for code in (b"\x00", b"\x02"))
CONNECT_SECONDS = 8
MAX_CONNECTIONS = 256
NOT_FORWARDED = (b"host", b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization")

Streams = tuple[StreamReader, StreamWriter]
Handshake = Callable[[StreamReader, StreamWriter], Awaitable[Streams]]


class Upstream(str):
    """The URL of an HTTP proxy, such as a company's, which is to make the connection."""


Route = Callable[[str, int], Awaitable[Sequence[Address] | Upstream]]


class GuardedProxy:
    """`route` says where a host and port lead, or raises `Blocked`. All connections together may carry `max_bytes`."""

    def __init__(self, route: Route, max_bytes: float = math.inf) -> None:
        self._route, self._bytes_left = route, max_bytes
        self._servers: list[asyncio.Server] = []
        self._connections: set[asyncio.Task[None]] = set()
        self.refused: dict[str, Blocked] = {}
        """By host and port."""
        self.failed: dict[str, str] = {}
        """Why each place that was not refused could not be reached."""

    @property
    def exhausted(self) -> bool:
        """Whether it has carried more than `max_bytes`."""
        return self._bytes_left < 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Stop listening, and end every connection."""
        for server in self._servers:
            server.close()
        for connection in self._connections:
            connection.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    async def listen(self, listener: socket.socket | None = None) -> int:
        """Serve on a socket, by default a new one on 127.0.0.1. Returns its port, if it has one."""
        listener = listener or socket.create_server(("127.0.0.1", 0))
        self._servers.append(await asyncio.start_server(partial(self._accept, self._handshake), sock=listener))
        return int(listener.getsockname()[1]) if listener.family == socket.AF_INET else 0

    async def forward(self, listener: socket.socket, host: str, port: int) -> None:
        """Lead every connection to a socket on to one place, for clients that know of no proxy."""
        accept = partial(self._accept, lambda *_: self._connect(host, port))
        self._servers.append(await asyncio.start_server(accept, sock=listener))

    def _accept(self, handshake: Handshake, reader: StreamReader, writer: StreamWriter) -> None:
        if len(self._connections) >= MAX_CONNECTIONS:
            return writer.close()
        connection = asyncio.create_task(self._serve(handshake, reader, writer))
        self._connections.add(connection)
        connection.add_done_callback(self._connections.discard)
        connection.add_done_callback(lambda _: writer.close())

    async def _serve(self, handshake: Handshake, reader: StreamReader, writer: StreamWriter) -> None:
        try:
            far_reader, far_writer = await handshake(reader, writer)
        except (ToolError, OSError, ValueError, EOFError, asyncio.LimitOverrunError):
            return
        try:
            await asyncio.gather(self._relay(reader, far_writer), self._relay(far_reader, writer))
        finally:
            far_writer.close()

    async def _handshake(self, reader: StreamReader, writer: StreamWriter) -> Streams:
        if (first := await reader.readexactly(1)) == SOCKS:
            return await self._socks(reader, writer)
        try:
            return await self._http(first + await reader.readuntil(b"\r\n\r\n"), writer)
        except (ToolError, OSError, ValueError) as error:
            status = "403 Forbidden" if isinstance(error, Blocked) else "502 Bad Gateway"
            status = "400 Bad Request" if isinstance(error, ValueError) else status
            body = f"{error}\n".encode(errors="replace")
            head = f"HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {len(body)}\r\n"
            writer.write(f"{head}Connection: close\r\n\r\n".encode() + body)
            raise

    async def _socks(self, reader: StreamReader, writer: StreamWriter) -> Streams:
        """RFC 1928, after the first byte."""
        await reader.readexactly((await reader.readexactly(1))[0])
        writer.write(NO_AUTHENTICATION)
        _, command, _, kind = await reader.readexactly(4)
        try:
            if command != 1:
                raise ValueError("only CONNECT is served")
            if kind == 3:
                host = (await reader.readexactly((await reader.readexactly(1))[0])).decode("ascii")
            else:
                host = str(ip_address(await reader.readexactly(4 if kind == 1 else 16)))
            far = await self._connect(host, int.from_bytes(await reader.readexactly(2)))
        except (ToolError, OSError, ValueError):
            writer.write(FAILED)
            raise
        writer.write(CONNECTED)
        return far

    async def _http(self, head: bytes, writer: StreamWriter) -> Streams:
        """A tunnel, or a request in absolute form (RFC 9112, section 3.2)."""
        first, *headers = head.removesuffix(b"\r\n\r\n").split(b"\r\n")
        method, target, version = first.decode("ascii").split(" ")
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        if not url.hostname or (not url.port if method == "CONNECT" else url.scheme != "http"):
            raise ValueError("A proxy takes CONNECT with a host and a port, or a whole http:// URL.")
        far_reader, far_writer = await self._connect(url.hostname, url.port or 80)
        if method == "CONNECT":
            writer.write(b"HTTP/1.1 200 Connected\r\n\r\n")
        else:
            path = target[len(f"http://{url.netloc}") :]
            start = f"{method} /{path.removeprefix('/')} {version}\r\nHost: {url.netloc.rpartition('@')[2]}"
            kept = [line for line in headers if line.partition(b":")[0].strip().lower() not in NOT_FORWARDED]
            # The client's next request may be for another host, so it must come on a new connection.
            far_writer.write(b"\r\n".join([start.encode(), *kept, b"Connection: close", b"", b""]))
        return far_reader, far_writer

    async def _connect(self, host: str, port: int) -> Streams:
        try:
            return await self._follow(await self._route(host, port), host, port)
        except Blocked as refusal:
            self.refused[refusal.place] = refusal
            raise
        except (ToolError, OSError) as error:
            self.failed[host_and_port(host, port)] = str(error) or f"{host_and_port(host, port)} does not answer."
            raise

    async def _follow(self, route: Sequence[Address] | Upstream, host: str, port: int) -> Streams:
        if isinstance(route, Upstream):
            return await asyncio.wait_for(_tunnel(route, host_and_port(host, port)), 2 * CONNECT_SECONDS)
        for address in route:
            with suppress(OSError):
                return await asyncio.wait_for(asyncio.open_connection(str(address), port), CONNECT_SECONDS)
        raise ConnectionError(f"{host_and_port(host, port)} does not answer.")

    async def _relay(self, reader: StreamReader, writer: StreamWriter) -> None:
        with suppress(OSError):
            while not self.exhausted and (chunk := await reader.read(65536)):
                self._bytes_left -= len(chunk)
                writer.write(chunk)
                await writer.drain()
            if not self.exhausted and writer.can_write_eof():
                return writer.write_eof()  # The other direction may still have an answer to carry.
        writer.close()


async def _tunnel(upstream: Upstream, place: str) -> Streams:
    url = urlsplit(upstream if "://" in upstream else f"http://{upstream}")
    if url.scheme not in ("http", "https"):
        raise ConnectionError(f"This machine's proxy speaks {url.scheme}, and only HTTP is supported.")
    is_secure, lines = url.scheme == "https", [f"CONNECT {place} HTTP/1.1", f"Host: {place}"]
    if url.username:
        credentials = f"{unquote(url.username)}:{unquote(url.password or '')}".encode()
        lines.append(f"Proxy-Authorization: Basic {base64.b64encode(credentials).decode()}")
    reader, writer = await asyncio.open_connection(url.hostname, url.port or (443 if is_secure else 80), ssl=is_secure)
    try:
        writer.write("\r\n".join([*lines, "", ""]).encode())
        status = (await reader.readuntil(b"\r\n\r\n")).split(b" ", 2)[1:2]
        if status != [b"200"]:
            raise ConnectionError(f"This machine's own proxy refused {place}.")
    except BaseException:
        writer.close()
        raise
    return reader, writer
