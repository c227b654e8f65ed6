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


class EntraEndpoint(Endpoint):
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
    """Only `as_openai` lets the organisation, project and headers in OPENAI_ variables go along."""
    base = httpx2.URL(url)
    headers: dict[str, Any] = {}
    if not as_openai:
        custom = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
        headers = dict.fromkeys([*custom, "OpenAI-Organization", "OpenAI-Project"], openai.omit)
        headers["Authorization"] = f"Bearer {key}" if key else openai.omit
    if base.password:
        headers["Authorization"] = f"Basic {b64encode(f'{base.username}:{base.password}'.encode()).decode()}"
    client = openai.AsyncOpenAI(
        base_url=base.copy_with(username=None, password=None, query=None),
        api_key=key or "none",
        default_query=dict(base.params),
        http_client=http_client(openai),
    )
    return (EntraEndpoint if by_entra else Endpoint)(client, openai.OpenAIError, owned=True, headers=headers)
