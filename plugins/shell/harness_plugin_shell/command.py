"""One running command, in the foreground or as a job."""

import asyncio
import os
import secrets
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from harness_core import Action
from harness_plugin_shell import powershell
from harness_plugin_shell.backend import Process
from harness_plugin_shell.output import Capture, Live
from harness_plugin_shell.variables import Values

# The shell reports its fresh environment at the start. When the command is over, it reports its status, directory, jobs
# and environment, then waits for those jobs. Reports travel in the output, the one channel that every back end has.
SCRIPT = r"""exec 7>&1
__report() {
  { printf '\000TOKEN%s\000' "$1"; pwd -P; printf '\000'; jobs -p; printf '\000'; } >&7 2>/dev/null
  { ENVIRONMENT; printf '\000TOKEN.'; } >&7 2>/dev/null
}
__finish() {
  __report "$__status"
  trap 'kill $(jobs -p) 2>/dev/null' TERM
  wait
  exit "$__status"
}
__report ''
trap '{ __status=$?; set +aeux; } 2>/dev/null; __finish' EXIT
trap 'exit 143' TERM
__command=$1; shift"""
# Functions do not last, and this is the one that people count on.
DEACTIVATE = 'deactivate() { PATH=${PATH#"$VIRTUAL_ENV/bin:"}; unset VIRTUAL_ENV VIRTUAL_ENV_PROMPT; }'
LONGEST_REPORT = 2**22
PROMPT_SILENCE = 0.3
"""Seconds of silence after half a line, which is then taken for a prompt."""


class Report(NamedTuple):
    """How the shell was left."""

    status: int
    directory: str
    has_jobs: bool
    environment: dict[str, str]


class Command:
    """The script that wraps a command, and what comes back from it."""

    def __init__(
        self, action: Action, capture: Capture, lasting: Values, *, background: bool = False, pwsh: str | None = None
    ) -> None:
        token = secrets.token_hex(8)
        # A terminal would garble the environment, and a job's variables do not last anyway.
        environment = ":" if background else "command -p env -0"
        self.variables = {f"__KEPT_{name}": value for name, value in lasting.items() if value is not None}
        """The lasting variables, under names that mean nothing to a sandbox's own programs, which run on the host."""
        self.arguments = (
            powershell.arguments(pwsh, action, lasting, token=token, environment=environment, is_job=background)
            if pwsh
            else self._posix_arguments(action.command, lasting, token, environment)
        )
        self.action, self.capture = action, capture
        self.live: Live | None = None
        self.fresh_environment: dict[str, str] = {}
        self.reported: asyncio.Future[Report] = asyncio.get_running_loop().create_future()
        self.stopped = False
        self.began = self._last_heard = time.monotonic()
        self._marker, self._held, self._at_prompt = b"\0" + token.encode(), b"", False

    def _posix_arguments(self, command: str, lasting: Values, token: str, environment: str) -> list[str]:
        script = SCRIPT.replace("TOKEN", token).replace("ENVIRONMENT", environment)
        lines = [f"unset {name}" for name, value in lasting.items() if value is None]
        lines += [f'export {kept.removeprefix("__KEPT_")}="${kept}"; unset {kept}' for kept in self.variables]
        lines += [DEACTIVATE] if lasting.get("VIRTUAL_ENV") else []
        # On one line, so that the shell's messages count the command's lines from 1.
        script = "; ".join([*script.replace("{\n", "{").split("\n"), *lines, 'eval "$__command"'])
        return ["-c", script, "shell", command]

    def follow(self, process: Process) -> None:
        """Take charge of the process that runs the script."""
        self._process = process
        self.ended = asyncio.create_task(self._wait())

    async def _wait(self) -> int:
        try:
            return await self._process.wait()
        finally:
            if not self._held.startswith(self._marker):  # Half a report may hold secrets.
                self._deliver(self._held)

    async def stop(self) -> None:
        """End it, and wait until it has ended."""
        if not self.ended.done():
            self.stopped = True
            await self._process.stop()
            await asyncio.wait([self.ended])

    async def watch(self, show: Callable[[str], None], seconds: float, *also: "asyncio.Future[Any]") -> None:
        """Show the output until the command ends, the time is up, or one of `also` is done."""
        live = self.live = Live(show, self.capture.encoding)
        try:
            await asyncio.wait([self.ended, *also], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            self.live = None
            live.flush(ended=self.ended.done() or self.reported.done())

    async def send(self, data: bytes) -> None:
        """Add to its input."""
        self._at_prompt = False
        await self._process.send(data)

    async def watch_for_prompt(self, show: Callable[[str], None], seconds: float) -> None:
        """Like `watch`, but no longer than until it seems to wait for input."""

        async def prompt() -> None:
            while not self._at_prompt or time.monotonic() - self._last_heard < PROMPT_SILENCE:
                await asyncio.sleep(PROMPT_SILENCE / 6)

        waiting = asyncio.create_task(prompt())
        try:
            await self.watch(show, seconds, waiting)
        finally:
            waiting.cancel()

    def receive(self, data: bytes) -> None:
        """Take a piece of the output, and pick the shell's reports out of it."""
        data, self._held = self._held + data, b""
        while b"\0" in data:
            before, marker, after = data.partition(self._marker)
            report, closing, rest = after.partition(self._marker + b".")
            if not closing:
                start = len(before) if marker else data.rfind(b"\0")
                if len(after) < LONGEST_REPORT and (marker or self._marker.startswith(data[start:])):
                    data, self._held = data[:start], data[start:]
                break
            self._deliver(before)
            self._read_report(report)
            data = rest
        self._deliver(data)

    def _read_report(self, report: bytes) -> None:
        status, directory, jobs, *settings = (*map(os.fsdecode, report.split(b"\0")), "", "")
        environment = {name: value for name, equals, value in (each.partition("=") for each in settings) if equals}
        if not status:
            self.fresh_environment = environment
        elif status.isdecimal() and not self.reported.done():
            self.reported.set_result(Report(int(status), directory[:-1], bool(jobs), environment))

    def _deliver(self, data: bytes) -> None:
        if data:
            self._last_heard, self._at_prompt = time.monotonic(), not data.endswith(b"\n")
            self.capture.add(data)
            if self.live:
                self.live.add(data)
