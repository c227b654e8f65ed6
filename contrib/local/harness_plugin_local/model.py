"""Starts the server, and speaks to it through the `openai` plugin."""

import asyncio
import json
import secrets
import sys
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

from openai import AsyncOpenAI, DefaultAsyncHttpxClient

from harness_core import HarnessError, UsageError, in_thread
from harness_plugin_local.settings import Settings
from harness_plugin_local.weights import find_weights
from harness_plugin_openai import ChatModel

LOG_TAIL = 1500


async def _stop(process: Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    await process.communicate(b"")


class LocalModel(ChatModel):
    """A model that a child process serves, and that ends with it."""

    def __init__(self, name: str, process: Process, address: str, key: str) -> None:
        direct = DefaultAsyncHttpxClient(trust_env=False)  # A proxy must not be sent what is meant for loopback.
        self._own_client = AsyncOpenAI(base_url=f"{address}/v1", api_key=key, http_client=direct)
        self._process = process
        super().__init__(name, self._own_client, profile="llamacpp")

    async def aclose(self) -> None:
        try:
            await super().aclose()
            await self._own_client.close()
        finally:
            await _stop(self._process)


def _template(settings: Settings, workspace: Path) -> str:
    if not settings.chat_template:
        return ""
    try:
        return (workspace / Path(settings.chat_template).expanduser()).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise UsageError(f"local.chat_template cannot be read: {error}") from error


async def start(name: str, settings: Settings, workspace: Path) -> LocalModel:
    """Find or download the weights, and start a server for them."""
    template, key = _template(settings, workspace), secrets.token_urlsafe(24)
    path: Path = await in_thread(lambda: find_weights(name, workspace))
    given = {"path": str(path), "key": key, "template": template, **settings.model_dump(include={"context", "threads"})}
    with TemporaryFile() as log:
        # -P keeps the current folder off the module path. In a session of its own, Ctrl-C does not reach it.
        command = [sys.executable, "-P", str(Path(__file__).with_name("server.py"))]
        process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=log, start_new_session=True
        )
        assert process.stdin and process.stdout
        try:
            process.stdin.write(json.dumps(given).encode() + b"\n")  # The key is on no command line.
            if not (address := (await process.stdout.readline()).decode().strip()):
                status = await process.wait()
                log.seek(0)
                said = log.read().decode(errors="replace").strip()[-LOG_TAIL:]
                raise HarnessError(f"llama.cpp could not load {path} (exit status {status}).\n{said}")
            return LocalModel(path.stem, process, address, key)
        except BaseException:
            await _stop(process)
            raise
