"""What an application calls to run an agent, whether that runs in this process or on workers."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any, Protocol, Unpack

from harness_core.api.arguments import Decisions, ResumeArguments, RunArguments
from harness_core.contracts.store import SessionSummary
from harness_core.data.approval import Pending
from harness_core.data.events import Event, OutputT, Result
from harness_core.data.messages import Usage
from harness_core.engine.prompts import PromptInput
from harness_core.log.log import Log


class Runner(Protocol[OutputT]):
    """The type of both `Harness` and Temporal's `Client`. `Harness` says more of each method."""

    async def __aenter__(self) -> "Runner[OutputT]": ...
    async def __aexit__(self, *_: object) -> None: ...
    async def run(self, prompt: PromptInput, **arguments: Unpack[RunArguments]) -> Result[OutputT]:
        """Run a prompt, and wait for the result."""

    async def resume(self, session: str, **arguments: Unpack[ResumeArguments]) -> Result[OutputT]:
        """Carry a session on, with any decisions, and wait for the result."""

    def stream(self, prompt: PromptInput, **arguments: Unpack[RunArguments]) -> AsyncGenerator[Event, None]:
        """Run a prompt and yield its events. Closing the stream cancels the run."""

    def stream_resume(self, session: str, **arguments: Unpack[ResumeArguments]) -> AsyncGenerator[Event, None]:
        """Like `resume`, as events."""

    async def start(self, prompt: PromptInput, **arguments: Unpack[RunArguments]) -> str:
        """Start a run that outlives the caller. Returns the session's id."""

    async def start_resume(self, session: str, **arguments: Unpack[ResumeArguments]) -> None:
        """Like `resume`, without waiting."""

    def follow(self, session: str, after: int | None = 0) -> AsyncGenerator[Event, None]:
        """A session's events after an entry, to the end of its latest run. Closing this cancels nothing."""

    async def steer(self, session: str, prompt: PromptInput) -> None:
        """Send a message that lands before the session's next model call."""

    async def cancel(self, session: str) -> None:
        """Stop the session's run, wherever it is."""

    async def decide(self, session: str, **decided: Unpack[Decisions]) -> None:
        """Record decisions, and run nothing."""

    async def pending(
        self, session: str | Log | None = None, *, tags: Mapping[str, str] | None = None
    ) -> list[Pending]:
        """What waits for the user in a session, or in all sessions that have the tags."""

    async def log(self, session: str, known: Log | None = None) -> Log:
        """A session as it stands. A `known` log is brought up to date."""

    async def sessions(
        self, *, tags: Mapping[str, str] | None = None, limit: int | None = None
    ) -> list[SessionSummary]:
        """The sessions that have all these tags, the last updated first."""

    async def usage(self, by: str, *, tags: Mapping[str, str] | None = None, since: float = 0) -> dict[str, Usage]:
        """Tokens and cost for each value of the tag `by`."""


async def result_of(events: AsyncGenerator[Event, None]) -> Result[Any]:
    """Read a run's events to the end, and return its result."""
    async with aclosing(events):
        async for last in events:  # noqa: B007
            pass
    result: Result[Any] = last.result  # type: ignore[attr-defined]
    return result
