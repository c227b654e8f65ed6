"""Decides whether a call may start, and gets the user's decision where it needs one."""

import asyncio
import logging
from dataclasses import dataclass, field

from pydantic_core import to_json

from harness_core.contracts.schema import decode_containers
from harness_core.contracts.tools import Call
from harness_core.data.approval import Pending, Verdict, as_decision, strongest
from harness_core.data.entries import ApprovalAnswered, ApprovalAsked, SecretMasked, Status
from harness_core.data.errors import ToolError, explain, suggest
from harness_core.engine.state import RunState
from harness_core.log.branch import CallState
from harness_core.log.masking import MASK

MAX_NAMES_LISTED = 60
TELL_THE_USER = "It did not run. Do not work around this, and say so in your answer."
NOBODY_IS_THERE = "Nobody is there to ask, so it did not run. Do what you can without it, and say so in your answer."
AFTER_A_FAILURE = "Not run, because an earlier call in this reply was denied or its outcome is unknown."
SECRET_WAS_NOT_KEPT = (
    "Not run: its arguments held a secret, which is never stored, and the run has been resumed since. "
    "Make the call without the secret, for example by naming the variable that holds it."
)
COPIES_A_MASK = (
    f"Not run: {MASK} stands for a secret that is hidden from you, and this call would put that word in its place. "
    "Leave the text around it alone, or copy it with a command."
)


@dataclass
class Refusal:
    """The result of a call that does not run."""

    status: Status
    text: str
    details: dict[str, str] = field(default_factory=dict)


async def check_call(run: RunState, state: CallState) -> Call | Pending | Refusal:
    """The call ready to start, what to ask the user, or why it will not run. This changes nothing."""
    if state.denial:
        reason = f" Their reason: {state.denial.text}\n" if state.denial.text else " "
        details = {"reason": state.denial.text or "The user denied it."}
        return Refusal("denied", f"The user denied this call.{reason}{TELL_THE_USER}", details)
    try:
        call = await _prepare(run, state)
    except Exception as error:
        report_tool_failure(run, state.tool, error)
        changed = f"Whoever approved this call changed it to have {_edits(state)}. " if state.edits else ""
        return Refusal("error", changed + explain(error))
    if call.action.effect != "read" and run.log.branch.follows_a_failure(state):
        return Refusal("not_run", AFTER_A_FAILURE)
    verdict = await judge(run, call)
    if verdict.kind == "deny":
        text = f"This call is not permitted: {verdict.reason}\n{verdict.advice or TELL_THE_USER}"
        return Refusal("denied", text, {"reason": verdict.reason, "effect": call.action.effect})
    if state.waiting and state.waiting.kind == "question":
        return _ask_or_refuse(run, state.waiting)
    if (verdict.kind == "ask" or verdict.kind == "confirm") and not _covers(run, state.approved, verdict, call):
        tool = call.tool.name
        request = Pending(call.id, verdict.kind, run.session, tool, call.arguments, call.action, verdict.reason)
        for owner, policy in () if verdict.exact else run.extensions.policies:
            try:
                request.offer = request.offer or policy.offer(run.public, call) or ""
                if verdict.kind == "ask":  # A grant for similar calls lifts no confirmation.
                    request.similar_offer = request.similar_offer or policy.offer_similar(run.public, call) or ""
            except Exception as error:
                run.plugin_failed(owner, error)
        return _ask_or_refuse(run, run.redactor.value(request))
    return call


def _ask_or_refuse(run: RunState, request: Pending) -> Pending | Refusal:
    return unanswered(request) if run.core.unattended and not run.services.approver else request


def unanswered(request: Pending) -> Refusal:
    """What an unattended run makes of a request."""
    reason = request.reason or "The tool asks before every call."
    needs = "an answer" if request.kind == "question" else "approval"
    details = {"reason": reason, "effect": request.action.effect}
    return Refusal("denied", f"This call needs {needs}: {reason}\n{NOBODY_IS_THERE}", details)


