"""The plugin's settings."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from harness_core import Flag, PluginSettings


class Settings(PluginSettings):
    """The `[files]` table."""

    protected: list[str] = Field([], description="More paths that need a confirmation to change, as in .gitignore.")
    secret: list[str] = Field([], description="More files that hold secrets, as in .gitignore.")
    extra_folders: Annotated[list[Path], Flag("--add-dir", "FOLDER")] = Field(
        [], description="More folders that the agent may read and change."
    )
    search_timeout: float = Field(30, gt=0, le=3600, description="Seconds that a search may take.")
    patch_models: list[str] = Field(
        ["*gpt-*", "*codex*"], description="Models that get apply_patch in place of edit_file, as globs of their names."
    )
