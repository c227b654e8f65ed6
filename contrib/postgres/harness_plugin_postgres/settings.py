"""The plugin's settings. They belong to a process, so a session does not remember them."""

from typing import Annotated

from pydantic import Field

from harness_core import NotRemembered, PluginSettings


class Settings(PluginSettings):
    """The table `postgres` of the settings."""

    lease_seconds: Annotated[float, NotRemembered] = Field(
        30, ge=1, le=3600, description="How long a process that has gone silent keeps its sessions."
    )
    outage_seconds: Annotated[float, NotRemembered] = Field(
        60, ge=1, description="How long a run waits for a database that is away, before it stops with an error."
    )
    connections: Annotated[int, NotRemembered] = Field(
        8, ge=1, description="The most pooled connections of one process. It has one more, which listens."
    )
