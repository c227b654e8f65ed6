"""The second names that links give to paths. If `.env` leads to `settings/dev`, that file is as secret as `.env`."""

import os
from collections.abc import Iterator, Mapping
from functools import lru_cache

from harness_plugin_files.paths import fold, inside, is_too_broad, names_below, parents
from harness_plugin_files.workspace.index import Index, link_text

MAX_FOLDERS = 5000
"""Folders in which a run looks for links, so that the first call in a vast workspace is quick."""
MAX_LINKS_FOLLOWED = 40


class Links:
    """The links of a workspace, by where they lead."""

    def __init__(self, links: tuple[tuple[str, str], ...]) -> None:
        self._leading_to: dict[str, list[str]] = {}
        for link, _ in links:
            target = os.path.realpath(link)
            if not inside(link, target):  # `.claude/project -> ..` does not make the whole project protected.
                self._leading_to.setdefault(fold(target), []).append(link)
        self._folders: dict[str, list[str]] = {}

    def other_names(self, path: str) -> list[str]:
        """The paths by which links reach this one."""
        if not self._leading_to:
            return []
        folder, _, name = path.rpartition(os.sep)
        if folder not in self._folders:
            self._folders[folder] = [
                os.path.join(link, *names_below(folder, target))
                for target in (folder, *parents(folder))
                for link in self._leading_to.get(fold(target), ())
            ]
        return [*self._leading_to.get(fold(path), ()), *(other + os.sep + name for other in self._folders[folder])]


_resolved = lru_cache(maxsize=16)(Links)
_index = lru_cache(maxsize=16)(Index)


def resolve_links(links: Mapping[str, str]) -> Links:
    """The same links, with the same texts, give the same object."""
    return _resolved(tuple(links.items()))


def find_links(workspace: str) -> Links:
    """The links that the workspace has now. Of a home folder, only the top is looked at."""
    return resolve_links(_index(workspace).refresh(1 if is_too_broad(workspace) else MAX_FOLDERS).links)


def links_on_the_way(path: str) -> Iterator[str]:
    """Each link that is followed to reach a path, in order."""
    reached, ahead, followed = os.sep, path.split(os.sep), 0
    while ahead and followed < MAX_LINKS_FOLLOWED:
        step = os.path.normpath(os.path.join(reached, ahead.pop(0)))
        if text := link_text(step):
            yield step
            ahead, reached = os.path.join(reached, text).split(os.sep) + ahead, os.sep
            followed += 1
        else:
            reached = step
