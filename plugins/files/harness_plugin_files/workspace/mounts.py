"""The mounts with which a sandbox guards the workspace's paths."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from harness_plugin_files.paths import inside, parents

__all__ = ["Mounts", "outermost"]


@dataclass
class Mounts:
    """Resolved paths of the workspace, which exist."""

    read_only: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)
    pinned: list[str] = field(default_factory=list)
    """The folders above those, outermost first. Make each a mount point, so that it cannot be renamed.

    Otherwise one command could move a guarded path to where the next finds it unguarded.
    """


def pins_for(paths: Iterable[str], workspace: str) -> list[str]:
    """The folders between the workspace and these paths, outermost first."""
    above = {folder for path in paths for folder in parents(path)}
    return sorted(folder for folder in above if inside(folder, workspace) and folder != workspace)


def outermost(paths: Iterable[str]) -> list[str]:
    """Those that exist and lie under none of the others."""
    kept: list[str] = []
    for path in sorted(set(paths), key=lambda path: path.split(os.sep)):
        if not (kept and inside(path, kept[-1])) and os.path.exists(path):
            kept.append(path)
    return kept
