"""Runs calls so that a side effect happens at most once, and every call ends with one result."""

import asyncio
import secrets
from contextvars import ContextVar
from dataclasses import replace
from hashlib import sha256
from typing import Any

from pydantic_core import to_json, to_jsonable_python

from harness_core.contracts.tools import Call, Pause, ToolResult
from harness_core.data.approval import Pending
from harness_core.data.entries import (
    ApprovalAsked,
    CallDeferred,
    CallFinished,
    CallMade,
    CallStarted,
    Prompt,
    Reply,
    Status,
    Stopped,
)
from harness_core.data.errors import Stop, StoreError, ToolError, explain
from harness_core.data.messages import Text
from harness_core.engine.approval import (
    Refusal,
    ask,
    await_decision,
    check_call,
    report_tool_failure,
    take_decisions,
    unanswered,
)
from harness_core.engine.extensions import nest
from harness_core.engine.results import finished
from harness_core.engine.state import RunState
from harness_core.log.branch import CallState

UNKNOWN = "Outcome unknown: {why}. It may have taken effect, in part or whole. Check before you repeat it."
current_call: ContextVar[Call | None] = ContextVar("current_call", default=None)


async def run_calls(run: RunState) -> None:
    """Settle the calls of the last reply in order, or stop for approval."""
    take_decisions(run)
    if len(run.log.branch.batch) > 1:
        await _judge_ahead(run)
    while run.log.branch.batch:
        await run.checkpoint()
        ready: list[Call] = []
        for state in run.log.branch.unsettled():
            outcome = await check_call(run, state)
            only_reads = isinstance(outcome, Call) and outcome.action.effect == "read"
            if ready and not only_reads:
                break
            if isinstance(outcome, Call):
                ready.append(outcome)
            elif not await _turn_away(run, state, outcome):
                await _judge_ahead(run)
                raise Stop("needs_approval")
            if not only_reads:
                break
        if ready:
            await _execute(run, ready)


async def run_deferred_calls(run: RunState) -> None:
    """Settle the deferred calls that have been decided since."""
    take_decisions(run)
    for state in [state for state in run.log.branch.open_calls if state.deferred and not state.waiting]:
        outcome = await check_call(run, state)
        if isinstance(outcome, Call):
            await _execute(run, [outcome])
        elif isinstance(outcome, Pending):
            ask(run, state, outcome)
        else:
            refuse(run, state, outcome.status, outcome.text, outcome.details)


def defer_calls(run: RunState) -> None:
    """Let the last reply's requests for approval outlive it. A question is not kept: the new prompt answers it."""
    for state in list(run.log.branch.batch):
        asks = state.waiting.kind != "question" if state.waiting else state.approved and not state.denial
        if asks and not state.result:
            run.append(CallDeferred(state.id))


async def _judge_ahead(run: RunState) -> None:
    """Log every denial and question of a batch, so that none depends on the order of the calls."""
    for state in run.log.branch.batch:
        outcome = None if state.result else await check_call(run, state)
        if isinstance(outcome, Pending):
            ask(run, state, outcome)
        elif isinstance(outcome, Refusal) and outcome.status != "error":  # An earlier call may cure an error.
            refuse(run, state, outcome.status, outcome.text, outcome.details)


async def _turn_away(run: RunState, state: CallState, outcome: Pending | Refusal) -> bool:
    """False if the call is left waiting for the user."""
    if isinstance(outcome, Pending):
        ask(run, state, outcome)
        if (decided := await await_decision(run, state)) or not run.core.unattended:
            return decided
        outcome = unanswered(outcome)
    refuse(run, state, outcome.status, outcome.text, outcome.details)
    return True


def refuse(
    run: RunState, state: CallState | Call, status: Status, text: str, details: dict[str, str] | None = None
) -> None:
    """Give a call its result without running it."""
    name = state.tool if isinstance(state.tool, str) else state.tool.name
    if isinstance(state, CallState) and state.started and (effects := _effects_through(run, state.id)):
        text += f" It had already started {effects} calls with side effects. Check what is done before you repeat it."
    shown = run.mask(text)[: run.core.max_result_chars]
    run.append(CallFinished(state.id, name, status, [Text(shown)], details or {}))


def _effects_through(run: RunState, outer: str) -> int:
    """How many calls with side effects a call has started through `Run.call_tool`."""
    inner = (state.started for state in run.log.branch.calls.values() if state.by == outer)
    return sum(1 for started in inner if started and not started.repeatable)


