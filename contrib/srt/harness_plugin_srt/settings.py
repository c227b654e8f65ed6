"""The plugin's settings."""

from pydantic import Field

from harness_core import PluginSettings


class Settings(PluginSettings):
    """The `[srt]` table."""

    local_ports: bool = Field(
        False, description="On macOS, let commands run servers. They can then reach every service on localhost too."
    )
