"""OpenTelemetry spans and metrics, by the GenAI conventions. With nothing to record them, nothing is imported."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Self

from pydantic import Field

from harness_core import (
    Alert,
    Call,
    Completion,
    Event,
    Middleware,
    ModelRequest,
    Order,
    Pause,
    PluginSettings,
    Run,
    Stopped,
    ToolResult,
    hookimpl,
    in_thread,
)
from harness_plugin_otel.detection import program_has_a_provider

if TYPE_CHECKING:
    from harness_plugin_otel.providers import Providers
    from harness_plugin_otel.spans import RunSpans

__all__ = ["Plugin", "Settings"]

SPANS = "otel.spans"
"""The key in `run.state`. Its value is None in a run that is not traced."""
ASKING_FOR_EXPORT = (
    *("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_METRICS_ENDPOINT"),
    *("OTEL_TRACES_EXPORTER", "OTEL_METRICS_EXPORTER"),
)


class Settings(PluginSettings):
    """The table `otel` of the settings."""

    content: bool | None = Field(
        None, description="Whether spans hold prompts, replies, arguments and results. Unset, OTEL_'s variable decides."
    )
    flush_seconds: float = Field(3, ge=0, description="How long the last export may hold up the exit.")


class Plugin(Middleware):
    """Traces and measures each run, with its model calls and tool calls."""

    name = "otel"
    order = Order.TRACING  # Outermost, so that a span covers retries, and children resume inside their parent's.

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._providers: asyncio.Future[Providers] | None = None

    @hookimpl
    def harness_middleware(self) -> list[Middleware]:
        return [self]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        providers, self._providers = self._providers, None
        if providers and not providers.cancelled():
            await (await providers).aclose(self._settings.flush_seconds)

    async def _spans(self, run: Run) -> "RunSpans | None":
        run.state[SPANS] = None
        if not self._providers:
            exporting = any(map(os.environ.get, ASKING_FOR_EXPORT))
            if not exporting and not program_has_a_provider():
                return None
            self._providers = in_thread(lambda: _set_up(exporting))
        providers = await asyncio.shield(self._providers)
        while providers.faults and not run.held:
            run.emit(Alert(providers.faults.pop(0)))
        from harness_plugin_otel.spans import RunSpans

        run.state[SPANS] = spans = RunSpans(run, providers, self._settings.content)
        return spans

    async def run(self, run: Run, call_next: Callable[[], Awaitable[Stopped]]) -> Stopped:
        spans = await self._spans(run)
        return await (spans.agent(call_next) if spans else call_next())

    async def model(
        self, run: Run, request: ModelRequest, call_next: Callable[[ModelRequest], Awaitable[Completion]]
    ) -> Completion:
        # A session that is only held, as for /compact, has not passed through `run`.
        spans: RunSpans | None = run.state[SPANS] if SPANS in run.state else await self._spans(run)
        return await (spans.chat(request, call_next) if spans else call_next(request))

    async def tool(
        self, run: Run, call: Call, call_next: Callable[[], Awaitable[ToolResult | Pause]]
    ) -> ToolResult | Pause:
        spans: RunSpans | None = run.state[SPANS] if SPANS in run.state else await self._spans(run)
        return await (spans.tool(call, call_next) if spans else call_next())

    def observe(self, run: Run, event: Event) -> None:
        if spans := run.state.get(SPANS):
            spans.observe(event)

    Settings = Settings


def _set_up(exporting: bool) -> "Providers":
    import harness_plugin_otel.spans  # noqa: F401  Imported in this thread, so that it blocks no run later.
    from harness_plugin_otel.providers import Providers

    return Providers(exporting=exporting)
