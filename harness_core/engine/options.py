"""What one run was given, a model or an output type, and how its resume gets the same."""

import re
import sys
from functools import reduce
from typing import Any, NoReturn

from harness_core.contracts.models import Model
from harness_core.data.entries import Configured, RunOptions
from harness_core.data.errors import NeedsProgram
from harness_core.engine.services import Given, Services
from harness_core.engine.setup import log_if_changed
from harness_core.engine.state import RunState
from harness_core.log.log import Log

REMEMBERED_SESSIONS = 1000


def recall_options(run: RunState, given: Given) -> Given:
    """What a resume is given, filled in with what the run was. It never falls back on the harness's own."""
    output = given.output
    if output is None and (logged := run.log.last(RunOptions)) and logged.output:
        output = find_output(run.services, run.log, run.agent.output) or _missing(run, "output")
    return Given(given.model or recall_model(run), output)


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
    log_if_changed(run, RunOptions(model, is_object, _name_of(run.agent.output)), RunOptions())
    objects = run.services.given_objects
    objects.pop(run.session, None)
    if is_object or given.output is not None:
        objects[run.session] = given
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
        f"Session {run.session!r} was given an object as its {argument}, which this process does not have, so nothing "
        f"was sent. Resume it from the program that started it, with `{argument}=`."
    )
