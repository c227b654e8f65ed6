"""The HTTP client for remote servers, which limits the size of a message. The SDK would read any JSON answer whole."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import partial
from typing import Any

import httpx2

from harness_plugin_mcp.watchdog import MAX_MESSAGE_BYTES, TOO_LARGE

EVENT_ENDS = (b"\n\n", b"\n\r\n", b"\r\r")


def limited_client(on_too_large: Callable[[], None] = lambda: None, **options: Any) -> httpx2.AsyncClient:
    """An `AsyncClient` with these options. Making it blocks, to read the system's certificates."""
    return httpx2.AsyncClient(**options, event_hooks={"response": [partial(_limit, on_too_large)]})


async def _limit(on_too_large: Callable[[], None], response: httpx2.Response) -> None:
    """Count the decompressed bytes: all of them if the answer is read whole, and otherwise those of each event.

    httpx2 has no hook after decompression, so two methods of this one response are wrapped.
    """
    read_whole, chunks = response.aread, response.aiter_bytes
    is_read_whole = False

    async def aread() -> bytes:
        nonlocal is_read_whole
        is_read_whole = True
        return await read_whole()

    async def aiter_bytes(chunk_size: int | None = None) -> AsyncGenerator[bytes, None]:
        size, recent = 0, b""
        async with aclosing(chunks(chunk_size)) as each:
            async for chunk in each:
                size, recent = size + len(chunk), recent[-2:] + chunk
                if size > MAX_MESSAGE_BYTES:
                    on_too_large()
                    raise httpx2.RequestError(TOO_LARGE)  # With this class, the SDK fails just the one request.
                if not is_read_whole and any(end in recent for end in EVENT_ENDS):
                    size = 0
                yield chunk

    response.aread, response.aiter_bytes = aread, aiter_bytes  # type: ignore[method-assign]
