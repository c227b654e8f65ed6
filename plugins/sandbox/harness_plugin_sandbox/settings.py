"""The plugin's settings."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from harness_core import Flag, Plugins, PluginSettings


class Settings(PluginSettings):
    """The `[sandbox]` table."""

    auto: Annotated[bool, Flag("--auto")] = Field(
        False, description="Run shell commands in a sandbox, and ask only about dangerous ones."
    )
    allow_hosts: Annotated[list[str], Flag("--allow-host", "HOST")] = Field(
        [],
        description="Hosts that a sandbox may reach: a name, *.name, an address or a range, and perhaps :port.",
    )
    allow_packages: Annotated[bool, Flag("--allow-packages")] = Field(
        False, description="Let sandboxed commands reach the package indexes of pip, uv, npm, cargo and go."
    )
    network: bool = Field(False, description="Whether commands under bubblewrap share the host's whole network.")
    readable: list[Path] = Field([], description="More paths that they may read, even if they are secret files.")
    writable: list[Path] = Field([], description="More paths that they may write, such as a build cache.")


def settings_of(plugins: Plugins) -> Settings:
    """The `[sandbox]` table, for the back ends of other plugins. With this plugin off, it allows nothing."""
    settings = plugin.settings if (plugin := plugins.get("sandbox")) else None
    return settings if isinstance(settings, Settings) else Settings.model_construct()


def is_auto(plugins: Plugins) -> bool:
    """Whether commands are to run in a sandbox, unasked. `--unattended` implies that."""
    return settings_of(plugins).auto or (plugins.config.core.unattended and plugins.get("sandbox") is not None)
