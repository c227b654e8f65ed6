"""The loop: ask the model, run its calls, and go round until the evaluators agree that it is done."""

from dataclasses import replace
from typing import TYPE_CHECKING

from harness_core.engine.calls import close_calls, run_batch
from harness_core.engine.context import brief, load_images, log_briefing, restate
from harness_core.engine.requests import call_model, checked_call, new_request
from harness_core.entries import Again, Prompt, Reply, Stopped
from harness_core.errors import Stop
from harness_core.events import CallRequested
from harness_core.messages import ToolCall
from harness_core.model import Completion, ModelError
from harness_core.output import parse_output

if TYPE_CHECKING:
    from harness_core.run import Run

OVERFLOW_RETRIES = 2
LAST_TURN = "The step limit is reached, and no more calls will run. Report what is done and what remains."
CUT_OFF = "Your reply was cut off at the output limit. Continue from where it ended."


async def work(run: "Run") -> Stopped:
    while True:
        await run_batch(run)
        await run.inner.caught_up()
        take_steering(run)
        if not run.log.branch.answered:
            await step(run)
        elif again := await evaluate(run):
            run.append(again)
            if run.log.branch.iterations >= run.harness.config.core.max_iterations:
                return Stopped("unfinished", again.feedback)
        else:
            await run.commit()  # Which also fetches steering sent during the last reply.
            await run.inner.caught_up()
            if run.log.branch.answered and not run.inner.journal.waits(Prompt):
                return Stopped("done")


def take_steering(run: "Run") -> None:
    for prompt in run.inner.journal.take(Prompt):
        run.append(prompt)


async def step(run: "Run") -> None:
    limit = run.agent.max_steps
    last_turn = run.log.branch.steps >= limit
    if last_turn:
        run.notice(LAST_TURN)
    await brief(run)
    log_briefing(run)
    await restate(run)
    await run.inner.fitter.before_step()
    for retries_left in range(OVERFLOW_RETRIES, -1, -1):
        try:
            completion = await ask_model(run, last_turn)
            break
        except ModelError as error:
            if error.kind != "overflow" or not retries_left or not await run.inner.fitter.after_overflow(error):
                raise
    if last_turn:
        close_calls(run, "the step limit was reached")
        raise Stop("max_steps", f"The limit of {limit} steps was reached.")
    if completion.finish == "length" and not completion.calls:
        run.notice(CUT_OFF)
        raise Stop("unfinished", "The reply was cut off at the output limit.")


async def ask_model(run: "Run", last_turn: bool) -> Completion:
    await load_images(run)
    request = new_request(run, run.model, run.inner.briefing.system, run.view, tools=run.inner.briefing.specs)
    request.tool_choice = "none" if last_turn else "auto"
    with run.inner.holding_notices():
        completion = await call_model(run, request, is_step=True)
        if completion.finish == "refused":
            raise ModelError(f"{completion.model} refused to answer. {completion.text}".strip(), "refused")
        cut_off = completion.parts[-1] if completion.finish == "length" else None
        parts = [checked_call(p, cut_off=p is cut_off) if isinstance(p, ToolCall) else p for p in completion.parts]
        run.append(Reply(parts, completion.model, completion.vendor, completion.finish))
    for call in run.log.branch.batch:
        run.emit(CallRequested(call.id, call.tool, call.arguments))
    return completion


async def evaluate(run: "Run") -> Again | None:
    if not run.last(Reply):
        return None
    if run.agent.output is not None:
        try:
            run.inner.output = parse_output(run.agent.output, run.answer)
        except ValueError as error:
            return Again(str(error), source="output")
    for owner, evaluator in run.inner.assembly.evaluators:
        await run.commit()
        if again := await evaluator.evaluate(run, run.answer):
            return replace(again, source=owner)  # type: ignore[no-any-return]
    return None
