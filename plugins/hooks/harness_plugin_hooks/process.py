"""Runs one hook's command, within limits of time and of output."""

import asyncio
import json
import os
import shutil
import signal
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from harness_core import private_folder
from harness_plugin_hooks.outcome import Exit
from harness_plugin_hooks.sources import Loaded

MAX_OUTPUT_BYTES = 1_000_000
CHECK_SECONDS = 0.1


async def run_command(loaded: Loaded, payload: dict[str, Any], workspace: Path, path: str, timeout: float) -> Exit:
    """Run a hook. What varies reaches it on its input and in variables, so that it is never taken for code."""
    hook = loaded.hook
    if hook.args is None:
        words = [shutil.which("bash") or "sh", "-c", hook.command]
    else:
        words = [loaded.expand(word) for word in (hook.command, *hook.args)]
    # Files, since a job that the hook leaves running would hold a pipe open.
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        stdin.write(json.dumps(payload, default=str).encode() + b"\n")
        stdin.seek(0)
        try:
            if data := loaded.variables.get("CLAUDE_PLUGIN_DATA"):
                private_folder(Path(data))
            variables = {**os.environ, **loaded.variables, "FILE_PATH": path}
            process = await asyncio.create_subprocess_exec(
                *words, stdin=stdin, stdout=stdout, stderr=stderr, cwd=workspace, env=variables, start_new_session=True
            )
        except (OSError, ValueError) as error:
            return Exit(None, stderr=f"it could not start: {error}")
        try:
            async with asyncio.timeout(timeout):
                if await _ends_within_its_output(process, stdout, stderr):
                    return Exit(process.returncode, _text(stdout), _text(stderr))
            return Exit(None, stderr=f"it printed more than {MAX_OUTPUT_BYTES:,} bytes")
        except TimeoutError:
            return Exit(None, stderr=f"it did not end within {timeout:g} s")
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()
                await process.wait()


async def _ends_within_its_output(process: asyncio.subprocess.Process, *outputs: IO[bytes]) -> bool:
    while process.returncode is None:
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), CHECK_SECONDS)
        if any(os.fstat(output.fileno()).st_size > MAX_OUTPUT_BYTES for output in outputs):
            return False
    return True


def _text(output: IO[bytes]) -> str:
    output.seek(0)
    return output.read(MAX_OUTPUT_BYTES).decode(errors="replace").strip()
