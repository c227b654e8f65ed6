"""The temporary file behind an atomic write, and the removal of one that a killed process left."""

import os
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

__all__ = ["is_temporary", "remove_abandoned"]

ABANDONED_AFTER_SECONDS = 60
_NAME = re.compile(r"\.harness-[0-9a-f]{12}\.tmp")
_OPEN_FILES = Path("/proc/self/fd")


def is_temporary(path: str) -> bool:
    """Whether the path has the name of one of the harness's temporary files."""
    return path.endswith(".tmp") and bool(_NAME.fullmatch(os.path.basename(path)))


def remove_abandoned(folder: Path, before: float) -> None:
    """Remove the folder's temporary files that were last touched before a time."""
    with suppress(OSError):
        for name in filter(is_temporary, os.listdir(folder)):
            if (folder / name).lstat().st_ctime < before:
                (folder / name).unlink()


@contextmanager
def replacing(path: Path, mode: int) -> Iterator[tuple[BinaryIO, Path]]:
    """A new open file, and a path to it. If the block ends well, the file is synced and takes the place of `path`.

    Where the system allows, the file has no name until then, so a kill leaves nothing behind.
    """
    _tidy_once(path.parent)
    named = path.with_name(f".harness-{secrets.token_hex(6)}.tmp")
    unnamed = _open_unnamed(path.parent, mode)
    try:
        with unnamed or open(named, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            temporary = _OPEN_FILES / str(file.fileno()) if unnamed else named
            yield file, temporary
            file.flush()
            os.fsync(file.fileno())
            if unnamed:
                # Only with a descriptor, which an absolute path leaves unused, does Python follow the link in /proc.
                os.link(temporary, named, src_dir_fd=file.fileno())
        os.replace(named, path)
    finally:
        named.unlink(missing_ok=True)


def _open_unnamed(folder: Path, mode: int) -> BinaryIO | None:
    if hasattr(os, "O_TMPFILE") and _OPEN_FILES.is_dir():
        with suppress(OSError):  # Not every file system has them.
            return open(os.open(folder, os.O_TMPFILE | os.O_WRONLY, mode), "wb")
    return None


@lru_cache(maxsize=4096)
def _tidy_once(folder: Path) -> None:
    """Listing the folder for every write would make a write's cost grow with the folder."""
    remove_abandoned(folder, before=time.time() - ABANDONED_AFTER_SECONDS)
