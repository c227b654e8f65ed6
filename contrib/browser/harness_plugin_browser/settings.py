"""The plugin's settings."""

from pydantic import Field

from harness_core import PluginSettings


class Settings(PluginSettings):
    """The table `browser` of the settings."""

    executable: str | None = Field(None, description="Chromium or Chrome, if it is not on PATH or Playwright's own.")
    sandbox: bool = Field(True, description="Whether Chromium's own sandbox is on. As root it never is.")
    settle: float = Field(5, ge=0, description="The most seconds to wait for a loaded page to fall quiet.")
    max_pages: int = Field(4, gt=0, description="Pages open at once.")
