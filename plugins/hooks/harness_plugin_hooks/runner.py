"""Runs the hooks of an event, and passes on what is for the user."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness_core import Action, Alert, Call, Config, Middleware, Run, ToolResult, shorten, tool
from harness_plugin_hooks.outcome import Exit, Outcome
from harness_plugin_hooks.process import run_command
from harness_plugin_hooks.settings import Settings
from harness_plugin_hooks.sources import Loaded

SOURCE = "hooks"
"""The plugin's name, as the log has it on notices and on requests for another iteration."""
MAX_TEXT_CHARS = 10_000


@dataclass
class Job:
    """A hook that is to run, and the fields that its event adds to its input."""

    loaded: Loaded
    fields: dict[str, Any] = field(default_factory=dict)
    path: str = ""


class Runner:
    """Runs hooks one after another, so that two formatters never write one file at once."""

    def __init__(self, settings: Settings, config: Config, hooks: dict[str, list[Loaded]]) -> None:
        self.settings, self.hooks, self._workspace = settings, hooks, config.workspace
        self._background: set[asyncio.Task[Exit]] = set()

    def jobs(self, event: str, matched_by: str | None = None, **fields: Any) -> list[Job]:
        """The hooks that match an event which is not about a call, each with the `fields` for its input."""
        hooks = self.hooks.get(event, ())
        return [Job(each, fields) for each in hooks if matched_by is None or each.hook.matches(matched_by)]

    def start(self, job: Job, session: str, mode: str = "default") -> asyncio.Task[Exit]:
        """Start a hook. Unless its task is cancelled, `aclose` waits for it."""
        payload = {"session_id": session, "transcript_path": os.devnull, "cwd": str(self._workspace)}
        payload |= {"permission_mode": mode, "hook_event_name": job.loaded.event, **job.fields}
        timeout = job.loaded.hook.timeout or self.settings.timeout
        task = asyncio.create_task(run_command(job.loaded, payload, self._workspace, job.path, timeout))
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task

    async def aclose(self) -> None:
        """Wait for the hooks that run in the background. Each has its time limit."""
        await asyncio.gather(*self._background, return_exceptions=True)

    async def run(self, run: Run, jobs: Sequence[Job], *, guards: bool = False) -> Outcome:
        """Run jobs and gather the answers. With `guards`, the first objection ends it, and a failure counts as one."""
        outcome, blocks_on_failure = Outcome(), guards and self.settings.block_on_failure
        for job in jobs:
            running, hook = self.start(job, run.root.session, _permission_mode(run)), job.loaded.hook
            if not hook.background:
                outcome.add(job.loaded.event, shorten(hook.command), await running, job.fields.get("tool_input", {}))
            if (guards and outcome.blocks) or (blocks_on_failure and outcome.failures):
                break
        for texts in (outcome.blocks, outcome.asks, outcome.context, outcome.messages, outcome.failures, outcome.stops):
            texts[:] = [_cut(run.mask(text)) for text in texts]
        advice = "\nIt guards, so it blocks. Mend it, or set hooks.block_on_failure = false." * blocks_on_failure
        for text in [*outcome.messages, *(failure + advice for failure in outcome.failures)]:
            run.emit(Alert(text))
        outcome.blocks += outcome.failures if blocks_on_failure else []
        return outcome

    async def recorded(self, run: Run, name: str, work: Callable[[], Awaitable[Outcome]]) -> Outcome:
        """Have rewind watch the work as it does a command. Of a file tool's call, it watches only the named files."""
        rewind = run.harness.plugins.get("rewind")
        if not rewind or not isinstance(rewind.instance, Middleware):
            return await work()
        outcome = Outcome()

        async def hooks() -> ToolResult:
            nonlocal outcome
            outcome = await work()
            return ToolResult("")

        await rewind.instance.tool(
            run, Call(name, tool(hooks), {}, run, owner="hooks", action=Action("execute")), hooks
        )
        return outcome


def _cut(text: str) -> str:
    more = len(text) - MAX_TEXT_CHARS
    return f"{text[:MAX_TEXT_CHARS]}\n[{more:,} more characters are left out.]" if more > 0 else text


def _permission_mode(run: Run) -> str:
    changes = run.root.log.branch.by_kind.get("modes.changed")
    return "plan" if changes and getattr(changes[-1], "read_only", False) else "default"
