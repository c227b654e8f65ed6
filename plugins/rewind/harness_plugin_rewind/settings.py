"""The limits of a snapshot, and of the store."""

from pydantic import Field

from harness_core import PluginSettings

MB = 2**20


class Settings(PluginSettings):
    """The table `rewind` of the settings."""

    max_file_mb: float = Field(
        20, gt=0, le=900, description="A larger file is not copied, so a file tool asks to change it."
    )
    max_files: int = Field(100_000, gt=0, description="In a workspace with more, commands are not recorded.")
    max_snapshot_mb: float = Field(500, gt=0, description="The most that one snapshot may have to copy.")
    max_store_mb: float = Field(
        2000, gt=0, description="The cap on all workspaces' snapshots together. The oldest turns make room."
    )
    keep_days: float = Field(30, gt=0, description="Older changes are forgotten, and their copies deleted.")
