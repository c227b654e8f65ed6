"""Memory that lasts across sessions."""

from harness_plugin_memory.entries import Extracted
from harness_plugin_memory.extensions import Embedder
from harness_plugin_memory.owners import set_owner
from harness_plugin_memory.plugin import Plugin
from harness_plugin_memory.settings import Settings

__all__ = ["Embedder", "Extracted", "Plugin", "Settings", "set_owner"]
