"""Memory that lasts across sessions."""

from typing import TYPE_CHECKING

from harness_core import lazy_exports

if TYPE_CHECKING:
    from harness_plugin_memory.entries import Extracted
    from harness_plugin_memory.extensions import Embedder
    from harness_plugin_memory.owners import set_owner
    from harness_plugin_memory.plugin import Plugin
    from harness_plugin_memory.settings import Settings

__all__ = ["Embedder", "Extracted", "Plugin", "Settings", "set_owner"]

# The plugins that add a store import this package even where memory is off.
__getattr__ = lazy_exports(
    __name__, Embedder="extensions", Extracted="entries", Plugin="plugin", Settings="settings", set_owner="owners"
)
