"""Reads and writes a folder that a sandboxed command may be changing at the same time."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from harness_plugin_files.paths import open_resolved
from harness_plugin_files.workspace.index import signature

MAX_BYTES = 1 << 30
MAX_DEPTH = 30


class Folder:
    """No link in it is ever followed. Names are relative to it, and what is not a regular file counts as absent."""

    def __init__(self, path: str, owner: tuple[int, int] | None = None) -> None:
        self.path, self._owner = path, owner

    @contextmanager
    def parent_of(self, name: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        """A descriptor of the folder that holds `name`, and the last part of the name."""
        *steps, last = name.split("/")
        descriptor = open_resolved(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for step in steps:
                with suppress(FileExistsError):
                    if create:
                        os.mkdir(step, dir_fd=descriptor)
                        self._hand_over(step, descriptor)
                above = descriptor
                descriptor = os.open(step, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=above)
                os.close(above)
            yield descriptor, last
        finally:
            os.close(descriptor)

    def _hand_over(self, name: str, folder: int) -> None:
        if self._owner:
            os.chown(name, *self._owner, dir_fd=folder, follow_symlinks=False)

    def open(self, name: str) -> BinaryIO | None:
        """The file, open for reading."""
        try:
            descriptor = open_resolved(os.path.join(self.path, name), os.O_RDONLY | os.O_NONBLOCK)
        except OSError:
            return None
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            return os.fdopen(descriptor, "rb")
        os.close(descriptor)
        return None

    def read(self, name: str, *, last: int | None = None) -> bytes | None:
        """The file's content, or only the whole lines among its `last` bytes."""
        if not (file := self.open(name)):
            return None
        with file:
            size = os.fstat(file.fileno()).st_size
            if last and size > last:
                file.seek(size - last)
                return file.read(last).partition(b"\n")[2]
            return file.read(size) if size <= MAX_BYTES else None

    def write(self, name: str, content: bytes | None, *, modified_ns: int | None = None) -> None:
        """Replace the file in one step. Without content, remove it."""
        if content is None:
            with suppress(OSError), self.parent_of(name) as (folder, last):
                os.unlink(last, dir_fd=folder)
            return
        with self.parent_of(name, create=True) as (folder, last):
            draft = f"{secrets.token_hex(6)}.lock"  # Git passes over this ending.
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=folder), "wb") as file:
                file.write(content)
                file.flush()
                if modified_ns:
                    os.utime(file.fileno(), ns=(modified_ns, modified_ns))
            self._hand_over(draft, folder)
            os.rename(draft, last, src_dir_fd=folder, dst_dir_fd=folder)

    def make_folder(self, name: str) -> None:
        """Make it, and those above it."""
        with self.parent_of(f"{name}/", create=True):
            pass

    def remove_empty_folder(self, name: str) -> None:
        """Remove it, unless it holds something."""
        with suppress(OSError), self.parent_of(name) as (folder, last):
            os.rmdir(last, dir_fd=folder)

    def walk(self, top: str) -> Iterator[tuple[str, bool]]:
        """The names under `top`, each with whether it is a folder."""
        try:
            with self.parent_of(f"{top}/") as (folder, _), os.scandir(folder) as scan:
                found = [(f"{top}/{entry.name}", entry.is_dir(follow_symlinks=False)) for entry in scan]
        except OSError:
            return
        for name, is_folder in found:
            yield name, is_folder
            if is_folder and name.count("/") < MAX_DEPTH:
                yield from self.walk(name)

    def files(self, top: str) -> list[str]:
        """The names of the files under `top`, but for git's locks."""
        return [name for name, is_folder in self.walk(top) if not is_folder and not name.endswith(".lock")]

    def signature(self, *names: str) -> list[object]:
        """A value that is equal to an earlier one only if these files, and these folders' lists, are unchanged."""
        return [signature(os.path.join(self.path, name)) for name in names]
