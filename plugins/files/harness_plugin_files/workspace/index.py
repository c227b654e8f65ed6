"""Finds links and other paths of interest in a tree, ignored folders included, without listing it all each time."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from harness_plugin_files.timestamps import is_settled
from harness_plugin_files.watcher import Watcher

__all__ = ["PACKAGE_FOLDERS", "signature"]

PACKAGE_FOLDERS = {"node_modules", "site-packages", "dist-packages"}
"""They hold what strangers published, so no secret of the user's, and an installer must be free to fill them."""
_NOT_ENTERED = {".git", *PACKAGE_FOLDERS}


def signature(path: str) -> object:
    """A value that is equal to an earlier one only if the file, or the folder's list of names, is unchanged."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_ino, status.st_ctime_ns) if is_settled(status) else object()


@dataclass
class Listing:
    """What was found in one folder, or in the whole tree."""

    folders: list[str] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)
    """Each with the text that it holds."""
    marked: list[str] = field(default_factory=list)
    unlistable: list[str] = field(default_factory=list)


class Index:
    """A cached listing of a tree. `mark` picks the paths of interest, by the path alone, since its answers are kept."""

    def __init__(self, top: str, mark: Callable[[str], bool] | None = None) -> None:
        self._top, self._mark = top, mark
        self._known: dict[str, tuple[object, Listing]] = {}
        self._watcher = Watcher(top)

    def refresh(self, max_folders: int | None = None) -> Listing:
        """The tree as it is now, nearest folders first. A folder that has not changed costs at most one `stat`."""
        if (changed := self._watcher.changed()) is None:
            self._watcher.start(len(self._known))
        # Should this fail half way, what the watcher has reported is not lost: the next one lists everything.
        tree, known, previous, self._known = Listing([self._top]), {}, self._known, {}
        for count, folder in enumerate(tree.folders):
            if count == max_folders:
                break
            found = previous.get(folder)
            if not found or changed is None or folder in changed:
                with suppress(OSError):
                    self._watcher.lstat(folder)
                now = signature(folder)
                found = found if found and found[0] == now else (now, self._list(folder))
            _, listing = known[folder] = found
            tree.folders += listing.folders
            tree.links |= listing.links
            tree.marked += listing.marked
            tree.unlistable += listing.unlistable
        self._known = known
        return tree

    def _list(self, folder: str) -> Listing:
        try:
            with os.scandir(folder) as scan:
                entries = list(scan)
        except OSError as error:
            return Listing(unlistable=[folder] if isinstance(error, PermissionError) else [])
        if not os.access(folder, os.X_OK):
            return Listing(unlistable=[folder])
        listing = Listing()
        for entry in entries:
            if entry.is_symlink():
                listing.links[entry.path] = link_text(entry.path)
            elif entry.is_dir() and entry.name not in _NOT_ENTERED:
                listing.folders.append(entry.path)
            if self._mark and self._mark(entry.path):
                listing.marked.append(entry.path)
        return listing


def link_text(path: str) -> str:
    """What a link holds, or nothing if the path is no link."""
    try:
        return os.readlink(path)
    except OSError:
        return ""
