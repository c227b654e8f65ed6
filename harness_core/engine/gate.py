"""Decides whether a call may start, and gets the user's decision where it needs one."""

import asyncio
from dataclasses import dataclass
from typing import TYPE_CHECKING

from harness_core.approval import Pending, Verdict, as_decision, strongest
from harness_core.entries import ApprovalAnswered, ApprovalAsked, Status
from harness_core.errors import explain, suggest
from harness_core.log import CallState
from harness_core.schema import decode_containers
from harness_core.tools import Call

if TYPE_CHECKING:
    from harness_core.run import Run

TELL_THE_USER = "It did not run. Do not work around this, and say so in your answer."


@dataclass
class Refusal:
    status: Status
    text: str


async def vet(run: "Run", state: CallState) -> Call | Pending | Refusal:
    """The call ready to start, what to ask the user, or why it will not run. This changes nothing."""
    if state.denial:
        reason = f" Their reason: {state.denial.text}\n" if state.denial.text else " "
        return Refusal("denied", f"The user denied this call.{reason}{TELL_THE_USER}")
    if state.fault:
        return Refusal("error", f"Not run. {state.fault}")
    if state.tool not in run.inner.briefing.named:
        return Refusal("error", f"There is no tool {state.tool!r}.{suggest(state.tool, run.inner.briefing.named)}")
    owner, offered = run.inner.briefing.named[state.tool]
    try:
        given = decode_containers(state.arguments, offered.parameters)
        tool, arguments = await offered.resolve(run, given)
        if tool is not offered or arguments is not given:
            arguments = decode_containers(arguments, tool.parameters)
        call = Call(state.id, tool, arguments, run, state.answers, owner)
        call.parsed = tool.parse(call.arguments)
        call.action = await tool.describe(call)
    except Exception as error:
        return Refusal("error", explain(error))
    if call.action.effect != "read" and _follows_a_failure(run, state):
        return Refusal(
            "not_run", "Not run, because an earlier call in this reply was denied or its outcome is unknown."
        )
    verdict = await judge(run, call)
    if verdict.kind == "deny":
        return Refusal("denied", f"This call is not permitted: {verdict.reason}\n{TELL_THE_USER}")
    if state.waiting and state.waiting.kind == "question":
        return state.waiting
    if (verdict.kind == "ask" or verdict.kind == "confirm") and not _covers(state.approved, verdict, call):
        request = Pending(call.id, verdict.kind, run.session, tool.name, call.arguments, call.action, verdict.reason)
        for owner, policy in () if verdict.exact else run.inner.assembly.policies:
            with run.inner.isolating(owner):
                request.offer = request.offer or policy.offer(run, call) or ""
        return request
    return call


def _covers(approved: Pending | None, verdict: Verdict, call: Call) -> bool:
    """An approval is for what was shown. It lapses if the call has since become graver, or leads elsewhere."""
    if not approved or approved.kind not in (verdict.kind, "confirm"):
        return False
    same_paths = approved.action.paths == call.run.harness.redactor.value(call.action.paths)
    return same_paths and approved.action.sandboxed <= call.action.sandboxed


def _follows_a_failure(run: "Run", state: CallState) -> bool:
    failed = False
    for other in run.log.branch.batch:
        if other is state:
            return failed
        failed = failed or bool(other.denial or (other.result and other.result.status in ("denied", "unknown")))
    return False


async def judge(run: "Run", call: Call) -> Verdict:
    verdicts = []
    for judged_in in run.lineage:
        for owner, policy in run.inner.assembly.policies:
            try:
                verdict = await policy.judge(judged_in, call)
                if verdict is not None and not isinstance(verdict, Verdict):
                    raise TypeError(f"it returned {verdict!r}, not a Verdict")
            except Exception as error:
                verdict = Verdict("deny", f"the policy of plugin {owner!r} failed ({explain(error)}).")
            if verdict:
                verdicts.append(verdict)
    asks = call.tool.approval if call.action.approval is None else call.action.approval
    return strongest(verdicts) or Verdict("ask" if asks else "allow")


def ask(run: "Run", state: CallState, request: Pending) -> None:
    if state.waiting != request:
        run.append(ApprovalAsked(request))


def take_decisions(run: "Run") -> None:
    """Log the decisions in the inbox. One for a request that is no longer open is spent, and dropped."""
    for answer in run.inner.journal.take(ApprovalAnswered):
        state = run.log.branch.calls.get(answer.request.id)
        if state and state.waiting and state.waiting.kind == answer.request.kind:
            run.append(answer)


async def await_decision(run: "Run", state: CallState) -> bool:
    """Wait for the approver, or for the inbox if that is quicker. False if nobody has decided."""
    await run.commit()
    await run.inner.caught_up()
    take_decisions(run)
    if (request := state.waiting) and run.harness.approver:
        asking = asyncio.ensure_future(run.harness.ask_approver(request))
        asking.add_done_callback(lambda _: run.inner.journal.has_mail.set())
        try:
            while state.waiting and not asking.done():
                run.inner.journal.has_mail.clear()
                await run.inner.journal.has_mail.wait()
                run.inner.raise_if_stopping()
                take_decisions(run)
            if state.waiting and (decision := as_decision(asking.result(), request)):
                run.append(ApprovalAnswered(request, decision))
        finally:
            asking.cancel()
    return not state.waiting
