"""The `[cli]` table."""

from pydantic import Field

from harness_core import PluginSettings


class Settings(PluginSettings):
    """The interactive terminal."""

    bell: bool = Field(default=True, description="Ring the terminal's bell when a long turn ends or a request waits.")
    long_turn_seconds: float = Field(
        default=10, ge=0, description="How long a turn must take for its end to ring the bell."
    )
