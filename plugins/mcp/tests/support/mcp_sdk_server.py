"""A server on the official SDK, on loopback: `mcp_sdk_server.py PORT`. It speaks the 2026 protocol, and old SSE too."""

import os
import sys
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("sdk", log_level="ERROR")
faults = []


class Person(BaseModel):
    name: str


def who() -> Elicit[Person]:
    return Elicit("Who are you?", Person)


@server.tool()
def greet(person: Annotated[Person, Resolve(who)]) -> str:
    return f"Hello, {person.name}."


@server.tool()
def large() -> str:
    return "x" * 2_000_000


@server.tool()
def die() -> str:
    os._exit(1)


@server.tool()
def fail_next(status: int) -> str:
    faults.append(status)
    return "armed"


@server.tool()
async def grow(ctx: Context) -> str:
    server.add_tool(lambda: "here", name="added")
    await ctx.notify_tools_changed()
    return "grown"


streamable, old = server.streamable_http_app(), server.sse_app()


async def app(scope, receive, send):
    if scope["type"] == "http":
        allowed = dict(scope["headers"]).get(b"authorization") == b"Bearer letmein-12345"
        if status := 200 if scope["path"] == "/health" else 401 if not allowed else faults and faults.pop():
            await send({"type": "http.response.start", "status": status, "headers": []})
            return await send({"type": "http.response.body"})
    await (old if scope.get("path", "").startswith(("/sse", "/messages")) else streamable)(scope, receive, send)


if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="error", timeout_graceful_shutdown=1)
