"""Why a turn ended, in the protocol's terms."""

from collections.abc import Awaitable, Callable

from acp import schema

from harness_core import (
    Completion,
    Log,
    Middleware,
    ModelError,
    ModelRequest,
    Order,
    Reply,
    Result,
    Run,
    hookimpl,
)


class Refusals(Middleware):
    """A plugin that notices when the model refuses, because the run's own stop is then only `error`."""

    name = "acp_refusals"
    order = Order.RETRY - 1  # A fallback model may yet answer.

    def __init__(self) -> None:
        self.refused = False
        """Whether the last step of the session itself was refused."""

    @hookimpl
    def harness_middleware(self) -> list[Middleware]:
        return [self]

    async def model(
        self, run: Run, request: ModelRequest, call_next: Callable[[ModelRequest], Awaitable[Completion]]
    ) -> Completion:
        if run.parent or request.purpose != "step":
            return await call_next(request)
        try:
            completion = await call_next(request)
        except ModelError as error:
            self.refused = error.kind == "refused"
            raise
        self.refused = completion.finish == "refused"
        return completion


def stop_reason(result: Result, log: Log, *, refused: bool) -> schema.StopReason | None:
    """How a turn ended, or None for an error. The protocol has no word for most limits, or for a request that waits."""
    match result.stop:
        case "done":
            return "end_turn"
        case "cancelled":
            return "cancelled"
        case "blocked":
            return "refusal"
        case "error":
            return "refusal" if refused else None
        case "unfinished" if (reply := log.last(Reply)) and reply.finish == "length":
            return "max_tokens"
    return "max_turn_requests"
