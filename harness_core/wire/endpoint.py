"""Where requests are sent."""

import asyncio
import json
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import getproxies

import httpx2

from harness_core.data.errors import UsageError

CONNECT_SECONDS = 15
MAX_REDIRECTS = 5
MAX_ERROR_BYTES = 1 << 16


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


def http_client(sdk: ModuleType) -> Any:
    """An HTTP client for the `openai` or the `anthropic` SDK. The wait for a reply is limited by `WireModel`."""

    async def limit_errors(response: httpx2.Response) -> None:
        if not response.is_success:
            response.stream = _ErrorBody(response.stream)

    if (certificates := os.environ.get("SSL_CERT_FILE")) and not os.path.exists(certificates):
        raise UsageError(f"SSL_CERT_FILE names {certificates}, which does not exist.")
    # Of the SDK's two transports, aiohttp takes half the CPU, but only httpx can use a SOCKS proxy.
    uses_socks = any(proxy.startswith("socks") for proxy in getproxies().values())
    return (sdk.DefaultAsyncHttpxClient if uses_socks else sdk.DefaultAioHttpClient)(
        limits=httpx2.Limits(max_connections=connection_limit()),
        timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
        event_hooks={"response": [limit_errors]},
    )


def connection_limit() -> int:
    """How many requests may be under way at once: half of the files that this process may have open."""
    return max(os.sysconf("SC_OPEN_MAX"), 16) // 2 if hasattr(os, "sysconf") else 256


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

    async def send(self, path: str, body: bytes | None = None, headers: Mapping[str, str] | None = None) -> Response:
        """POST, or with no body GET, to a whole URL or to a path under the base URL.

        A redirect is followed only within the origin, because a key in a header would go along.
        """
        options = {"max_retries": 0, "follow_redirects": False, "headers": {**self._headers, **(headers or {})}}
        for _ in range(MAX_REDIRECTS):
            try:
                if body is None:
                    raw = await self.client.get(path, cast_to=httpx2.Response, options=options, stream=True)
                else:
                    raw = await self.client.post(
                        path, cast_to=httpx2.Response, options=options, content=body, stream=True
                    )
            except self._sdk_error as error:
                if (raw := getattr(error, "response", None)) is None:
                    raise
            if raw.status_code not in (307, 308) or raw.next_request.url.origin != raw.url.origin:
                break
            path = str(raw.next_request.url)
        return Response(raw.status_code, raw.headers, raw.aiter_bytes(), raw.aclose)

    async def lookup(self, path: str, body: bytes | None = None, seconds: float = 5) -> dict[str, Any]:
        """A JSON object that the server may not have: then an empty one."""
        with suppress(*self.faults):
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
