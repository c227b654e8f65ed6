"""What an application calls to run an agent, whether that runs in this process or on workers."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any, Protocol, TypedDict, Unpack

from harness_core.contracts.models import Model
from harness_core.contracts.store import SessionSummary
from harness_core.data.approval import Pending
from harness_core.data.events import Event, OutputT, Result
from harness_core.data.messages import Usage
from harness_core.engine.decisions import Approvals, Denials
from harness_core.engine.history import HistoryInput
from harness_core.engine.prompts import PromptInput
from harness_core.log.log import Log


class RunArguments(TypedDict, total=False):
    """The keywords of `Harness.run`, `stream` and `start`, beside `output`."""

    session: str | None
    """The session to start or continue. By default, a new one."""
    model: str | Model | None
    """For this run, in place of the harness's own."""
    expect: int | None
    """Start only if the log has this many entries, as when you last read it."""
    deps: object
    """Any object, for tools and plugins to find in `run.deps`. It is never logged or sent."""
    instructions: str
    """For this run and its resumes, after the harness's own."""
    history: HistoryInput | None
    """What was said before a new session."""
    tags: Mapping[str, str] | None
    """Labels to list and sum sessions by. A session keeps them, and a run that gives one another value is refused."""


class Decisions(TypedDict, total=False):
    """The keywords of `Harness.decide`. Each names calls by their `Pending.id`."""

    approve: Approvals
    """Ids, or a `Decision` for each."""
    deny: Denials
    """Ids, or a reason for each."""
    answers: Mapping[str, str] | None
    """The answer to each question."""


class ResumeArguments(Decisions, total=False):
    """The keywords of `Harness.resume`, `stream_resume` and `start_resume`, beside `output`."""

    model: str | Model | None
    """By default, the one that the run was given."""
    expect: int | None
    deps: object
    """Must be given again if the run had any, unless the harness has `make_deps`."""
    tags: Mapping[str, str] | None
    """As for `run`, so it is refused if the session has another value."""


class Runner(Protocol[OutputT]):
    """The type of both `Harness` and Temporal's `Client`. `Harness` documents each method."""

    async def __aenter__(self) -> "Runner[OutputT]": ...
    async def __aexit__(self, *_: object) -> None: ...
    async def run(self, prompt: PromptInput, **arguments: Unpack[RunArguments]) -> Result[OutputT]: ...
    async def resume(self, session: str, **arguments: Unpack[ResumeArguments]) -> Result[OutputT]: ...
    def stream(self, prompt: PromptInput, **arguments: Unpack[RunArguments]) -> AsyncGenerator[Event, None]: ...
    def stream_resume(self, session: str, **arguments: Unpack[ResumeArguments]) -> AsyncGenerator[Event, None]: ...
    async def start(self, prompt: PromptInput, **arguments: Unpack[RunArguments]) -> str: ...
    async def start_resume(self, session: str, **arguments: Unpack[ResumeArguments]) -> None: ...
    def follow(self, session: str, after: int | None = 0) -> AsyncGenerator[Event, None]: ...
    async def steer(self, session: str, prompt: PromptInput) -> None: ...
    async def cancel(self, session: str) -> None: ...
    async def decide(self, session: str, **decided: Unpack[Decisions]) -> None: ...
    async def pending(
        self, session: str | Log | None = None, *, tags: Mapping[str, str] | None = None
    ) -> list[Pending]: ...
    async def log(self, session: str, known: Log | None = None) -> Log: ...
    async def sessions(
        self, *, tags: Mapping[str, str] | None = None, limit: int | None = None
    ) -> list[SessionSummary]: ...
    async def usage(self, by: str, *, tags: Mapping[str, str] | None = None, since: float = 0) -> dict[str, Usage]: ...


async def result_of(events: AsyncGenerator[Event, None]) -> Result[Any]:
    """Read a run's events to the end, and return its result."""
    async with aclosing(events):
        async for last in events:  # noqa: B007
            pass
    result: Result[Any] = last.result  # type: ignore[attr-defined]
    return result
