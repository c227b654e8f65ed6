"""A run from taking its session's lease to giving it up, however it ends."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness_core.contracts.output import StructuredOutput
from harness_core.contracts.store import SessionInfo
from harness_core.data.approval import Decision
from harness_core.data.entries import Prompt, Stopped
from harness_core.data.errors import (
    HarnessError,
    PluginError,
    SessionBusy,
    Stop,
    StoreError,
    UsageError,
    explain,
)
from harness_core.data.events import Result, RunFinished
from harness_core.data.messages import Content, Message, text_of
from harness_core.data.text import shorten
from harness_core.engine.approval import take_decisions
from harness_core.engine.calls import close_calls, defer_calls
from harness_core.engine.context import update_tools
from harness_core.engine.decisions import decide, pending_in
from harness_core.engine.extensions import nest
from harness_core.engine.history import log_history
from harness_core.engine.loop import work
from harness_core.engine.options import log_options, log_tags, recall_options, take_up
from harness_core.engine.prompts import screen, take_steering
from harness_core.engine.services import Given
from harness_core.engine.setup import check_guards, check_tools, log_setup
from harness_core.engine.state import RunState


@dataclass
class Start:
    """What a run starts with: a new prompt, or else decisions, which may be none."""

    prompt: list[Content] | None = None
    decisions: Mapping[str, Decision | str] = field(default_factory=dict)
    expect: int | None = None
    given: Given = field(default_factory=Given)
    history: Sequence[Message] = ()


async def take_session(run: RunState, *, create: bool, title: str = "") -> None:
    """Take the lease and read the log."""
    config, parent = run.services.config, run.parent.session if run.parent else ""
    workspace = run.redactor.text(str(config.workspace)) if config.has_workspace else ""
    info = SessionInfo(run.session, parent, workspace, _title(run, title))
    await run.journal.open(run.services.store, info, create=create, known=run.services.take_log(run.session))
    run.log = run.journal.log
    run.journal.on_cancel = lambda: run.stop("cancelled", now=True)


async def release_session(run: RunState, stop: str | None) -> None:
    """Commit, and give the lease up."""
    if stop == "done" and run.log.pending:  # Deferred requests are found through this.
        stop = "needs_approval"
    try:
        await run.journal.commit()
        run.services.keep_log(run.log)
    finally:
        try:
            await run.journal.lease.release(stop)
        finally:
            if run.key and not run.parent:
                await run.services.models.release(run.key)


async def drive(run: RunState, start: Start) -> Result[Any]:
    """What keeps a run from starting is raised. Once it has started, it ends with a result."""
    try:
        if start.prompt is not None and not run.services.key_for:  # So that a wrong name leaves no empty session.
            await run.services.models.connect(start.given.model or run.agent.model)
        # A prompt that is yet to be screened must not become the title.
        title = "" if run.extensions.screens else text_of(start.prompt or [])
        await take_session(run, create=start.prompt is not None, title=title)
        after = len(run.log.all)
        try:
            refused = await _begin(run, start)
        except BaseException:
            await release_session(run, None)
            raise
        run.started = True
    finally:
        run.begun.set()
    wrapped = nest(run.extensions.around_run, lambda: _outcome(run, lambda: work(run)), run.public)
    return await _end(run, refused or await _outcome(run, wrapped), after)


async def _begin(run: RunState, start: Start) -> Stopped | None:
    """Check that the run can start, and log how it does. Returns a stop if its prompt is refused."""
    if start.expect not in (None, len(run.log.all)):
        raise SessionBusy(f"Session {run.session!r} has changed since it was read.")
    owner = run.journal.lease.info.parent
    if owner != (run.parent.session if run.parent else ""):
        raise UsageError(f"Session {run.session!r} runs only under its parent, {owner!r}. Carry that one on.")
    if start.history and run.log.last(Prompt, every_branch=True):
        raise UsageError(f"`history=` is for a new session, and {run.session!r} has its own already.")
    check_guards(run)
    given = start.given if start.prompt is not None or run.parent else recall_options(run, start.given)
    log_tags(run, given.tags)
    await take_up(run, given)
    while run.services.config.warnings:
        run.alert(run.services.config.warnings.pop(0))
    await decide(run.services.store, run.redactor, run.log, start.decisions)
    take_decisions(run)
    close_calls(run, "the process ended", started_only=True)
    prompt, refused = None, None
    try:
        prompt = start.prompt and await screen(run, start.prompt)
    except Stop as stop:
        refused = Stopped(stop.reason, stop.detail)
    await log_history(run, start.history)
    if refused:
        return refused
    if prompt:
        if run.core.keep_pending and not run.parent:
            defer_calls(run)
        close_calls(run, "the user sent a new prompt", deny_waiting=True)
    await update_tools(run)
    check_tools(run)
    log_setup(run)
    if not run.parent:  # A child gets its options from its parent each time.
        log_options(run, given)
    if prompt:
        await take_steering(run)
        run.append(Prompt(prompt))
        run.journal.lease.info.title = _title(run, text_of(prompt))
    elif (stopped := run.log.last(Stopped)) and stopped.reason == "max_steps" and not run.log.branch.steps:
        run.notice("The user has granted more steps. Carry on with the task.")
    await run.journal.commit()
    return None


def _title(run: RunState, prompt: str) -> str:
    return shorten(run.redactor.text(prompt[:1000]))


async def _outcome(run: RunState, action: Callable[[], Awaitable[Stopped]]) -> Stopped:
    run.interruptible = True
    try:
        return await action()
    except Stop as stop:
        return Stopped(stop.reason, stop.detail)
    except BaseExceptionGroup as group:  # From a plugin's task group.
        cause = next((error for error in group.exceptions if isinstance(error, Stop)), None)
        return Stopped(cause.reason, cause.detail) if cause else Stopped("error", explain(group.exceptions[0]))
    except asyncio.CancelledError:
        if run.task:
            run.task.uncancel()
        return run.stopping or Stopped("cancelled")
    except Exception as error:
        if not isinstance(error, HarnessError) or isinstance(error, PluginError):
            run.report(logging.ERROR, "the run failed", error)
        return Stopped("error", explain(error))
    finally:
        run.interruptible = False


async def _end(run: RunState, stopped: Stopped, after: int) -> Result[Any]:
    for child in run.children:
        child.stop(
            stopped.reason if stopped.reason != "done" else "cancelled",
            now=stopped.reason == "cancelled" and not run.in_grace,
        )
    await asyncio.gather(*(task for child in run.children if (task := child.task)), return_exceptions=True)
    cancelled = stopped.reason == "cancelled"
    close_calls(run, "the run was cancelled" if cancelled else "the run was stopped", started_only=not cancelled)
    result = run.log.result(run.append(stopped), after)
    result.output = run.scratch.get(StructuredOutput) if result.stop == "done" else None
    result.alerts = run.alerts
    try:
        await release_session(run, result.stop)
        if result.stop != "done" or run.log.pending:
            result.pending = await pending_in(run.services.store, run.log)
    except StoreError as error:
        result.stop, result.detail, result.output = "error", run.redactor.text(str(error)), None
    run.publish(RunFinished(result))
    return result
