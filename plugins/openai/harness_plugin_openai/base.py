"""What the two protocols have in common."""

from base64 import b64encode
from typing import Any, TypeVar

import openai

from harness_core import Image, ModelRequest, ToolSpec, UsageError, suggest
from harness_core.wire import Endpoint, History, WireModel, portable_schema
from harness_plugin_openai.profile import Profile
from harness_plugin_openai.vendors import COMPATIBLE, VENDORS, vendor_by_name, vendor_by_url
from harness_plugin_openai.windows import served_window

H = TypeVar("H", bound=History)
LOCAL_IDLE_SECONDS = 900  # A CPU can take minutes to read a long prompt.


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{b64encode(image.data).decode()}"


class OpenAIModel(WireModel[H]):
    def __init__(
        self,
        name: str,
        client: openai.AsyncOpenAI | Endpoint,
        profile: Profile | str | None = None,
        *,
        hosted_search: bool = False,
        idle_timeout: float | None = None,
    ) -> None:
        """`client` stays yours to close. Without a `profile`, the vendor is told by the name, then by the URL."""
        if not isinstance(client, Endpoint) and not isinstance(client, openai.AsyncOpenAI):
            raise UsageError(f"The client must be an AsyncOpenAI or an AsyncAzureOpenAI, not {type(client).__name__}.")
        super().__init__(name, client if isinstance(client, Endpoint) else Endpoint(client, openai.OpenAIError))
        if isinstance(profile, str):
            if profile not in VENDORS:
                raise UsageError(f"There is no vendor {profile!r}.{suggest(profile, VENDORS)}")
            profile = VENDORS[profile]
        profile = profile or vendor_by_name(VENDORS.values(), name) or vendor_by_url(VENDORS.values(), self.base_url)
        self.profile = profile = (profile or COMPATIBLE).for_model(name)
        self.vendor, self.listed_as, self.signs = profile.name, profile.listed_as, profile.errors
        self.max_request_bytes, self.hosted_search = profile.max_request_bytes, hosted_search
        self.idle_timeout = idle_timeout or (LOCAL_IDLE_SECONDS if profile.self_hosted else self.idle_timeout)

    def function(self, alias: str, tool: ToolSpec) -> dict[str, Any]:
        schema = portable_schema(tool.parameters, inline=self.profile.inline_schemas)
        return {"name": alias, "description": tool.description, "parameters": schema}

    def searches(self, request: ModelRequest) -> bool:
        """The setting is for the agent's own steps; a side call has to ask."""
        return request.hosted_search or (self.hosted_search and request.purpose == "step")

    def options(self, request: ModelRequest, **fields: Any) -> dict[str, Any]:
        """These fields and those that both protocols have, without what the model refuses."""
        profile = self.profile
        fields = {"model": self.name, "stream": True, "top_p": request.top_p, **fields}
        if request.temperature is not None:
            lowest, highest = profile.temperature_range
            fields["temperature"] = min(max(request.temperature, lowest), highest)
        if request.tools and request.tool_choice == "none":
            fields["tool_choice"] = "none"
        thinks = request.thinking != "off" or "off" not in profile.thinking
        for name in (*profile.drop, *(profile.drop_when_thinking if thinks else ())):
            fields.pop(name, None)
        return fields

    async def context_window(self) -> int | None:
        host = vendor_by_url(VENDORS.values(), self.base_url)
        served = await served_window(self.endpoint, self.name, may_be_local=not host or host.self_hosted)
        return served or await super().context_window()
