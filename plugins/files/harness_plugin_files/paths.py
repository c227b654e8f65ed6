"""Comparing, showing and opening paths."""

import os
import re
import unicodedata
from collections.abc import Iterator

__all__ = ["fold", "inside", "is_too_broad", "may_be_inside", "names_below", "on_one_line", "open_resolved", "parents"]

_IGNORED_BY_HFS = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")


def fold(text: str) -> str:
    """One form for all the spellings that a Mac takes for the same name.

    Whatever restricts compares folded text. Whatever allows does not, because on Linux the spellings are other files.
    """
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFD", _IGNORED_BY_HFS.sub("", text))
    return unicodedata.normalize("NFC", decomposed.casefold())


def inside(path: str, folder: str) -> bool:
    """Whether a path is the folder or lies under it."""
    return path == folder or path.startswith(folder if folder.endswith(os.sep) else folder + os.sep)


def may_be_inside(path: str, folder: str) -> bool:
    """Like `inside`, in any spelling."""
    return inside(fold(path), fold(folder))


def names_below(path: str, folder: str) -> list[str]:
    """The names that lead from a folder down to a path in it."""
    return path.split(os.sep)[folder.rstrip(os.sep).count(os.sep) + 1 :]


def on_one_line(name: str) -> str:
    """A name as it is, or quoted if it holds a line break or anything else that cannot be printed."""
    return name if name.isprintable() else ascii(name)


def parents(path: str) -> Iterator[str]:
    """The folders above a path, nearest first."""
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


def is_too_broad(workspace: str) -> bool:
    """Whether it is the home folder, a folder above that, or the root of a drive."""
    home = os.path.realpath(os.path.expanduser("~"))
    return workspace == os.path.dirname(workspace) or may_be_inside(home, workspace)


def open_resolved(path: str, flags: int) -> int:
    """`os.open` for a path that had no link in it when it was judged. It fails if one has been put there since."""
    if os.open not in os.supports_dir_fd:
        return os.open(path, flags)
    *folders, name = path.split(os.sep)[1:]
    through = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW
    descriptor = os.open(os.sep, through)
    try:
        for folder in folders:
            above, descriptor = descriptor, os.open(folder, through, dir_fd=descriptor)
            os.close(above)
        return os.open(name or ".", flags | os.O_NOFOLLOW, dir_fd=descriptor)
    finally:
        os.close(descriptor)
