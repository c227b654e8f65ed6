"""Reads the files in which people list their servers, and fills in variables."""

import json
import os
import re
import stat
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from harness_core import Config, UsageError, explain
from harness_plugin_mcp.settings import OAuth, ServerConfig, Settings

VARIABLE = re.compile(r"\$\{([^{}]+?)(?::-([^{}]*))?\}")
OTHER_NAMES = {
    "serverUrl": "url", "httpUrl": "url", "envFile": "env_file", "transport": "type",
    "includeTools": "tools", "excludeTools": "exclude", "disabledTools": "exclude",
    "clientId": "client_id", "clientSecret": "client_secret",
}  # fmt: skip
TYPES = {"streamable-http": "http", "streamable_http": "http", "streamableHttp": "http", "local": "stdio"}
EXPANDED = ("command", "args", "env", "env_file", "cwd", "url", "headers", "oauth")
MAX_FILE_BYTES = 20_000_000
"""Claude Code keeps its servers in a file that also holds its history."""
MAX_COMMENTED_CHARS = 100_000


@dataclass
class Listed:
    name: str
    origin: str
    written: ServerConfig
    """With its variables as they were written: fit to show, and the same when a token changes."""
    config: ServerConfig
    fault: str = ""


def _checked(path: Path) -> Path:
    """The path, if reading it can neither hang nor use up the memory."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise UsageError(f"{path} is not a regular file")
    if status.st_size > MAX_FILE_BYTES:
        raise UsageError(f"{path} is larger than {MAX_FILE_BYTES:,} bytes")
    return path


def _parse(path: Path, content: bytes) -> dict[str, Any]:
    try:
        text = content.decode(json.detect_encoding(content))
        try:
            data = json.loads(text) if text.strip() else {}
        except ValueError as strictly:  # Comments and trailing commas. This parser is too slow to go first.
            if len(text) > MAX_COMMENTED_CHARS:
                raise UsageError(
                    f"{path} is not valid JSON ({strictly}), and only a file of up to "
                    f"{MAX_COMMENTED_CHARS:,} characters may have comments or trailing commas."
                ) from strictly
            import json5

            data = json5.loads(text)
    except RecursionError as error:
        raise UsageError(f"{path} nests too deeply to be a list of servers.") from error
    except ValueError as error:
        raise UsageError(f"{path} is not valid JSON: {str(error).replace('<string>:', 'line ')}") from error
    if not isinstance(data, dict) or not isinstance(_servers_in(data), dict):
        raise UsageError(f'{path} must hold an object like {{"mcpServers": {{"name": {{"command": "..."}}}}}}.')
    return data


def _servers_in(data: dict[str, Any]) -> Any:
    """Under the key that Claude and Cursor use, or VS Code's, or under none."""
    bare = {name: one for name, one in data.items() if isinstance(one, dict) and one.keys() & {"command", "url"}}
    return data.get("mcpServers", data.get("servers", bare))


def _known(entry: dict[str, Any], fields: Mapping[str, Any]) -> dict[str, Any]:
    """The files are shared with other programs, whose own keys are passed over."""
    renamed = {OTHER_NAMES.get(key, key): value for key, value in entry.items() if value is not None}
    return {key: value for key, value in renamed.items() if key in fields}


def _from_file(entry: Any) -> ServerConfig:
    if not isinstance(entry, dict):
        raise ValueError("it must be an object")
    values = _known(entry, ServerConfig.model_fields)
    # A file that several programs share may have each one's key for this, and all of them hold.
    exclusions = [entry[key] for key in entry if OTHER_NAMES.get(key, key) == "exclude" and entry[key]]
    if all(isinstance(each, list) for each in exclusions):
        values["exclude"] = [name for each in exclusions for name in each]
    values.pop("timeout", None)  # Seconds to some programs, and milliseconds to others.
    if isinstance(kind := values.get("type"), str):
        values["type"] = TYPES.get(kind, kind)
    if isinstance(oauth := values.pop("oauth", None), dict):
        values["oauth"] = _known(oauth, OAuth.model_fields)
    if isinstance(env := values.get("env"), dict):
        values["env"] = {k: json.dumps(v) if isinstance(v, bool) else v for k, v in env.items() if v is not None}
    if entry.get("enabled") is False:
        values["disabled"] = True
    server = ServerConfig.model_validate(values)
    if not (server.command or server.url):
        raise ValueError("it has neither a command nor a url")
    return server


