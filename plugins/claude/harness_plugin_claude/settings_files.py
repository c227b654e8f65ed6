"""Finds and reads Claude Code's settings files."""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness_core import Config, UsageError, read_limited

WORKSPACE_FILES = (".claude/settings.json", ".claude/settings.local.json")
MANAGED_FOLDER = "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"


@dataclass
class JsonFile:
    """A file that holds a JSON object."""

    path: Path
    values: dict[str, Any]
    trusted: bool
    """Whether it is the user's own, or `harness trust` has covered it as it is."""


def user_folder() -> Path:
    """Where Claude Code keeps the user's own files."""
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser()


def table(values: Any, key: str) -> dict[str, Any]:
    """The object under a key; empty if there is none."""
    found = values.get(key) if isinstance(values, dict) else None
    return found if isinstance(found, dict) else {}


def read_json(path: Path, config: Config, *, needs_trust: bool = False, limit: int = 2**20) -> JsonFile | None:
    """A file's JSON object. None if the file is absent, or if it cannot be used, which a warning then says."""
    try:
        content = read_limited(path, limit)
        values = json.loads(content) if content.strip() else {}
        if isinstance(values, dict):
            return JsonFile(path, values, not needs_trust or config.trust.covers(path, content))
        cause = "It does not hold a JSON object."
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        cause = f"It cannot be read: {error.strerror}."
    except UsageError as error:
        cause = str(error)
    except RecursionError:
        cause = "It nests too deeply."
    except ValueError as error:
        cause = f"It is not valid JSON: {error}."
    config.warnings.append(f"Nothing in {path} applies. {cause}")
    return None


def settings_files(config: Config) -> list[JsonFile]:
    """The user's, the workspace's and the administrator's, in rising precedence."""
    needs_trust = {user_folder() / "settings.json": False}
    for name in WORKSPACE_FILES:  # In the home folder, the first of these is the user's own.
        needs_trust.setdefault(config.workspace / name, True)
    needs_trust[Path(MANAGED_FOLDER, "managed-settings.json")] = False
    return [file for path, needs in needs_trust.items() if (file := read_json(path, config, needs_trust=needs))]
