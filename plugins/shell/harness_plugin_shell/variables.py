"""Exported variables, which last from one command to the next.

The log has only their names. The values are in a private file, and those that look secret are only in memory.
Each back end has its own, so nothing that a sandboxed command exports reaches the host.
"""

import re
import secrets
from pathlib import Path

from harness_core import SECRET_NAME, Run, read_versioned, without_password, write_versioned
from harness_plugin_files.scratch import VARIABLE, session_folder
from harness_plugin_shell.entries import VariablesChanged

Values = dict[str, str | None]
"""None stands for a variable that was unset."""
FORMAT = 1
MAX_BYTES = 100_000
# The shell's own state, and what would change how it reads the next command.
_NEVER_LASTS = re.compile(
    rf"""__.*|_|{VARIABLE}|(OLD)?PWD|SHLVL|BASH.*|SHELLOPTS|ENV|IFS|PS\d|CDPATH|(GLOB|EXEC)IGNORE|POSIXLY_CORRECT
       |S?RANDOM|OPTIND|HISTCMD|SECONDS|LINENO|MAILCHECK|E?UID|PPID|COLUMNS|LINES""",
    re.VERBOSE,
)
_PUBLIC = re.compile(r"PATH|LANG|LC_\w+")


class Variables:
    """The lasting variables of a harness's sessions."""

    def __init__(self) -> None:
        self._by_key: dict[str, Values] = {}

    def of(self, run: Run, backend: str) -> Values:
        """What the session's next command in this back end gets."""
        if not (last := _last(run, backend)):
            return {}
        if last.key not in self._by_key:
            self._by_key[last.key] = read_versioned(_file(run, last.key), FORMAT).get("values", {})
        return self._by_key[last.key]

    def described(self, run: Run, backend: str) -> dict[str, str]:
        """The same for `Action.variables`, which is logged."""
        return {name: value or "" if _PUBLIC.fullmatch(name) else "" for name, value in self.of(run, backend).items()}

    def lost(self, run: Run, backend: str) -> list[str]:
        """The names whose values went with an earlier process."""
        last = _last(run, backend)
        return [name for name in last.names if name not in self.of(run, backend)] if last else []

    def forget(self, run: Run, backend: str, names: list[str]) -> None:
        """Log that these no longer last."""
        if last := _last(run, backend):
            run.append(VariablesChanged(backend, [name for name in last.names if name not in names], last.key))

    def update(self, run: Run, backend: str, fresh: dict[str, str], final: dict[str, str]) -> str:
        """Keep how a command's `final` environment differs from a `fresh` one. Returns a note for the model, if any."""
        names = [name for name in sorted(fresh | final) if fresh.get(name) != final.get(name)]
        values: Values = {
            name: final.get(name)
            for name in names
            if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and not _NEVER_LASTS.fullmatch(name)
        }
        if values == self.of(run, backend):
            return ""
        if len(repr(values).encode()) > MAX_BYTES:
            return f"Its variables do not last, because they take over {MAX_BYTES:,} bytes."
        key, previous = secrets.token_hex(8), _last(run, backend)
        stored = {name: value for name, value in values.items() if not _looks_secret(run, name, value or "")}
        write_versioned(_file(run, key), FORMAT, {"values": stored})
        self._by_key.pop(previous.key if previous else "", None)
        self._by_key[key] = values
        run.append(VariablesChanged(backend, list(values), key))
        return ""


def _last(run: Run, backend: str) -> VariablesChanged | None:
    return next((entry for entry in reversed(run.entries(VariablesChanged)) if entry.backend == backend), None)


def _file(run: Run, key: str) -> Path:
    return session_folder(run) / "variables" / f"{key}.json"


def _looks_secret(run: Run, name: str, value: str) -> bool:
    return bool(value) and bool(SECRET_NAME.search(name) or without_password(run.harness.redactor.text(value)) != value)
