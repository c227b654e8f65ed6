"""What a script may use."""

from pydantic import Field

from harness_core import PluginSettings


class Settings(PluginSettings):
    """The table `code`."""

    enabled: bool = Field(False, description="Offer `run_code`. Naming the plugin in `require` or `only` does so too.")
    max_seconds: float = Field(30, gt=0, description="Seconds that a script may compute, and that it may sleep.")
    max_memory_mb: int = Field(256, gt=0, description="A script's memory.")
    max_calls: int = Field(500, gt=0, description="The tool calls that a script may make.")
