"""Where spans and metrics go: to the program's own providers, or else to those that the OTEL_ variables describe."""

import asyncio
import os
import sys
from collections.abc import Callable
from importlib.metadata import entry_points, version
from typing import Any

from opentelemetry import metrics, trace

from harness_core import UsageError, explain, in_thread
from harness_plugin_otel.detection import is_stand_in
from harness_plugin_otel.instruments import Instruments

SCOPE = "harness"
PROTOCOLS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


class Providers:
    """A harness's tracer and metrics. A provider made here is never made global, which is left to the program."""

    def __init__(self, *, exporting: bool) -> None:
        self.faults: list[str] = []
        self._own: list[Any] = []
        exporting = exporting and os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() != "true"
        tracers, meters = trace.get_tracer_provider(), metrics.get_meter_provider()
        if exporting and is_stand_in(tracers):
            tracers = self._make("traces", _tracer_provider) or tracers
        if exporting and is_stand_in(meters):
            meters = self._make("metrics", _meter_provider) or meters
        release = version("harness-plugin-otel")
        self.tracer = tracers.get_tracer(SCOPE, release)
        self.instruments = Instruments(meters.get_meter(SCOPE, release))

    def _make(self, signal: str, build: Callable[[list[Any]], Any]) -> Any:
        try:
            if exporters := _exporters(signal):
                self._own.append(provider := build(exporters))
                return provider
        except Exception as error:
            self.faults.append(f"OpenTelemetry {signal} are not exported: {explain(error)}")
        return None

    async def aclose(self, seconds: float) -> None:
        """An exporter retries for long, and a collector that is down must not hold up the exit."""
        if self._own:
            _, late = await asyncio.wait([in_thread(provider.shutdown) for provider in self._own], timeout=seconds)
            for flush in late:
                flush.cancel()


def _otlp(signal: str, key: str) -> str:
    variables = f"OTEL_EXPORTER_OTLP_{signal.upper()}_{key}", f"OTEL_EXPORTER_OTLP_{key}"
    return next(filter(None, map(os.environ.get, variables)), "").strip()


def _exporters(signal: str) -> list[Any]:
    """A signal with neither an exporter nor an endpoint is off, rather than sent to a port that nobody named."""
    chosen = os.environ.get(f"OTEL_{signal.upper()}_EXPORTER") or ("otlp" if _otlp(signal, "ENDPOINT") else "none")
    installed, exporters = entry_points(group=f"opentelemetry_{signal}_exporter"), []
    for name in (name.strip().lower() for name in chosen.split(",")):
        if name in ("", "none"):
            continue
        if name == "otlp":
            protocol = _otlp(signal, "PROTOCOL") or "http/protobuf"
            if protocol not in PROTOCOLS:
                raise UsageError(f"the protocol must be one of {', '.join(PROTOCOLS)}, not {protocol!r}.")
            name = PROTOCOLS[protocol]
        if name not in installed.names:
            ours = name in ("otlp_proto_http", "console")
            package = "the `export` extra of the otel plugin" if ours else "its package"
            raise UsageError(f"the exporter {name!r} is missing. Install {package}.")
        # Standard output is for the answer alone.
        exporters.append(installed[name].load()(**{"out": sys.stderr} if name == "console" else {}))
    return exporters


def _resource() -> Any:
    from opentelemetry.sdk.resources import Resource

    resource = Resource.create()
    is_named = not str(resource.attributes["service.name"]).startswith("unknown_service")
    return resource if is_named else resource.merge(Resource({"service.name": "harness"}))


def _tracer_provider(exporters: list[Any]) -> Any:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=_resource(), shutdown_on_exit=False)
    for exporter in exporters:
        provider.add_span_processor(BatchSpanProcessor(exporter))
    return provider


def _meter_provider(exporters: list[Any]) -> Any:
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader

    readers = [each if isinstance(each, MetricReader) else PeriodicExportingMetricReader(each) for each in exporters]
    return MeterProvider(readers, _resource(), shutdown_on_exit=False)
