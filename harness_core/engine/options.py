"""What one run was given, such as a model or `deps`, and how its resume gets the same."""

import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any, NoReturn

from harness_core.contracts.models import Model
from harness_core.contracts.threads import awaited
from harness_core.data.entries import Configured, RunOptions, Tagged
from harness_core.data.errors import NeedsProgram, UsageError
from harness_core.engine.models import RunKey
from harness_core.engine.services import Given, Services
from harness_core.engine.setup import log_if_changed
from harness_core.engine.state import RunState
from harness_core.log.log import Log

REMEMBERED_SESSIONS = 1000
MAX_TAG_LENGTH = 200


def recall_options(run: RunState, given: Given) -> Given:
    """What a resume is given, filled in with what the run was. It never falls back on the harness's own."""
    output, logged = given.output, run.log.last(RunOptions) or RunOptions()
    for lacking in sorted(set(logged.needs) - set(_needs(run, given))):
        _missing(run, lacking)
    if output is None and logged.output:
        output = find_output(run.services, run.log, run.agent.output) or _missing(run, "output")
    return replace(given, model=given.model or recall_model(run), output=output, instructions=logged.instructions)


def _needs(run: RunState, given: Given) -> list[str]:
    services = run.services
    has = {
        "deps": given.deps is not None or services.make_deps,
        "instructions": callable(run.own_agent.instructions),
        "api_key": services.key_for,
    }
    return [name for name, present in has.items() if present]


def log_tags(run: RunState, tags: Mapping[str, str]) -> None:
    """Log the tags that are new. To give one another value is an error, so a session cannot change hands."""
    known = run.log.tags
    for key, value in tags.items():
        if known.get(key, value) != run.redactor.text(value):
            raise UsageError(
                f"Session {run.session!r} has another value for the tag {key!r}, or that value is a secret."
            )
    for key in sorted(tags.keys() - known.keys()):
        run.append(Tagged(key, tags[key]))


def checked_tags(tags: Mapping[str, str] | None) -> dict[str, str]:
    """The tags, or a `UsageError`."""
    for text in (text for tag in (tags or {}).items() for text in tag):
        if not isinstance(text, str) or not 0 < len(text) <= MAX_TAG_LENGTH or not text.isprintable():
            raise UsageError(f"A tag's key and value are 1 to {MAX_TAG_LENGTH} printable characters, not {text!r}.")
    return dict(tags or {})


async def take_up(run: RunState, given: Given) -> None:
    """Make what the run was given its own, get its `deps` and key from the program, and connect its model."""
    services, agent = run.services, run.own_agent
    agent.model = given.model or agent.model
    agent.output = agent.output if given.output is None else given.output
    run.own_instructions = given.instructions
    if not run.parent:
        makes_deps = services.make_deps if given.deps is None else None
        run.deps = await awaited(makes_deps(run.public)) if makes_deps else given.deps
        run.key = run.key or await _own_key(run)
    run.model = run.own_model = await services.models.connect(agent.model, run.key)


async def _own_key(run: RunState) -> RunKey | None:
    """The key that the program's `api_key` function gives for this run. `release_session` lets it go."""
    key_for, model = run.services.key_for, run.own_agent.model or run.core.model
    if not key_for or not isinstance(model, str) or (secret := await awaited(key_for(run.public))) is None:
        return None
    if not secret.strip():  # The adapter would fall back on the environment's key, and bill its owner.
        raise UsageError(f"The `api_key` function gave an empty key for session {run.session!r}.")
    run.services.models.hold(key := RunKey(model, secret.strip()))
    return key


def recall_model(run: RunState) -> str | Model | None:
    """The model that the session's last run was given; None if it used the harness's own."""
    services, logged, setup = run.services, run.log.last(RunOptions) or RunOptions(), run.log.last(Configured)
    if services.model_overrides_session or logged.model:
        return None if services.model_overrides_session else logged.model
    if logged.model_is_object or (services.config.restored and setup and not setup.model):
        return services.given_objects.get(run.session, Given()).model or _missing(run, "model")
    return None


def log_options(run: RunState, given: Given) -> None:
    """Log what the run was given. Objects cannot be logged, so the latest are kept in memory."""
    is_object = isinstance(given.model, Model)
    model = given.model if isinstance(given.model, str) else ""
    log_if_changed(
        run,
        RunOptions(model, is_object, _name_of(run.agent.output), run.mask(given.instructions), _needs(run, given)),
        RunOptions(),
    )
    objects = run.services.given_objects
    objects.pop(run.session, None)
    if is_object or given.output is not None:
        objects[run.session] = Given(given.model, given.output)  # Not `deps`, which may hold a request's connection.
        if len(objects) > REMEMBERED_SESSIONS:
            del objects[next(iter(objects))]


def find_output(services: Services, log: Log, default: Any) -> Any:
    """The last run's output type: the harness's own, one that it was given, or a class of an imported module."""
    if not (logged := log.last(RunOptions)):
        return default
    module, _, path = logged.output.partition(":")
    imported = reduce(lambda scope, part: getattr(scope, part, None), path.split("."), sys.modules.get(module))
    candidates = services.given_objects.get(log.session, Given()).output, default, imported
    return next((output for output in candidates if _name_of(output) == logged.output), None)


def _name_of(output: Any) -> str:
    if isinstance(output, type):
        return f"{output.__module__}:{output.__qualname__}"
    return "" if output is None else re.sub(r" at 0x\w+", "", repr(output))


def _missing(run: RunState, argument: str) -> NoReturn:
    raise NeedsProgram(
        f"Session {run.session!r} was given an object as its {argument}, which this resume does not have, so nothing "
        f"was sent. Resume it from the program that started it, with `{argument}=`."
    )
