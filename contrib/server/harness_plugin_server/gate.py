"""Keeps out requests that a stranger's web page makes through a user's browser."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from harness_plugin_server.settings import Settings


class CheckHostAndOrigin:
    """The host stops DNS rebinding, and the origin stops requests that ride on a user's cookies."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        fault = self._fault(Headers(scope=scope)) if scope["type"] == "http" else None
        await (JSONResponse({"detail": fault}, 403) if fault else self._app)(scope, receive, send)

    def _fault(self, headers: Headers) -> str | None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        try:
            name = urlsplit(f"//{host}").hostname
        except ValueError:
            name = None
        if name not in [allowed.lower() for allowed in self._settings.hosts]:
            return "This host name is not in the setting server.hosts."
        if origin is not None and origin not in (f"http://{host}", f"https://{host}", *self._settings.origins):
            return "This origin is not in the setting server.origins."
        return None