def close_calls(
    run: RunState, why: str, *, started_only: bool = False, deny_waiting: bool = False, deferred_too: bool = False
) -> None:
    """Answer open calls without running them. With `started_only`, only those that may not run again."""
    for state in run.log.branch.open_calls:
        if state.started and not state.started.repeatable:
            refuse(run, state, "unknown", UNKNOWN.format(why=f"{why} while this call was running"))
        elif started_only or (state.deferred and not deferred_too):
            continue
        elif state.started and _effects_through(run, state.id):
            refuse(run, state, "unknown", f"Interrupted: {why} while this call was running.")
        elif state.started:
            refuse(run, state, "error", f"Interrupted: {why} while this call was running. It is safe to repeat.")
        elif state.denial or (state.waiting and deny_waiting):
            refuse(run, state, "denied", f"The user did not approve this call, and {why}. It did not run.")
        else:
            refuse(run, state, "not_run", f"Not run: {why} before this call started.")


async def _execute(run: RunState, calls: list[Call]) -> None:
    run.raise_if_stopping()
    for call in calls:
        run.append(CallStarted(call.id, call.tool.name, call.action, call.repeatable))
    # A power cut that loses the start of a call which only changes the session also loses what it changed.
    effect = calls[0].action.effect
    stays_in_the_log = effect == "read" or (effect == "session" and calls[0].repeatable)
    try:
        await run.journal.commit(sync=not stays_in_the_log)
    except BaseException:
        for call in calls:
            refuse(run, call, "not_run", "Not run: the run stopped before this call started.")
        raise
    if len(calls) == 1:
        return await _enter(run, calls[0])
    for failure in await asyncio.gather(*(_enter(run, call) for call in calls), return_exceptions=True):
        if failure:
            raise failure


async def _enter(run: RunState, call: Call) -> None:
    entered = False

    async def once() -> ToolResult | Pause:
        nonlocal entered
        if entered and not call.repeatable:
            raise ToolError("The call failed, and it is not safe to run a second time.")
        entered = True
        return await _invoke(run, call)

    token = current_call.set(call)
    try:
        result = await nest(run.extensions.around_tool, once, run.public, call)()
        if isinstance(result, Pause):
            question = Pending(call.id, "question", run.session, call.tool.name, call.arguments, call.action)
            run.append(ApprovalAsked(replace(question, reason=result.question, choices=result.choices)))
        else:
            run.append(await finished(run, call, result))
    except StoreError:
        raise
    except Exception as error:
        report_tool_failure(run, call.tool.name, error)
        outcome = "ran, but its result was lost" if entered else "did not run"
        refuse(run, call, "error", f"The tool {outcome}. {explain(error)}")
    finally:
        current_call.reset(token)
    await run.journal.commit()


async def _invoke(run: RunState, call: Call) -> ToolResult | Pause:
    limit = call.tool.timeout or run.core.tool_timeout
    timeout = asyncio.timeout(None if limit == float("inf") else limit)
    try:
        async with timeout:
            result = await call.tool.execute(call)
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        if not timeout.expired():
            report_tool_failure(run, call.tool.name, error)
            return ToolResult(explain(error), is_error=True)
        why = f"the call timed out after {limit:g} s"
        text = f"Stopped: {why}." if call.repeatable else UNKNOWN.format(why=why)
        return ToolResult(text, is_error=True, unknown=not call.repeatable)
    return result if isinstance(result, ToolResult | Pause) else ToolResult(result)


async def call_tool(run: RunState, name: str, arguments: dict[str, Any]) -> CallFinished:
    """A plugin's call. Its id follows from where it is made, so that a resumed run finds it again."""
    outer = call if (call := current_call.get()) and call.run is run.public else None
    place = sha256(to_json([outer.id if outer else _place(run), name, arguments])).hexdigest()
    made = outer.made if outer else run.calls_made
    made[place] += 1
    call_id = sha256(f"{place}{made[place]}".encode()).hexdigest()[:16]
    if call_id not in run.log.branch.calls:
        run.append(CallMade(call_id, name, to_jsonable_python(arguments), outer.id if outer else ""))
    state, run.unmasked[call_id] = run.log.branch.calls[call_id], to_jsonable_python(arguments)
    take_decisions(run)
    while not state.result:
        outcome = await check_call(run, state)
        if isinstance(outcome, Call):
            await _execute(run, [outcome])
        elif not await _turn_away(run, state, outcome):
            if outer is None or outer.repeatable:
                raise Stop("needs_approval")
            # To wait, the outer tool would have to be entered twice.
            refuse(run, state, "not_run", f"Not run: it needs the user's approval. Call {name} directly to ask.")
    del run.unmasked[call_id]
    return state.result


def _place(run: RunState) -> object:
    """The last reply, or before any the prompt, as long as the run has since stopped for nothing but approval."""
    last = run.log.last(Reply) or run.log.last(Prompt)
    if not last or not run.task:
        return secrets.token_hex(8)
    stops = (stop.id for stop in reversed(run.log.entries(Stopped)) if stop.reason != "needs_approval")
    return run.session, last.time, next(stops, 0)
