"""What the two protocols have in common."""

from base64 import b64encode
from hashlib import sha256
from typing import Any, TypeVar

import openai

from harness_core import File, Image, ModelRequest, ToolSpec, UsageError, suggest
from harness_core.wire import (
    Concession,
    Endpoint,
    History,
    WireModel,
    openapi_schema,
    portable_schema,
    strict_schema,
    without,
)
from harness_plugin_openai.profile import Profile
from harness_plugin_openai.vendors import COMPATIBLE, VENDORS, vendor_by_name, vendor_by_url
from harness_plugin_openai.windows import served_window

H = TypeVar("H", bound=History)
LOCAL_IDLE_SECONDS = 900  # A CPU can take minutes to read a long prompt.
LEFT_OUT_IF_REFUSED = [without(name) for name in ("prompt_cache_key", "temperature", "top_p")]
MUST_THINK = r"reasoning is mandatory|(does not support|unsupported value:?) ['\"]none['\"]"
LOWEST_EFFORT = Concession("model", MUST_THINK, "its lowest effort stands in for no thinking")


def data_url(part: Image | File) -> str:
    """An image or a document, as both protocols carry it."""
    return f"data:{part.media_type};base64,{b64encode(part.data).decode()}"


def pdf_fields(file: File) -> dict[str, str]:
    """A document for either protocol. OpenAI tells its type by the name's ending."""
    name = file.name or "document"
    return {"filename": name if name.endswith(".pdf") else f"{name}.pdf", "file_data": data_url(file)}


class OpenAIModel(WireModel[H]):
    """A model with a vendor's profile."""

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
        self.plain_parameters = profile.plain_parameters
        self.idle_timeout = idle_timeout or (LOCAL_IDLE_SECONDS if profile.self_hosted else self.idle_timeout)

    def takes(self, file: File) -> bool:
        return self.profile.takes_pdf and file.media_type == "application/pdf"

    def thinking_fields(self, request: ModelRequest) -> dict[str, Any]:
        """The profile's fields for the request's `thinking`."""
        must_think = request.thinking == "off" and LOWEST_EFFORT in self.conceded
        return self.profile.thinking_fields("minimal" if must_think else request.thinking)

    def output_format(self, request: ModelRequest) -> dict[str, Any] | None:
        """The schema to enforce, if the vendor can do that for this request."""
        schema, when = request.output_schema, self.profile.structured_output
        if not schema or schema.get("type") != "object" or when == "never":
            return None
        if when == "without_tools" and (request.tools or self.searches(request)):
            return None
        strict = strict_schema(schema, all_required=True)
        return {"name": "answer", "schema": strict or schema, "strict": bool(strict)}

    def function(self, alias: str, tool: ToolSpec) -> dict[str, Any]:
        """A tool's definition."""
        schema = portable_schema(tool.parameters, inline=self.profile.inline_schemas or self.profile.openapi_schemas)
        schema = openapi_schema(schema) if self.profile.openapi_schemas else schema
        return {"name": alias, "description": tool.description, "parameters": schema}

    def searches(self, request: ModelRequest) -> bool:
        """Whether to offer hosted search. The setting covers the agent's own steps, and a side call has to ask."""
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
        if profile.cache_key and request.session:  # A session's id may name a user, and may be too long.
            fields[profile.cache_key] = sha256(request.session.encode()).hexdigest()[:32]
        thinks = request.thinking != "off" or "off" not in profile.thinking
        for name in (*profile.drop, *(profile.drop_when_thinking if thinks else ())):
            fields.pop(name, None)
        return fields

    async def context_window(self) -> int | None:
        host = vendor_by_url(VENDORS.values(), self.base_url)
        served = await served_window(self.endpoint, self.name, may_be_local=not host or host.self_hosted)
        return served or await super().context_window()
