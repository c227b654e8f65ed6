"""Runs the calls of `run_shell`, and owns the processes and scratch folders that they leave."""

import asyncio
import re
import secrets
import tempfile
import time
from pathlib import Path

from harness_core import Call, Run, ToolError, ToolResult
from harness_plugin_shell import environment
from harness_plugin_shell.backend import Backend, Launch
from harness_plugin_shell.command import Command
from harness_plugin_shell.entries import DirectoryChanged, JobStarted
from harness_plugin_shell.output import Capture
from harness_plugin_shell.settings import Settings
from harness_plugin_shell.switches import Switch

FIRST_LOOK = 0.5
"""Seconds that a new job is watched, so that one that fails at once says so."""
LAST_LOOK = 0.2
"""Seconds for what a command left behind with `&` to end by itself."""
POLL = 10.0
SAVED_OUTPUTS = 20


class Runner:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._running: set[Command] = set()
        self._jobs: dict[str, dict[int, Command]] = {}
        self._scratch: dict[str, tempfile.TemporaryDirectory[str]] = {}
        self._stopping: set[asyncio.Task[None]] = set()

    async def aclose(self) -> None:
        await asyncio.gather(*(command.stop() for command in self._running), return_exceptions=True)
        self._jobs.clear()
        while self._scratch:
            await asyncio.to_thread(self._scratch.popitem()[1].cleanup)

    async def run(self, call: Call, backend: Backend, timeout: float | None, *, background: bool) -> ToolResult:
        if background and not self._has_room(call.run):
            raise ToolError(f"{self._settings.max_jobs} jobs are running already. Stop one first.")
        command = await self._start(call, backend)
        try:
            if not background:
                return await self._foreground(call, command, self._limit(timeout or self._settings.timeout))
            await command.watch(call.output, FIRST_LOOK)
            if command.ended.done():
                return await self._result(call.run, command, command.ended.result())
            return await self._result(call.run, command, None, self._keep_as_job(call, command))
        except BaseException:
            await command.stop()
            raise

    async def attend(self, call: Call, job: int, timeout: float | None, *, stop: bool) -> ToolResult:
        jobs = self._jobs.get(call.run.session, {})
        if not (command := jobs.get(job)):
            if any(entry.job == job for entry in call.run.log.entries(JobStarted, every_branch=True)):
                raise ToolError(
                    f"Job {job} is over: its end was reported, or it ended with an earlier harness process."
                )
            raise ToolError(f"There is no job {job}.")
        await (
            command.stop() if stop else command.watch(call.output, self._limit(POLL if timeout is None else timeout))
        )
        if not command.ended.done():
            # With its age, waiting for a silent job does not look like a stall.
            age = time.monotonic() - command.began
            return await self._result(call.run, command, None, f"Job {job} is still running, after {age:.0f} s.")
        jobs.pop(job, None)
        if command.stopped:
            return await self._result(call.run, command, None, f"Job {job} was stopped.")
        return await self._result(call.run, command, command.ended.result(), f"Job {job} has ended.")

    def reveal_output(self, run: Run) -> None:
        """Let the session's tools read the long outputs that were saved for it."""
        if run.root.session in self._scratch and (folder := self._folder(run) / "output") not in run.readable_roots:
            run.readable_roots.append(folder)

    def _limit(self, seconds: float) -> float:
        return min(seconds, max(self._settings.max_timeout, self._settings.timeout))

    async def _start(self, call: Call, backend: Backend) -> Command:
        run, harness = call.run, call.run.harness
        command = Command(call.action.command, Capture(harness.config.core.max_result_chars - 600, run.mask))
        variables = environment.inherited(harness.redactor), environment.chosen(self._settings)
        launch = Launch(
            run, command.arguments, call.action.directory, *variables, command.receive, lambda: self._folder(run)
        )
        command.follow(await backend.start(launch))
        self._running.add(command)
        command.ended.add_done_callback(lambda _: self._running.discard(command))
        return command

    async def _foreground(self, call: Call, command: Command, seconds: float) -> ToolResult:
        await command.watch(call.output, seconds, command.reported)
        if not command.reported.done() and not command.ended.done():
            await command.stop()
            note = f"Stopped after {seconds:g} s. If it needs longer, raise `timeout` or set `background`."
            result = await self._result(call.run, command, 124, note, _unmoved(call))
            result.details["timed_out"] = True
            return result
        if not command.reported.done():  # It replaced the shell, or the shell's exit trap.
            return await self._result(call.run, command, command.ended.result(), _unmoved(call))
        report = command.reported.result()
        notes = [self._move(call, Path(report.directory))] if report.directory else []
        await command.watch(call.output, LAST_LOOK if report.has_jobs else POLL)
        if not command.ended.done() and report.has_jobs and self._has_room(call.run):
            notes.append(f"It left processes behind. {self._keep_as_job(call, command)}")
        elif not command.ended.done():
            await command.stop()
            notes.append("The processes that it left behind were stopped.")
        return await self._result(call.run, command, report.status, *notes)

    def _move(self, call: Call, directory: Path) -> str:
        run, left = call.run, not directory.is_relative_to(call.run.workspace)
        directory = run.workspace if left else directory
        if str(directory) != call.action.directory:
            run.append(DirectoryChanged(str(directory.relative_to(run.workspace))))
        return f"The next command starts in the workspace again: {directory}" if left else ""

    def _has_room(self, run: Run) -> bool:
        return len(self._running.intersection(self._jobs.get(run.session, {}).values())) < self._settings.max_jobs

    def _keep_as_job(self, call: Call, command: Command) -> str:
        def stop() -> None:
            self._stopping.add(task := asyncio.create_task(command.stop()))
            task.add_done_callback(self._stopping.discard)

        run, switch = call.run, Switch(call.run, stop)
        command.ended.add_done_callback(lambda _: switch.remove())
        job = len(run.log.entries(JobStarted, every_branch=True)) + 1
        self._jobs.setdefault(run.session, {})[job] = command
        run.append(JobStarted(job, call.action.command))
        return f'Job {job} is running. With job={job}, the command "wait" gets its new output, and "stop" ends it.'

    async def _result(self, run: Run, command: Command, status: int | None, *notes: str) -> ToolResult:
        output = await command.capture.take(lambda: self._output_file(run), running=not command.ended.done())
        remarks = [f"[{note}]" for note in (*notes, f"Exit code {status}" if status else "") if note]
        text = "\n".join([output.removesuffix("\n"), *remarks]).lstrip("\n") if remarks else output
        return ToolResult(text, is_error=bool(status), details={"exit_code": status})

    def _folder(self, run: Run) -> Path:
        if run.root.session not in self._scratch:
            self._scratch[run.root.session] = tempfile.TemporaryDirectory(prefix="harness-", ignore_cleanup_errors=True)
        return Path(self._scratch[run.root.session].name).resolve()

    def _output_file(self, run: Run) -> Path:
        folder = self._folder(run) / "output"
        for old in sorted(folder.glob("*.txt"), key=lambda path: -path.stat().st_mtime)[SAVED_OUTPUTS - 1 :]:
            old.unlink()
        self.reveal_output(run)
        return folder / f"{secrets.token_hex(4)}.txt"


def _unmoved(call: Call) -> str:
    """For a command that did not report where it ended. The model would otherwise count on its `cd`."""
    has_cd = re.search(r"\b(cd|pushd)\b", call.action.command)
    return f"The working directory is still {call.action.directory}" if has_cd else ""
