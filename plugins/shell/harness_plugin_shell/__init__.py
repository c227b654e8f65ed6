"""A tool that runs shell commands, on the host or in a sandbox that another plugin provides."""

from typing import TYPE_CHECKING

from harness_core import lazy_exports
from harness_plugin_shell.backend import Backend, Launch, Process

if TYPE_CHECKING:
    from harness_plugin_shell.plugin import ShellPlugin
    from harness_plugin_shell.switches import stop_jobs

__all__ = ["Backend", "Launch", "Process", "ShellPlugin", "stop_jobs"]

# The plugins that add a back end import this package even where the shell is off.
__getattr__ = lazy_exports(__name__, ShellPlugin="plugin", stop_jobs="switches")
