"""Outputs that are too long for a result, which are kept in files that the session's tools may read."""

import asyncio
import secrets
from pathlib import Path

from harness_core import Run, write_private
from harness_plugin_files.scratch import session_folder

SAVED_OUTPUTS = 20


def reveal_output(run: Run) -> None:
    """Let the session's tools read the long outputs that were saved for it."""
    if (folder := session_folder(run) / "output") not in run.readable_roots and folder.is_dir():
        run.readable_roots.append(folder)


async def save_output(run: Run, text: str) -> Path:
    """Put it in a new file, and delete the oldest files. Raises `OSError`."""
    path = session_folder(run) / "output" / f"{secrets.token_hex(4)}.txt"

    def write() -> None:
        for old in sorted(path.parent.glob("*.txt"), key=lambda each: -each.stat().st_mtime)[SAVED_OUTPUTS - 1 :]:
            old.unlink()
        write_private(path, text.encode())

    await asyncio.to_thread(write)
    reveal_output(run)
    return path
