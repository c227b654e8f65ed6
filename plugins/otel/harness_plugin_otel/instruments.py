"""The metrics. The conventions renamed the model's, and both names are in wide use, so both are recorded."""

from typing import Any

from opentelemetry.metrics import Histogram, Meter

from harness_core import Usage

Attributes = dict[str, Any]

SECONDS = [0.01 * 2**power for power in range(18)]
TOKENS = [4**power for power in range(14)]
TOKEN_KINDS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read.input_tokens": "cache_read_tokens",
    "cache_write.input_tokens": "cache_write_tokens",
    "reasoning.output_tokens": "reasoning_tokens",
}
"""The conventions' names for the fields of `Usage`."""


class Instruments:
    """The metrics that the plugin records."""

    def __init__(self, meter: Meter) -> None:
        def duration(name: str) -> Histogram:
            return meter.create_histogram(f"gen_ai.{name}.duration", "s", explicit_bucket_boundaries_advisory=SECONDS)

        self.durations = {
            "chat": [duration("client.inference"), duration("client.operation")],
            "execute_tool": [duration("execute_tool")],
            "invoke_agent": [duration("invoke_agent")],
        }
        self._tokens = meter.create_histogram(
            "gen_ai.client.token.usage", "{token}", explicit_bucket_boundaries_advisory=TOKENS
        )
        self._counters = {
            field: meter.create_counter(f"gen_ai.client.inference.usage.{kind}", "{token}")
            for kind, field in TOKEN_KINDS.items()
        }
        self._cost = meter.create_counter("harness.usage.cost", "{USD}")

    def spend(self, usage: Usage, attributes: Attributes) -> None:
        """Record the tokens and the cost of one request."""
        self._tokens.record(usage.input_tokens, attributes | {"gen_ai.token.type": "input"})
        self._tokens.record(usage.output_tokens, attributes | {"gen_ai.token.type": "output"})
        for field, counter in self._counters.items():
            if count := getattr(usage, field):
                counter.add(count, attributes)
        if usage.cost is not None:
            self._cost.add(usage.cost, attributes)
