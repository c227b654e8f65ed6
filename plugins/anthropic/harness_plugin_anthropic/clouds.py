"""Claude on Bedrock, Vertex and Foundry, through the SDK's own clients, which sign each request.

Those clients also rewrite a request's path and fields, but only while it is a dictionary. Ours is bytes by then, so
that part is done here.
"""

import json
import os
from base64 import b64decode
from collections.abc import AsyncIterator, Mapping
from functools import partial
from typing import Any
from urllib.parse import quote

import anthropic
import httpx2

from harness_core import ModelError, ModelSpec, UsageError, explain, in_thread
from harness_core.wire import Endpoint, Response, check_endpoint, http_client, require, signed_in

CloudClient = anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicVertex | anthropic.AsyncAnthropicFoundry
API_VERSION = "2026-10-21"
BEDROCK_STATUSES = {"validationException": 400, "throttlingException": 429}
"""What an exception inside a stream stands for. The others are the server's faults."""


class CloudEndpoint(Endpoint):
    """A cloud that serves Claude."""

    vendor: str
    listed_as: str
    """Its provider in genai-prices."""
    max_request_bytes = 32_000_000

    async def path(self, model: str) -> str:
        """Where a model's replies are streamed from."""
        return "/v1/messages"

    def fields(self, headers: Mapping[str, str]) -> dict[str, Any]:
        """What differs in the body of a request with these headers. None removes a field."""
        return {}

    async def request(self, path: str, body: bytes | None, headers: Mapping[str, Any]) -> httpx2.Response:
        try:
            return await super().request(path, body, headers)
        except self.faults:
            raise
        except Exception:  # Signing is all else that the client does.
            with signed_in(self.vendor.title()):
                raise


class Bedrock(CloudEndpoint):
    """Amazon's, which frames events in a binary format of its own."""

    vendor, listed_as, max_request_bytes = "bedrock", "aws", 20_000_000

    async def path(self, model: str) -> str:
        return f"/model/{quote(model, safe=':')}/invoke-with-response-stream"

    def fields(self, headers: Mapping[str, str]) -> dict[str, Any]:
        betas = [beta.strip() for beta in headers.get("anthropic-beta", "").split(",") if beta.strip()]
        return {"model": None, "stream": None, "anthropic_version": API_VERSION, "anthropic_beta": betas or None}

    async def send(self, path: str, body: bytes | None = None, headers: Mapping[str, Any] | None = None) -> Response:
        without_betas: dict[str, Any] = {**(headers or {}), "anthropic-beta": anthropic.omit}  # They are in the body.
        response = await super().send(path, body, without_betas)
        return response._replace(chunks=_as_events(response.chunks)) if response.status == 200 else response


async def _as_events(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """Amazon's frames as server-sent events."""
    from botocore.eventstream import EventStreamBuffer, ParserError  # type: ignore[import-untyped]

    frames = EventStreamBuffer()
    async for chunk in chunks:
        frames.add_data(chunk)
        try:
            events = [_event(frame.headers, frame.payload) for frame in frames]
        except (ParserError, ValueError) as error:
            raise ModelError(f"Bedrock's reply is not an event stream: {explain(error)}", "stream") from error
        if events:
            yield b"".join([b"data: %b\n\n" % event for event in events])


def _event(headers: Mapping[str, str], payload: bytes) -> bytes:
    if headers.get(":message-type") == "event":
        return b64decode(json.loads(payload).get("bytes", "e30=")).replace(b"\n", b" ")  # By default `{}`.
    kind = headers.get(":exception-type") or headers.get(":error-code", "")
    message = headers.get(":error-message") or json.loads(payload).get("message")
    return json.dumps({"error": {"type": kind, "message": message, "code": BEDROCK_STATUSES.get(kind, 500)}}).encode()


class Vertex(CloudEndpoint):
    """Google's."""

    vendor, listed_as, max_request_bytes = "vertex", "google", 30_000_000

    async def path(self, model: str) -> str:
        client = self.client
        if not client.project_id:
            import google.auth

            with signed_in("Vertex"):
                client.project_id = (await in_thread(google.auth.default))[1]
        if not client.project_id:
            raise ModelError("Vertex needs a project. Set ANTHROPIC_VERTEX_PROJECT_ID.", "auth")
        place = f"/projects/{quote(client.project_id, safe=':')}/locations/{quote(client.region, safe='')}"
        return f"{place}/publishers/anthropic/models/{quote(model, safe='@')}:streamRawPredict"

    def fields(self, headers: Mapping[str, str]) -> dict[str, Any]:
        return {"model": None, "anthropic_version": API_VERSION}


class Foundry(CloudEndpoint):
    """Microsoft's, which speaks Messages as it is."""

    vendor, listed_as = "foundry", "anthropic"


def endpoint_of(client: anthropic.AsyncAnthropic | CloudClient, *, owned: bool = False) -> Endpoint:
    """The endpoint that suits one of the SDK's clients."""
    kinds: dict[type, type[Endpoint]] = {
        anthropic.AsyncAnthropicBedrock: Bedrock,
        anthropic.AsyncAnthropicVertex: Vertex,
        anthropic.AsyncAnthropicFoundry: Foundry,
    }
    kind = next((kind for served, kind in kinds.items() if isinstance(client, served)), Endpoint)
    return kind(client, anthropic.AnthropicError, owned=owned)


def connect(spec: ModelSpec) -> Endpoint:
    """The endpoint of the cloud that a prefix names, set up by that cloud's usual variables."""
    check_endpoint(spec.base_url or "https://cloud", spec.api_key or "")
    make: Any
    if spec.vendor == "bedrock":
        require("botocore", "Claude on Bedrock", "boto3")
        make = partial(anthropic.AsyncAnthropicBedrock, api_key=spec.api_key)
    elif spec.vendor == "vertex":
        if spec.name.startswith("gemini"):
            raise UsageError(f"`vertex:` is for Claude. With the gemini plugin, write google-vertex:{spec.name}.")
        require("google.auth.transport.requests", "Claude on Vertex", "google-auth[requests]")
        region = os.environ.get("CLOUD_ML_REGION") or "global"
        make = partial(anthropic.AsyncAnthropicVertex, region=region, access_token=spec.api_key)
    else:
        make = partial(anthropic.AsyncAnthropicFoundry, **_foundry_credentials(spec))
    try:
        client = make(base_url=spec.base_url, http_client=http_client(anthropic))
    except (ValueError, anthropic.AnthropicError) as error:
        raise UsageError(f"{spec.vendor}:{spec.name} is not set up. {error}") from error
    if "azure_ad_token_provider" in make.keywords and not client.base_url.host.endswith(".azure.com"):
        raise UsageError("An Entra token goes only to Azure's own hosts. Set ANTHROPIC_FOUNDRY_API_KEY.")
    return endpoint_of(client, owned=True)


def _foundry_credentials(spec: ModelSpec) -> dict[str, Any]:
    if key := spec.api_key or os.environ.get("ANTHROPIC_FOUNDRY_API_KEY"):
        return {"api_key": key}
    require("azure.identity", "Without ANTHROPIC_FOUNDRY_API_KEY, signing in to Foundry", "azure-identity")
    from azure.identity import DefaultAzureCredential, get_bearer_token_provider

    provider = get_bearer_token_provider(DefaultAzureCredential(), "https://ai.azure.com/.default")
    return {"azure_ad_token_provider": partial(in_thread, provider)}
