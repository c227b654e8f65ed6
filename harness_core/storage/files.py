"""Small files: the versioned ones in the user's data folder, and configuration that is read with a limit."""

import json
import os
import stat
import tempfile
from pathlib import Path
from typing import Any

from harness_core.data.errors import StoreError, UsageError


def read_limited(path: str | Path, limit: int = 2**20) -> bytes:
    """The bytes of a file that a stranger may have made. Raises `UsageError` for a pipe, a device or too many bytes."""
    # Without O_NONBLOCK, to open a pipe would wait for a writer.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | getattr(os, "O_NONBLOCK", 0))) as file:
        if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            raise UsageError(f"{path} is not a regular file.")
        content = file.read(limit + 1)
    if len(content) > limit:
        raise UsageError(f"{path} is larger than the limit of {limit:,} bytes.")
    return content


def read_versioned(path: Path, version: int) -> dict[str, Any]:
    """The file's data, or {} if there is no such file."""
    try:
        data = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise StoreError(f"{path} cannot be read: {error}") from error
    if not isinstance(data, dict) or not isinstance(data.get("version"), int):
        raise StoreError(f"{path} is damaged: it has no version.")
    if data["version"] > version:
        raise StoreError(f"{path} was written by a newer version of harness. Upgrade to use it.")
    return data


def write_versioned(path: Path, version: int, data: dict[str, Any]) -> None:
    """Write the data as JSON with its format version, as `write_private` does."""
    write_private(path, json.dumps({**data, "version": version}, indent=2).encode())


def private_folder(path: Path) -> None:
    """Make a folder, and each missing one above it, for its owner alone."""
    if not path.is_dir():
        if not path.parent.exists():
            private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)


def write_private(path: Path, data: bytes) -> None:
    """Replace a file atomically with one that its owner alone can read."""
    private_folder(path.parent)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".tmp-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
