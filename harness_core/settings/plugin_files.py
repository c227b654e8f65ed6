"""Plugins that are one Python file: the user's own, and a workspace's once it is trusted."""

import sys
from pathlib import Path
from types import ModuleType

from harness_core.data.errors import UsageError
from harness_core.settings.config import Config
from harness_core.storage.files import read_limited

WORKSPACE_PLUGINS = ".harness/plugins/*.py"


def plugin_files(config: Config) -> dict[Path, bytes]:
    """Each file that may be loaded, with the very bytes that were trusted."""
    if not config.has_workspace:
        return {}
    found: dict[Path, bytes | None] = {}
    for path in sorted(config.user_file.parent.glob("plugins/*.py")):
        try:
            found[path] = read_limited(path)
        except (OSError, UsageError) as error:
            config.warnings.append(f"The plugin {path} cannot be read: {error}")
    for path in sorted(config.workspace.glob(WORKSPACE_PLUGINS)):
        found[path] = found.get(path) or config.read_trusted(path)
    return {path: source for path, source in found.items() if source is not None and path.name[0] not in "._"}


def load_plugin_file(path: Path, source: bytes) -> ModuleType:
    """Run the source as a module. No cached bytecode is used, and its folder is not put on the module path."""
    module = ModuleType(f"harness_plugin_file_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # Dataclasses and pydantic look their module up.
    exec(compile(source, path, "exec"), vars(module))
    return module
