"""The hooks around sessions, prompts, answers and compaction."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from harness_core import (
    Again,
    Alert,
    ApprovalAsked,
    Compacted,
    CompactionStrategy,
    Content,
    ContextProvider,
    Event,
    LoopEvaluator,
    Message,
    Middleware,
    Prompt,
    Run,
    Stop,
    Stopped,
    text_of,
)
from harness_plugin_hooks.outcome import Outcome
from harness_plugin_hooks.runner import SOURCE, Job, Runner


class SessionHooks(Middleware, ContextProvider):
    """SessionStart, SessionEnd, SubagentStart, UserPromptSubmit and Notification."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._started: dict[str, int] = {}
        """The sessions that this harness has run, each with the latest compaction that the hooks know of."""

    async def _inform(self, run: Run, jobs: list[Job]) -> None:
        """Run hooks that cannot block."""
        outcome = await self._runner.run(run, jobs)
        _tell_the_model(run, outcome)
        for text in outcome.blocks + outcome.stops:
            run.emit(Alert(text))

    async def _start(self, run: Run) -> None:
        if run.parent or run.held or not self._runner.hooks.keys() & {"SessionStart", "SessionEnd"}:
            return
        compacted = last.id if (last := run.last(Compacted)) else 0
        if (known := self._started.get(run.session)) != compacted:
            self._started[run.session] = compacted
            if known is None or known < compacted:
                source = "compact" if known is not None else "resume" if run.last(Prompt) else "startup"
                await self._inform(run, self._runner.jobs("SessionStart", source, source=source))

    async def end(self) -> None:
        """Run SessionEnd for each session."""
        while self._started:
            session, _ = self._started.popitem()
            for job in self._runner.jobs("SessionEnd", "other", reason="other"):
                await self._runner.start(job, session)

    async def prompt(self, run: Run, parts: list[Content]) -> list[Content]:
        """What a hook adds goes in a notice, so that it cannot pass for the user's own words."""
        await self._start(run)
        if not run.parent and (jobs := self._runner.jobs("UserPromptSubmit", prompt=text_of(parts))):
            outcome = await self._runner.run(run, jobs, guards=True)
            if objections := outcome.blocks + outcome.stops:
                raise Stop("blocked", "\n".join(objections))
            _tell_the_model(run, outcome)
        return parts

    async def run(self, run: Run, call_next: Callable[[], Awaitable[Stopped]]) -> Stopped:
        """A resumed run has had no prompt to start its session."""
        await self._start(run)
        if run.parent and not run.last(Stopped):
            name = run.agent.name
            await self._inform(run, self._runner.jobs("SubagentStart", name, agent_id=run.session, agent_type=name))
        return await call_next()

    async def notices(self, run: Run) -> None:
        """Runs SessionStart again after a compaction, which may have removed what it said."""
        await self._start(run)

    def observe(self, run: Run, event: Event) -> None:
        """Starts the Notification hooks. Nothing waits for them."""
        if isinstance(event, ApprovalAsked):
            request = event.request
            if request.kind == "ask" and getattr(run.harness.approver, "approves_unasked", False):
                return  # With --yes, nothing waits for the user.
            is_question = request.kind == "question"
            kind = "elicitation_dialog" if is_question else "permission_prompt"
            message = request.reason if is_question else f"The agent needs your permission to use {request.tool}"
            for job in self._runner.jobs("Notification", kind, message=message, notification_type=kind):
                self._runner.start(job, run.root.session)


def _tell_the_model(run: Run, outcome: Outcome) -> None:
    if outcome.context:
        run.notice("\n".join(["A hook says:", *outcome.context]), SOURCE)


class StopHooks(LoopEvaluator):
    """Stop and SubagentStop."""

    order = 1000  # They are for the answer that the other evaluators have accepted.

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    async def evaluate(self, run: Run, answer: str) -> Again | None:
        """A hook that blocks sends the model back to work."""
        again, prompt = run.last(Again), run.last(Prompt)
        is_active = bool(again and prompt and again.source == SOURCE and again.id > prompt.id)
        fields = {"stop_hook_active": is_active, "last_assistant_message": answer}
        if run.parent:
            name = run.agent.name
            jobs = self._runner.jobs("SubagentStop", name, agent_id=run.session, agent_type=name, **fields)
        else:
            jobs = self._runner.jobs("Stop", None, **fields)
        if not jobs:
            return None
        outcome = await self._runner.recorded(run, "stop", partial(self._runner.run, run, jobs))
        for text in outcome.stops:
            run.emit(Alert(text))
        return Again("\n".join(outcome.blocks)) if outcome.blocks and not outcome.stops else None


class CompactionHooks(CompactionStrategy):
    """PreCompact, as a strategy that goes first and changes nothing."""

    order = -1000

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    async def compact(self, run: Run, messages: Sequence[Message], target: int) -> None:
        """A hook cannot hold a compaction up, since the next request may not fit without it."""
        trigger = "manual" if run.held else "auto"
        jobs = self._runner.jobs("PreCompact", trigger, trigger=trigger, custom_instructions="")
        for text in (await self._runner.run(run, jobs)).blocks:
            run.emit(Alert(text))
