"""`harness serve`."""

import os
import secrets
import socket
import sys
from argparse import Namespace
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.staticfiles import StaticFiles

from harness_core import Harness, UsageError
from harness_core.frontend import load_app, open_harness
from harness_plugin_server.app import chat_app
from harness_plugin_server.settings import Settings
from harness_plugin_server.users import by_token


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


async def serve(args: Namespace) -> int:
    """Serve until a signal comes."""
    if args.app:
        made: Any = await load_app(args)
    else:
        made = await open_harness(None, {"workspace": args.workspace, "settings": args.settings}, tell=_say)
    app, token = (made, "") if isinstance(made, Starlette) else _with_a_token(made)
    if args.static:
        if not os.path.isdir(args.static):
            raise UsageError(f"{args.static} is not a folder.")
        app.mount("/", StaticFiles(directory=args.static, html=True))
    try:
        listening = socket.create_server(
            (args.host, args.port), family=socket.AF_INET6 if ":" in args.host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        raise UsageError(f"Cannot listen on {args.host}, port {args.port}: {error}") from error
    host = f"[{args.host}]" if ":" in args.host else args.host
    _say(f"Serving at http://{host}:{listening.getsockname()[1]}: POST /chat and /ag-ui.")
    if token:
        _say(f"Send the header: Authorization: Bearer {token}")
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2))
    await server.serve([listening])
    return 0 if server.started else 1


def _with_a_token(agent: Any) -> tuple[Starlette, str]:
    """The app, and the token if it was made here."""
    if not isinstance(harness := getattr(agent, "harness", agent), Harness):
        raise UsageError(f"--app gave a {type(agent).__name__}, not a Harness, a Client or an app from chat_app.")
    if harness.config.resolve("server", Settings).token:
        return chat_app(agent), ""
    harness.redactor.add(token := secrets.token_urlsafe(24))
    return chat_app(agent, by_token(token)), token
