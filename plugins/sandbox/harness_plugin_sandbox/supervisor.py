"""What lasts from one sandboxed command to the next, and what the model is told about it after a call."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from harness_core import Call, Config, Middleware, Pause, Run, ToolResult, in_thread
from harness_plugin_files.rules import Rules
from harness_plugin_sandbox.explanations import Walls, explanations

if TYPE_CHECKING:
    from harness_plugin_sandbox.git.copies import Copies
    from harness_plugin_sandbox.network.gateway import Gateway

MAX_NOTES = 8
OUTSIDE = "If the task cannot do without, `outside` asks the user to run one command on the host."


class Supervisor(Middleware):
    """There is one for each harness: `Supervisor.of(config)`."""

    order = 440  # Just outside the watch on protected paths, so that git is judged by the files as they are left.
    _all: "WeakKeyDictionary[Config, Supervisor]" = WeakKeyDictionary()

    def __init__(self) -> None:
        self.walls: Walls | None = None
        """Those of the latest command, if there was one."""
        self.copies: Copies | None = None
        self.gateways: dict[str, Gateway] = {}
        """By root session."""
        self.notes: list[str] = []
        """For the next result."""

    @classmethod
    def of(cls, config: Config) -> "Supervisor":
        """The supervisor of the harness that has this configuration."""
        return cls._all.setdefault(config, cls())

    async def settle_git(self, run: Run) -> None:
        """Carry what commands have done in git into the real repositories."""
        if copies := self.copies:
            rules = Rules.of(run)
            notes = await in_thread(lambda: copies.take_changes(rules))
            self.notes += notes

    async def tool(
        self, run: Run, call: Call, call_next: Callable[[], Awaitable[ToolResult | Pause]]
    ) -> ToolResult | Pause:
        """Add to a command's result what the sandbox has refused or undone."""
        result = await call_next()
        if gateway := self.gateways.get(run.root.session):
            gateway.follow(run)
        if not (self.walls and isinstance(result, ToolResult) and isinstance(result.content, str)):
            return result
        is_about_a_job = "exit_code" in result.details and not call.action.command
        if not (call.action.sandboxed or is_about_a_job):
            return result
        await self.settle_git(run)  # The command may have left a job, and then it has not ended yet.
        notes, self.notes = self.notes, []
        notes += gateway.refusals(run) if gateway else []
        causes = list(
            explanations(call.action.command, result.content, self.walls, str(run.workspace), failed=result.is_error)
        )
        if causes and not run.harness.config.core.unattended:
            causes[-1] += f" {OUTSIDE}"
        notes = [*causes, *notes]
        if notes[MAX_NOTES:]:
            notes[MAX_NOTES:] = [f"The sandbox has {len(notes) - MAX_NOTES} more notes, which are left out."]
        text = "\n".join([result.content.removesuffix("\n"), *(f"[{note}]" for note in notes)]).lstrip("\n")
        return replace(result, content=text) if notes else result
