"""Tells the model where it is and how to work there, which saves it the first steps of looking around."""

import asyncio
import os
import shutil
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import date
from functools import partial

from harness_core import Completion, ContextProvider, Middleware, ModelRequest, Order, Run, in_thread
from harness_plugin_files.locating import top_of
from harness_plugin_files.programs import listed_by, output_of

WORKING_WELL = (
    "Paths are relative to the workspace. Read a file before you edit it. Make independent calls together. "
    "Keep to the style of the code, and run or test what you change."
)
IN_SHORT = "Use the tools to read, change and run the user's files. Paths are relative to the workspace."
TOOLCHAINS = "python3 python uv node npm pnpm bun go cargo java dotnet ruby php gcc make git"
TOPIC = "project:/"
CHANGES_SHOWN = 10
SHARED_FOR = 1.0
"""Seconds for which simultaneous runs share one look."""


class Orientation(ContextProvider):
    """Advice goes in the system text. What differs from one day or project to the next goes in a notice."""

    def __init__(self) -> None:
        self._looked_at = 0.0
        self._look: asyncio.Future[str] | None = None

    async def instructions(self, run: Run) -> str | None:
        """A few lines on working well, for an agent that has files to work on."""
        if "read_file" not in run.tools:
            return None
        return IN_SHORT if await run.has_small_window() else WORKING_WELL

    async def notices(self, run: Run) -> dict[str, str] | None:
        """The date and the state of the workspace. They are told again only on another day, or after a compaction."""
        today = f"Today is {date.today()}."
        if "read_file" not in run.tools or run.log.branch.topics.get(TOPIC, "").startswith(today):
            return None
        with_programs = _runs_commands_here(run) and not await run.has_small_window()
        if not self._look or len(run.harness.running) <= 1 or time.monotonic() - self._looked_at > SHARED_FOR:
            self._look = in_thread(partial(_look_around, str(run.workspace), with_programs=with_programs))
            self._looked_at = time.monotonic()
        text = await asyncio.shield(self._look)  # One run's cancel must not reach the others that wait.
        return {"/": f"{today}\n{text}"}  # The other topics are subfolders, and none has this name.


class TaskLast(Middleware):
    """A small model acts on whatever it read last, so it gets the look around before the prompt, and not after it."""

    order = Order.RETRY + 1

    async def model(
        self, run: Run, request: ModelRequest, call_next: Callable[[ModelRequest], Awaitable[Completion]]
    ) -> Completion:
        """Every request is reordered alike, so each is still a prefix of the next."""
        if TOPIC not in run.log.branch.topics or not await run.has_small_window():
            return await call_next(request)
        messages = list(request.messages)
        for place in [place for place, message in enumerate(messages) if message.topic == TOPIC]:
            start = place
            while start and messages[start - 1].topic:  # Other notices of the same step.
                start -= 1
            if start and messages[start - 1].source == "user":
                messages.insert(start - 1, messages.pop(place))
        return await call_next(replace(request, messages=messages))


def _runs_commands_here(run: Run) -> bool:
    """Whether commands run on this machine, and not in a container, which has other programs."""
    shell = run.harness.plugins.get("shell")
    return bool(shell) and getattr(shell and shell.settings, "backend", None) in (None, "", "host", "bubblewrap")


def _look_around(workspace: str, *, with_programs: bool) -> str:
    programs = ", ".join(filter(shutil.which, TOOLCHAINS.split())) if with_programs else ""
    lines = [programs and f"Programs: {programs}", _git_state(workspace), f"Files: {top_of(workspace) or 'none'}"]
    return "\n".join(filter(None, lines))


def _git_state(workspace: str) -> str:
    folder = workspace
    while not os.path.lexists(os.path.join(folder, ".git")):
        if folder == (folder := os.path.dirname(folder)):
            return ""
    # To compare files, git runs the filters that the repository configures, and nobody has approved those.
    filters = listed_by(["git", "config", "-z", "--name-only", "--get-regexp", r"^filter\."], workspace, workspace)
    if filters is None or any("=" in name for name in filters):
        return ""
    switched_off = [word for name in ("core.fsmonitor", *filters) for word in ("-c", f"{name}=")]
    status = ["status", "--short", "--branch", "--no-ahead-behind", "--ignore-submodules=all", "--no-renames", "."]
    plain_text = ["-c", "color.status=never", "-c", "core.quotePath=false"]
    output = output_of(["git", *switched_off, *plain_text, *status], workspace, workspace)
    if not output:
        return ""
    branch, *changes = (line.strip() for line in output.splitlines())
    more = f" and {len(changes) - CHANGES_SHOWN} more" if len(changes) > CHANGES_SHOWN else ""
    uncommitted = f"Uncommitted: {', '.join(changes[:CHANGES_SHOWN])}{more}" if changes else "Nothing is uncommitted."
    return f"Git branch: {branch.removeprefix('## ').partition('...')[0]}. {uncommitted}"
