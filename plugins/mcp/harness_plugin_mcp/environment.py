"""What a server gets from this machine: variables, roots, and headers that a command makes."""

import asyncio
import json
import os
import re
import subprocess
from pathlib import Path

from harness_core import without_password
from harness_plugin_mcp.failures import Failed
from harness_plugin_mcp.settings import ServerConfig

NETWORK_VARIABLE = re.compile(r"(?i)(https?|all|no)_proxy|ssl_cert_(file|dir)|\w+_ca_bundle|node_extra_ca_certs")
HEADERS_SECONDS = 10


def network_variables() -> dict[str, str]:
    """The variables for proxies and certificates. One that holds a password is passed only if `env` names it."""
    wanted = {name: value for name, value in os.environ.items() if NETWORK_VARIABLE.fullmatch(name)}
    return {name: value for name, value in wanted.items() if without_password(value) == value}


def offers_roots(config: ServerConfig) -> bool:
    """Whether to tell a server the workspace's path. A root would replace any folders that it was started with."""
    if config.roots is not None:
        return config.roots
    return bool(config.command) and not any(word and Path(config.cwd, word[:255]).is_dir() for word in config.args)


async def headers_for(name: str, config: ServerConfig) -> dict[str, str]:
    """What `headers_command` prints, for credentials that expire. It is run for each connection."""
    if not config.headers_command:
        return {}
    variables = os.environ | {"CLAUDE_CODE_MCP_SERVER_NAME": name, "CLAUDE_CODE_MCP_SERVER_URL": config.url}
    try:
        done = await asyncio.to_thread(
            subprocess.run,
            config.headers_command,
            shell=True,
            cwd=config.cwd,
            env=variables | config.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=HEADERS_SECONDS,
        )
        if done.returncode:
            raise Failed(f"its command for headers failed: {done.stderr[-300:].decode(errors='replace').strip()}")
        return {key: str(value) for key, value in json.loads(done.stdout).items()}
    except subprocess.TimeoutExpired:
        raise Failed(f"its command for headers did not end within {HEADERS_SECONDS} s") from None
    except (ValueError, AttributeError):
        raise Failed("its command for headers printed no JSON object") from None
