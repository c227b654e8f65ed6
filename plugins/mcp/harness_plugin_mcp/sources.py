"""Reads the files in which people list their servers, and fills in variables."""

import json
import os
import re
import stat
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from harness_core import Config, UsageError, explain
from harness_plugin_mcp.dialects import keys_without_effect, server_from, servers_in, unwrapped
from harness_plugin_mcp.settings import ServerConfig, Settings

VARIABLE = re.compile(r"\$\{([^{}]+?)(?::-([^{}]*))?\}")
EXPANDED = ("command", "args", "env", "env_file", "cwd", "url", "headers", "oauth")
MAX_FILE_BYTES = 20_000_000
"""Claude Code keeps its servers in a file that also holds its history."""
MAX_COMMENTED_CHARS = 100_000


@dataclass
class Listed:
    """A server as it is configured, and where."""

    name: str
    origin: str
    written: ServerConfig
    """With its variables as they were written: fit to show, and the same when a token changes."""
    config: ServerConfig
    fault: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)
    """Those of the plugin that brings it."""
    ignored_keys: list[str] = field(default_factory=list)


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
        if path.suffix == ".toml":
            return _with_servers(path, tomllib.loads(text))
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
        kind = "TOML" if path.suffix == ".toml" else "JSON"
        raise UsageError(f"{path} is not valid {kind}: {str(error).replace('<string>:', 'line ')}") from error
    return _with_servers(path, data)


def _with_servers(path: Path, data: Any) -> dict[str, Any]:
    if not isinstance(data, dict) or not isinstance(servers_in(unwrapped(data)), dict):
        raise UsageError(f'{path} must hold an object like {{"mcpServers": {{"name": {{"command": "..."}}}}}}.')
    return unwrapped(data)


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
    values["args"] = [os.path.expanduser(word) if word[:2] in ("~", "~/") else word for word in values["args"]]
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


def _listed(servers: dict[str, Any], origin: str, variables: Mapping[str, str]) -> Iterator[tuple[str, Listed]]:
    for name, entry in servers.items():
        try:
            server = server_from(entry)
            yield name, Listed(name, origin, server, server, "", variables, keys_without_effect(entry))
        except ValueError as error:
            yield name, Listed(name, origin, ServerConfig(), ServerConfig(), _fault(error))


def load(
    offered: Iterable[dict[str, Any]], files: Mapping[Path, bool], settings: Settings, config: Config
) -> list[Listed]:
    """Every server, by name. A later one replaces an earlier: other plugins', then the files', then the settings'."""
    found: dict[str, Listed] = {}
    for item in offered:
        found.update(_listed(item["servers"], item["origin"], item.get("variables", {})))
    known = {"userHome": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}
    known |= dict.fromkeys(["workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR"], str(config.workspace))
    known |= {"workspaceFolderBasename": config.workspace.name}
    for path, needs_trust in files.items():
        data = _read(path, needs_trust, config)
        for asked in inputs if isinstance(inputs := data.get("inputs"), list) else ():
            if isinstance(asked, dict) and "default" in asked:
                known[f"input:{asked.get('id')}"] = str(asked["default"])
        found.update(_listed(servers_in(data), str(path), {}))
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
            listed.config = _resolved(listed.written, {**known, **listed.variables}, config.workspace)
            listed.config.env = {**listed.variables, **listed.config.env}
        except (ValueError, OSError, UsageError) as error:
            listed.fault = listed.fault or _fault(error)
        if listed.fault and not listed.config.disabled:
            config.warnings.append(f"The MCP server {listed.name!r} in {listed.origin} is left out: {listed.fault}.")
    return [found[name] for name in sorted(found)]
