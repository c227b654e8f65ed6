"""Models that speak Anthropic's Messages protocol."""

import os
import re
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from harness_core import (
    Discovered,
    Model,
    ModelAdapter,
    ModelSpec,
    Plugins,
    PluginSettings,
    UsageError,
    hookimpl,
    lazy_exports,
)

if TYPE_CHECKING:
    from harness_plugin_anthropic.model import MessagesModel

__all__ = ["MessagesModel"]

HOME = "https://api.anthropic.com"
DEFAULT_MODEL = "claude-sonnet-5-6"
KEY_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
CLOUDS = ("bedrock", "vertex", "foundry")

__getattr__ = lazy_exports(__name__, MessagesModel="model")


class Settings(PluginSettings):
    """The `anthropic` table."""

    cache: Literal["5m", "1h", "off"] = Field("5m", description="How long the vendor keeps the prompt cached.")
    hosted_search: bool = Field(False, description="Offer the vendor's own web search.")
    structured_output: bool = Field(True, description="Have Claude enforce an output's schema, where it can.")
    idle_timeout: float = Field(300, gt=0, description="Seconds that a reply may be silent.")


def _key_variable() -> str | None:
    return next((name for name in KEY_VARIABLES if os.environ.get(name, "").strip()), None)


class Adapter(ModelAdapter):
    """Connects to Anthropic, to a cloud that sells Claude, or to another server that speaks Messages."""

    vendors = ("anthropic", *CLOUDS)

    def __init__(self, settings: Settings, plugins: Plugins) -> None:
        self._settings, self._plugins = settings, plugins

    def claim(self, spec: ModelSpec) -> str | None:
        speaks_it = re.search(r"//api\.anthropic\.com(/|$)|/anthropic(/v1)?/?$", spec.base_url or "")
        return "anthropic" if spec.name.startswith("claude-") or speaks_it else None

    async def connect(self, spec: ModelSpec) -> Model:
        from harness_core.wire import Endpoint, check_endpoint, http_client

        if spec.vendor in CLOUDS:
            from harness_plugin_anthropic import clouds
            from harness_plugin_anthropic.model import MessagesModel

            return MessagesModel(spec.name, clouds.connect(spec), **self._settings.model_dump())
        url = (spec.base_url or os.environ.get("ANTHROPIC_BASE_URL") or HOME).rstrip("/").removesuffix("/v1")
        # Many vendors speak this protocol, and what is in the ANTHROPIC_ variables is not for them.
        ambient = url == HOME or not spec.base_url or (spec.name.startswith("claude-") and not self._is_foreign(url))
        variable = _key_variable() if ambient and not spec.api_key else None
        key = (spec.api_key or os.environ.get(variable or "", "")).strip()
        check_endpoint(url, key)
        if not key and url == HOME:
            raise UsageError(f"{spec.name} needs a key. Set {KEY_VARIABLES[0]}.")

        import anthropic

        from harness_plugin_anthropic.model import MessagesModel

        custom = "" if ambient else os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "")
        headers: dict[str, Any] = {line.partition(":")[0].strip(): anthropic.omit for line in custom.splitlines()}
        if url != HOME and key:  # Other servers read one or the other.
            headers |= {"Authorization": f"Bearer {key}", "X-Api-Key": key}
        client = anthropic.AsyncAnthropic(
            base_url=url,
            api_key=key or "none",
            default_headers=headers,
            http_client=http_client(anthropic),
        )
        endpoint = Endpoint(client, anthropic.AnthropicError, owned=True)
        model = MessagesModel(spec.name, endpoint, **self._settings.model_dump())
        model.key_variable = variable
        model.url_variable = None if spec.base_url or url == HOME else "ANTHROPIC_BASE_URL"
        return model

    def _is_foreign(self, url: str) -> bool:
        """Whether the URL is another vendor's. The `openai` plugin knows their hosts."""
        adapters = [adapter for owner, adapter in self._plugins.collect("harness_model_adapters") if owner == "openai"]
        return any(adapter.claim(ModelSpec("", base_url=url)) != "compatible" for adapter in adapters)

    async def discover(self) -> list[Discovered]:
        variable = _key_variable()
        return [Discovered(f"anthropic:{DEFAULT_MODEL}", f"{variable} is set")] if variable else []


@hookimpl
def harness_model_adapters(settings: Settings, plugins: Plugins) -> list[ModelAdapter]:
    return [Adapter(settings, plugins)]
