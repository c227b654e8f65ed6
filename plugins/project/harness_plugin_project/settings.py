"""The plugin's settings."""

from pydantic import Field

from harness_core import PluginSettings


class Settings(PluginSettings):
    """The `[project]` table."""

    files: list[str] = Field(
        ["AGENTS.override.md", "AGENTS.md", "CLAUDE.md"], description="In each folder, the first of these is read."
    )
    personal: bool = Field(True, description="Whether your own instruction file and rules are read too.")
    max_chars: int = Field(32_000, gt=0, description="The most from the root down, and again from subfolders.")
    orient: bool = Field(True, description="Tell the model the date, git's state, the top files and the toolchains.")
