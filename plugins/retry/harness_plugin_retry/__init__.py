"""Retries failed model calls, and falls back to other models."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from time import monotonic
from typing import Annotated
from weakref import WeakKeyDictionary, WeakSet

from pydantic import Field

from harness_core import (
    Completion,
    Entry,
    Flag,
    Middleware,
    Model,
    ModelError,
    ModelRequest,
    Order,
    PluginSettings,
    Run,
    hookimpl,
)
from harness_plugin_retry.repairs import repaired, without_refused_tools

Send = Callable[[ModelRequest], Awaitable[Completion]]

FEW_ATTEMPTS = 4
"""The limit on attempts where waiting is unlikely to help, or a fallback model could answer."""
ABOUT_THE_REQUEST = ("invalid", "refused", "overflow", "too_large")
"""Failures that no fallback is tried for. In particular, a refused request is never handed to another model."""
REST_SECONDS = 300
"""How long a model that was given up on is passed over, unless its server named a time."""


class Settings(PluginSettings):
    """The `retry` table."""

    attempts: int = Field(10, ge=1, description="Tries of one request, the first included.")
    first_delay: float = Field(0.5, ge=0, description="Seconds before the first retry. Each later one doubles it.")
    max_delay: float = Field(30, ge=0, description="The longest of those delays.")
    max_wait: float = Field(120, ge=0, description="The longest Retry-After that is waited for.")
    fallback: Annotated[list[str], Flag("--fallback", "MODEL")] = Field(
        [], description="Models to turn to, in order, when the one before has failed."
    )


@dataclass
class Retrying(Entry):
    """A request has failed, and will be sent again after `delay` seconds."""

    kind = "retry.waiting"
    model: str
    attempt: int
    """The number of the try that failed."""
    delay: float
    failure: str
    error: str

    def summary(self) -> str:
        return f"Trying again in {self.delay:.1f} s (attempt {self.attempt} failed). {self.error}"


@dataclass
class FellBack(Entry):
    """A model has been given up on, and the next is tried."""

    kind = "retry.fallback"
    model: str
    fallback: str
    error: str

    def summary(self) -> str:
        return f"Turning to {self.fallback}. {self.error}"


class Retry(Middleware):
    """Waits, repairs or falls back, by the kind of failure."""

    order = Order.RETRY

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # Weak, because a service connects a model for each tenant's key.
        self._reached: WeakSet[Model] = WeakSet()
        self._resting_until: WeakKeyDictionary[Model, float] = WeakKeyDictionary()

    async def model(self, run: Run, request: ModelRequest, call_next: Send) -> Completion:
        if not self._settings.fallback:
            return await self._persist(run, request, call_next, self._settings.attempts)
        # All are connected at once, so that a missing key shows now and not in the middle of an outage.
        others = [await run.connect(name) for name in self._settings.fallback]
        chain = list(dict.fromkeys([request.model, *others]))
        chain = [model for model in chain if self._resting_until.get(model, 0) <= monotonic()] or chain
        while True:
            model = chain.pop(0)
            attempts = min(self._settings.attempts, FEW_ATTEMPTS) if chain else self._settings.attempts
            # Extra fields are written for one vendor, and another may reject them.
            extra = request.extra_body if model.vendor == request.model.vendor else {}
            try:
                return await self._persist(run, replace(request, model=model, extra_body=extra), call_next, attempts)
            except ModelError as error:
                if model is not request.model:
                    error.window = None  # The kernel would take it for the window of the run's own model.
                if error.kind in ABOUT_THE_REQUEST:
                    raise
                self._resting_until[model] = monotonic() + max(error.retry_after or 0, REST_SECONDS)
                if not chain:
                    raise
                run.append(FellBack(model.name, chain[0].name, str(error)))

    async def _persist(self, run: Run, request: ModelRequest, send: Send, attempts: int) -> Completion:
        failures: list[str] = []
        request = without_refused_tools(run, request)
        while True:
            try:
                completion = await send(request)
            except ModelError as error:
                if not error.transient:
                    if not (mended := repaired(run, request, error)):
                        raise
                    request = mended
                    continue
                failures.append(error.kind)
                delay = self._delay(request.model, error, failures, attempts)
                run.append(Retrying(request.model.name, len(failures), delay, error.kind, str(error)))
            else:
                self._reached.add(request.model)
                return completion
            await asyncio.sleep(delay)

    def _delay(self, model: Model, error: ModelError, failures: list[str], attempts: int) -> float:
        """The seconds until the next try. Raises if there is to be none."""
        settings, asked = self._settings, error.retry_after or 0
        # A server that has never answered probably has the wrong URL, and each empty reply is paid for.
        futile = error.kind == "empty" or (error.kind == "connection" and model not in self._reached)
        if asked > settings.max_wait:
            why = f"The server asks for a wait of {asked:,.0f} s. Resume the session after that."
        elif len(failures) >= attempts or (futile and failures.count(error.kind) >= FEW_ATTEMPTS):
            why = f"Gave up after {len(failures)} attempts." if len(failures) > 1 else ""
        else:
            backoff = min(settings.first_delay * (1 << min(len(failures) - 1, 30)), settings.max_delay)
            # Jitter keeps sessions that failed together from coming back together.
            return max(backoff * random.uniform(0.5, 1), asked * random.uniform(1, 1.1))
        error.args = (f"{str(error).rstrip('.')}. {why}".strip(),)
        raise error


@hookimpl
def harness_middleware(settings: Settings) -> list[Middleware]:
    return [Retry(settings)]
