"""The plugin's settings."""

from pydantic import Field

from harness_core import PluginSettings


class Settings(PluginSettings):
    """The `[docker]` table."""

    image: str = Field("python:3.13-slim", description="The image, which needs a `sh`. It is pulled if it is missing.")
    host: str | None = Field(None, description="The daemon's URL, if not DOCKER_HOST or the current Docker context.")
    user: str | None = Field(
        None, pattern=r"^[1-9]\d*:\d+$", description="UID:GID, never root. By default the one who owns the workspace."
    )
    network: bool = Field(False, description="Whether containers join the daemon's default network.")
    cpus: float = Field(2, ge=0.01, description="Processors for each command.")
    memory_mb: int = Field(2048, ge=16, description="Memory for each command, with its /tmp. There is no swap.")
    processes: int = Field(512, ge=8, description="Processes and threads for each command.")
