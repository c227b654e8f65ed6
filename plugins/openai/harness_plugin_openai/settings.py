"""The plugin's settings."""

from typing import Any, Literal

from pydantic import Field

from harness_core import PluginSettings


class Settings(PluginSettings):
    """The table `openai` of the settings."""

    protocol: Literal["chat", "responses"] | None = Field(
        None, description="Chat Completions or Responses. By default, the one that the model needs."
    )
    hosted_search: bool = Field(False, description="Offer the vendor's own web search, where it has one.")
    idle_timeout: float | None = Field(
        None, gt=0, description="Seconds that a reply may be silent. By default 300, or 900 on your own server."
    )
    vendors: dict[str, dict[str, Any]] = Field({}, description="Vendor profiles to add, or fields to override.")
