"""The hooks: the tool, the probe, the deny list, and the choice of a back end."""

import math
import os
import re
import unicodedata
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from harness_core import (
    Action,
    ApprovalPolicy,
    Call,
    ContextProvider,
    Plugins,
    Run,
    Tool,
    ToolError,
    ToolResult,
    UsageError,
    Verdict,
    explain,
    hookimpl,
    suggest,
)
from harness_plugin_shell import backend
from harness_plugin_shell.backend import Backend
from harness_plugin_shell.entries import DirectoryChanged
from harness_plugin_shell.host import Host
from harness_plugin_shell.settings import Settings

if TYPE_CHECKING:
    from harness_plugin_shell.runner import Runner

MAX_COMMAND_BYTES = 120_000
"""Linux takes at most 128 KiB in one argument."""


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)
    command: str
    timeout: float | None = Field(None, ge=0, allow_inf_nan=False)
    background: bool | None = None
    job: int | None = None
    outside: bool | None = None


class ShellPlugin:
    name = "shell"
    Settings = Settings

    def __init__(self, settings: Any, plugins: Plugins) -> None:
        self.settings: Settings = settings
        self._plugins = plugins
        self.host = Host()
        self.system = ""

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

    @cached_property
    def runner(self) -> "Runner":
        from harness_plugin_shell.runner import Runner

        return Runner(self.settings)

    @property
    def used(self) -> bool:
        return "runner" in vars(self)

    async def __aenter__(self) -> Self:
        self.system = await self.backend.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            if self.used:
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
    def harness_approval_policies(self) -> list[ApprovalPolicy]:
        return [ShellPolicy(self)] if self.settings.deny or self.backend.sandboxed else []


class RunShell(Tool):
    name = "run_shell"
    approval = True
    timeout = math.inf  # It keeps its own time, so that a command that is too slow still has its output.

    def __init__(self, shell: ShellPlugin) -> None:
        self._shell = shell
        self.description = (
            f"Run a command; no stdin. `cd` lasts; variables do not. timeout: seconds ({shell.settings.timeout:g})."
            " background starts a job; with job=N, command is wait or stop."
        )
        self._types = {"command": "string", "timeout": "number", "background": "boolean", "job": "integer"}
        if shell.backend.sandboxed:
            self.description += " outside asks the user to run it on the host, if the sandbox is in the way."
            self._types["outside"] = "boolean"

    @property
    def parameters(self) -> dict[str, Any]:
        properties = {name: {"type": kind} for name, kind in self._types.items()}
        return {"type": "object", "properties": properties, "required": ["command"]}

    def parse(self, arguments: dict[str, Any]) -> Arguments:
        try:
            parsed = Arguments.model_validate(arguments)
        except ValidationError as error:
            raise ToolError(f"Invalid arguments. {explain(error)}") from error
        if parsed.job and parsed.command not in ("wait", "stop"):
            raise ToolError("With `job`, the command is wait or stop. Leave `job` out to run a command.")
        if not parsed.command.strip() or "\0" in parsed.command:
            raise ToolError("The command is empty, or holds a NUL character.")
        if len(parsed.command.encode(errors="replace")) > MAX_COMMAND_BYTES:
            raise ToolError(f"The command is longer than {MAX_COMMAND_BYTES:,} bytes. Run it from a file.")
        return parsed

    def _place(self, call: Call) -> Backend:
        return self._shell.host if call.parsed.outside else self._shell.backend

    async def describe(self, call: Call) -> Action:
        if call.parsed.job:
            return Action("read" if call.parsed.command == "wait" else "session", approval=False)
        directory, sandboxed = working_directory(call.run), self._place(call).sandboxed
        return Action("execute", command=call.parsed.command, directory=directory, sandboxed=sandboxed)

    async def execute(self, call: Call) -> ToolResult:
        arguments, runner = call.parsed, self._shell.runner
        if arguments.job:
            return await runner.attend(call, arguments.job, arguments.timeout, stop=arguments.command == "stop")
        return await runner.run(call, self._place(call), arguments.timeout, background=bool(arguments.background))


def working_directory(run: Run) -> str:
    if not (last := run.last(DirectoryChanged)):
        return str(run.workspace)
    directory = (run.workspace / last.directory).resolve()
    if directory.is_relative_to(run.workspace) and os.path.isdir(directory):
        return str(directory)
    # To start elsewhere without a word could make `rm *` hit the wrong folder.
    run.append(DirectoryChanged("."))
    raise ToolError(f"Not run: the working directory {last.directory} is gone. It is now {run.workspace}.")


class Probe(ContextProvider):
    def __init__(self, shell: ShellPlugin) -> None:
        self._shell = shell

    async def instructions(self, run: Run) -> str:
        if self._shell.used:
            self._shell.runner.reveal_output(run)
        return f"Workspace: {run.workspace}\nShell: {self._shell.system}"

    async def notices(self, run: Run) -> str | None:
        last = run.last(DirectoryChanged)
        return f"The shell's working directory is {run.workspace / last.directory}" if last else None


class ShellPolicy(ApprovalPolicy):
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
