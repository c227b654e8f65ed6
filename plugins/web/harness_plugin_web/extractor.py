"""Hands documents to worker processes. A thread could be neither stopped nor held to a limit on memory."""

import asyncio
import json
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress
from typing import Any

from harness_core import ToolError
from harness_plugin_web.results import Document

MAX_WORKERS = 4


class Extractor:
    """Starts workers on need, and keeps them, since a start costs more than most pages do."""

    def __init__(self) -> None:
        self._idle: list[Process] = []
        self._turns = asyncio.Semaphore(MAX_WORKERS)

    async def extract(self, content: bytes, content_type: str, url: str, seconds: float) -> Document:
        """The text of a download. After a time-out or a cancel, its worker is gone."""
        job = {"size": len(content), "content_type": content_type, "url": url, "seconds": seconds}
        async with self._turns:
            worker = await self._worker()
            try:
                async with asyncio.timeout(seconds):
                    answer = await _ask(worker, job, content)
            except BaseException as error:
                await _end(worker)
                if isinstance(error, TimeoutError):
                    raise ToolError(f"Reading the text took more than {seconds:g} s (web.timeout).") from None
                if isinstance(error, EOFError | ConnectionError):
                    raise ToolError("Reading the text failed: its process died, perhaps for lack of memory.") from error
                raise
            self._idle.append(worker)
        if "error" in answer:
            raise ToolError(answer["error"])
        return Document(**answer)

    async def _worker(self) -> Process:
        while self._idle:
            if (worker := self._idle.pop()).returncode is None:
                return worker
        # With -P nothing is imported from the current folder, where the model may write.
        # A session of its own keeps the terminal's Ctrl-C from it.
        command = [sys.executable, "-P", "-m", "harness_plugin_web.worker"]
        return await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True
        )

    async def aclose(self) -> None:
        """End the idle workers."""
        while self._idle:
            await _end(self._idle.pop())


async def _ask(worker: Process, job: dict[str, Any], content: bytes) -> dict[str, Any]:
    assert worker.stdin and worker.stdout
    worker.stdin.write(json.dumps(job).encode() + b"\n" + content)
    await worker.stdin.drain()
    size = int(await worker.stdout.readuntil(b"\n"))
    return dict(json.loads(await worker.stdout.readexactly(size)))


async def _end(worker: Process) -> None:
    with suppress(ProcessLookupError):
        worker.kill()
    await worker.communicate()  # Unlike `wait`, this does not hang on output that was left unread.