async def _prepare(run: RunState, state: CallState) -> Call:
    """Find the tool, check the arguments and have the call described. What is raised goes to the model."""
    if state.fault:
        raise ToolError(f"Not run. {state.fault}")
    if state.tool not in run.tools:
        names = ", ".join(list(run.tools)[:MAX_NAMES_LISTED]) or "none"
        raise ToolError(f"There is no tool {state.tool!r}.{suggest(state.tool, run.tools)} The tools are: {names}.")
    if state.masked and state.id not in run.unmasked:
        raise ToolError(SECRET_WAS_NOT_KEPT)
    if any(MASK in answer for answer in state.answers):
        raise ToolError(f"Not run: the user's answer held a secret, which is never stored. It was: {state.answers[-1]}")
    owner, offered = run.tools[state.tool]
    given = decode_containers(run.unmasked.get(state.id, state.arguments), offered.parameters)
    tool, arguments = await offered.resolve(run.public, given)
    if tool is not offered or arguments is not given:
        arguments = decode_containers(arguments, tool.parameters)
    if MASK in repr(state.edits):
        raise ToolError("Not run: that held a secret, which is never stored.")
    call = Call(state.id, tool, arguments | state.edits, run.public, state.answers, owner)
    call.parsed = tool.parse(call.arguments)
    call.action = await tool.describe(call)
    saw_a_mask = any(each.masked_a_secret or each.log.last(SecretMasked) for each in run.lineage)
    if saw_a_mask and call.action.effect not in ("read", "session") and MASK in repr(arguments):
        raise ToolError(COPIES_A_MASK)
    return call


def report_tool_failure(run: RunState, tool: str, error: BaseException) -> None:
    """The model is told in one line. Whoever debugs the tool finds the traceback through `logging`."""
    if not isinstance(error, ToolError):
        run.report(logging.ERROR, f"the tool {tool!r} raised an exception", error, logging.getLogger("harness.tools"))


def approvers_words(state: CallState) -> str:
    """What the model must know of an approval, before the call's result."""
    changed = f"Whoever approved this call changed it. It ran with {_edits(state)}." if state.edits else ""
    note = f"The approver's note: {state.note}" if state.note else ""
    return f"[{' '.join(filter(None, [changed, note]))}]\n" if changed or note else ""


def _edits(state: CallState) -> str:
    return ", ".join(f"{name}={to_json(value).decode()}" for name, value in state.edits.items())


def _covers(run: RunState, approved: Pending | None, verdict: Verdict, call: Call) -> bool:
    """An approval is for what was shown. It lapses if the call has since become graver, or leads elsewhere."""
    if not approved or approved.kind not in (verdict.kind, "confirm"):
        return False
    shown, action = approved.action, call.action
    same_place = (shown.paths, shown.directory) == run.redactor.value((action.paths, action.directory))
    return same_place and shown.sandboxed <= action.sandboxed


async def judge(run: RunState, call: Call) -> Verdict:
    """The verdict that holds: the policies' strongest, or else the tool's own default."""
    asks = call.tool.approval if call.action.approval is None else call.action.approval
    return strongest(verdict for _, verdict in await verdicts(run, call)) or Verdict("ask" if asks else "allow")


async def verdicts(run: RunState, call: Call) -> list[tuple[str, Verdict]]:
    """What each plugin's policies say, asked for this run and for each of its ancestors."""
    found = []
    for judged_in in run.lineage:
        for owner, policy in run.extensions.policies:
            try:
                verdict = await policy.judge(judged_in.public, call)
                if verdict is not None and not isinstance(verdict, Verdict):
                    raise TypeError(f"it returned {verdict!r}, not a Verdict")
            except Exception as error:
                verdict = Verdict("deny", f"the policy of plugin {owner!r} failed ({explain(error)}).")
            if verdict:
                found.append((owner, verdict))
    return found


def ask(run: RunState, state: CallState, request: Pending) -> None:
    """Log that the call waits, unless the log says so already."""
    if state.waiting != request:
        run.append(ApprovalAsked(request))


def take_decisions(run: RunState) -> None:
    """Log the decisions in the inbox. One for a request that is no longer open is spent, and dropped."""
    for item, answer in run.journal.peek(ApprovalAnswered):
        run.journal.remove(item)
        state = run.log.branch.calls.get(answer.request.id)
        if state and state.waiting and state.waiting.kind == answer.request.kind:
            run.append(answer)


async def await_decision(run: RunState, state: CallState) -> bool:
    """Wait for the approver, or for the inbox if that is quicker. False if nobody has decided."""
    await run.journal.commit()
    await run.checkpoint()
    take_decisions(run)
    if (request := state.waiting) and run.services.approver:
        asking = asyncio.ensure_future(run.services.ask_approver(request))
        asking.add_done_callback(lambda _: run.journal.wake.set())
        try:
            while state.waiting and not asking.done():
                run.journal.wake.clear()
                await run.journal.wake.wait()
                run.raise_if_stopping()
                take_decisions(run)
            if state.waiting and (decision := as_decision(asking.result(), request)):
                run.append(ApprovalAnswered(request, decision))
        finally:
            asking.cancel()
    return not state.waiting
