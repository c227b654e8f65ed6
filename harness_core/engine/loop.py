"""The loop: take steps until the model answers and the evaluators agree that it is done."""

from dataclasses import replace

from harness_core.contracts.models import ModelError
from harness_core.data.entries import Again, ApprovalAnswered, Prompt, Reply, Stopped
from harness_core.data.errors import Stop
from harness_core.data.events import CallRequested
from harness_core.data.messages import ToolCall
from harness_core.engine.calls import close_calls, run_calls, run_deferred_calls
from harness_core.engine.compaction import compact_after_overflow, compact_if_due
from harness_core.engine.context import load_attachments, log_prefix, update_notices, update_prefix
from harness_core.engine.prompts import take_steering
from harness_core.engine.requests import call_model, checked_call, new_request
from harness_core.engine.state import RunState

OVERFLOW_RETRIES = 2
LAST_TURN = "The step limit is reached, and no more calls will run. Report what is done and what remains."
CUT_OFF = "Your reply was cut off at the output limit. Continue from where it ended."


async def work(run: RunState) -> Stopped:
    """Everything that a run does between its start and its stop."""
    await update_prefix(run)
    await run_calls(run)  # Those that an earlier run left open.
    while True:
        await run.checkpoint()
        await take_steering(run)
        await run_deferred_calls(run)
        if not run.log.branch.answered:
            await step(run)
        elif again := await evaluate(run):
            run.append(again)
            if run.log.branch.iterations >= run.core.max_iterations:
                return Stopped("unfinished", again.feedback)
        elif not await more_to_say(run):
            return Stopped("done")


async def step(run: RunState) -> None:
    """One model call, and the tool calls in its reply."""
    last_turn = run.log.branch.steps >= run.agent.max_steps
    if last_turn:
        run.notice(LAST_TURN)
    await update_prefix(run)
    log_prefix(run)
    await update_notices(run)
    await compact_if_due(run)
    reply = await ask_model(run, may_call_tools=not last_turn)
    if last_turn:
        close_calls(run, "the step limit was reached")
        raise Stop("max_steps", f"The limit of {run.agent.max_steps} steps was reached.")
    if reply.finish == "length" and not run.log.branch.batch:
        run.notice(CUT_OFF)
        raise Stop("unfinished", "The reply was cut off at the output limit.")
    await run_calls(run)


async def ask_model(run: RunState, *, may_call_tools: bool, retries: int = OVERFLOW_RETRIES) -> Reply:
    """Send the view, and log the reply. If the view overflows the window, compact it and try again."""
    await load_attachments(run)
    request = new_request(run, run.model, run.prefix.system, run.log.branch.view, tools=run.prefix.specs)
    request.tool_choice = "auto" if may_call_tools else "none"
    request.output_schema = run.prefix.output_schema if may_call_tools else None
    try:
        with run.holding_notices():
            completion = await call_model(run, request, is_step=True)
            if completion.finish == "refused":
                why = f" ({completion.detail})" if completion.detail else ""
                raise ModelError(f"{completion.model} refused to answer{why}. {completion.text}".strip(), "refused")
            cut = completion.parts[-1] if completion.finish == "length" else None
            parts = [checked_call(run, p, cut_off=p is cut) if isinstance(p, ToolCall) else p for p in completion.parts]
            reply = run.append(
                Reply(parts, completion.model, completion.vendor, completion.finish, completion.reasoning_left_out)
            )
            run.streaming.clear()
    except ModelError as error:
        if error.kind != "overflow" or not retries or not await compact_after_overflow(run, error):
            raise
        return await ask_model(run, may_call_tools=may_call_tools, retries=retries - 1)
    for call in run.log.branch.batch:
        run.publish(CallRequested(call.id, call.tool, call.arguments))
    return reply


async def evaluate(run: RunState) -> Again | None:
    """The first evaluator's objection to the answer, if any has one."""
    for owner, evaluator in run.extensions.evaluators if run.log.last(Reply) else ():
        await run.journal.commit()
        again: Again | None = await evaluator.evaluate(run.public, run.log.answer)
        if again:
            return replace(again, source=owner)
    return None


async def more_to_say(run: RunState) -> bool:
    """Whether the user or a plugin has said something since the answer."""
    await run.journal.commit()  # Which also fetches steering that was sent during the last reply.
    await run.checkpoint()
    return not run.log.branch.answered or bool(run.journal.peek(Prompt) or run.journal.peek(ApprovalAnswered))
