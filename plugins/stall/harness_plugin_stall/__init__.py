"""Notices a model that goes round in circles, corrects it, and stops the run if it goes on."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from pydantic import Field

from harness_core import (
    Completion,
    Event,
    Middleware,
    ModelError,
    ModelRequest,
    Order,
    PluginSettings,
    Run,
    Stop,
    hookimpl,
)
from harness_plugin_stall.watch import Watch

USUAL_TEMPERATURE, HEAT, HOTTEST = 0.8, 0.4, 1.3
"""The temperature that is assumed if none is set, what a stall adds to it, and the most that it is raised to."""


class Settings(PluginSettings):
    """The table `stall` of the settings."""

    repeats: int = Field(3, ge=2, description="Rounds of the same calls and results before the model is corrected.")
    failures: int = Field(5, ge=2, description="Steps that meet the same failure before the model is corrected.")


@dataclass
class Corrected(Event):
    """The model was told that it is repeating itself."""

    kind = "stall.corrected"
    what: str

    def summary(self) -> str:
        return f"The model seems stuck, and was told to change course: {self.what}."


class StallDetector(Middleware):
    """Corrects a model that repeats itself, and stops one that goes on."""

    order = Order.STALL

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def model(
        self, run: Run, request: ModelRequest, call_next: Callable[[ModelRequest], Awaitable[Completion]]
    ) -> Completion:
        if request.purpose != "step":
            return await call_next(request)
        if self not in run.state:
            run.state[self] = Watch(run.log.branch.entries, self._settings.repeats, self._settings.failures)
        watch: Watch = run.state[self]
        if not (stall := watch.catch_up()):
            return await call_next(request)
        if stall.hopeless and watch.corrected:
            raise Stop("stalled", f"The model made no progress after a correction: {stall.what}.")
        if not watch.corrected:
            watch.corrected = True
            run.emit(Corrected(stall.what))
            run.notice(
                f"You are not making progress: {stall.what}. Do not do that again. Work out why, and try something "
                "different; or say what blocks you. If this goes on, the run will be stopped.",
                "stall",
            )
        before = USUAL_TEMPERATURE if request.temperature is None else request.temperature
        try:
            return await call_next(replace(request, temperature=max(before, min(round(before + HEAT, 2), HOTTEST))))
        except ModelError as error:
            if error.kind != "invalid" or "temperature" not in str(error).lower():
                raise
        return await call_next(request)


@hookimpl
def harness_middleware(settings: Settings) -> list[Middleware]:
    return [StallDetector(settings)]
