"""How far an order has come, read from the log. An activity starts from nothing each time that it is attempted."""

from dataclasses import dataclass

from harness_core import CallFinished, Log, Prompt, Reply, Stopped
from harness_plugin_temporal.entries import Attempted, Refused, Requested, Withdrawn
from harness_plugin_temporal.workflow import Order

DRAINING = "draining"
"""Why a run stops when it is to go on at another worker."""


@dataclass
class Progress:
    """What the log says of an order."""

    ended: int = 0
    """The entry that the order ended with, if it has."""
    prompt: Requested | None = None
    """The prompt, if it has yet to be given."""
    fruitless: int = 0
    """The attempts since the run last got anywhere."""


def progress_of(order: Order, activity: str, log: Log) -> Progress:
    """Read how far an order has come, in the entries that follow it."""
    request = log.all[order.after - 1] if order.prompt else None
    prompt = request if isinstance(request, Requested) else None
    attempted, overtaken, fruitless = False, 0, 0
    for entry in log.all[order.after :]:
        match entry:
            case Withdrawn():
                return Progress(ended=entry.id)
            case Attempted() if entry.activity == activity:
                attempted, fruitless = True, fruitless + 1
            case Prompt(steering=False) if attempted:
                prompt = None
            case Reply() | CallFinished():
                fruitless = 0
            case Stopped(reason=reason) if reason == DRAINING:
                fruitless = 0
            case Stopped() | Refused():
                if attempted or (prompt and prompt.refusal):
                    return Progress(ended=entry.id)
                overtaken = 0 if _left_a_call_waiting(entry, log) else entry.id
    # A resume that another run has since carried out must not grant more steps, or undo a cancel.
    return Progress(0 if order.prompt else overtaken, prompt, fruitless)


def _left_a_call_waiting(end: Stopped | Refused, log: Log) -> bool:
    """Whether a decision may have come too late for this run. With `keep_pending`, such a run can end `done`."""
    return isinstance(end, Stopped) and (end.reason == "needs_approval" or (end.reason == "done" and bool(log.pending)))
