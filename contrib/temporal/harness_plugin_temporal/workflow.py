"""All that Temporal knows of a run. Everything here enters its history, so it holds only names and numbers."""

from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

WORKFLOW, ACTIVITY, WAKE = "harness.run", "harness.drive", "wake"
UNKNOWN_SESSION = "UnknownSession"
FOREVER = timedelta(days=3650)


@dataclass
class Order:
    """A request to run a session. This is all that Temporal's history holds."""

    session: str
    after: int
    """The last entry in the log when the order was given."""
    prompt: bool
    """Whether that entry is a `Requested` to run. If not, the session is resumed."""
    model: str | None
    heartbeat_seconds: float


@workflow.defn(name=WORKFLOW, sandboxed=False)
class RunWorkflow:
    """One for each run, and at most one at a time for a session. It ends when the run stops, also for approval."""

    def __init__(self) -> None:
        self._woken = False

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        """A decision has been posted, perhaps just too late for the run to see it."""
        self._woken = True

    @workflow.run
    async def run(self, order: Order) -> int:
        """Returns the id of the entry that the run ended with."""
        while True:
            self._woken = False
            ended: int = await workflow.execute_activity(
                ACTIVITY,
                order,
                result_type=int,
                start_to_close_timeout=FOREVER,
                heartbeat_timeout=timedelta(seconds=order.heartbeat_seconds),
                retry_policy=RetryPolicy(maximum_interval=timedelta(seconds=10)),
            )
            if not self._woken:
                return ended
            order.prompt = False
