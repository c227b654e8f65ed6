"""Claude Code's plugins. They are called bundles here, to tell them from the harness's own."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness_core import Config, UsageError
from harness_plugin_claude.settings_files import JsonFile, read_json, table, user_folder

MANIFEST = ".claude-plugin/plugin.json"
USUAL = {
    "skills": "skills",
    "commands": "commands",
    "agents": "agents",
    "hooks": "hooks/hooks.json",
    "mcpServers": ".mcp.json",
}
NOT_SUPPORTED = {
    "lspServers": ".lsp.json",
    "outputStyles": "output-styles",
    "monitors": "monitors",
    "userConfig": None,
    "channels": None,
    "bin": "bin",
    "settings": "settings.json",
}
"""Keys of the manifest, each with the path that counts without being named there."""


@dataclass
class Bundle:
    """One plugin of Claude Code's: a folder of skills, commands, agents, hooks and MCP servers."""

    name: str
    root: Path
    manifest: JsonFile
    needs_trust: bool
    config: Config = field(repr=False)

    @property
    def variables(self) -> dict[str, str]:
        """What its files may refer to as `${NAME}`."""
        data = self.config.home / "claude-plugins" / self.name
        return {"CLAUDE_PLUGIN_ROOT": str(self.root), "CLAUDE_PLUGIN_DATA": str(data)}

    @property
    def unsupported(self) -> list[str]:
        """Its parts that have no effect here."""
        present = [key for key, usual in NOT_SUPPORTED.items() if usual and os.path.exists(self.root / usual)]
        return [key for key in NOT_SUPPORTED if key in present or self.manifest.values.get(key)]

    def _declared(self, part: str) -> list[Any]:
        value = self.manifest.values.get(part) or []
        return value if isinstance(value, list) else [value]

    def paths(self, part: str) -> list[Path]:
        """Where one kind of its parts is. Commands and agents that the manifest names replace the usual folder."""
        declared = [item for item in self._declared(part) if isinstance(item, str)]
        found = []
        for name in declared if declared and part in ("commands", "agents") else [USUAL[part], *declared]:
            path = Path(os.path.normpath(self.root / name.replace("\0", "")))
            if os.path.exists(path) and Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self.root)):
                found.append(path)
            elif name in declared:
                self.config.warnings.append(f"{self.manifest.path} names {name}, which is not in its folder.")
        return list(dict.fromkeys(found))

    def tables(self, part: str) -> list[JsonFile]:
        """Its hooks or its MCP servers: those in files, and those that the manifest itself holds."""
        files = [read_json(path, self.config, needs_trust=self.needs_trust) for path in self.paths(part)]
        inline = [item for item in self._declared(part) if isinstance(item, dict)]
        files += [JsonFile(self.manifest.path, item, self.manifest.trusted) for item in inline]
        return [JsonFile(file.path, table(file.values, part) or file.values, file.trusted) for file in files if file]


def _bundle(root: Path, name: str, config: Config, *, needs_trust: bool = False) -> Bundle:
    manifest = read_json(root / MANIFEST, config, needs_trust=needs_trust) or JsonFile(root / MANIFEST, {}, False)
    name = re.sub(r"[^\w-]+", "-", str(manifest.values.get("name") or name).lower())[:40]
    return Bundle(name, root, manifest, needs_trust, config)


def named_bundles(folders: Sequence[str], config: Config) -> list[Bundle]:
    """Those in the folders that the user has named."""
    # A settings file may name a path that each cloned repository fills as it likes. A flag names this very one.
    by_hand = "plugins" in config.remembered.get("claude", {})
    found = []
    for folder in folders:
        root = Path(os.path.normpath(config.workspace / os.path.expanduser(folder)))
        if not any(os.path.exists(root / name) for name in (MANIFEST, *USUAL.values())):
            raise UsageError(f"{root} is not a Claude Code plugin: it has no {MANIFEST}, and none of the usual parts.")
        needs_trust = not by_hand and root.is_relative_to(config.workspace)
        found.append(_bundle(root, root.name, config, needs_trust=needs_trust))
    return found


def installed_bundles(enabled: Sequence[str], config: Config) -> dict[str, Bundle | None]:
    """Each enabled plugin by its id, or None if Claude Code has not installed it for this workspace."""
    register = read_json(user_folder() / "plugins/installed_plugins.json", config) if enabled else None
    found: dict[str, Bundle | None] = {}
    for key in enabled:
        listed = table(register and register.values, "plugins").get(key)
        installs = [each for each in (listed if isinstance(listed, list) else [listed]) if isinstance(each, dict)]
        ours = [each for each in installs if each.get("projectPath") == str(config.workspace)]
        roots = [str(each.get("installPath")) for each in ours + [e for e in installs if not e.get("projectPath")]]
        root = next((root for root in roots if os.path.isabs(root) and os.path.isdir(root)), None)
        found[key] = _bundle(Path(root), key.partition("@")[0], config) if root else None
    return found
