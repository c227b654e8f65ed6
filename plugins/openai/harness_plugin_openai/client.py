"""The SDK's client for a model that was given by name."""

import os
from base64 import b64encode
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import httpx2
import openai

from harness_core import in_thread
from harness_core.wire import Endpoint, http_client, signed_in

ENTRA_SCOPE = "https://cognitiveservices.azure.com/.default"
SDK_HEADERS = [
    f"X-Stainless-{name}"
    for name in ("Lang", "Package-Version", "OS", "Arch", "Runtime", "Runtime-Version", "Async", "Retry-Count")
]
"""Headers that describe the user's machine, for OpenAI's statistics. No other server needs them."""


class OwnEndpoint(Endpoint):
    """For a client that we made. It can be given whole URLs, which a user's Azure client would rewrite."""

    async def request(self, path: str, body: bytes | None, headers: Mapping[str, Any]) -> httpx2.Response:
        # This is faster: the SDK caches a whole URL, but joins and parses a path anew for each request.
        return await super().request(self.url + path if path.startswith("/") else path, body, headers)


class EntraEndpoint(OwnEndpoint):
    """Azure with no key: each request has a token of whoever azure-identity finds to be signed in."""

    @cached_property
    def _token(self) -> Callable[[], str]:
        from azure.identity import DefaultAzureCredential, get_bearer_token_provider

        return get_bearer_token_provider(DefaultAzureCredential(), ENTRA_SCOPE)

    async def request(self, path: str, body: bytes | None, headers: Mapping[str, Any]) -> httpx2.Response:
        with signed_in("Azure"):
            token = await in_thread(lambda: self._token())
        return await super().request(path, body, {**headers, "Authorization": f"Bearer {token}"})


def new_endpoint(url: str, key: str, *, as_openai: bool = False, by_entra: bool = False) -> Endpoint:
    """An endpoint with its own client. Only with `as_openai` are `SDK_HEADERS` and the OPENAI_ variables sent."""
    base = httpx2.URL(url)
    client = openai.AsyncOpenAI(
        base_url=base.copy_with(username=None, password=None, query=None),
        api_key=key or "none",
        default_query=dict(base.params),
        http_client=http_client(openai),
    )
    headers: dict[str, Any] = {}
    if not as_openai:
        custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
        headers = dict.fromkeys([*custom, "OpenAI-Organization", "OpenAI-Project", *SDK_HEADERS], openai.omit)
        headers["Authorization"] = f"Bearer {key}" if key else openai.omit
    if base.password:
        headers["Authorization"] = f"Basic {b64encode(f'{base.username}:{base.password}'.encode()).decode()}"
    return (EntraEndpoint if by_entra else OwnEndpoint)(client, openai.OpenAIError, owned=True, headers=headers)
