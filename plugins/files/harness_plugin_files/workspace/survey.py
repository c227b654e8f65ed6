"""Finds all the protected and secret paths that a workspace has at one moment, as a sandbox needs them."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from harness_plugin_files.globs import Globs
from harness_plugin_files.paths import fold, inside
from harness_plugin_files.rules import Rules
from harness_plugin_files.walk import walk
from harness_plugin_files.workspace import names
from harness_plugin_files.workspace.index import Index
from harness_plugin_files.workspace.repositories import is_bare_repository, is_plain_repository


@dataclass
class Survey:
    """A workspace's guarded paths. They are as they were found, so they may be links or lead through one."""

    protected: set[str]
    secret: set[str]
    links: dict[str, str]
    """Every link, with the text that it holds."""
    unlistable: list[str]
    bare: list[str]
    """The `HEAD` of each git folder that is not called `.git`, and from which git could run a program."""


class Surveyor:
    """The first survey lists every folder. Later ones list only the folders that have changed."""

    def __init__(self, rules: Rules) -> None:
        self.patterns = patterns_of(rules)
        self._workspace = rules.workspace
        self._index = Index(rules.workspace, self._may_be_guarded)

    def survey(self, rules: Rules) -> Survey:
        """The paths that are guarded for their names. This blocks."""
        tree = self._index.refresh()
        found = [*tree.marked, *(path for link in tree.links for path in self._behind(link))]
        found = [path for path in found if not rules.is_private(path)]
        protected = {path for path in found if rules.is_protected_by_name(path) and os.path.lexists(path)}
        git_configs = [os.path.join(path, "config") for path in found if os.path.basename(path) == ".git"]
        secret = set(filter(rules.is_secret_by_name, found + git_configs))
        heads = [path for path in found if fold(os.path.basename(path)) == "head"]
        heads = [path for path in heads if is_bare_repository(os.path.dirname(path))]
        bare = [path for path in heads if not is_plain_repository(os.path.dirname(path), self._workspace)]
        return Survey(protected, secret, tree.links, tree.unlistable, bare)

    def _may_be_guarded(self, path: str) -> bool:
        """A quick test that every file meets once. It passes over only what lies in a folder that is guarded whole."""
        folded = fold(path)
        folder, _, name = folded.rpartition(os.sep)
        if name == "head":
            return True
        if names.is_protected_name(folder[folder.rfind(os.sep) + 1 :], name) or names.is_secret_name(name):
            return True
        relative = path[len(self._workspace) + 1 :]
        if names.is_in_secret_folder(folded) and (os.sep not in relative or not names.is_in_secret_folder(folder)):
            return True
        for globs in self.patterns:
            is_named = globs.decide(relative, is_folder=True) is not None
            if is_named and not globs.covers(os.path.dirname(relative), is_folder=True):
                return True
        return False

    def _behind(self, link: str) -> Iterator[str]:
        """What is guarded by way of a link, like `.github/workflows` when `.github` leads to `ci`."""
        name = os.path.basename(link)
        is_named = fold(name) in names.PARENT_NAMES or any(globs.passes_through(name) for globs in self.patterns)
        if is_named and inside(os.path.realpath(link), self._workspace):
            yield from filter(self._may_be_guarded, (found.entry.path for found in walk(link, ignoring=False)))


def patterns_of(rules: Rules) -> list[Globs]:
    """The user's own patterns. A surveyor is good for as long as they stay the same."""
    return [globs for globs in (rules.protected_patterns, rules.secret_patterns, *rules.withheld) if globs.lines]
