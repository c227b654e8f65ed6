"""The guarded paths as they were before a sandboxed command, and how to get back to that.

A mount can protect only what exists, and cannot protect a link. So what a command has added is renamed to something
that no program looks for, and the links that it changed are put back. Nothing is deleted.
"""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count

from harness_plugin_files.paths import inside, open_resolved, parents
from harness_plugin_files.rules import Rules
from harness_plugin_files.workspace.index import link_text
from harness_plugin_files.workspace.links import links_on_the_way
from harness_plugin_files.workspace.mounts import outermost, pins_for
from harness_plugin_files.workspace.repositories import (
    is_plain_repository,
    paths_git_obeys,
    repositories_above,
    unchanged_in_git,
)
from harness_plugin_files.workspace.survey import Survey

SUFFIX = ".unconfirmed"


class Baseline:
    """The guarded paths of one folder at one moment. Making one blocks, as does each method."""

    def __init__(self, rules: Rules, survey: Survey) -> None:
        workspace = rules.workspace
        self.rules, self._survey = rules, survey
        self.imports = rules.imports
        libraries, self.modules = self.imports.survey()
        trees = {os.path.dirname(path) for path in survey.protected if os.path.basename(path) == ".git"}
        trees.update(repositories_above(workspace, workspace))
        places = [*survey.protected, *rules.fixed_places(), *libraries, *map(os.path.dirname, survey.bare)]
        places += [path for tree in trees for path in paths_git_obeys(tree, workspace)]
        resolved = {os.path.realpath(path) for path in places}
        within = {path for path in resolved if inside(path, workspace) and path != workspace}
        is_a_library = any(inside(workspace, os.path.realpath(path)) for path in self.imports.in_workspace)
        self.read_only = [workspace] if is_a_library else outermost(within)
        on_the_way = {link for path in (*places, *survey.secret) for link in links_on_the_way(path)}
        self._guarded_links = {link: link_text(link) for link in on_the_way if inside(link, workspace)}
        self.pinned = pins_for([*self.read_only, *self._guarded_links, *hidden_paths(rules, survey, ())], workspace)
        self._absent = [p for p in sorted(within) if not os.path.lexists(p) and within.isdisjoint(parents(p))]
        self._known = {*survey.protected, *survey.bare, *libraries, *within}

    def additions(self, now: Survey) -> Iterator[str]:
        """The protected paths that are new. For one that is reached by a new link, it is that link."""
        appeared = [*self.imports.intruders(self.modules), *sorted(now.protected), *now.bare]
        appeared = [path for path in appeared if self._known.isdisjoint((path, *parents(path)))]
        for path in (*appeared, *self._absent):
            if not os.path.lexists(path):
                continue
            if os.path.basename(path) == ".git" and is_plain_repository(path, self.rules.workspace):
                continue
            folder, name = os.path.split(path)
            links = [link for link in links_on_the_way(folder) if inside(link, self.rules.workspace)]
            new_links = [link for link in links if self._survey.links.get(link) != link_text(link)]
            culprit = new_links[0] if new_links else os.path.join(os.path.realpath(folder), name)
            if inside(culprit, self.rules.workspace):
                yield culprit

    def changed_links(self) -> list[str]:
        """The links that led to guarded paths, and no longer hold what they held."""
        return [link for link, text in self._guarded_links.items() if link_text(link) != text]

    def restore_link(self, link: str) -> str:
        """Put a link back, and say what was done."""
        report = f"The link {self.rules.relative(link)} was put back."
        if os.path.lexists(link):
            report += f" What had replaced it is now {self.rules.relative(set_aside(link))}."
        with _writable(os.path.dirname(link)) as folder:
            os.symlink(self._guarded_links[link], os.path.basename(link), dir_fd=folder)
        return report

    def reopen_folders(self, now: Survey) -> bool:
        """Undo a `chmod` that would keep a folder from being surveyed. Whether any was undone."""
        reopened = False
        for folder in set(now.unlistable) - set(self._survey.unlistable):
            with suppress(OSError):
                status = os.lstat(folder)
                if stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_IRWXU != stat.S_IRWXU:
                    os.chmod(folder, status.st_mode | stat.S_IRWXU)
                    reopened = True
        return reopened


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


def set_aside(path: str) -> str:
    """Rename a path within its folder, and return its new path."""
    numbers = ("" if number == 1 else f"-{number}" for number in count(1))
    free = next(path + SUFFIX + number for number in numbers if not os.path.lexists(path + SUFFIX + number))
    with _writable(os.path.dirname(path)) as folder:
        os.rename(os.path.basename(path), os.path.basename(free), src_dir_fd=folder, dst_dir_fd=folder)
    return free


@contextmanager
def _writable(folder: str) -> Iterator[int]:
    """A descriptor, because a job that is still running could turn the folder into a link to one outside."""
    descriptor = open_resolved(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if not (mode := os.fstat(descriptor).st_mode) & stat.S_IWUSR:
            os.chmod(descriptor, mode | stat.S_IWUSR)
        yield descriptor
    finally:
        os.close(descriptor)
