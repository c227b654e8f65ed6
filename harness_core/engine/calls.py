"""Runs calls so that a side effect happens at most once, and every call ends with one result."""

import asyncio
import secrets
from contextvars import ContextVar
from dataclasses import replace
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json, to_jsonable_python

from harness_core.approval import Pending
from harness_core.engine.assembly import nest
from harness_core.engine.gate import Refusal, ask, await_decision, take_decisions, vet
from harness_core.entries import ApprovalAsked, CallFinished, CallMade, CallStarted, Reply, Status, Stopped
from harness_core.errors import Stop, StoreError, ToolError, explain
from harness_core.log import CallState
from harness_core.messages import Content, Image, Text
from harness_core.storage.store import Blobs
from harness_core.tools import Call, Pause, ToolResult

if TYPE_CHECKING:
    from harness_core.run import Run

UNKNOWN = "Outcome unknown: {why}. It may have taken effect, in part or whole. Check before you repeat it."
current_call: ContextVar[Call | None] = ContextVar("current_call", default=None)


async def run_batch(run: "Run") -> None:
    """Settle the calls of the last reply in order, or stop for approval."""
    take_decisions(run)
    if len(run.log.branch.batch) > 1:
        await _judge_ahead(run)
    while batch := run.log.branch.batch:
        await run.inner.caught_up()
        ready: list[Call] = []
        for state in (state for state in batch if not state.result):
            outcome = await vet(run, state)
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


async def _judge_ahead(run: "Run") -> None:
    """Log every denial and question of a batch, so that none depends on the order of the calls."""
    for state in run.log.branch.batch:
        outcome = None if state.result else await vet(run, state)
        if isinstance(outcome, Pending):
            ask(run, state, outcome)
        elif isinstance(outcome, Refusal) and outcome.status != "error":  # An earlier call may cure an error.
            refuse(run, state, outcome.status, outcome.text)


async def _turn_away(run: "Run", state: CallState, outcome: Pending | Refusal) -> bool:
    """False if the call is left waiting for the user."""
    if isinstance(outcome, Refusal):
        refuse(run, state, outcome.status, outcome.text)
        return True
    ask(run, state, outcome)
    return await await_decision(run, state)


def refuse(run: "Run", state: CallState | Call, status: Status, text: str) -> None:
    name = state.tool if isinstance(state.tool, str) else state.tool.name
    run.append(CallFinished(state.id, name, status, [Text(text[: run.harness.config.core.max_result_chars])]))


def close_calls(run: "Run", why: str, *, started_only: bool = False, deny_waiting: bool = False) -> None:
    """Answer open calls without running them. With `started_only`, only those that may not run again."""
    for state in run.log.branch.open_calls:
        if state.started and not state.started.repeatable:
            refuse(run, state, "unknown", UNKNOWN.format(why=f"{why} while this call was running"))
        elif started_only:
            continue
        elif state.started:
            refuse(run, state, "error", f"Interrupted: {why} while this call was running. It is safe to repeat.")
        elif state.denial or (state.waiting and deny_waiting):
            refuse(run, state, "denied", f"The user did not approve this call, and {why}. It did not run.")
        else:
            refuse(run, state, "not_run", f"Not run: {why} before this call started.")


async def _execute(run: "Run", calls: list[Call]) -> None:
    run.inner.raise_if_stopping()
    for call in calls:
        run.append(CallStarted(call.id, call.tool.name, call.action, call.repeatable))
    try:
        await run.commit(sync=calls[0].action.effect != "read")
    except BaseException:
        for call in calls:
            refuse(run, call, "not_run", "Not run: the run stopped before this call started.")
        raise
    if len(calls) == 1:
        return await _enter(run, calls[0])
    for failure in await asyncio.gather(*(_enter(run, call) for call in calls), return_exceptions=True):
        if failure:
            raise failure


