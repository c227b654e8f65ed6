"""The finish check: one reminder if the log shows code that was changed and not run, or todos that are open."""

import os
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from harness_core import Again, Alert, CallFinished, CallStarted, LoopEvaluator, Middleware, Prompt, Run, Stopped
from harness_plugin_loop.history import last_of_kind, open_todos, shortened, since_the_prompt
from harness_plugin_loop.settings import SHELL, Settings

REMINDER = "Before you finish:"
TASK_CHARS, NAMES_SHOWN = 1500, 10
CLOCK_TICK = 0.01
"""The seconds by which a file's time may lag behind the clock."""
# These stay text, for `re` to compile when a check first needs them: every start imports this module.
_CODE = (
    r"(?i)\.(py|pyi|ipynb|[cm]?[jt]sx?|vue|svelte|go|rs|java|kts?|scala|swift|cs|[ch](pp|xx)?|cc|mm?|rb|php|pl|lua|dart"
    r"|zig|exs?|erl|hs|ml|clj|jl|r|sql|sh|bash|zsh|ps1)$"
)
_RUNS_NO_CODE = (
    r"(?s)\s*((cd|pwd|ls|tree|find|cat|head|tail|nl|wc|grep|rg|sed|awk|sort|diff|echo|printf|git|cp|mv|rm|mkdir|touch"
    r"|chmod|tee|stat|file|which|true)(\s.*)?)?"
)
_QUOTED = r"""(?sm)'[^']*'|"[^"]*"|<<-?\s*['"]?(\w+)['"]?.*?\n\1$"""


@dataclass
class Evidence:
    """What the log says of the code that has been changed since the prompt."""

    not_run: dict[str, None] = field(default_factory=dict)
    """Files that were changed after the last command that ran code, in order."""
    not_passed: dict[str, None] = field(default_factory=dict)
    """Those changed after the last such command that exited with 0."""
    wrote_todos: bool = False
    reminded: bool = False

    @classmethod
    def of(cls, run: Run) -> "Evidence":
        """Read it off the log."""
        evidence, starts = cls(), {}
        for entry in since_the_prompt(run):
            evidence.wrote_todos |= entry.kind == "todo.list"
            evidence.reminded |= isinstance(entry, Again) and entry.feedback.startswith(REMINDER)
            if isinstance(entry, CallStarted):
                starts[entry.call] = entry
            elif isinstance(entry, CallFinished) and (start := starts.get(entry.call)):
                action = start.action
                if (action.command or "exit_code" in entry.details) and _runs_code(action.command):
                    evidence.not_run = {}
                    evidence.not_passed = {} if entry.details.get("exit_code") == 0 else evidence.not_passed
                elif action.command:
                    evidence._note_changed(run, _edited_by(start, entry))
                elif action.effect == "write" and entry.status == "ok":
                    evidence._note_changed(run, action.paths)
        return evidence

    def _note_changed(self, run: Run, paths: Iterable[str]) -> None:
        names = (os.path.relpath(path, run.workspace) for path in paths if os.path.exists(path))
        changed = dict.fromkeys(name for name in names if _is_code(name) and not name.startswith(".."))
        self.not_run |= changed
        self.not_passed |= changed


def _is_code(name: str) -> bool:
    return bool(re.search(_CODE, name))


def _edited_by(start: CallStarted, end: CallFinished) -> Iterator[str]:
    """The code files that a command names and that changed while it ran, as with `sed -i` or `cat > app.py`."""
    for word in filter(_is_code, re.findall(r"[\w./@+-]+", start.action.command)):
        with suppress(OSError):
            if (
                start.time - CLOCK_TICK
                <= os.stat(path := os.path.join(start.action.directory, word)).st_mtime
                <= end.time
            ):
                yield path


def _runs_code(command: str) -> bool:
    """Whether it does more than look at files or move them. Without a command, a job has been waited for."""
    parts = re.split(r"&&|[;|\n]", re.sub(_QUOTED, "", command))
    return not command or not all(re.fullmatch(_RUNS_NO_CODE, part) for part in parts)


def _listed(names: dict[str, None]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(list(names)[:NAMES_SHOWN]) + more


class FinishCheck(LoopEvaluator, Middleware):
    """Reminds the model once, and tells the user what is left unproven."""

    order = 50

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def _is_on(self, run: Run) -> bool:
        """By default only where commands run unasked: elsewhere a reminder would cost the user a question."""
        if run.parent or self._settings.finish_check is not None:
            return not run.parent and bool(self._settings.finish_check)
        harness, sandbox = run.harness, run.harness.plugins.get("sandbox")
        is_auto = getattr(sandbox and sandbox.settings, "auto", False)
        return bool(is_auto or harness.config.core.unattended or getattr(harness.approver, "approves_unasked", False))

    async def evaluate(self, run: Run, answer: str) -> Again | None:
        """The reminder, unless it has been given, or the model could not act on it."""
        if not self._is_on(run) or run.log.branch.steps + 2 > run.agent.max_steps:
            return None
        evidence, lines = Evidence.of(run), []
        if evidence.reminded or last_of_kind(run, "modes.changed").get("read_only"):
            return None
        if evidence.not_run and SHELL in run.tools and not self._settings.until:
            lines.append(
                f"You changed {_listed(evidence.not_run)} and have run nothing since. Run or test that code if you can."
            )
        if evidence.wrote_todos and (left := open_todos(run)):
            lines += ["These todos are open. Finish them, or say why not:", *left]
        if not lines:
            return None
        task = "\n".join(entry.text for entry in since_the_prompt(run) if isinstance(entry, Prompt))
        lines += ["Then give your whole answer again. The task was:", shortened(task, TASK_CHARS)]
        return Again("\n".join([REMINDER, *lines]), counts=False)

    async def run(self, run: Run, call_next: Callable[[], Awaitable[Stopped]]) -> Stopped:
        """Whatever the model claims, the result's alerts say which changes no passing command followed."""
        stopped = await call_next()
        if stopped.reason == "done" and self._is_on(run) and (unproven := Evidence.of(run).not_passed):
            run.emit(Alert(f"No command has passed since these files were changed: {_listed(unproven)}."))
        return stopped
