"""What spans say. Nothing here holds text from a user, a model or a tool; `content` has that."""

from urllib.parse import urlsplit

from harness_core import ApprovalAnswered, ApprovalAsked, CallFinished, Completion, Event, Model, ModelRequest, Usage
from harness_plugin_otel.instruments import TOKEN_KINDS, Attributes

PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "foundry": "azure.ai.inference",
    "gemini": "gcp.gemini",
    "google": "gcp.gemini",
    "google-vertex": "gcp.vertex_ai",
    "vertex": "gcp.vertex_ai",
    "xai": "x_ai",
}
"""Where the conventions' name for a vendor is not ours."""
PLUGIN_EVENTS = {
    "retry.waiting": ("model", "attempt", "delay", "failure"),
    "retry.fallback": ("model", "fallback"),
    "stall.corrected": (),
}
"""By kind, the fields to keep."""


def of_chat(model: str, vendor: str) -> Attributes:
    """The attributes that name a model call."""
    provider = PROVIDERS.get(vendor, vendor)
    return {"gen_ai.operation.name": "chat", "gen_ai.provider.name": provider, "gen_ai.request.model": model}


def of_model(model: Model) -> Attributes:
    """The same, with the server's address."""
    url = urlsplit(model.base_url or "")
    server = {"server.address": url.hostname, "server.port": url.port or {"http": 80, "https": 443}.get(url.scheme)}
    return of_chat(model.name, model.vendor) | present(server)


def of_request(request: ModelRequest) -> Attributes:
    """The attributes for a request's options."""
    return present(
        {
            "gen_ai.request.stream": True,
            "gen_ai.request.temperature": request.temperature,
            "gen_ai.request.top_p": request.top_p,
            "gen_ai.request.seed": request.seed,
            "gen_ai.request.max_tokens": request.max_output_tokens,
            "gen_ai.request.reasoning.level": request.thinking,
            "harness.purpose": request.purpose,
        }
    )


def finish_reason(completion: Completion) -> str:
    """Why the reply ended, in the conventions' words."""
    if completion.finish == "stop":
        return "tool_call" if completion.calls else "stop"
    return "content_filter" if completion.finish == "refused" else completion.finish


def of_completion(completion: Completion) -> Attributes:
    """The attributes for a reply and its tokens."""
    usage = completion.usage or Usage()
    counts = {f"gen_ai.usage.{kind}": getattr(usage, field) or None for kind, field in TOKEN_KINDS.items()}
    response = {
        "gen_ai.response.id": completion.id or None,
        "gen_ai.response.model": completion.model,
        "gen_ai.response.finish_reasons": [finish_reason(completion)],
    }
    return present(response | counts) | of_totals(usage)


def of_totals(usage: Usage) -> Attributes:
    """The attributes for what a whole run has used."""
    return present(
        {
            "gen_ai.usage.input_tokens": usage.input_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "harness.usage.cost": usage.cost,
            "harness.usage.estimated": usage.estimated or None,
        }
    )


def span_event(event: Event) -> tuple[str, Attributes] | None:
    """The name and attributes of the span event that an event becomes, if it becomes one."""
    if isinstance(event, ApprovalAsked | ApprovalAnswered):
        request = event.request
        about = of_call(request.tool, request.id) | {"harness.approval.kind": request.kind}
        if isinstance(event, ApprovalAsked):
            return "harness.approval.asked", about
        decided = {"harness.approval.approved": event.decision.approved, "harness.approval.scope": event.decision.scope}
        return "harness.approval.answered", about | decided
    if isinstance(event, CallFinished) and event.status in ("denied", "unknown"):
        return f"harness.call.{event.status}", of_call(event.tool, event.call)
    if event.kind in PLUGIN_EVENTS:
        prefix = f"harness.{event.kind.partition('.')[0]}"
        return f"harness.{event.kind}", {f"{prefix}.{key}": getattr(event, key) for key in PLUGIN_EVENTS[event.kind]}
    return None


def of_call(tool: str, call: str) -> Attributes:
    """The attributes that name a tool call."""
    return {"gen_ai.tool.name": tool, "gen_ai.tool.call.id": call}


def present(attributes: Attributes) -> Attributes:
    """The attributes that have a value."""
    return {key: value for key, value in attributes.items() if value is not None}
