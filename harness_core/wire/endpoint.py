"""Where requests are sent."""

import asyncio
import json
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies

import httpx2

from harness_core.contracts.models import ModelError
from harness_core.data.errors import UsageError, explain

CONNECT_SECONDS = 15
MAX_REDIRECTS = 5
MAX_ERROR_BYTES = 1 << 16
MAX_HEADER_BYTES = 1 << 16


def check_endpoint(url: str, key: str) -> None:
    """Refuse what an HTTP library would fail on later, with the key or a password in its error."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        valid = valid and url.isprintable() and not re.search(r"[\s\\]", url)
    except ValueError:
        valid = False
    if not valid:
        raise UsageError("The base URL is not valid. It should look like http://localhost:8080/v1.")
    if not (key.isascii() and key.isprintable()):
        raise UsageError("The API key holds a line break or a character that is not ASCII. Copy it again.")


class Response(NamedTuple):
    """A response whose body is yet to be read."""

    status: int
    headers: Mapping[str, str]
    chunks: AsyncIterator[bytes]
    close: Callable[[], Awaitable[object]]

    async def json(self, limit: int = 1 << 24) -> Any:
        """The whole body, or about `limit` bytes of it; as text if it is not JSON."""
        body = bytearray()
        while len(body) < limit and (chunk := await anext(self.chunks, b"")):
            body += chunk
        try:
            return json.loads(body)
        except ValueError:
            return body.decode(errors="replace")


class _ErrorBody(httpx2.AsyncByteStream):
    """The start of an error's body. The SDKs read all of it, even one that never ends."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._stream:
            yield chunk
            if (size := size + len(chunk)) > MAX_ERROR_BYTES:
                return

    async def aclose(self) -> None:
        await self._stream.aclose()


def _aiohttp_client(sdk: ModuleType) -> Any:
    """The class of the SDK's aiohttp client, with room for headers. aiohttp stops at 8 kB, which gateways exceed."""
    import aiohttp

    def roomy(transport: Any) -> Any:
        def session() -> aiohttp.ClientSession:
            limits = transport.limits
            connector = aiohttp.TCPConnector(
                ssl=transport.ssl_context, limit=limits.max_connections, keepalive_timeout=limits.keepalive_expiry
            )
            return aiohttp.ClientSession(connector=connector, max_field_size=MAX_HEADER_BYTES)

        transport.client = session
        return transport

    class Client(sdk.DefaultAioHttpClient):  # type: ignore[misc, name-defined]
        def _init_transport(self, *arguments: Any, **options: Any) -> Any:
            return roomy(super()._init_transport(*arguments, **options))

        def _init_proxy_transport(self, *arguments: Any, **options: Any) -> Any:
            return roomy(super()._init_proxy_transport(*arguments, **options))

    return Client


def http_client(sdk: ModuleType | None = None) -> Any:
    """An HTTP client for the `openai` or the `anthropic` SDK, or a plain one. `WireModel` limits the wait."""

    async def limit_errors(response: httpx2.Response) -> None:
        if not response.is_success:
            response.stream = _ErrorBody(response.stream)

    if (certificates := os.environ.get("SSL_CERT_FILE")) and not os.path.exists(certificates):
        raise UsageError(f"SSL_CERT_FILE names {certificates}, which does not exist.")
    # Of the SDK's two transports, aiohttp takes half the CPU, but only httpx can use a SOCKS proxy.
    uses_socks = any(proxy.startswith("socks") for proxy in getproxies().values())
    plain_class = sdk.DefaultAsyncHttpxClient if sdk else httpx2.AsyncClient
    return (_aiohttp_client(sdk) if sdk and not uses_socks else plain_class)(
        limits=httpx2.Limits(max_connections=connection_limit()),
        timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
        event_hooks={"response": [limit_errors]},
    )


def connection_limit() -> int:
    """How many requests may be under way at once: half of the files that this process may have open."""
    return max(os.sysconf("SC_OPEN_MAX"), 16) // 2 if hasattr(os, "sysconf") else 256


def require(module: str, purpose: str, package: str) -> None:
    """Raise `UsageError` unless a cloud's library is installed."""
    try:
        import_module(module)
    except ImportError as error:
        raise UsageError(f"{purpose} needs the package {package}. Install it where harness is.") from error


@contextmanager
def signed_in(cloud: str) -> Iterator[None]:
    """Around getting a cloud's credentials. Each library fails in its own way, which this makes a `ModelError`."""
    try:
        yield
    except Exception as error:
        raise ModelError(f"Could not sign in to {cloud}: {explain(error)}", "auth") from error


class Endpoint:
    """Sends through a client of the OpenAI or the Anthropic SDK, with its authentication and without its retries."""

    def __init__(
        self, client: Any, sdk_error: type[Exception], *, owned: bool = False, headers: Mapping[str, Any] | None = None
    ) -> None:
        self._headers = headers or {}
        self.client, self._owned, self._sdk_error = client, owned, sdk_error
        self.url = str(client.base_url.copy_with(username=None, password=None, query=None)).rstrip("/")
        self.faults: tuple[type[Exception], ...] = (sdk_error, httpx2.TransportError, httpx2.DecodingError, OSError)
        """What a broken connection raises."""
        self._hangs_up = False

    async def send(self, path: str, body: bytes | None = None, headers: Mapping[str, str] | None = None) -> Response:
        """POST, or with no body GET, to a whole URL or to a path under the base URL.

        A redirect is followed only within the origin, because a key in a header would go along.
        """
        headers = {**self._headers, **(headers or {})}
        for _ in range(MAX_REDIRECTS):
            try:
                raw = await self.request(path, body, headers)
            except self.faults:
                if not self._hangs_up:
                    raise
                raw = await self.request(path, body, headers)
            # llama.cpp closes a connection after a stream, having offered to keep it. A quick request finds it dead.
            self._hangs_up = raw.headers.get("server") == "llama.cpp"
            moved = raw.next_request if raw.status_code in (307, 308) else None
            if not moved or moved.url.origin != raw.url.origin:
                break
            path = str(moved.url)
        return Response(raw.status_code, raw.headers, raw.aiter_bytes(), raw.aclose)

    async def request(self, path: str, body: bytes | None, headers: Mapping[str, Any]) -> httpx2.Response:
        """One request. An error's response is returned too, read and closed. Override it for another client."""
        options = {"max_retries": 0, "follow_redirects": False, "headers": headers}
        send = self.client.get if body is None else partial(self.client.post, content=body)
        try:
            response: httpx2.Response = await send(path, cast_to=httpx2.Response, options=options, stream=True)
        except self._sdk_error as error:
            if not hasattr(error, "response"):
                raise
            response = error.response
        return response

    async def lookup(self, path: str, body: bytes | None = None, seconds: float = 5) -> dict[str, Any]:
        """A JSON object that the server may not have: then an empty one."""
        with suppress(ModelError, *self.faults):
            async with asyncio.timeout(seconds):
                response = await self.send(path, body)
                try:
                    found = await response.json()
                finally:
                    await response.close()
            if response.status == 200 and isinstance(found, dict):
                return found
        return {}

    async def aclose(self) -> None:
        """Close the client, if it is `owned`."""
        if self._owned:
            await self.client.close()
