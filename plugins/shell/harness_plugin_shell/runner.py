"""Runs the calls of `run_shell`, and owns the processes and scratch folders that they leave."""

import asyncio
import re
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from harness_core import Call, Run, ToolError, ToolResult
from harness_plugin_files.scratch import VARIABLE, make_scratch_folder
from harness_plugin_shell import environment
from harness_plugin_shell.backend import Backend, Launch
from harness_plugin_shell.command import Command
from harness_plugin_shell.entries import DirectoryChanged, JobEnded, JobStarted
from harness_plugin_shell.output import SAVED_BYTES, Capture, Output
from harness_plugin_shell.saved import save_output
from harness_plugin_shell.settings import Settings
from harness_plugin_shell.switches import Switch
from harness_plugin_shell.variables import Variables

FIRST_LOOK = 0.5
"""Seconds that a new job is watched, so that one that fails at once says so."""
LAST_LOOK = 0.2
"""Seconds for what a command left behind with `&` to end by itself."""
ANSWER = 2.0
"""Seconds that a job is watched after input, or in a new terminal, unless it shows a prompt sooner."""
POLL = 10.0
ROOM_FOR_NOTES = 600


class Runner:
    """A harness's commands, jobs and lasting variables."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.variables = Variables()
        self._running: set[Command] = set()
        self._jobs: dict[str, dict[int, Command]] = {}
        self._scratch: dict[str, tempfile.TemporaryDirectory[str]] = {}
        self._stopping: set[asyncio.Task[None]] = set()

    async def aclose(self) -> None:
        """Stop every process, and remove the temporary folders."""
        await asyncio.gather(*(command.stop() for command in self._running), return_exceptions=True)
        self._jobs.clear()
        while self._scratch:
            await asyncio.to_thread(self._scratch.popitem()[1].cleanup)

    async def run(self, call: Call, backend: Backend, timeout: float | None, *, background: bool) -> ToolResult:
        """Start a command, and wait for it unless it is a job."""
        if background and not self._has_room(call.run):
            raise ToolError(f"{self._settings.max_jobs} jobs are running already. Stop one first.")
        command = await self._start(call, backend, background=background)
        try:
            if not background:
                return await self._foreground(call, backend, command, self._limit(timeout or self._settings.timeout))
            if command.capture.terminal:
                await command.watch_for_prompt(call.output, ANSWER)
            else:
                await command.watch(call.output, FIRST_LOOK)
            if command.ended.done():
                return await self._result(call, command, command.ended.result())
            return await self._result(call, command, None, self._keep_as_job(call, command))
        except BaseException:
            await command.stop()
            raise

    def job(self, run: Run, job: int) -> Command:
        """The session's job of that number, or a `ToolError` that says why there is none."""
        if command := self._jobs.get(run.session, {}).get(job):
            return command
        if any(entry.job == job for entry in run.log.entries(JobStarted, every_branch=True)):
            raise ToolError(f"Job {job} is over: its end was reported, or it ended with an earlier harness process.")
        raise ToolError(f"There is no job {job}.")

    async def attend(self, call: Call, job: int, verb: str, timeout: float | None) -> ToolResult:
        """Wait for a job, stop it, or send it the call's input. The result has its new output."""
        command, notes = self.job(call.run, job), []
        if verb == "stop":
            await command.stop()
        elif verb == "wait":
            await command.watch(call.output, self._limit(POLL if timeout is None else timeout))
        elif command.ended.done():
            notes.append("The input was not sent.")
        else:
            await command.send(call.action.command.encode(command.capture.encoding))
            await command.watch_for_prompt(call.output, self._limit(ANSWER if timeout is None else timeout))
        if not command.ended.done():
            # With its age, waiting for a silent job does not look like a stall.
            age = time.monotonic() - command.began
            return await self._result(call, command, None, f"Job {job} is still running, after {age:.0f} s.")
        self._jobs[call.run.session].pop(job, None)
        call.run.append(JobEnded(job))
        if command.stopped:
            return await self._result(call, command, None, *notes, f"Job {job} was stopped.")
        return await self._result(call, command, command.ended.result(), *notes, f"Job {job} has ended.")

    def ended_jobs(self, run: Run) -> dict[str, str]:
        """Notices about the jobs that have ended since the model last looked."""
        return {
            f"job {job}": f'Job {job} has ended. With job={job}, the command "wait" gets its exit code and last output.'
            for job, command in self._jobs.get(run.session, {}).items()
            if command.ended.done()
        }

    def tell_what_is_gone(self, run: Run, backends: Iterable[str]) -> None:
        """Tell the model of the jobs and variables that an earlier process took with it."""
        known = {entry.job for entry in run.log.entries(JobEnded, every_branch=True)}
        known.update(self._jobs.get(run.session, ()))
        for started in (started for started in run.entries(JobStarted) if started.job not in known):
            run.append(JobEnded(started.job))
            run.notice(
                f"Job {started.job} is gone, with any output that you had not read, because the harness has exited "
                f"since. If you need it, start it again: {started.command[:200]}",
                "shell",
            )
        for backend in backends:
            if lost := self.variables.lost(run, backend):
                self.variables.forget(run, backend, lost)
                run.notice(f"The harness has exited since you exported {', '.join(lost)}. Set them again.", "shell")

    def _limit(self, seconds: float) -> float:
        return min(seconds, max(self._settings.max_timeout, self._settings.timeout))

    async def _start(self, call: Call, backend: Backend, *, background: bool) -> Command:
        run, harness, terminal = call.run, call.run.harness, bool(call.parsed.tty)
        capture = Capture(harness.config.core.max_result_chars, run.mask, backend.encoding, terminal=terminal)
        lasting = self.variables.of(run, backend.name)
        command = Command(call.action, capture, lasting, background=background, pwsh=self._settings.powershell)
        scratch = {VARIABLE: str(await asyncio.to_thread(make_scratch_folder, run))}
        launch = Launch(
            run,
            command.arguments,
            call.action.directory,
            environment.inherited(harness.redactor),
            environment.chosen(self._settings) | scratch | command.variables,
            command.receive,
            lambda: self._folder(run),
            input=background,
            terminal=terminal,
        )
        command.follow(await backend.start(launch))
        self._running.add(command)
        command.ended.add_done_callback(lambda _: self._running.discard(command))
        return command

    async def _foreground(self, call: Call, backend: Backend, command: Command, seconds: float) -> ToolResult:
        await command.watch(call.output, seconds, command.reported)
        if not command.reported.done() and not command.ended.done():
            await command.stop()
            note = f"Stopped after {seconds:g} s. If it needs longer, raise `timeout` or set `background`."
            result = await self._result(call, command, 124, note, _unmoved(call))
            result.details["timed_out"] = True
            return result
        if not command.reported.done():  # It replaced the shell, or the shell's exit trap.
            return await self._result(call, command, command.ended.result(), _unmoved(call))
        report = command.reported.result()
        notes = [self._move(call, Path(report.directory))] if report.directory else []
        if command.fresh_environment and report.environment:
            notes.append(self.variables.update(call.run, backend.name, command.fresh_environment, report.environment))
        await command.watch(call.output, LAST_LOOK if report.has_jobs else POLL)
        if not command.ended.done() and report.has_jobs and self._has_room(call.run):
            notes.append(f"It left processes behind. {self._keep_as_job(call, command)}")
        elif not command.ended.done():
            await command.stop()
            notes.append("The processes that it left behind were stopped.")
        return await self._result(call, command, report.status, *notes)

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
        typing = ', "send" types `input`' if call.parsed.background else ""
        return (
            f'Job {job} is running. With job={job}, the command "wait" gets its new output{typing}, and "stop" ends it.'
        )

    async def _result(self, call: Call, command: Command, status: int | None, *notes: str) -> ToolResult:
        room = await call.run.result_limit() - ROOM_FOR_NOTES
        output = await command.capture.take(room, running=not command.ended.done())
        text = output.head
        if output.tail:
            text = f"{output.head}\n[...]\n{output.tail}"
            notes = (f"Cut: the output has {output.size:,} bytes.{await _save(call, output)}", *notes)
        elif output.kept:
            notes = ("Of each line with carriage returns, only the last drawing is shown.", *notes)
        remarks = [f"[{note}]" for note in (*notes, f"Exit code {status}" if status else "") if note]
        text = "\n".join([text.removesuffix("\n"), *remarks]).lstrip("\n") if remarks else text
        return ToolResult(text, is_error=bool(status), details={"exit_code": status}, full_text=output.kept)

    def _folder(self, run: Run) -> Path:
        if run.root.session not in self._scratch:
            self._scratch[run.root.session] = tempfile.TemporaryDirectory(prefix="harness-", ignore_cleanup_errors=True)
        return Path(self._scratch[run.root.session].name).resolve()


async def _save(call: Call, output: Output) -> str:
    """Put a long output in a file, and say where."""
    try:
        path = await save_output(call.run, output.kept)
    except OSError:  # With a full disk, the start and the end are still worth having.
        return ""
    return f" {'All of it is' if output.size <= SAVED_BYTES else f'The first {SAVED_BYTES >> 20} MB are'} in {path}"


def _unmoved(call: Call) -> str:
    """For a command that did not report where it ended. The model would otherwise count on its `cd`."""
    has_cd = re.search(r"\b(cd|pushd)\b", call.action.command)
    return f"The working directory is still {call.action.directory}" if has_cd else ""