async def _enter(run: "Run", call: Call) -> None:
    entered = False

    async def once() -> ToolResult | Pause:
        nonlocal entered
        if entered and not call.repeatable:
            raise ToolError("The call failed, and it is not safe to run a second time.")
        entered = True
        return await _invoke(run, call)

    token = current_call.set(call)
    try:
        result = await nest(run.inner.assembly.around_tool, once, run, call)()
        if isinstance(result, Pause):
            question = Pending(call.id, "question", run.session, call.tool.name, call.arguments, call.action)
            run.append(ApprovalAsked(replace(question, reason=result.question, choices=result.choices)))
        else:
            run.append(await _finished(run, call, result))
    except StoreError:
        raise
    except Exception as error:
        refuse(
            run,
            call,
            "error",
            f"The tool {'ran, but its result was lost' if entered else 'did not run'}. " + explain(error),
        )
    finally:
        current_call.reset(token)
    await run.commit()


async def _invoke(run: "Run", call: Call) -> ToolResult | Pause:
    limit = call.tool.timeout or run.harness.config.core.tool_timeout
    timeout = asyncio.timeout(None if limit == float("inf") else limit)
    try:
        async with timeout:
            result = await call.tool.execute(call)
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        if not timeout.expired():
            return ToolResult(explain(error), is_error=True)
        why = f"the call timed out after {limit:g} s"
        text = f"Stopped: {why}." if call.repeatable else UNKNOWN.format(why=why)
        return ToolResult(text, is_error=True, unknown=not call.repeatable)
    return result if isinstance(result, ToolResult | Pause) else ToolResult(result)


async def _finished(run: "Run", call: Call, result: ToolResult) -> CallFinished:
    parts, limit, blob = result.parts(), run.harness.config.core.max_result_chars, ""
    text = "\n".join([part.text for part in parts if isinstance(part, Text)])
    images = await store_images(run.blobs, [part for part in parts if isinstance(part, Image)])
    if len(text) > limit:
        text = await asyncio.to_thread(run.harness.redactor.text, text)
        blob, keep = await run.blobs.put(text.encode()), limit // 2 - 100
        note = f"[Cut: {len(text) - 2 * keep:,} of the {len(text):,} characters of result {call.id}. Ask for less.]"
        text = f"{text[:keep]}\n{note}\n{text[-keep:]}"
    status: Status = "unknown" if result.unknown else "error" if result.is_error else "ok"
    content = [Text(text if text.strip() else "(see the image)" if images else "(no output)"), *images]
    return CallFinished(call.id, call.tool.name, status, content, result.details, blob)


async def store_images(blobs: Blobs, parts: list[Content]) -> list[Content]:
    return [replace(p, blob=await blobs.put(p.data)) if isinstance(p, Image) and p.data else p for p in parts]


async def call_tool(run: "Run", name: str, arguments: dict[str, Any]) -> CallFinished:
    """A plugin's call. Its id follows from where it is made, so that a resumed run finds it again."""
    outer = call if (call := current_call.get()) and call.run is run else None
    place = sha256(to_json([outer.id if outer else _place(run), name, arguments])).hexdigest()
    made = outer.made if outer else run.inner.made
    made[place] += 1
    call_id = sha256(f"{place}{made[place]}".encode()).hexdigest()[:16]
    if call_id not in run.log.branch.calls:
        run.append(CallMade(call_id, name, to_jsonable_python(arguments)))
    state = run.log.branch.calls[call_id]
    take_decisions(run)
    while not state.result:
        outcome = await vet(run, state)
        if isinstance(outcome, Call):
            await _execute(run, [outcome])
        elif not await _turn_away(run, state, outcome):
            if outer is None or outer.repeatable:
                raise Stop("needs_approval")
            # To wait, the outer tool would have to be entered twice.
            refuse(run, state, "not_run", f"Not run: it needs the user's approval. Call {name} directly to ask.")
    return state.result


def _place(run: "Run") -> object:
    """The last reply, as long as the run has since stopped for nothing but approval."""
    reply = run.last(Reply)
    if not reply or run.held:
        return secrets.token_hex(8)
    stops = (stop.id for stop in reversed(run.entries(Stopped)) if stop.reason != "needs_approval")
    return run.session, reply.time, next(stops, 0)
