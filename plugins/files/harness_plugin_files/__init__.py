"""Tools that read, search and edit the workspace's files. The same package holds the `workspace` guard.

Other plugins may import `rules` (what is protected or secret), `paths`, `walk` and `globs` (listing as git would),
`editing` (edits that keep every other byte), `diffs` and `programs`. A sandbox may import `workspace.watch` and
`workspace.mounts`.
"""

from harness_core import Tool, Toolset, hookimpl
from harness_plugin_files.settings import Settings

__all__ = ["Settings"]


@hookimpl
def harness_tools(settings: Settings) -> list[Tool | Toolset]:
    from harness_plugin_files.tools import TOOLS, EditTool  # Without a workspace, only the guard is used.

    return [*TOOLS[:2], EditTool(settings), *TOOLS[2:]]
