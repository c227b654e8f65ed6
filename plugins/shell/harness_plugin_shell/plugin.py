"""The hooks: the tool, the probe, the deny list, and the choice of a back end."""

import math
import os
import re
import shutil
import unicodedata
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from harness_core import (
    Action,
    ApprovalPolicy,
    Call,
    ContextProvider,
    Middleware,
    Plugins,
    Reply,
    Run,
    Stopped,
    Tool,
    ToolError,
    ToolResult,
    UsageError,
    Verdict,
    explain,
    hookimpl,
    suggest,
)
from harness_plugin_files.scratch import VARIABLE
from harness_plugin_shell import backend, powershell, spellings
from harness_plugin_shell.backend import Backend
from harness_plugin_shell.entries import DirectoryChanged, JobStarted, VariablesChanged
from harness_plugin_shell.host import Host
from harness_plugin_shell.saved import reveal_output
from harness_plugin_shell.settings import Settings

if TYPE_CHECKING:
    from harness_plugin_shell.runner import Runner

MAX_COMMAND_BYTES = 120_000
"""Linux takes at most 128 KiB in one argument."""


class Arguments(BaseModel):
    """Those of `run_shell`."""

    model_config = ConfigDict(extra="forbid", defer_build=True)
    command: str
    timeout: float | None = Field(None, ge=0, allow_inf_nan=False)
    background: bool | None = None
    tty: bool | None = None
    job: int | None = None
    input: str | None = None
    outside: bool | None = None


class ShellPlugin:
    """Owns the back end and the runner."""

    name = "shell"
    Settings = Settings

    def __init__(self, settings: Any, plugins: Plugins) -> None:
        self.settings: Settings = settings
        self._plugins = plugins
        self.host, self.system = Host(), ""

    @cached_property
    def runner(self) -> "Runner":
        """All that runs commands, which is imported when a session first has to do with one."""
        from harness_plugin_shell.runner import Runner

        return Runner(self.settings)

    @cached_property
    def backend(self) -> Backend:
        """A name that is not known is an error: a typing mistake must not run commands on the host."""
        offered: dict[str, Backend] = {b.name: b for _, b in self._plugins.collect("harness_shell_backends")}
        offered[self.host.name] = self.host
        name = self.settings.backend or next((b.name for b in offered.values() if b.requested), self.host.name)
        if name not in offered:
            raise UsageError(
                f"No plugin in use has the shell back end {name!r}, only: {', '.join(offered)}.{suggest(name, offered)}"
            )
        return offered[name]

    async def __aenter__(self) -> Self:
        program = self.settings.powershell
        if program and self.backend is self.host and not shutil.which(program, path=self.settings.env.get("PATH")):
            raise UsageError(f"shell.powershell names {program}, which is not installed.")
        system = await self.backend.open()
        self.system = f"PowerShell 7, started from {system}" if program else system
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            if "runner" in vars(self):
                await self.runner.aclose()
        finally:
            await self.backend.aclose()

    @hookimpl
    def harness_add_hookspecs(self) -> list[object]:
        return [backend]

    @hookimpl
    def harness_tools(self) -> list[Tool]:
        return [RunShell(self)]

    @hookimpl
    def harness_context_providers(self) -> list[ContextProvider]:
        return [Probe(self)]

    @hookimpl
    def harness_middleware(self) -> list[Middleware]:
        return [Resuming(self)]

    @hookimpl
    def harness_approval_policies(self) -> list[ApprovalPolicy]:
        return [ShellPolicy(self)] if self.settings.deny or self.backend.sandboxed else []


