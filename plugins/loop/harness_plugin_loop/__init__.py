"""Evaluators that keep the agent working until it is done."""

from collections.abc import Awaitable, Callable

from harness_core import (
    Again,
    ApprovalPolicy,
    Call,
    ContextProvider,
    LoopEvaluator,
    Middleware,
    Run,
    Stopped,
    Verdict,
    hookimpl,
)
from harness_plugin_loop.finish import FinishCheck
from harness_plugin_loop.required_check import MissingCheck, NoteCheck
from harness_plugin_loop.settings import CHECKING, SHELL, Settings, require_shell

__all__ = ["Settings"]


class UntilDone(LoopEvaluator):
    """Applies the checks that the user chose."""

    order = 100  # Tests and judges are costly, so other plugins' evaluators go first.

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def evaluate(self, run: Run, answer: str) -> Again | None:
        from harness_plugin_loop.iteration import evaluate

        return None if run.parent else await evaluate(self._settings, run, answer)


class Goal(ContextProvider):
    """Tells the model what counts as done. It is a notice, because it may differ from one prompt to the next."""

    def __init__(self, settings: Settings) -> None:
        lines = [
            settings.until and f"Once you answer, this command is run, and must exit with 0: {settings.until}",
            settings.criteria and f"Your work will be judged by this: {settings.criteria}",
            settings.marker and f"When all of the task is done, end your answer with the line: {settings.marker}",
        ]
        self._text = "\n".join(filter(None, lines))

    async def notices(self, run: Run) -> str | None:
        return None if run.parent else self._text


class UsersCommand(ApprovalPolicy):
    """The user typed the command, so our call of it does not ask. The model's own call of it still does."""

    async def judge(self, run: Run, call: Call) -> Verdict | None:
        if call.tool.name == SHELL and call.run.state.get(CHECKING) == call.arguments:
            return Verdict("grant", "It is the command of --until.", exact=True)
        return None


class NeedsShell(Middleware):
    """Refuses `--until` in a run that has no shell."""

    async def run(self, run: Run, call_next: Callable[[], Awaitable[Stopped]]) -> Stopped:
        if not run.parent:  # Said now, and not once the work is done.
            require_shell(run)
        return await call_next()


@hookimpl
def harness_loop_evaluators(settings: Settings) -> list[LoopEvaluator]:
    evaluators: list[LoopEvaluator] = (
        [FinishCheck(settings)] if settings.check else [MissingCheck(), FinishCheck(settings)]
    )
    return [*evaluators, UntilDone(settings)] if settings.chosen else evaluators


@hookimpl
def harness_context_providers(settings: Settings) -> list[ContextProvider]:
    return [Goal(settings)] if settings.chosen else []


@hookimpl
def harness_approval_policies(settings: Settings) -> list[ApprovalPolicy]:
    return [UsersCommand()] if settings.until else []


@hookimpl
def harness_middleware(settings: Settings) -> list[Middleware]:
    middleware: list[Middleware] = [NeedsShell(), FinishCheck(settings)] if settings.until else [FinishCheck(settings)]
    return [*middleware, NoteCheck()] if settings.check else middleware
