"""With the program's own SDK."""

import asyncio
import json

import pytest
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from harness_core import CompactionStrategy, Completion, Message, ModelError, Text, TextDelta, Usage, hookimpl
from harness_core.testing import call


@pytest.fixture
def spans(monkeypatch):
    """A global provider can be set only once, so this stands in for setting it."""
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return lambda name="": [span for span in exporter.get_finished_spans() if span.name.startswith(name)]


def lookup(word: str) -> str:
    """Look a word up."""
    with trace.get_tracer("program").start_as_current_span("the tool's own"):
        if word == "bad":
            raise ValueError("PRIVATE failure")
        return f"about {word}"


def is_under(span, parent):
    return span.parent.span_id == parent.context.span_id


async def test_spans_nest_in_the_programs_and_each_iteration_has_one(make_harness, spans):
    replies = call("lookup", word="a"), "Not yet.", "DONE"
    async with make_harness(
        *replies, tools=[lookup], only=["otel", "loop"], settings={"loop": {"marker": "DONE"}}
    ) as h:
        with trace.get_tracer("program").start_as_current_span("request"):
            await h.run("Go.")
    first, second = spans("iteration")
    assert is_under(*spans("invoke_agent"), *spans("request"))
    assert is_under(*spans("the tool's own"), *spans("execute_tool"))
    assert [is_under(chat, first) for chat in spans("chat")] == [True, True, False]
    assert (first.attributes["harness.again.source"], second.attributes["harness.iteration"]) == ("loop", 2)


@pytest.mark.parametrize("frees", [True, False])
async def test_a_compaction_has_a_span_with_its_summary_inside(make_harness, spans, frees):
    class Summarise(CompactionStrategy):
        async def compact(self, run, messages, target):
            summary = await run.complete("Sum up.", purpose="summary")
            return [Message.user(summary.text)] if frees else None

        @hookimpl
        def harness_compaction_strategies(self):
            return [self]

    async with make_harness("Short.", "Done.", only=["otel"], plugins=[Summarise()], context_window=4000) as harness:
        assert (await harness.run("word " * 2300)).stop == "done"
    [compaction], (summary, step) = spans("compaction"), spans("chat")
    assert is_under(summary, compaction) and is_under(step, *spans("iteration"))
    assert compaction.end_time <= step.start_time
    assert ("harness.compaction.tokens_after" in compaction.attributes) == frees


async def test_failures_and_stalls_are_marked_without_their_text(make_harness, spans):
    replies = [call("lookup", word="bad")] * 3 + [ModelError("PRIVATE prompt quoted", "invalid")]
    async with make_harness(*replies, tools=[lookup], only=["otel", "stall"]) as harness:
        await harness.run("Go.")
    failed = [spans(name)[-1] for name in ("execute_tool", "chat", "invoke_agent")]
    assert [span.attributes["error.type"] for span in failed] == ["tool_error", "invalid", "error"]
    assert not any(span.status.is_ok or "PRIVATE" in span.to_json() for span in failed)
    assert [event.name for event in failed[1].events] == ["harness.stall.corrected"]


@pytest.mark.parametrize(("value", "captured"), [("SPAN_ONLY", True), ("true", False), ("EVENT_ONLY", False)])
async def test_content_is_opt_in_and_secrets_stay_masked(make_harness, spans, monkeypatch, value, captured):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", value)
    monkeypatch.setenv("SOME_TOKEN", secret := "tok-1234567890")
    async with make_harness(call("lookup", word="a"), f"It is {secret}", tools=[lookup], only=["otel"]) as harness:
        await harness.run("My question.")
    assert secret not in (everything := "".join(span.to_json() for span in spans()))
    assert ("My question." in everything) == captured
    if captured:
        messages = json.loads(spans("chat")[1].attributes["gen_ai.input.messages"])
        assert [message["parts"][0]["type"] for message in messages] == ["text", "tool_call", "tool_call_response"]
        assert spans("execute_tool")[0].attributes["gen_ai.tool.call.result"] == "about a"


async def test_cost_is_on_spans_and_in_metrics(make_harness, spans, monkeypatch):
    reader = InMemoryMetricReader()
    provider = MeterProvider([reader], shutdown_on_exit=False)
    monkeypatch.setattr(metrics, "get_meter_provider", lambda: provider)
    reply = Completion([Text("Done.")], usage=Usage(1_000_000, 500_000))
    prices = {"budget": {"prices": {"scripted": {"input": 1, "output": 4}}}}
    async with make_harness(reply, only=["otel", "budget"], settings=prices) as harness:
        await harness.run("Go.")
    assert [span.attributes["harness.usage.cost"] for span in spans("chat") + spans("invoke_agent")] == [3, 3]
    recorded = {
        metric.name: metric for metric in reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    }
    assert recorded["harness.usage.cost"].data.data_points[0].value == 3


async def test_a_stream_closed_from_another_task_ends_its_spans_cleanly(make_harness, spans, caplog):
    async def hang() -> None:
        """Never return."""
        await asyncio.Event().wait()

    async with make_harness(["Working.", call("hang")], tools=[hang], only=["otel"], grace_seconds=0) as harness:
        stream = harness.stream("Go.")
        while (event := await anext(stream)).kind != "call_started":
            assert not (isinstance(event, TextDelta) and trace.get_current_span().is_recording())
        await asyncio.create_task(stream.aclose())
    assert spans("invoke_agent")[0].attributes["harness.stop"] == "cancelled"
    assert spans("iteration") and not caplog.records
