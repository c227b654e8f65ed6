"""A session's own folder in the data folder. It outlasts the process, so a stop for approval loses nothing in it."""

import os
import re
import shutil
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from harness_core import Log, Run, private_folder

__all__ = ["VARIABLE", "folder_of", "make_scratch_folder", "scratch_folder", "session_folder"]

FOLDER = "session-files-1"
"""The number is the format's version."""
KEEP_DAYS = 14
VARIABLE = "SCRATCH"
"""The scratch folder's name for the model, in commands and in paths. The real path would spoil the prompt cache."""
_AT_START = re.compile(rf"\$(?:{VARIABLE}|\{{{VARIABLE}\}})(?=/|$)")


def session_folder(run: Run) -> Path:
    """The folder of the run's root session, which may not exist yet. Only `scratch` in it is the model's."""
    return folder_of(run.root.log, str(run.workspace), run.harness.config.home)


def folder_of(log: Log, workspace: str, home: Path) -> Path:
    """The same for a stored root session."""
    began = log.all[0].time if log.all else 0  # Other stores may have a session with the same id.
    name = sha256(repr((log.session, workspace, began)).encode()).hexdigest()[:16]
    return Path(os.path.realpath(home)) / FOLDER / name


def scratch_folder(run: Run) -> Path:
    """Where the shell and the file tools keep what does not belong in the workspace. It may not exist yet."""
    return session_folder(run) / "scratch"


def make_scratch_folder(run: Run) -> Path:
    """Make the scratch folder, or mark it as in use. A new one removes those of sessions long idle. This blocks."""
    folder = scratch_folder(run)
    if not folder.is_dir():
        private_folder(folder)
        for other in folder.parent.parent.iterdir():
            with suppress(OSError):
                if time.time() - other.stat().st_mtime > KEEP_DAYS * 86_400:
                    shutil.rmtree(other, ignore_errors=True)
    os.utime(folder.parent)
    return folder


def expand_scratch(path: str, run: Run) -> str:
    """The path, with the folder in place of a `$SCRATCH` at its start."""
    found = _AT_START.match(path)
    return f"{make_scratch_folder(run)}{path[found.end() :]}" if found else path
