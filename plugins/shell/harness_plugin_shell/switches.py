"""Lets any process stop a session's jobs.

Each job has a named pipe in the data folder. Its harness listens there, and removes the pipe once the job
has ended. No process id is kept, so one that has passed to a stranger is never signalled.
"""

import asyncio
import errno
import os
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from harness_core import HarnessError, Run, private_folder

FOLDER = "shell-jobs-1"
"""The number is the format's version."""


def _mark(session: str) -> str:
    return sha256(session.encode()).hexdigest()[:12]


class Switch:
    """Lets another process stop a run's background jobs."""

    def __init__(self, run: Run, pressed: Callable[[], object]) -> None:
        folder = run.harness.config.home / FOLDER
        private_folder(folder)
        self._path = folder / "-".join([*(_mark(each.session) for each in run.lineage), secrets.token_hex(4)])
        os.mkfifo(self._path, 0o600)
        self._pipe = os.open(self._path, os.O_RDWR | os.O_NONBLOCK)
        self._loop, self._pressed = asyncio.get_running_loop(), pressed
        self._loop.add_reader(self._pipe, self._press)

    def _press(self) -> None:
        self._loop.remove_reader(self._pipe)
        self._pressed()

    def remove(self) -> None:
        """Stop listening, which tells others that the job has ended."""
        self._loop.remove_reader(self._pipe)
        self._path.unlink(missing_ok=True)
        os.close(self._pipe)


async def stop_jobs(home: Path, session: str, timeout: float = 15) -> int:
    """Stop the jobs of a session and its children, in whichever process they run, and wait until they are gone.

    `home` is `config.home`. Returns how many there were, or raises `HarnessError` if one does not end in time.
    """
    deadline = time.monotonic() + timeout
    running = found = [path for path in (home / FOLDER).glob(f"*{_mark(session)}-*") if _press(path)]
    while running := [path for path in running if _press(path)]:
        if time.monotonic() > deadline:
            raise HarnessError(f"A job of session {session!r} did not stop. Is the harness that runs it suspended?")
        await asyncio.sleep(0.02)
    return len(found)


def _press(path: Path) -> bool:
    """False if the job is no more."""
    try:
        pipe = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENXIO):
            raise
        path.unlink(missing_ok=True)  # Nobody listens: its harness was killed, and that ends the job.
        return False
    with suppress(BrokenPipeError, BlockingIOError), open(pipe, "wb", buffering=0) as file:
        file.write(b"!")
    return True
