"""Each program spells its list of servers in its own way. This turns them all into ours."""

import json
import re
from collections.abc import Mapping
from typing import Any

from harness_plugin_mcp.settings import OAuth, ServerConfig

SERVER_LISTS = ("mcpServers", "servers", "context_servers", "mcp_servers", "mcp.servers")
"""Claude Code, Cursor and Gemini CLI; VS Code; Zed; Codex; VS Code's settings.json."""
OTHER_NAMES = {
    "serverUrl": "url", "httpUrl": "url", "envFile": "env_file", "transport": "type", "environment": "env",
    "includeTools": "tools", "enabled_tools": "tools",
    "excludeTools": "exclude", "disabledTools": "exclude", "disabled_tools": "exclude",
    "http_headers": "headers", "headersHelper": "headers_command",
    "clientId": "client_id", "clientSecret": "client_secret", "redirectUri": "redirect_uri", "scope": "scopes",
}  # fmt: skip
TYPES = {
    "streamable-http": "http", "streamable_http": "http", "streamableHttp": "http", "local": "stdio", "remote": None,
}  # fmt: skip
NOT_HONOURED = ("alwaysAllow", "autoApprove", "trust", "timeout", "tool_timeout_sec", "authServerMetadataUrl")
BARE_VARIABLE = re.compile(r"(?<!\S)\$([A-Z_][A-Z0-9_]*)$")
OPENCODE_VARIABLE = re.compile(r"(?<!\$)\{env:(\w+)\}")


def unwrapped(data: dict[str, Any]) -> dict[str, Any]:
    """What is under `mcp` in the files of opencode and VS Code, unless `mcp` is the name of a server."""
    inner = data.get("mcp")
    return inner if isinstance(inner, dict) and not _is_a_server(inner) and "mcpServers" not in data else data


def _is_a_server(entry: object) -> bool:
    return isinstance(entry, dict) and bool(entry.keys() & {"command", "url"})


def servers_in(data: dict[str, Any]) -> Any:
    """The servers in a file, which are under one of the usual keys or at its top."""
    bare = {name: entry for name, entry in data.items() if _is_a_server(entry)}
    return next((data[key] for key in SERVER_LISTS if key in data), bare)


def keys_without_effect(entry: Any) -> list[str]:
    """The keys of an entry that matter to another program and are ignored here, for a warning."""
    oauth = entry.get("oauth") if isinstance(entry.get("oauth"), dict) else {}
    return [key for key in NOT_HONOURED if entry.get(key) or oauth.get(key)]


def _known(entry: dict[str, Any], fields: Mapping[str, Any]) -> dict[str, Any]:
    """The files are shared with other programs, whose own keys are passed over."""
    renamed = {OTHER_NAMES.get(key, key): value for key, value in entry.items() if value is not None}
    return {key: value for key, value in renamed.items() if key in fields}


def server_from(entry: Any) -> ServerConfig:
    """One entry of a file. Raises `ValueError`."""
    if not isinstance(entry, dict):
        raise ValueError("it must be an object")
    values = _known(entry, ServerConfig.model_fields)
    if isinstance(command := values.get("command"), list) and command:  # opencode
        values |= {"command": command[0], "args": command[1:]}
    elif isinstance(command, dict):  # Zed
        values |= _known(command, ServerConfig.model_fields) | {"command": command.get("path", "")}
    # A file that several programs share may have each one's key for this, and all of them hold.
    exclusions = [entry[key] for key in entry if OTHER_NAMES.get(key, key) == "exclude" and entry[key]]
    if all(isinstance(each, list) for each in exclusions):
        values["exclude"] = [name for each in exclusions for name in each]
    values.pop("timeout", None)  # Seconds to some programs, and milliseconds to others.
    if isinstance(kind := values.get("type"), str):
        values["type"] = TYPES.get(kind, kind)
    if isinstance(oauth := values.pop("oauth", None), dict):
        values["oauth"] = _oauth(oauth)
    for key in ("env", "headers"):
        if isinstance(given := values.get(key), dict):
            values[key] = {name: _text(value) for name, value in given.items() if value is not None}
    if entry.get("enabled") is False:
        values["disabled"] = True
    server = ServerConfig.model_validate(values)
    if not (server.command or server.url):
        raise ValueError("it has neither a command nor a url")
    _add_variables_of_codex(server, entry)
    return server


def _text(value: Any) -> Any:
    """With other programs' ways to name a variable turned into `${NAME}`."""
    if isinstance(value, str):
        return OPENCODE_VARIABLE.sub(r"${\1}", BARE_VARIABLE.sub(r"${\1}", value))
    return json.dumps(value) if isinstance(value, bool) else value


def _oauth(given: dict[str, Any]) -> dict[str, Any]:
    oauth = _known(given, OAuth.model_fields)
    if isinstance(oauth.get("scopes"), str):
        oauth["scopes"] = oauth["scopes"].split()
    if port := given.get("callbackPort"):
        oauth.setdefault("redirect_uri", f"http://localhost:{port}/callback")
    return oauth


def _add_variables_of_codex(server: ServerConfig, entry: dict[str, Any]) -> None:
    if name := entry.get("bearer_token_env_var"):
        server.headers["Authorization"] = f"Bearer ${{{name}}}"
    if isinstance(headers := entry.get("env_http_headers"), dict):
        server.headers |= {header: f"${{{name}}}" for header, name in headers.items()}
    if isinstance(names := entry.get("env_vars"), list):
        server.env = {name: f"${{{name}:-}}" for name in names if isinstance(name, str)} | server.env
