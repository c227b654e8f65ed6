"""Where requests are sent."""

import asyncio
import gc
import json
import re
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from harness_core.errors import UsageError


def import_sdk(name: str) -> None:
    """Import a large package without the hundreds of garbage collections that its new objects would set off."""
    if name in sys.modules or not gc.isenabled():
        return
    gc.disable()
    try:
        import_module(name)
        if not gc.get_freeze_count():  # What the program has frozen must stay so.
            gc.freeze()
            gc.unfreeze()  # All objects now count as old, so the next young collection does not look at them.
    finally:
        gc.enable()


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


Body = list[bytes]
"""A request's bytes, in pieces: to join a long history at each step would cost more than sending it."""


class Response(NamedTuple):
    status: int
    headers: Mapping[str, str]
    read: Callable[[], Awaitable[bytes]]
    """The bytes that come next; empty at the end."""
    close: Callable[[], Awaitable[object]]

    async def json(self, limit: int = 1 << 24) -> Any:
        """The whole body; as text if it is not JSON."""
        body = bytearray()
        while len(body) < limit and (chunk := await self.read()):
            body += chunk
        try:
            return json.loads(body)
        except ValueError:
            return body.decode(errors="replace")


class Endpoint:
    """Sends through a client of the OpenAI or the Anthropic SDK, with its authentication and without its retries."""

    def __init__(self, client: Any, sdk_error: type[Exception], *, owned: bool = False) -> None:
        import httpx2

        self.client, self._owned, self._sdk_error, self._raw = client, owned, sdk_error, httpx2.Response
        self.url = str(client.base_url.copy_with(username=None, password=None, query=None)).rstrip("/")
        self.faults: tuple[type[Exception], ...] = (sdk_error, httpx2.TransportError, httpx2.DecodingError, OSError)
        """What a broken connection raises."""

    async def send(self, path: str, body: Body | None = None, headers: Mapping[str, str] | None = None) -> Response:
        """POST, or with no body GET, to a whole URL or to a path under the base URL."""
        options = {"max_retries": 0, "headers": headers or {}}
        try:
            if body is None:
                raw = await self.client.get(path, cast_to=self._raw, options=options)
            else:
                raw = await self.client.post(
                    path, cast_to=self._raw, options=options, content=b"".join(body), stream=True
                )
        except self._sdk_error as error:
            if (raw := getattr(error, "response", None)) is None:
                raise
        chunks = raw.aiter_bytes()
        return Response(raw.status_code, raw.headers, lambda: anext(chunks, b""), raw.aclose)

    async def lookup(self, path: str, body: bytes | None = None, seconds: float = 5) -> dict[str, Any]:
        """A JSON object that the server may not have: then an empty one."""
        with suppress(*self.faults):
            async with asyncio.timeout(seconds):
                response = await self.send(path, [body] if body else None)
                try:
                    found = await response.json()
                finally:
                    await response.close()
            if response.status == 200 and isinstance(found, dict):
                return found
        return {}

    async def aclose(self) -> None:
        if self._owned:
            await self.client.close()
