"""A `check` function lives in one program. A turn that began with it must not end as done in another."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from harness_core import Again, Entry, LoopEvaluator, Middleware, Run, Stop, Stopped


@dataclass
class CheckRequired(Entry):
    """The answer to the prompt with the id `turn` has to pass the program's `loop.check`."""

    kind = "loop.check_required"
    turn: int


def _awaits_check(run: Run) -> bool:
    required = run.last(CheckRequired)
    return bool(required and required.turn == run.log.branch.turn)


class NoteCheck(Middleware):
    """Logs that this turn needs the check. It is in use where the function is set."""

    async def run(self, run: Run, call_next: Callable[[], Awaitable[Stopped]]) -> Stopped:
        if not run.parent and not _awaits_check(run):
            run.append(CheckRequired(run.log.branch.turn))
        return await call_next()


class MissingCheck(LoopEvaluator):
    """Keeps a turn that needs the check from ending as done. It is in use where the function is not set."""

    async def evaluate(self, run: Run, answer: str) -> Again | None:
        if _awaits_check(run) and not any(
            stop.reason == "done" and stop.id > run.log.branch.turn for stop in run.entries(Stopped)
        ):
            raise Stop(
                "unfinished",
                "The answer has to pass a loop.check function that this process lacks. "
                "Resume from the program that has it, or send a new prompt to go on without it.",
            )
        return None
