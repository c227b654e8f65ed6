"""Web search, and fetching pages as text."""

from typing import TYPE_CHECKING

from harness_core import lazy_exports
from harness_plugin_web.extensions import Hit, Rendered, Renderer, SearchEngine, SearchIncomplete

if TYPE_CHECKING:
    from harness_plugin_web.plugin import Plugin
    from harness_plugin_web.settings import Settings

__all__ = ["Hit", "Plugin", "Rendered", "Renderer", "SearchEngine", "SearchIncomplete", "Settings"]

# The plugins that add an engine or a renderer import this package even where the web is off.
__getattr__ = lazy_exports(__name__, Plugin="plugin", Settings="settings")
