"""A run from taking its session's lease to giving it up, however it ends."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from harness_core.approval import Decision
from harness_core.config.setup import check_guards, describe_setup
from harness_core.engine.assembly import nest
from harness_core.engine.calls import close_calls, store_images
from harness_core.engine.context import brief
from harness_core.engine.decisions import decide, pending_in
from harness_core.engine.gate import take_decisions
from harness_core.engine.loop import take_steering, work
from harness_core.entries import Briefed, Configured, Prompt, Stopped
from harness_core.errors import HarnessError, SessionBusy, Stop, StoreError, ToolElsewhere, UsageError, explain
from harness_core.events import Alert, Result, RunFinished
from harness_core.messages import Content, Image, Text, text_of
from harness_core.storage.store import SessionInfo
from harness_core.terminal import shorten

if TYPE_CHECKING:
    from harness_core.run import Run

logger = logging.getLogger("harness")
PromptInput = str | Sequence[str | Text | Image]


def prompt_parts(prompt: PromptInput) -> list[Content]:
    items = [prompt] if isinstance(prompt, str | Image) else prompt
    parts = [Text(item) if isinstance(item, str) else item for item in items]
    if not all(isinstance(part, Text | Image) for part in parts):
        raise UsageError("A prompt is a string, or a list of strings and images.")
    if not (parts := [part for part in parts if isinstance(part, Image) or part.text.strip()]):
        raise UsageError("The prompt is empty.")
    return parts


@dataclass
class Start:
    """What a run starts with: a new prompt, or else decisions, which may be none."""

    prompt: list[Content] | None = None
    decisions: Mapping[str, Decision] = field(default_factory=dict)
    expect: int | None = None


async def take_session(run: "Run", *, create: bool, title: str = "") -> None:
    harness = run.harness
    parent = run.parent.session if run.parent else ""
    title = shorten(harness.redactor.text(title[:1000]))
    info = SessionInfo(run.session, parent, harness.redactor.text(str(run.workspace)), title)
    await run.inner.journal.open(harness.store, info, create=create, known=harness.inner.take_log(run.session))
    run.inner.journal.on_cancel = lambda: run.stop("cancelled", now=True)


async def release_session(run: "Run", stop: str | None) -> None:
    try:
        await run.commit()
        run.harness.inner.keep_log(run.log)
    finally:
        await run.inner.journal.lease.release(stop)


async def drive(run: "Run", start: Start) -> Result:
    """What keeps a run from starting is raised. Once it has started, it ends with a result."""
    try:
        run.model = await run.harness.models.connect(run.agent.model)
        await take_session(run, create=start.prompt is not None, title=text_of(start.prompt or []))
        after = len(run.log.all)
        try:
            await _begin(run, start)
        except BaseException:
            await release_session(run, None)
            raise
    finally:
        run.inner.begun.set()
    wrapped = nest(run.inner.assembly.around_run, lambda: _outcome(run, lambda: work(run)), run)
    return await _end(run, await _outcome(run, wrapped), after)


async def _begin(run: "Run", start: Start) -> None:
    harness = run.harness
    if start.expect not in (None, len(run.log.all)):
        raise SessionBusy(f"Session {run.session!r} has changed since it was read.")
    owner = run.inner.journal.lease.info.parent
    if owner != (run.parent.session if run.parent else ""):
        raise UsageError(f"Session {run.session!r} runs only under its parent, {owner!r}. Carry that one on.")
    check_guards(run)
    while harness.config.warnings:
        warning = harness.config.warnings.pop(0)
        logger.warning(warning)
        run.emit(Alert(warning))
    await decide(harness.store, harness.redactor, run.log, start.decisions)
    take_decisions(run)
    close_calls(run, "the process ended", started_only=True)
    if start.prompt is not None:
        close_calls(run, "the user sent a new prompt", deny_waiting=True)
    await brief(run)
    _check_tools_are_here(run)
    setup, last = describe_setup(run), run.last(Configured)
    if not last or setup != Configured(**{name: getattr(last, name) for name in Configured.__match_args__}):
        run.append(setup)
    if start.prompt is not None:
        parts = await store_images(run.blobs, start.prompt)
        take_steering(run)
        run.append(Prompt(parts))
    elif (stopped := run.last(Stopped)) and stopped.reason == "max_steps" and not run.log.branch.steps:
        run.notice("The user has granted more steps. Carry on with the task.")
    await run.commit()


def _check_tools_are_here(run: "Run") -> None:
    briefed = run.last(Briefed)
    absent = {tool.name for tool in briefed.tools if not tool.owner} - run.tools.keys() if briefed else set()
    for call in run.log.branch.open_calls:
        if call.tool in absent:
            raise ToolElsewhere(
                f"The tool {call.tool!r} exists only in the program that started session {run.session!r}. "
                "Any decision is recorded; resume the session from that program."
            )


async def _outcome(run: "Run", action: Callable[[], Awaitable[Stopped]]) -> Stopped:
    run.inner.interruptible = True
    try:
        return await action()
    except Stop as stop:
        return Stopped(stop.reason, stop.detail)
    except BaseExceptionGroup as group:  # From a plugin's task group.
        cause = next((error for error in group.exceptions if isinstance(error, Stop)), None)
        return Stopped(cause.reason, cause.detail) if cause else Stopped("error", explain(group.exceptions[0]))
    except asyncio.CancelledError:
        if run.inner.task:
            run.inner.task.uncancel()
        return run.stopping or Stopped("cancelled")
    except Exception as error:
        if not isinstance(error, HarnessError):
            logger.debug("The run failed", exc_info=True)
        return Stopped("error", explain(error))
    finally:
        run.inner.interruptible = False


async def _end(run: "Run", stopped: Stopped, after: int) -> Result:
    for child in run.children:
        child.stop(stopped.reason if stopped.reason != "done" else "cancelled", now=stopped.reason == "cancelled")
    await asyncio.gather(*(task for child in run.children if (task := child.inner.task)), return_exceptions=True)
    cancelled = stopped.reason == "cancelled"
    close_calls(run, "the run was cancelled" if cancelled else "the run was stopped", started_only=not cancelled)
    result = run.log.result(run.append(stopped), after)
    result.output = run.inner.output if result.stop == "done" else None
    try:
        await release_session(run, result.stop)
        result.pending = [] if result.stop == "done" else await pending_in(run.harness.store, run.log)
    except StoreError as error:
        result.stop, result.detail, result.output = "error", run.harness.redactor.text(str(error)), None
    run.emit(RunFinished(result))
    return result
