"""All that the user has set up for Claude Code, read once, and what of it has no effect here."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from harness_core import Config, shorten
from harness_plugin_claude.bundles import Bundle, installed_bundles, named_bundles
from harness_plugin_claude.permissions import NoCounterpart, translate
from harness_plugin_claude.settings_files import JsonFile, read_json, settings_files, table, user_folder

RULINGS = ("allow", "ask", "deny")
MAX_RULES = 2000
MAX_STATE_BYTES = 20_000_000
"""Claude Code keeps the user's MCP servers in a file that also holds its history."""
HONOURED = {"$schema", "permissions", "hooks", "disableAllHooks", "enabledPlugins"}
INSTEAD = {
    "env": "set shell.env",
    "model": "use --model",
    "sandbox": "use --auto",
    "permissions.additionalDirectories": "use --add-dir",
    "permissions.defaultMode": "use --mode or --auto",
}
NAMES_SHOWN = 12


class Setup:
    """Claude Code's settings files, rules and plugins for one workspace.

    Faults, and restrictions that do not hold, go to `config.warnings`. The rest that is left out is `ignored`.
    """

    def __init__(self, folders: Sequence[str], config: Config, *, installed: bool) -> None:
        self._config = config
        self.ignored: list[str] = []
        self.files = settings_files(config)
        self.rules = [rule for file in self.files for rule in self._rules(file)]
        found = [*named_bundles(folders, config), *(self._installed() if installed else ())]
        self.bundles = [bundle for at, bundle in enumerate(found) if bundle.name not in {b.name for b in found[:at]}]
        for file in self.files:
            self._name_the_rest(file)
        for bundle in self.bundles:
            self._ignore(f"the Claude Code plugin {bundle.name}", bundle.unsupported)

    def _ignore(self, where: object, items: Sequence[str]) -> None:
        if items:
            self.ignored.append(f"In {where}, these have no effect here: {_listed(items)}.")

    def _rules(self, file: JsonFile) -> Iterator[dict[str, Any]]:
        permissions = table(file.values, "permissions")
        for ruling in RULINGS if file.trusted else ("ask", "deny"):
            written = permissions.get(ruling) or []
            written = written if isinstance(written, list) else [written]
            left_out = [f"all after the first {MAX_RULES:,}"] if len(written) > MAX_RULES else []
            for rule in written[:MAX_RULES]:
                try:
                    for conditions in translate(rule, self._config.workspace, allows=ruling == "allow"):
                        yield {"ruling": ruling, "rule": conditions, "origin": str(file.path)}
                except NoCounterpart as error:
                    left_out.append(f"{shorten(str(rule))} ({error})")
            if ruling == "allow":
                self._ignore(f"the allow rules of {file.path}", left_out)
            elif left_out:
                self._config.warnings.append(f"These {ruling} rules of {file.path} do not hold: {_listed(left_out)}.")

    def _name_the_rest(self, file: JsonFile) -> None:
        permissions = table(file.values, "permissions")
        keys = [key for key in file.values if key not in HONOURED]
        keys += [f"permissions.{key}" for key, value in permissions.items() if value and key not in RULINGS]
        self._ignore(file.path, [f"{key} ({INSTEAD[key]})" if key in INSTEAD else shorten(key) for key in keys])
        if "permissions" in file.values and not isinstance(file.values["permissions"], dict):
            self._config.warnings.append(f"The permissions in {file.path} do not hold: they are not an object.")
        widening = {"allow rules": permissions.get("allow")}
        widening |= {key: file.values.get(key) for key in ("hooks", "disableAllHooks", "enabledPlugins")}
        self._await_trust(file, [name for name, value in widening.items() if value])

    def _await_trust(self, file: JsonFile, parts: Sequence[str]) -> None:
        if parts and not file.trusted:
            warning = f"{file.path} sets {', '.join(parts)}: ignored until you review it and run `harness trust`."
            self._config.warnings.append(warning)

    def _installed(self) -> list[Bundle]:
        # To switch a plugin off needs trust too, since its hooks may be guards.
        switches = [table(file.values, "enabledPlugins") for file in self.files if file.trusted]
        enabled = [key for key, on in {key: on for each in switches for key, on in each.items()}.items() if on]
        found = installed_bundles(enabled, self._config)
        if missing := [key for key, bundle in found.items() if not bundle]:
            self.ignored.append(f"These Claude Code plugins are enabled, but not installed: {_listed(missing)}.")
        return [bundle for bundle in found.values() if bundle]

    def folders(self, part: str) -> list[dict[str, Any]]:
        """Where the bundles have their skills, commands or agents, and the user, if that is not the usual place."""
        moved: list[dict[str, Any]] = [{"path": user_folder() / part}] if os.environ.get("CLAUDE_CONFIG_DIR") else []
        return moved + [
            {"path": path, "prefix": f"{bundle.name}:", "variables": bundle.variables}
            for bundle in self.bundles
            for path in bundle.paths(part)
        ]

    def hook_tables(self) -> list[dict[str, Any]]:
        """The hooks of the settings files and the bundles, also of those that await trust."""
        switches = [f.values["disableAllHooks"] for f in self.files if f.trusted and "disableAllHooks" in f.values]
        if switches and switches[-1] is True:
            return []
        tables = [
            {"origin": str(file.path), "hooks": file.values["hooks"], "trusted": file.trusted}
            for file in self.files
            if file.values.get("hooks")
        ]
        for bundle in self.bundles:
            for file in bundle.tables("hooks"):
                self._await_trust(file, ["hooks"])
                hooks = {key: value for key, value in file.values.items() if key not in ("description", "hooks")}
                entry = {"origin": str(file.path), "hooks": hooks, "trusted": file.trusted}
                tables.append(entry | {"variables": bundle.variables})
        return tables

    def mcp_servers(self) -> Iterator[dict[str, Any]]:
        """The bundles' servers, then those that `claude mcp add` has saved for the user and for this workspace."""
        for bundle in self.bundles:
            for file in bundle.tables("mcpServers"):
                self._await_trust(file, ["MCP servers"])
                named = {f"plugin_{bundle.name}_{name}": s for name, s in file.values.items() if name != "mcpServers"}
                if file.trusted and named:
                    yield {"origin": str(file.path), "servers": named, "variables": bundle.variables}
        if state := self._state:
            project = table(table(state.values, "projects"), str(self._config.workspace))
            off = switched if isinstance(switched := project.get("disabledMcpServers"), list) else []
            servers = table(state.values, "mcpServers") | table(project, "mcpServers")
            if servers := {name: server for name, server in servers.items() if name not in off}:
                yield {"origin": str(state.path), "servers": servers}

    @cached_property
    def _state(self) -> JsonFile | None:
        folder = user_folder() if os.environ.get("CLAUDE_CONFIG_DIR") else Path.home()
        return read_json(folder / ".claude.json", self._config, limit=MAX_STATE_BYTES)

    def bundle_files(self) -> list[Path]:
        """The files of bundles in the workspace that can start a program."""
        inside = [bundle for bundle in self.bundles if bundle.needs_trust]
        return [path for b in inside for path in (b.manifest.path, *b.paths("hooks"), *b.paths("mcpServers"))]


def _listed(items: Sequence[str]) -> str:
    more = f", and {len(items) - NAMES_SHOWN} more" if len(items) > NAMES_SHOWN else ""
    return ", ".join(items[:NAMES_SHOWN]) + more
