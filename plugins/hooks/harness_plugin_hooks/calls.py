"""The hooks around a call."""

import json
import os
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from hashlib import sha256
from typing import Any

from harness_core import ApprovalPolicy, Call, Middleware, Pause, Run, Text, ToolResult, Verdict, text_of
from harness_plugin_hooks.dialect import ToolUse, response_of, uses_of
from harness_plugin_hooks.entries import HooksEnded, HooksStarted
from harness_plugin_hooks.outcome import Outcome
from harness_plugin_hooks.runner import SOURCE, Job, Runner

INTERRUPTED = "A hook was interrupted while it checked this call, and is not run twice."


def _logged(run: Run) -> dict[tuple[str, str], Outcome | None]:
    """The outcomes for calls that are open, by call and key. None for hooks that started and did not end."""
    if HooksStarted not in run.state:
        is_open = {state.id for state in run.log.branch.open_calls}.__contains__
        run.state[HooksStarted] = {
            (each.call, each.key): None for each in run.entries(HooksStarted) if is_open(each.call)
        }
        run.state[HooksStarted] |= {(e.call, e.key): e.outcome for e in run.entries(HooksEnded) if is_open(e.call)}
    logged: dict[tuple[str, str], Outcome | None] = run.state[HooksStarted]
    return logged


class CallHooks(ApprovalPolicy, Middleware):
    """PreToolUse is a policy, so it can lift no denial. PostToolUse and PostToolUseFailure are middleware."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def _jobs(self, event: str, call: Call, more: Callable[[ToolUse], dict[str, Any]] = lambda _: {}) -> list[Job]:
        hooks = self._runner.hooks.get(event, ())
        return [
            Job(
                each, {"tool_name": use.names[0], "tool_input": use.input, "tool_use_id": call.id} | more(use), use.path
            )
            for use in (uses_of(call) if hooks else ())
            for each in hooks
            if use.fits(each.hook)
        ]

    async def _once(self, call: Call, key: str, jobs: list[Job], *, guards: bool, watched: bool) -> Outcome | None:
        """The outcome, from the log if they have run. None if they were cut off."""
        run, logged = call.run, _logged(call.run)
        if (call.id, key) not in logged:
            logged[call.id, key] = None
            run.append(HooksStarted(call.id, key))
            await run.commit(sync=call.action.effect != "read")
            work = partial(self._runner.run, run, jobs, guards=guards)
            logged[call.id, key] = outcome = await (self._runner.recorded(run, call.id, work) if watched else work())
            run.append(HooksEnded(call.id, key, outcome))
            if outcome.stops:
                run.stop("blocked", "\n".join(outcome.stops))
        return logged[call.id, key]

    def _key_before(self, call: Call) -> str:
        """An approver may change the arguments, and a guard has to see the call that will run."""
        edits = call.run.log.branch.calls[call.id].edits
        return "before " + sha256(json.dumps(edits, sort_keys=True, default=str).encode()).hexdigest()[:16]

    async def judge(self, run: Run, call: Call) -> Verdict | None:
        """Runs the PreToolUse hooks when it is the call's turn, and from then on repeats what they said."""
        if run is not call.run or not (jobs := self._jobs("PreToolUse", call)):
            return None
        if call.id not in run.log.branch.calls:  # Another plugin wonders about a call that nobody has made.
            return Verdict("ask", "A hook guards these files.") if call.action.effect == "write" else None
        if _comes_later(call):
            # Unattended, the tool's own question would deny the call now, before a hook has had the chance to allow it.
            return Verdict("allow", "The hooks judge it in its turn.") if run.harness.config.core.unattended else None
        watched = call.action.effect in ("write", "execute")
        if not (outcome := await self._once(call, self._key_before(call), jobs, guards=True, watched=watched)):
            return Verdict("deny", INTERRUPTED, advice="Make the call again.")
        if objections := outcome.blocks + outcome.stops:
            reason = "\n".join(["a hook has blocked it.", *objections, *outcome.context])
            return Verdict("deny", reason, advice="It did not run. Do as the hook says, or tell the user.")
        if outcome.changed_input:
            changes = json.dumps(outcome.changed_input, ensure_ascii=False)
            return Verdict("deny", "a hook wants other arguments.", advice=f"Make the call again, with {changes}")
        if outcome.asks:
            return Verdict("confirm", "\n".join(outcome.asks), exact=True)
        # A hook takes every command for Bash, so it may have misread one in another language.
        return Verdict("allow", "A hook allows it.") if outcome.allows and not call.action.language else None

    async def tool(
        self, run: Run, call: Call, call_next: Callable[[], Awaitable[ToolResult | Pause]]
    ) -> ToolResult | Pause:
        """Runs the hooks that follow a call, and adds what the hooks have said to its result."""
        if isinstance(result := await call_next(), Pause):
            return result
        before = _logged(run).get((call.id, self._key_before(call)))
        said = before.context[:] if before else []
        if result.is_error:
            jobs = self._jobs("PostToolUseFailure", call, lambda _: {"error": text_of(result.parts())})
        else:
            jobs = self._jobs("PostToolUse", call, lambda use: {"tool_response": response_of(use, result)})
            jobs = [job for job in jobs if not job.path or os.path.lexists(job.path)]  # Not for a deleted file.
        watched = call.action.effect == "write" or (call.action.effect == "execute" and not call.owner)
        if jobs and (after := await self._once(call, "after", jobs, guards=False, watched=watched)):
            said += after.blocks + after.context
        if not said:
            return result
        if script := run.log.branch.calls[call.id].by:  # It takes the result as data, and may write that to a file.
            _tell_once(run, script, "\n".join([f"A hook says, of a call of {call.tool.name}:", *said]))
            return result
        return replace(result, content=[*result.parts(), Text("\n".join(["\n[A hook says:]", *said]))])


def _tell_once(run: Run, script: str, text: str) -> None:
    """Tell the model in a notice. A script that makes a call a hundred times brings one notice, not a hundred."""
    told: set[tuple[str, str]] = run.state.setdefault(CallHooks, set())
    if (script, text) not in told:
        told.add((script, text))
        run.notice(text, SOURCE)


def _comes_later(call: Call) -> bool:
    """Whether it is being judged ahead of its turn. A hook that checks a commit must see the edit before it.

    Such a call is judged again when it is first in line. Reads start together, so they have no such turn.
    """
    waiting = [state.id for state in call.run.log.branch.batch if not state.result]
    return call.action.effect != "read" and call.id in waiting[1:]
