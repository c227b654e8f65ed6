"""Where requests go and how they are signed, which `google-genai` decides.

The SDK's public methods convert the whole history at each step. So only the URL and the credentials are taken from its
client, by names that it does not promise to keep. A test compares the result with a request of the SDK's own.
"""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

import httpx2
from google import genai

from harness_core import ModelSpec, UsageError, explain, in_thread
from harness_core.wire import Endpoint, check_endpoint, http_client, signed_in

KEY_VARIABLES = ("GEMINI_API_KEY", "GOOGLE_API_KEY")


class GoogleEndpoint(Endpoint):
    """Sends ready bytes where a `genai.Client` would send its requests."""

    def __init__(self, client: genai.Client) -> None:
        self._sdk = client._api_client
        self._owner = client  # A client closes its parts when it is collected.
        self.is_vertex = bool(client.vertexai)
        http = http_client()
        http.base_url, http.api_key = self._sdk._http_options.base_url, self._sdk.api_key  # The key, to be masked.
        super().__init__(http, httpx2.TransportError)

    async def aclose(self) -> None:
        await self.client.aclose()

    async def request(self, path: str, body: bytes | None, headers: Mapping[str, Any]) -> httpx2.Response:
        if self.is_vertex and not self._sdk.api_key and self._sdk.project:
            with signed_in("Vertex"):
                headers = {**headers, "Authorization": f"Bearer {await self._sdk._async_access_token()}"}
            if payer := getattr(self._sdk._credentials, "quota_project_id", None):
                headers["x-goog-user-project"] = payer
        built = self._sdk._build_request("post", path, {})
        url = path if "://" in path else built.url  # A redirect names a whole URL.
        request = self.client.build_request(
            "POST" if body else "GET", url, content=body, headers={**built.headers, **headers}
        )
        response: httpx2.Response = await self.client.send(request, stream=True)
        if not response.is_success:
            await response.aread()
        return response


async def connect(spec: ModelSpec) -> tuple[GoogleEndpoint, str | None]:
    """The endpoint for a model's name, and the variable that its key came from."""
    is_vertex = spec.vendor == "google-vertex"
    variable = None if spec.api_key or is_vertex else next(filter(os.environ.get, KEY_VARIABLES), None)
    key = (spec.api_key or os.environ.get(variable or "", "")).strip()
    check_endpoint(spec.base_url or "https://google", key)
    options: dict[str, Any] = {"api_key": key or None, "http_options": {"base_url": spec.base_url}}
    if not key and not is_vertex:
        raise UsageError(f"{spec.name} needs a key. Set {KEY_VARIABLES[0]}.")
    if not key:  # With a location, the SDK does not take an AI Studio key in the environment for Vertex's.
        options["location"] = os.environ.get("GOOGLE_CLOUD_LOCATION") or "global"
        options["project"] = os.environ.get("GOOGLE_CLOUD_PROJECT")
        if spec.base_url and not options["project"]:
            raise UsageError("Vertex at a URL of your own needs a project. Set GOOGLE_CLOUD_PROJECT.")
    try:
        client = await in_thread(partial(genai.Client, vertexai=is_vertex, **options))  # It may look for credentials.
    except Exception as error:
        raise UsageError(f"{spec.vendor}:{spec.name} is not set up. {explain(error)}") from error
    return GoogleEndpoint(client), variable
