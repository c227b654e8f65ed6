"""What to tell a user who types the command of one of our plugins that is not in use."""

from harness_core import Plugins

FOLDERS = {
    "acp": "contrib/acp",
    "approvals": "plugins/approvals",
    "diff": "plugins/rewind",
    "doctor": "plugins/doctor",
    "mcp": "plugins/mcp",
    "memory": "plugins/memory",
    "new-plugin": "plugins/template",
    "record": "plugins/replay",
    "rewind": "plugins/rewind",
    "serve": "contrib/server",
    "trajectory": "contrib/harbor",
    "view": "plugins/viewer",
    "worker": "contrib/temporal",
}
"""For each command of another plugin, where that plugin is in the repository."""


def missing_command(name: str, plugins: Plugins) -> str | None:
    """Why there is no such command and how to get it, or None if it is none of ours."""
    if name not in FOLDERS:
        return None
    folder = FOLDERS[name]
    plugin = folder.partition("/")[2]
    needs = f"`harness {name}` needs the `{plugin}` plugin"
    if plugin in plugins.all:
        return f"{needs}, which is off: {plugins.all[plugin].off}"
    return (
        f"{needs}, which is not installed.\n"
        f"If you installed from a clone, run there: pip install . plugins/* {folder}\n"
        f'If with `uv tool install`, repeat that with: --with "harness-plugin-{plugin} @ git+URL#subdirectory={folder}"'
    )
