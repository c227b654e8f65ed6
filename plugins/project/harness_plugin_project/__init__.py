"""What the model is told of the project: its AGENTS.md, and a first look around. It also holds `core_tools`."""

from typing import TYPE_CHECKING

from harness_core import lazy_exports

if TYPE_CHECKING:
    from harness_plugin_project.plugin import Plugin
    from harness_plugin_project.settings import Settings
    from harness_plugin_project.subfolders import FolderInstructions

__all__ = ["FolderInstructions", "Plugin", "Settings"]

# Without a workspace, only `core_tools` is loaded from this package.
__getattr__ = lazy_exports(__name__, FolderInstructions="subfolders", Plugin="plugin", Settings="settings")
