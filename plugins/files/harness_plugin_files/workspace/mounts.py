"""Turns a survey into the mounts of a sandbox."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from harness_plugin_files.paths import inside, parents
from harness_plugin_files.rules import Rules
from harness_plugin_files.workspace.repositories import unchanged_in_git
from harness_plugin_files.workspace.survey import Survey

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


def hidden_paths(rules: Rules, survey: Survey, revealed: Iterable[str]) -> list[str]:
    """What a command must not read. `revealed` are paths that the user has opened to it by name."""
    workspace, shown = rules.workspace, list(revealed)
    listed = {os.path.realpath(path) for path in survey.secret if rules.is_listed_as_secret(path)}
    secret = [path for path in set(map(os.path.realpath, survey.secret)) if inside(path, workspace)]
    secret = outermost(path for path in secret if not any(inside(path, top) for top in shown))
    # What is committed can be read from .git anyway, and hiding it would show as a change.
    public = unchanged_in_git([path for path in secret if path not in listed and os.path.isfile(path)], workspace)
    hidden = [*(path for path in secret if path not in public), *rules.private, *survey.unlistable]
    return outermost(path for path in hidden if inside(path, workspace))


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
