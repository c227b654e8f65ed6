"""Chooses the repositories that commands may work in, and holds their copies."""

import os
from threading import Lock

from harness_plugin_files.paths import inside
from harness_plugin_files.rules import Rules
from harness_plugin_files.workspace.mounts import Mounts
from harness_plugin_files.workspace.repositories import repositories_above
from harness_plugin_sandbox.binds import Bind
from harness_plugin_sandbox.git.copy import Copy
from harness_plugin_sandbox.git.repository import Refused, Repository

MAX_REPOSITORIES = 8
"""For one command. The others are read-only."""


class Copies:
    """Those of one harness, which all its sessions share as they share the working tree. Each method blocks."""

    def __init__(self, *, is_mounted: bool) -> None:
        self._is_mounted = is_mounted
        self._copies: dict[Repository, Copy] = {}
        self._retired: list[Copy] = []
        """A job may still have these mounted."""
        self._lock = Lock()

    @property
    def unsupported(self) -> str:
        """The feature that keeps some repository read-only, if any."""
        return next((copy.unsupported for copy in list(self._copies.values()) if copy.unsupported), "")

    def prepare(self, rules: Rules, guarded: Mounts, directory: str) -> tuple[list[Bind], dict[str, str], list[str]]:
        """For a command that starts in `directory`: `Plan.git`, `Plan.copies`, and notes on what jobs have done."""
        with self._lock:
            notes, binds, folders = self._take_changes(rules), [], {}
            for repository in _repositories(rules.workspace, guarded, directory):
                if repository not in self._copies:
                    self._copies[repository] = Copy(repository, rules.workspace, is_mounted=self._is_mounted)
                try:
                    self._copies[repository].bring_up_to_date(guarded)
                except (Refused, OSError) as error:
                    self._retired.append(self._copies.pop(repository))
                    notes.append(f"Git is read-only in {repository.tree}, which cannot be prepared: {error}.")
                else:
                    binds += self._copies[repository].binds()
                    folders[repository.tree] = self._copies[repository].git_folder
            return binds, folders, notes

    def take_changes(self, rules: Rules) -> list[str]:
        """Carry what commands have done into the real repositories. Returns what the model should know of it."""
        with self._lock:
            return self._take_changes(rules)

    def _take_changes(self, rules: Rules) -> list[str]:
        notes = [note for copy in self._copies.values() for note in copy.take_changes(rules)]
        for repository in [repository for repository, copy in self._copies.items() if copy.is_wrecked]:
            self._retired.append(self._copies.pop(repository))
        return notes

    def close(self) -> None:
        """Remove the copies."""
        with self._lock:
            for copy in (*self._copies.values(), *self._retired):
                copy.close()
            self._copies, self._retired = {}, []


def _repositories(workspace: str, guarded: Mounts, directory: str) -> list[Repository]:
    """Those around the directory first, innermost first, then those nearest the top."""
    # One that is not read-only is newer than a running job, which can write it as it is.
    trees = [os.path.dirname(path) for path in guarded.read_only if os.path.basename(path) == ".git"]
    trees = [tree for tree in trees if inside(tree, workspace)]
    trees += [tree for tree in repositories_above(workspace, workspace) if tree != workspace]
    trees.sort(key=lambda tree: -len(tree) if inside(directory, tree) else len(tree))
    found: dict[str, Repository] = {}
    for tree in trees[:MAX_REPOSITORIES]:
        repository = Repository.at(tree, workspace)
        if repository and not any(inside(repository.common, path) for path in guarded.hidden):
            found.setdefault(repository.common, repository)
    return list(found.values())
