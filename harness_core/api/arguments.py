"""The keywords that start or resume a run, checked and turned into what the engine starts from."""

from collections.abc import Mapping
from typing import Any, TypedDict

from harness_core.contracts.models import Model
from harness_core.data.errors import suggest
from harness_core.engine.decisions import Approvals, Denials, collect_decisions
from harness_core.engine.history import HistoryInput, history_messages
from harness_core.engine.lifecycle import Start
from harness_core.engine.options import checked_tags
from harness_core.engine.prompts import PromptInput, prompt_parts
from harness_core.engine.services import Given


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


def prompting(prompt: PromptInput, output: Any, arguments: RunArguments) -> Start:
    """The start of a run with a new prompt."""
    given = _given(output, arguments, RunArguments)
    return Start(prompt_parts(prompt), {}, arguments.get("expect"), given, history_messages(arguments.get("history")))


def resuming(output: Any, arguments: ResumeArguments) -> Start:
    """The start of a run that carries a session on."""
    decided = collect_decisions(arguments.get("approve", ()), arguments.get("deny", ()), arguments.get("answers"))
    return Start(None, decided, arguments.get("expect"), _given(output, arguments, ResumeArguments))


def _given(output: Any, arguments: Mapping[str, Any], known: type) -> Given:
    for unknown in sorted(arguments.keys() - known.__annotations__):
        raise TypeError(f"There is no argument {unknown!r}.{suggest(unknown, known.__annotations__)}")
    get = arguments.get
    return Given(get("model"), output, get("deps"), get("instructions") or "", checked_tags(get("tags")))
