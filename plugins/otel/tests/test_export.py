"""The real command, configured by OTEL_ variables alone, exporting over OTLP/HTTP."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from agents_scripts import served
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from real_parts import free_port

from harness_core.testing import call


@pytest.fixture(autouse=True)
def no_telemetry_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append((self.path, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def received(collector, path, form):
    return [form.FromString(body) for where, body in collector.bodies if where == path]


def attributes(item):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in item.attributes}


def test_a_tree_arrives_as_one_trace_with_no_text(cli, collector, scripted_server, workspace):
    (workspace / ".harness/agents").mkdir(parents=True)
    (workspace / ".harness/agents/worker.yaml").write_text("instructions: PRIVATE instructions")
    tasks = [f"PRIVATE{number}" for number in range(3)]
    server = scripted_server(503, then=served(tasks, lambda task: call("run_shell", command=f"touch -m {task}")))
    model = ["--model", "m", "--base-url", server.url]
    result = cli("run", "A PRIVATE prompt.", *model, "--yes", env={"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url})
    assert result.returncode == 0, result.stderr
    assert not any(b"PRIVATE" in body for _, body in collector.bodies)

    resources = [
        r for sent in received(collector, "/v1/traces", ExportTraceServiceRequest) for r in sent.resource_spans
    ]
    assert attributes(resources[0].resource)["service.name"] == "harness"
    spans = {span.span_id: span for resource in resources for scope in resource.scope_spans for span in scope.spans}
    assert len({span.trace_id for span in spans.values()}) == 1

    def path(span):
        return f"{path(spans[span.parent_span_id])} > {span.name}" if span.parent_span_id else span.name

    paths = [path(span) for span in spans.values()]
    child = "invoke_agent agent > iteration > execute_tool start_agent > invoke_agent worker > iteration"
    assert (paths.count(f"{child} > chat m"), paths.count(f"{child} > execute_tool run_shell")) == (6, 3)
    assert len({span.parent_span_id for span in spans.values() if span.name == "invoke_agent worker"}) == 3
    required = {
        "chat": ["provider.name", "request.model", "usage.input_tokens", "usage.output_tokens", "conversation.id"],
        "execute_tool": ["tool.name", "tool.call.id"],
        "invoke_agent": ["agent.name", "conversation.id"],
    }
    for span in (span for span in spans.values() if span.name != "iteration"):
        operation = span.name.split()[0]
        assert attributes(span)["gen_ai.operation.name"] == operation
        assert {f"gen_ai.{key}" for key in required[operation]} <= attributes(span).keys()
        assert span.kind == (span.SPAN_KIND_CLIENT if operation == "chat" else span.SPAN_KIND_INTERNAL)
    events = {(span.name, event.name) for span in spans.values() for event in span.events}
    approvals = {("iteration", f"harness.approval.{what}") for what in ("asked", "answered")}
    assert events == {("chat m", "harness.retry.waiting"), *approvals}

    [scope] = received(collector, "/v1/metrics", ExportMetricsServiceRequest)[-1].resource_metrics[0].scope_metrics
    metrics = {metric.name: metric for metric in scope.metrics}
    [root] = [attributes(span) for span in spans.values() if not span.parent_span_id]
    [counted] = metrics["gen_ai.client.inference.usage.input_tokens"].sum.data_points
    assert counted.as_int == root["gen_ai.usage.input_tokens"]
    assert {"gen_ai.client.token.usage", "gen_ai.client.inference.duration"} <= metrics.keys()


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({}, ""),
        ({"OTEL_EXPORTER_OTLP_PROTOCOL": "pigeon"}, "not 'pigeon'"),
        ({"OTEL_TRACES_EXPORTER": "console"}, "chat m"),
    ],
)
def test_trouble_with_export_never_touches_the_answer(cli, scripted_server, variables, words):
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{free_port()}", **variables}
    flags = ["--model", "m", "--base-url", scripted_server("Done.").url, "--set", "otel.flush_seconds=1"]
    result = cli("run", "Go.", *flags, env=variables)
    assert (result.returncode, result.stdout) == (0, "Done.\n")
    assert words in result.stderr and "Traceback" not in result.stderr


def test_with_nothing_configured_opentelemetry_is_not_imported(workspace):
    script = """
import sys
from harness_core import Harness
from harness_core.testing import ScriptedModel
assert Harness(ScriptedModel("Done."), only=["otel"]).run_sync("Go.").stop == "done"
assert "opentelemetry" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], cwd=workspace, check=True)
