"""Tells which paths of a large tree may have changed, so that the others need not be looked at again."""

import errno
import os
import stat
import sys
import weakref
from bisect import bisect_left
from itertools import chain
from pathlib import Path

from harness_plugin_files.open_files import OpenFiles
from harness_plugin_files.paths import inside

__all__ = ["Watcher"]

FEWEST_PATHS = 500
"""Fewer are quick to look at, and a user may have only so many watchers."""
LOCAL_FILE_SYSTEMS = {"ext4", "xfs", "btrfs", "zfs", "f2fs", "tmpfs", "overlay"}
"""On others, such as NFS, a file can change without this machine's kernel knowing."""


class Watcher:
    """Watches each path that is looked at through it, until that path first changes.

    It uses inotify directly, because its queue can be read at a given moment, with nothing still on its way through
    a thread. Each file has a watch of its own, since a folder's watch misses what is written through a hard link.
    A write through a memory map gives no event until the file is closed, so files that may be mapped are reported too.
    Where it cannot be sure, `changed` gives None, and the caller looks at everything.
    """

    def __init__(self, top: str) -> None:
        self._top = top
        self._can_watch = sys.platform == "linux"
        self._is_running = False

    def start(self, count: int) -> None:
        """Call this before looking at all of about so many paths. It starts if that is possible and worth it."""
        if self._is_running or not self._can_watch or count < FEWEST_PATHS:
            return
        from inotify_simple import INotify, flags  # It exists only on Linux.

        try:
            # The other half is left for editors and build tools.
            self._most_watches = int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // 2
            self._place = self._where()
            if count > self._most_watches or not LOCAL_FILE_SYSTEMS.issuperset(self._place[1].values()):
                return
            self._inotify = INotify()
        except OSError:
            return
        self._close = weakref.finalize(self, self._inotify.close)
        content = flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE | flags.DELETE_SELF | flags.MOVE_SELF
        names = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
        self._mask = int(content | names | flags.ONESHOT | flags.DONT_FOLLOW)
        self._paths_by_watch: dict[int, list[str]] = {}
        self._folder_inodes: dict[str, int] = {}
        self._files_by_inode: dict[int, list[str]] = {}
        self._files_of_others: set[str] = set()
        """What another user's processes have open cannot be seen."""
        self._open_files = OpenFiles()
        self._quiet: set[str] = set()
        self._changed: set[str] = set()
        self._is_running = True

    def lstat(self, path: str) -> os.stat_result:
        """`os.lstat`, after which `changed` reports any change to the path. Look at a folder before what is in it."""
        if not self._is_running or path in self._quiet:
            return os.lstat(path)
        try:
            self._paths_by_watch.setdefault(self._inotify.add_watch(path, self._mask), []).append(path)
            self._quiet.add(path)
            is_full = len(self._paths_by_watch) > self._most_watches
        except OSError as error:
            self._changed.add(path)
            is_full = error.errno in (errno.ENOSPC, errno.ENOMEM)
        status = os.lstat(path)
        if is_full:
            self._can_watch = False
            self._stop()
        elif stat.S_ISDIR(status.st_mode) and self._folder_inodes.setdefault(path, status.st_ino) != status.st_ino:
            self._forget_trees([path])
        elif stat.S_ISREG(status.st_mode):
            if status.st_uid != os.geteuid():
                self._files_of_others.add(path)
            elif path not in (names := self._files_by_inode.setdefault(status.st_ino, [])):
                names.append(path)
        return status

    def changed(self) -> set[str] | None:
        """The paths that may have changed since they were looked at, or None if that is not known."""
        if not self._is_running:
            return None
        mappable = self._mappable()  # Before the events are read, which tell of a file that is closed meanwhile.
        events = self._inotify.read(timeout=0)
        has_overflowed = any(event.wd == -1 for event in events)
        if has_overflowed or self._where() != self._place:
            self._stop()
            return None
        for event in events:
            self._changed.update(self._paths_by_watch.pop(event.wd, ()))
        folders = self._changed & self._folder_inodes.keys()
        self._forget_trees([folder for folder in folders if self._folder_inodes[folder] != _inode(folder)])
        changed, self._changed = self._changed, set()
        self._quiet -= changed
        self._files_of_others -= changed
        return changed | mappable | self._files_of_others

    def _mappable(self) -> set[str]:
        """The watched files that one of this user's processes may be writing through a map."""
        names = self._open_files.mappable() if self._files_by_inode else set()
        paths = ([name] if isinstance(name, str) else self._files_by_inode.get(name, []) for name in names)
        return self._quiet.intersection(chain.from_iterable(paths))

    def _forget_trees(self, folders: list[str]) -> None:
        """These were moved or replaced, so the watches below them may be on files that are now elsewhere."""
        quiet = sorted(self._quiet) if folders else []
        for folder in folders:
            # In this order, what lies in a folder comes between these two names.
            below = quiet[bisect_left(quiet, folder + "/") : bisect_left(quiet, folder + "0")]
            for path in (folder, *below):
                self._changed.add(path)
                self._folder_inodes.pop(path, None)

    def _where(self) -> tuple[int | None, dict[str, str]]:
        """The top folder's inode, and the type of each file system that holds some of the tree, by mount point."""
        rows = [line.split() for line in Path("/proc/self/mounts").read_bytes().splitlines()]
        # Spaces in a mount point are written in octal.
        kinds = {os.fsdecode(row[1].decode("unicode_escape").encode("latin-1")): row[2].decode() for row in rows}
        holder = max((point for point in kinds if inside(self._top, point)), key=len, default="")
        below = {point: kind for point, kind in kinds.items() if inside(point, self._top)}
        return _inode(self._top), {holder: kinds.get(holder, "")} | below

    def _stop(self) -> None:
        self._is_running = False
        self._close()


def _inode(path: str) -> int | None:
    try:
        return os.lstat(path).st_ino
    except OSError:
        return None
