"""The plugin's settings."""

import re

from pydantic import Field, SecretStr

from harness_core import PluginSettings


class Settings(PluginSettings):
    """The table `shell` of the settings."""

    backend: str | None = Field(None, description="Where commands run: host, bubblewrap, srt or docker.")
    powershell: str | None = Field(None, description="The PowerShell program, such as pwsh, if it is to be the shell.")
    timeout: float = Field(120, gt=0, description="Seconds for a command whose call names no limit.")
    max_timeout: float = Field(3600, gt=0, description="The longest limit that a call may name.")
    max_jobs: int = Field(16, gt=0, description="Background jobs that a session may have running.")
    deny: list[re.Pattern[str]] = Field([], description="Regular expressions. A command that holds one is denied.")
    pass_env: list[str] = Field([], description="More of the host's variables to pass on, as names or globs.")
    env: dict[str, str] = Field({}, description="Variables to set.")
    secret_env: dict[str, SecretStr] = Field({}, description="Variables to set, whose values are masked in output.")
