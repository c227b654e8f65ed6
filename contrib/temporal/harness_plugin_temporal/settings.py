"""The plugin's settings. They belong to a process, so a session does not remember them."""

from typing import Annotated

from pydantic import Field, SecretStr

from harness_core import NotRemembered, PluginSettings


class Settings(PluginSettings):
    """The table `temporal` of the settings."""

    address: Annotated[str, NotRemembered] = Field("127.0.0.1:7233", description="The Temporal server, as HOST:PORT.")
    namespace: Annotated[str, NotRemembered] = Field("default", description="The Temporal namespace.")
    queue: Annotated[str, NotRemembered] = Field(
        "harness", min_length=1, description="The task queue. Give each agent, and each store, its own."
    )
    api_key: Annotated[SecretStr | None, NotRemembered] = Field(None, description="The key for the Temporal server.")
    tls: Annotated[bool | None, NotRemembered] = Field(
        None, description="Whether to use TLS. By default, only with a key."
    )
    sessions: Annotated[int, NotRemembered] = Field(200, ge=1, description="The most that one worker runs at once.")
    heartbeat_seconds: Annotated[float, NotRemembered] = Field(
        30, ge=1, description="How long a worker may be silent before its sessions go to another."
    )
    drain_seconds: Annotated[float, NotRemembered] = Field(
        25, ge=0, description="How long a worker that is told to stop lets model calls and tools finish."
    )
    poll_seconds: Annotated[float, NotRemembered] = Field(
        0.25, gt=0, description="How often a client that streams a run reads the log."
    )