class RunShell(Tool):
    """Runs a command, or attends to a job."""

    name = "run_shell"
    approval = True
    timeout = math.inf  # It keeps its own time, so that a command that is too slow still has its output.
    short_form = "Run a shell command or a program, and get its output.", ("command",)
    aliases = spellings.NAMES
    argument_aliases = spellings.ARGUMENTS

    def __init__(self, shell: ShellPlugin) -> None:
        self._shell = shell
        self.description = (
            f"Run a command. `cd` and exports last. timeout: seconds ({shell.settings.timeout:g})."
            " background starts a job (tty: in a terminal); with job=N, command is wait, stop, or send with input."
        )
        self._types = {"command": "string", "timeout": "number", "background": "boolean", "tty": "boolean"}
        self._types |= {"job": "integer", "input": "string"}
        if shell.backend.sandboxed:
            self.description += " outside asks the user to run it on the host, if the sandbox is in the way."
            self._types["outside"] = "boolean"

    @property
    def parameters(self) -> dict[str, Any]:
        properties = {name: {"type": kind} for name, kind in self._types.items()}
        return {"type": "object", "properties": properties, "required": ["command"]}

    def normalize(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        return spellings.translate(name, super().normalize(name, arguments), posix=not self._shell.settings.powershell)

    def parse(self, arguments: dict[str, Any]) -> Arguments:
        try:
            parsed = Arguments.model_validate(arguments)
        except ValidationError as error:
            raise ToolError(
                f"Invalid arguments. {explain(error)}. Its arguments are: {', '.join(self._types)}."
            ) from error
        if parsed.job and parsed.command not in ("wait", "stop", "send"):
            raise ToolError("With `job`, the command is wait, stop or send. Leave `job` out to run a command.")
        is_send = bool(parsed.job) and parsed.command == "send"
        if (parsed.input is None) if is_send else parsed.input:
            raise ToolError('Input goes to a job: command="send", job=N, input="...". Start one with `background`.')
        if not parsed.command.strip() or "\0" in parsed.command:
            raise ToolError("The command is empty, or holds a NUL character.")
        if len((parsed.input or parsed.command).encode(errors="replace")) > MAX_COMMAND_BYTES:
            raise ToolError(f"The command is longer than {MAX_COMMAND_BYTES:,} bytes. Run it from a file.")
        parsed.background = parsed.background or parsed.tty  # Nobody could type into a command that is waited for.
        return parsed

    def _place(self, call: Call) -> Backend:
        return self._shell.host if call.parsed.outside else self._shell.backend

    async def describe(self, call: Call) -> Action:
        arguments, runner, place = call.parsed, self._shell.runner, self._place(call)
        if arguments.job and arguments.command == "send":
            job = runner.job(call.run, arguments.job)
            # Enter is pressed, unless the last key is one such as Ctrl-C.
            text = arguments.input if re.search(r"[\x00-\x08\n-\x1f]\Z", arguments.input) else arguments.input + "\n"
            _require_encodable(text, job.capture.encoding)
            return replace(job.action, command=text, input_to=job.action.command)
        if arguments.job:
            return Action("read" if arguments.command == "wait" else "session", approval=False)
        _require_encodable(arguments.command, place.encoding)
        return Action(
            "execute",
            command=arguments.command,
            directory=working_directory(call.run),
            sandboxed=place.sandboxed,
            variables=runner.variables.described(call.run, place.name),
            language=powershell.LANGUAGE if self._shell.settings.powershell else "",
        )

    async def execute(self, call: Call) -> ToolResult:
        arguments, runner = call.parsed, self._shell.runner
        if arguments.job:
            return await runner.attend(call, arguments.job, arguments.command, arguments.timeout)
        return await runner.run(call, self._place(call), arguments.timeout, background=bool(arguments.background))


def _require_encodable(text: str, encoding: str) -> None:
    try:
        text.encode(encoding)
    except UnicodeEncodeError as error:
        raise ToolError(
            f"Not run: the locale's encoding, {encoding}, has no {text[error.start]!r}. "
            "Leave it out of the command, or write the text with a file tool."
        ) from error


def working_directory(run: Run) -> str:
    """Where the session's next command starts."""
    if not (last := run.last(DirectoryChanged)):
        return str(run.workspace)
    directory = (run.workspace / last.directory).resolve()
    if not (directory.is_relative_to(run.workspace) and os.path.isdir(directory)):
        last = run.append(DirectoryChanged(".", lost=last.directory))
    # To start elsewhere could make `rm *` hit the wrong folder, so nothing runs until the model has heard of it.
    if last.lost and not ((reply := run.last(Reply)) and reply.id > last.id):
        raise ToolError(f"Not run: the working directory {last.lost} is gone. It is now {run.workspace}.")
    return str(directory)


class Probe(ContextProvider):
    """Tells the model where its commands run, and what has changed there."""

    def __init__(self, shell: ShellPlugin) -> None:
        self._shell = shell

    async def instructions(self, run: Run) -> str:
        # A small model that is shown the workspace's path makes up others like it, instead of using relative ones.
        place = "" if await run.has_small_window() else f"Workspace: {run.workspace}\n"
        variable = f"$env:{VARIABLE}" if self._shell.settings.powershell else f"${VARIABLE}"
        return f"{place}Shell: {self._shell.system}\nFor temporary files: {variable}"

    async def notices(self, run: Run) -> dict[str, str]:
        notices = self._shell.runner.ended_jobs(run) if run.log.last(JobStarted, every_branch=True) else {}
        if last := run.last(DirectoryChanged):
            notices[""] = f"The shell's working directory is {run.workspace / last.directory}"
        return notices


class Resuming(Middleware):
    """Picks up what the session's earlier runs have left, before any call that waits is judged."""

    def __init__(self, shell: ShellPlugin) -> None:
        self._shell = shell

    async def run(self, run: Run, call_next: Callable[[], Awaitable[Stopped]]) -> Stopped:
        reveal_output(run)
        if run.last(JobStarted) or run.last(VariablesChanged):
            self._shell.runner.tell_what_is_gone(run, {self._shell.backend.name, self._shell.host.name})
        return await call_next()


class ShellPolicy(ApprovalPolicy):
    """Applies `shell.deny`, and has leaving a sandbox confirmed."""

    def __init__(self, shell: ShellPlugin) -> None:
        self._shell = shell

    async def judge(self, run: Run, call: Call) -> Verdict | None:
        if not call.action.command:
            return None
        for pattern in self._shell.settings.deny:
            if _holds(call.action.command, pattern):
                return Verdict("deny", f"the command matches `{pattern.pattern}` in the setting shell.deny.")
        if self._shell.backend.sandboxed and not call.action.sandboxed:
            return Verdict("confirm", "It would run outside the sandbox.")
        return None


def _holds(command: str, pattern: re.Pattern[str]) -> bool:
    """As written, or in another case or Unicode normalisation, which on a Mac names the same programs and files."""
    expression, text = (unicodedata.normalize("NFC", each) for each in (pattern.pattern, command))
    return bool(pattern.search(command) or re.search(expression, text, pattern.flags | re.IGNORECASE))
