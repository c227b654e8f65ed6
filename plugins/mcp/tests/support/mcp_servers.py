"""Settings for the servers that the MCP tests use."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from harness_core import CallFinished

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "harness-mcp"


def installed(name):
    """The command for one of the official packages' programs."""
    if not (program := CACHE / "node_modules/.bin" / name).exists():
        pytest.skip(f"{name} is missing: run ./dev bash .ci/setup/mcp.sh")
    return [shutil.which("node", path=CACHE / "node/bin") or "node", str(program)]


def real(name, *arguments, **config):
    command, *rest = installed(f"mcp-server-{name}")
    return {"command": command, "args": [*rest, *map(str, arguments)], "allow": ["*"], **config}


def fake(*tools, config=None, **options):
    options = json.dumps({"tools": list(tools or ["echo"]), **options}, default=str)
    arguments = ["-I", "-S", str(HERE / "mcp_fake_server.py"), options]
    return {"command": sys.executable, "args": arguments, "allow": ["*"], **(config or {})}


def many_tools():
    """200 tools of a realistic size."""
    things = "issue branch invoice customer ticket label release comment webhook team"
    things += " project secret runner package milestone review deployment channel report dashboard"
    verbs = ["create", "delete", "list", "update", "get", "archive", "export", "search", "assign", "restore"]
    properties = {name: {"type": "string", "description": f"The {name} to work in."} for name in ("owner", "space")}
    return [
        {
            "name": f"{verb}_{thing}",
            "description": f"{verb.title()} a {thing} in the given space, and return its new state.",
            "inputSchema": {"type": "object", "properties": properties},
        }
        for thing in things.split()
        for verb in verbs
    ]


def using(servers, *also, **settings):
    """Arguments for `make_harness`."""
    return {"only": ["mcp", *also], "settings": {"mcp": {"servers": servers, **settings}}}


async def results(harness, session):
    return list((await harness.log(session)).entries(CallFinished))


def offered(harness, request=0):
    return [tool.name for tool in harness.agent.model.requests[request].tools]
