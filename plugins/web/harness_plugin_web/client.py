"""HTTP through the guard: each hop is checked, and sent to the very address that was checked."""

import json
import ssl
import urllib.request
from base64 import b64encode
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import cache

import httpx2

from harness_core import ToolError, explain, in_thread
from harness_plugin_web.addresses import Address, AddressChecker
from harness_plugin_web.request import Request

MAX_REDIRECTS = 10
CONNECT_SECONDS = 8
HEADERS = {
    "user-agent": "Mozilla/5.0 (compatible; harness/1.0)",
    "accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
    "accept-encoding": "gzip, deflate",
}
SAFE_ACROSS_ORIGINS = ("user-agent", "accept", "accept-encoding", "accept-language", "range")
"""The headers that follow a redirect to another origin. Any other may be a credential."""


@dataclass
class Download:
    """A response, and the URL that it finally came from."""

    url: str
    status: int
    headers: httpx2.Headers
    content: bytes


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def _origin(url: httpx2.URL) -> tuple[str, bytes, int]:
    return url.scheme, url.raw_host, url.port or (443 if url.scheme == "https" else 80)


def _first_headers(request: Request, url: httpx2.URL) -> dict[str, str]:
    headers = HEADERS.copy()
    if url.userinfo:
        headers["authorization"] = "Basic " + b64encode(f"{url.username}:{url.password}".encode()).decode()
    if request.body:
        headers["content-type"] = "text/plain; charset=utf-8"
        with suppress(ValueError):
            json.loads(request.body)
            headers["content-type"] = "application/json"
    return headers | request.headers


class Exchange:
    """One request and its redirects. It has connections and cookies of its own, so sessions share nothing."""

    def __init__(self, guard: AddressChecker, max_bytes: int, check_redirect: Callable[[str], Awaitable[None]]) -> None:
        self._guard, self._max_bytes, self._check_redirect = guard, max_bytes, check_redirect
        self._cookies = httpx2.Cookies()
        self.sent = False
        """Whether a server may have received the request."""

    async def download(self, request: Request) -> Download:
        """The response after redirects, whatever its status. A failure or a refused hop raises `ToolError`."""
        try:
            return await self._follow(request)
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError) as error:
            raise ToolError(f"The request failed: {explain(error)}") from error

    async def _follow(self, request: Request) -> Download:
        url, method, body = httpx2.URL(request.url), request.method, request.body.encode()
        headers = _first_headers(request, url)
        for _ in range(MAX_REDIRECTS + 1):
            url = url.copy_with(userinfo=b"")
            encoded = {name.encode(): value.encode() for name, value in headers.items()}
            answer = await self._send(httpx2.Request(method, url, headers=encoded, content=body, cookies=self._cookies))
            if not _is_redirect(answer.status, answer.headers):
                return answer
            target = url.join(answer.headers["location"])
            if target.scheme not in ("http", "https") or not target.host:
                raise ToolError("The page redirects to something other than an http or https URL.")
            if method != "HEAD" and (answer.status == 303 or (answer.status in (301, 302) and method == "POST")):
                method, body = "GET", b""
                headers.pop("content-type", None)
            if _origin(target) != _origin(url):
                if body or method not in ("GET", "HEAD"):
                    return answer  # It was approved for one site. The model can ask to send it to the other.
                headers = HEADERS | {name: headers[name] for name in SAFE_ACROSS_ORIGINS if name in headers}
            await self._check_redirect(str(target))
            url = target
        raise ToolError(f"The page redirects more than {MAX_REDIRECTS} times.")

    async def _send(self, request: httpx2.Request) -> Download:
        _, host, port = _origin(request.url)
        *others, last = await self._guard.addresses(host.decode(), port)
        for address in others:
            with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
                return await self._send_to(address, request)
        return await self._send_to(last, request)

    async def _send_to(self, address: Address, request: httpx2.Request) -> Download:
        async def trace(event: str, info: object) -> None:
            self.sent = self.sent or event.endswith("send_request_headers.started")

        # The Host header and the certificate's name stay the site's.
        extensions = {
            "sni_hostname": request.url.raw_host.decode(),
            "timeout": {"connect": CONNECT_SECONDS},
            "trace": trace,
        }
        url = request.url.copy_with(host=str(address))
        pinned = httpx2.Request(
            request.method, url, headers=request.headers, content=request.content, extensions=extensions
        )
        transport = await in_thread(lambda: self._transport(request.url, address))
        async with transport, aclosing(await transport.handle_async_request(pinned)) as response:
            response.request = request
            self._cookies.extract_cookies(response)
            has_text = request.method != "HEAD" and not _is_redirect(response.status_code, response.headers)
            content = await read_body(response, self._max_bytes) if has_text else b""
            return Download(str(request.url), response.status_code, response.headers, content)

    def _transport(self, url: httpx2.URL, address: Address) -> httpx2.AsyncHTTPTransport:
        """A proxy from the environment is given the checked address too, and not the name."""
        proxies = urllib.request.getproxies()
        proxy = proxies.get(url.scheme) or proxies.get("all")
        if not proxy or not self._guard.is_public(address) or urllib.request.proxy_bypass(url.host):
            return httpx2.AsyncHTTPTransport(verify=_tls())
        return httpx2.AsyncHTTPTransport(verify=_tls(), proxy=proxy if "://" in proxy else f"http://{proxy}")


async def read_body(response: httpx2.Response, max_bytes: int) -> bytes:
    """The decompressed body, or a `ToolError` as soon as it proves too large."""
    too_large = ToolError(f"The answer is larger than {max_bytes:,} bytes (web.max_bytes).")
    if int(response.headers.get("content-length", 0)) > max_bytes:
        raise too_large
    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) > max_bytes:
            raise too_large
    return bytes(content)


def _is_redirect(status: int, headers: httpx2.Headers) -> bool:
    return status in (301, 302, 303, 307, 308) and "location" in headers
