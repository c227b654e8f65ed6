"""The spans of one run.

A span is made current only around an `await` in the run's own task, never across a `yield`, so it does not
matter which task reads or closes the event stream. Tasks inherit it, which nests a child under its call.
"""

import json
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, StatusCode

from harness_core import (
    Again,
    Call,
    Compacted,
    CompactionStarted,
    Completion,
    Event,
    ModelError,
    ModelRequest,
    Pause,
    Run,
    Stopped,
    Text,
    ToolResult,
    UsageReported,
    explain,
)
from harness_plugin_otel import attributes, content
from harness_plugin_otel.instruments import Attributes
from harness_plugin_otel.providers import Providers

NOT_FAILURES = ("done", "needs_approval", "cancelled")


@dataclass
class Operation:
    """A model call or a tool call that is being timed."""

    span: Span
    labels: Attributes
    """The attributes with few values, which its metrics have too."""


class RunSpans:
    """The spans and metrics of one run."""

    def __init__(self, run: Run, providers: Providers, with_content: bool | None) -> None:
        self._run, self._tracer, self._instruments = run, providers.tracer, providers.instruments
        self._with_content = content.is_asked_for() if with_content is None else with_content
        self._agent: Span | None = None
        self._iteration: Span | None = None
        self._compaction: Span | None = None
        self._iterations = 0
        self._models: dict[str, Attributes] = {}

    async def agent(self, call_next: Callable[[], Awaitable[Stopped]]) -> Stopped:
        """Trace a whole run as an `invoke_agent` span, with its totals and how it stopped."""
        run = self._run
        labels = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": run.agent.name}
        details = {"gen_ai.request.model": run.model.name, "harness.session.root": run.root.session}
        with self._operation(run.agent.name, labels, details) as operation:
            self._agent = operation.span
            self._next_iteration()
            try:
                stopped = await call_next()
            finally:
                self._end_iteration()
                operation.span.set_attributes(attributes.of_totals(run.usage))
            operation.span.set_attribute("harness.stop", stopped.reason)
            if stopped.reason not in NOT_FAILURES:
                self._fail(operation, stopped.reason, stopped.detail)
            return stopped

    async def chat(
        self, request: ModelRequest, call_next: Callable[[ModelRequest], Awaitable[Completion]]
    ) -> Completion:
        """Trace a model call, with all its retries, as one `chat` span."""
        if request.purpose == "step":
            self._end_compaction()  # One that freed nothing has no event at its end.
        labels = self._models[request.model.name] = attributes.of_model(request.model)
        details = attributes.of_request(request)
        with self._operation(request.model.name, labels, details, SpanKind.CLIENT) as operation:
            self._capture(operation.span, lambda: content.of_request(request))
            completion = await call_next(request)
            if completion.model not in self._models:  # A fallback answered.
                self._models[completion.model] = attributes.of_chat(completion.model, completion.vendor)
            operation.span.set_attributes(attributes.of_completion(completion))
            self._capture(operation.span, lambda: content.of_completion(completion))
            return completion

    async def tool(self, call: Call, call_next: Callable[[], Awaitable[ToolResult | Pause]]) -> ToolResult | Pause:
        """Trace an approved call as an `execute_tool` span."""
        labels = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": call.tool.name}
        details = {
            "gen_ai.tool.call.id": call.id,
            "gen_ai.tool.type": "function",
            "gen_ai.agent.name": self._run.agent.name,
            "harness.tool.effect": call.action.effect,
        }
        with self._operation(call.tool.name, labels, details) as operation:
            self._capture(operation.span, lambda: {"gen_ai.tool.call.arguments": call.arguments})
            result = await call_next()
            if isinstance(result, ToolResult):
                self._capture(operation.span, lambda: {"gen_ai.tool.call.result": self._text(result)})
                if result.is_error or result.unknown:
                    self._fail(operation, "outcome_unknown" if result.unknown else "tool_error")
            return result

    def observe(self, event: Event) -> None:
        """Turn an event into metrics, a span event, or the start or end of an iteration or a compaction."""
        if isinstance(event, UsageReported):  # Every attempt, a failed one too, and never a child's.
            labels = self._models.get(event.model) or attributes.of_chat(event.model, "unknown")
            self._instruments.spend(event.usage, labels)
        elif not self._iteration:
            return
        elif isinstance(event, Again):
            self._iteration.set_attribute("harness.again.source", event.source)
            self._next_iteration()
        elif isinstance(event, CompactionStarted):
            self._begin_compaction(event.tokens)
        elif isinstance(event, Compacted):
            span = self._compaction or self._begin_compaction(event.tokens_before)
            span.set_attribute("harness.compaction.tokens_after", event.tokens_after)
            span.set_attribute("harness.compaction.strategies", event.source)
            self._end_compaction()
        elif found := attributes.span_event(event):
            self._innermost().add_event(*found)

    def _innermost(self) -> Span:
        """Iterations and compactions begin and end with events, so they cannot be made current."""
        current = trace.get_current_span()
        return (self._compaction or self._iteration or current) if current is self._agent else current

    def _start(self, name: str, details: Attributes, parent: Span, kind: SpanKind = SpanKind.INTERNAL) -> Span:
        context = trace.set_span_in_context(parent)
        return self._tracer.start_span(name, context, kind, details | {"gen_ai.conversation.id": self._run.session})

    @contextmanager
    def _operation(
        self, target: str, labels: Attributes, details: Attributes, kind: SpanKind = SpanKind.INTERNAL
    ) -> Iterator[Operation]:
        name, started = labels["gen_ai.operation.name"], perf_counter()
        operation = Operation(self._start(f"{name} {target}", labels | details, self._innermost(), kind), labels)
        # An error's message may quote the prompt, so it is not recorded the usual way.
        with trace.use_span(operation.span, end_on_exit=True, record_exception=False, set_status_on_exception=False):
            try:
                yield operation
            except Exception as error:
                self._fail(
                    operation, error.kind if isinstance(error, ModelError) else type(error).__name__, explain(error)
                )
                raise
            finally:
                for histogram in self._instruments.durations[name]:
                    histogram.record(perf_counter() - started, operation.labels)

    def _fail(self, operation: Operation, kind: str, message: str = "") -> None:
        operation.labels = operation.labels | {"error.type": kind}
        operation.span.set_attribute("error.type", kind)
        shown = self._run.harness.redactor.text(message) if self._with_content else ""
        operation.span.set_status(StatusCode.ERROR, shown or kind)

    def _capture(self, span: Span, make: Callable[[], dict[str, Any]]) -> None:
        if self._with_content and span.is_recording():
            for key, value in self._run.harness.redactor.value(make()).items():
                span.set_attribute(key, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))

    def _text(self, result: ToolResult) -> str:
        harness = self._run.harness
        text = "\n".join(part.text for part in result.parts() if isinstance(part, Text))
        return harness.redactor.text(text)[: harness.config.core.max_result_chars]

    def _next_iteration(self) -> None:
        self._end_iteration()
        self._iterations += 1
        parent = self._agent or trace.get_current_span()
        self._iteration = self._start("iteration", {"harness.iteration": self._iterations}, parent)

    def _end_iteration(self) -> None:
        self._end_compaction()
        if self._iteration:
            self._iteration.end()
        self._iteration = None

    def _begin_compaction(self, tokens: int) -> Span:
        self._end_compaction()
        self._compaction = self._start("compaction", {"harness.compaction.tokens_before": tokens}, self._innermost())
        return self._compaction

    def _end_compaction(self) -> None:
        if self._compaction:
            self._compaction.end()
        self._compaction = None
