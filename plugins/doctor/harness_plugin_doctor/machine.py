"""Checks that need no model."""

import os
import platform
import shutil
import tempfile
from pathlib import Path

from importlib_metadata import version

from harness_core import Plugins, explain, private_folder
from harness_plugin_doctor.report import Finding

LOW_DISK_BYTES = 500_000_000


def versions() -> Finding:
    """What a bug report needs first."""
    python = f"Python {platform.python_version()} on {platform.platform(terse=True)}"
    return Finding("versions", f"harness {version('harness-core')}, {python}")


def plugin_states(plugins: Plugins) -> list[Finding]:
    """Which plugins are on, which are broken, and what was wrong with the settings."""
    broken = [plugin for plugin in plugins.all.values() if plugin.broken]
    return [
        Finding("plugins", ", ".join(plugin.name for plugin in plugins.active)),
        *(
            Finding(f"plugin {p.name}", p.off, "fail", f"Repair it, or: harness plugins disable {p.name}")
            for p in broken
        ),
        *(
            Finding("settings", warning, "warn")
            for warning in dict.fromkeys(plugins.config.warnings)
            if not any(plugin.off in warning for plugin in broken)
        ),
    ]


def data_folder(home: Path) -> Finding:
    """Whether the folder can be written, has room, and is its owner's alone."""
    try:
        private_folder(home)
        with tempfile.TemporaryFile(dir=home) as file:
            file.write(b"test")
            file.flush()
    except OSError as error:
        return Finding("data folder", f"{home}: {explain(error)}", "fail", "Set HARNESS_HOME to a folder of your own.")
    free = shutil.disk_usage(home).free
    detail = f"{home}, with {free / 1e9:.1f} GB free"
    if free < LOW_DISK_BYTES:
        return Finding("data folder", detail, "warn", "Make room. `harness prune` deletes old sessions.")
    if os.name == "posix" and home.stat().st_mode & 0o022:
        return Finding("data folder", f"{detail}, can be changed by other users", "warn", f"Run: chmod 700 {home}")
    return Finding("data folder", detail, "ok")
