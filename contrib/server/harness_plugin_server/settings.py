"""Who may reach the server, and how much they may send."""

from typing import Annotated

from pydantic import Field, SecretStr

from harness_core import NotRemembered, PluginSettings


class Settings(PluginSettings):
    """The table `server`."""

    token: Annotated[SecretStr | None, NotRemembered] = Field(
        None, min_length=1, description="The bearer token. Without one, `harness serve` makes one and prints it."
    )
    hosts: list[str] = Field(["localhost", "127.0.0.1", "::1"], description="The names that requests may address.")
    origins: list[str] = Field([], description="Other sites whose pages may call, such as http://localhost:5173.")
    max_body_mb: int = Field(30, gt=0, description="The largest request.")
    max_attachments: int = Field(10, ge=0, description="Files in one message.")
    max_runs: int = Field(4, gt=0, description="Runs that one user may have going at once.")