def _fault(error: Exception) -> str:
    return explain(error) if isinstance(error, ValidationError) else str(error)


def _expand(value: Any, known: Mapping[str, str]) -> Any:
    def fill(found: re.Match[str]) -> str:
        name, default = found.groups()
        filled = known.get(name, os.environ.get(name.removeprefix("env:")))
        if filled is None and default is None:
            kind, _, rest = name.rpartition(":")
            raise ValueError(f"set mcp.inputs.{rest}" if kind == "input" else f"the variable {rest} is not set")
        return filled or default or ""

    if isinstance(value, dict):
        return {key: _expand(item, known) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand(item, known) for item in value]
    return VARIABLE.sub(fill, value) if isinstance(value, str) else value


def _resolved(written: ServerConfig, known: Mapping[str, str], workspace: Path) -> ServerConfig:
    values = written.model_dump()
    values |= {key: _expand(values[key], known) for key in EXPANDED}
    values["cwd"] = str(workspace / os.path.expanduser(values["cwd"]))
    values["command"] = os.path.expanduser(values["command"])
    if values["env_file"]:
        from dotenv import dotenv_values

        with open(_checked(workspace / os.path.expanduser(values["env_file"])), encoding="utf-8-sig") as file:
            values["env"] = {k: v for k, v in dotenv_values(stream=file).items() if v is not None} | values["env"]
    if values["url"] and not values["url"].startswith(("http://", "https://")):
        raise ValueError("its url must start with http:// or https://")
    return ServerConfig.model_validate(values)


def _read(path: Path, needs_trust: bool, config: Config) -> dict[str, Any]:
    try:
        content = config.read_trusted(_checked(path)) if needs_trust else _checked(path).read_bytes()
        return _parse(path, content) if content else {}
    except OSError as error:
        config.warnings.append(f"{path} cannot be read: {error.strerror}.")
    except UsageError as error:
        config.warnings.append(str(error))
    return {}


def load(files: Mapping[Path, bool], settings: Settings, config: Config) -> list[Listed]:
    """Every server, by name. A later file replaces an earlier one's, and the settings come last."""
    found: dict[str, Listed] = {}
    known = {"userHome": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}
    known |= {"workspaceFolder": str(config.workspace), "workspaceFolderBasename": config.workspace.name}
    for path, needs_trust in files.items():
        data = _read(path, needs_trust, config)
        for asked in inputs if isinstance(inputs := data.get("inputs"), list) else ():
            if isinstance(asked, dict) and "default" in asked:
                known[f"input:{asked.get('id')}"] = str(asked["default"])
        for name, entry in _servers_in(data).items():
            try:
                found[name] = Listed(name, str(path), server := _from_file(entry), server)
            except ValueError as error:
                found[name] = Listed(name, str(path), ServerConfig(), ServerConfig(), _fault(error))
    known |= {f"input:{name}": value.get_secret_value() for name, value in settings.inputs.items()}
    for name, server in settings.servers.items():
        if server.command or server.url:
            found[name] = Listed(name, "the settings", server, server)
        elif listed := found.get(name):
            changes = {key: getattr(server, key) for key in server.model_fields_set}
            changes |= {key: getattr(listed.written, key) | getattr(server, key) for key in ("env", "headers")}
            listed.written = listed.config = listed.written.model_copy(update=changes)
    for listed in found.values():
        try:
            listed.config = _resolved(listed.written, known, config.workspace)
        except (ValueError, OSError, UsageError) as error:
            listed.fault = listed.fault or _fault(error)
        if listed.fault and not listed.config.disabled:
            config.warnings.append(f"The MCP server {listed.name!r} in {listed.origin} is left out: {listed.fault}.")
    return [found[name] for name in sorted(found)]
