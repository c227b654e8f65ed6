"""The settings for searching and fetching."""

from typing import Annotated

from pydantic import Field, SecretStr

from harness_core import Flag, PluginSettings


class Settings(PluginSettings):
    """The table `web` of the settings."""

    search: str = Field(
        "ddgs", description="The search engine: ddgs, searxng, brave, tavily, a plugin's own, hosted or off."
    )
    results: int = Field(8, gt=0, le=20, description="Results for one search.")
    searxng_url: str | None = Field(None, description="The address of a SearXNG instance.")
    brave_key: SecretStr | None = Field(None, description="The key for Brave Search, if not in BRAVE_API_KEY.")
    tavily_key: SecretStr | None = Field(None, description="The key for Tavily, if not in TAVILY_API_KEY.")
    allow_hosts: Annotated[list[str], Flag("--allow-host", "HOST")] = Field(
        [], description="Private hosts that may be fetched: a name, *.name, an address or a range, and perhaps :port."
    )
    timeout: float = Field(30, gt=0, description="Seconds for a search, a download, or reading what was downloaded.")
    max_bytes: int = Field(10_000_000, gt=0, description="The largest download, once decompressed.")
    page_chars: int = Field(20_000, ge=500, description="How much of a text one call returns.")
