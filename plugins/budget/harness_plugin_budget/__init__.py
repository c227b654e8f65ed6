"""Limits on tokens, money and time. One budget covers a session, all its runs and all its children."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from time import monotonic
from typing import Annotated

from pydantic import Field

from harness_core import (
    Call,
    Completion,
    ContextProvider,
    Entry,
    Flag,
    Middleware,
    ModelRequest,
    Order,
    Pause,
    PluginSettings,
    Run,
    Stop,
    Stopped,
    ToolResult,
    Usage,
    UsageError,
    UsageReported,
    hookimpl,
)
from harness_plugin_budget.prices import Price, Prices

Send = Callable[[ModelRequest], Awaitable[Completion]]


class Settings(PluginSettings):
    """The table `budget` of the settings."""

    max_tokens: Annotated[int | None, Flag("--max-tokens", "N")] = Field(
        None, gt=0, description="Tokens that a session may use, input and output together."
    )
    max_cost: Annotated[float | None, Flag("--max-cost", "USD")] = Field(
        None, gt=0, allow_inf_nan=False, description="US dollars that a session may spend."
    )
    max_seconds: Annotated[float | None, Flag("--max-seconds", "N")] = Field(
        None, gt=0, allow_inf_nan=False, description="Seconds that a session may run, over all its runs."
    )
    warn_at: float = Field(0.8, gt=0, le=1, description="The share of a limit at which the model is told to wrap up.")
    prices: dict[str, Price] = Field({}, description="Prices by model name, in US dollars for a million tokens.")


@dataclass
class TimeSpent(Entry):
    """The session's running time so far. It is logged as the run goes, so that a kill loses little of it."""

    kind = "budget.time"
    seconds: float


def _spent(what: str, setting: str) -> str:
    return f"The limit of {what} is reached. Raise budget.{setting} and resume to go on."


class Ledger(Middleware):
    """Puts a price on each attempt, and starts none once the tokens or the money are spent."""

    order = Order.BUDGET

    def __init__(self, settings: Settings) -> None:
        self._settings, self._prices = settings, Prices(settings.prices)

    async def model(self, run: Run, request: ModelRequest, call_next: Send) -> Completion:
        limits, used, name = self._settings, run.root.log.usage, request.model.name
        # The kernel logs a call's attempts only after the last, so until then the failed ones are counted in `state`.
        key = Ledger, len(run.entries(UsageReported))  # The same for all attempts at one call.
        if failed := run.state.get(key):
            used += failed
        pricer = await self._prices.pricer(request.model)
        if limits.max_cost and not pricer:
            raise UsageError(
                f"budget.max_cost is set, but the price of {name!r} is not known. Give it in dollars for a million "
                f'tokens: budget.prices = {{"{name}" = {{input = 1.0, output = 4.0}}}}'
            )
        if limits.max_tokens and used.total_tokens >= limits.max_tokens:
            self._stop(run, _spent(f"{limits.max_tokens:,} tokens ({used.total_tokens:,} used)", "max_tokens"))
        if limits.max_cost and (used.cost or 0) >= limits.max_cost:
            self._stop(run, _spent(f"${limits.max_cost:g} (${used.cost:.4f} spent)", "max_cost"))
        try:
            completion = await call_next(request)
        except BaseException as error:
            if isinstance(usage := getattr(error, "usage", None), Usage):
                usage.cost = pricer(usage) if pricer else usage.cost
                run.state[key] = usage + (failed or Usage())
            raise
        if pricer and completion.usage:
            completion.usage.cost = pricer(completion.usage)
        return completion

    def _stop(self, run: Run, detail: str) -> None:
        for each in run.lineage:
            each.stop("budget", detail)
        raise Stop("budget", detail)


class Clock(Middleware):
    """Enforces the time limit."""

    order = Order.TIME_LIMIT  # Outside retry, so that it logs once a call.

    def __init__(self, limit: float) -> None:
        self._limit = limit

    @staticmethod
    def seconds(run: Run) -> float:
        """How long the root session has run, over all its runs. It is 0 without a time limit."""
        return monotonic() - start if (start := run.root.state.get(Clock)) is not None else 0

    async def run(self, run: Run, call_next: Callable[[], Awaitable[Stopped]]) -> Stopped:
        if run.parent:
            return await call_next()
        last = run.log.last(TimeSpent, every_branch=True)
        before, detail = last.seconds if last else 0, _spent(f"{self._limit:g} s", "max_seconds")
        if before >= self._limit:
            return Stopped("budget", detail)
        run.state[Clock] = monotonic() - before
        alarm = asyncio.get_running_loop().call_later(
            self._limit - before, lambda: run.stop("budget", detail, now=True)
        )
        try:
            return await call_next()
        finally:
            alarm.cancel()
            self._log(run)

    async def model(self, run: Run, request: ModelRequest, call_next: Send) -> Completion:
        completion = await call_next(request)
        self._log(run)
        return completion

    async def tool(
        self, run: Run, call: Call, call_next: Callable[[], Awaitable[ToolResult | Pause]]
    ) -> ToolResult | Pause:
        result = await call_next()
        self._log(run)
        return result

    def _log(self, run: Run) -> None:
        if Clock in run.root.state:
            run.root.append(TimeSpent(self.seconds(run)))


class LastCall(ContextProvider):
    """Warns the model while there is still room for it to report."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def notices(self, run: Run) -> str | None:
        limits, used, last = self._settings, run.root.log.usage, run.last(UsageReported)
        # Requests grow, so a few big ones can pass from under the mark to over the limit.
        tokens, cost = (last.usage.total_tokens, last.usage.cost or 0) if last else (0, 0)
        for unit, limit, spent, step in (
            ("tokens", limits.max_tokens, used.total_tokens, tokens),
            ("US dollars", limits.max_cost, used.cost or 0, cost),
            ("seconds", limits.max_seconds, Clock.seconds(run), 0),
        ):
            if limit and (spent >= limit * limits.warn_at or spent + 2 * step >= limit):
                return (
                    f"The budget of {limit:,.10g} {unit} is nearly spent, and the run will then be stopped. "
                    "Finish what matters most, and report what is done and what remains."
                )
        was_warned = "budget:" in run.log.branch.topics
        return "There is room in the budget again. Carry on with the task." if was_warned else None


@hookimpl
def harness_middleware(settings: Settings) -> list[Middleware]:
    return [Ledger(settings), *([Clock(settings.max_seconds)] if settings.max_seconds else [])]


@hookimpl
def harness_context_providers(settings: Settings) -> list[ContextProvider]:
    return [LastCall(settings)] if settings.max_tokens or settings.max_cost or settings.max_seconds else []
