"""Walks a folder as git would."""

import os
from collections.abc import Callable, Iterator
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from harness_core import UsageError
from harness_plugin_files.globs import Globs

__all__ = ["walk"]

MAX_IGNORE_BYTES = 250_000
Ignores = list[tuple[int, Globs]]
"""Nearest first: the length of a folder's path with its separator, and the patterns that it holds."""


class Found(NamedTuple):
    """One entry that a walk meets."""

    entry: os.DirEntry[str]
    is_folder: bool
    """False for a link to one."""
    ignored: bool


def walk(
    top: str | Path, *, enter: Callable[[str], bool] | None = None, ignoring: bool = True, root: str = ""
) -> Iterator[Found]:
    """Everything under an absolute path, in order of name, a folder's own entries before those below it.

    Links, ignored folders, `.git` and folders for which `enter` is false are reported but not entered.
    A folder that cannot be read is passed over. Without `ignoring`, nothing counts as ignored.
    Outside a repository, the .gitignore files above `top` count only as far up as `root`.
    """
    pending = [(str(top), _inherited(Path(top), root) if ignoring else [])]
    while pending:
        folder, ignores = pending.pop()
        try:
            with os.scandir(folder) as scan:
                entries = sorted(scan, key=attrgetter("name"))
        except OSError:
            continue
        if ignoring and (names := {entry.name for entry in entries} & {".git", ".gitignore"}):
            ignores = _own(Path(folder)) + ([] if ".git" in names else ignores)
        below = []
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            ignored = ignoring and (entry.name == ".git" or _is_ignored(ignores, entry.path, is_folder))
            yield Found(entry, is_folder, ignored)
            if is_folder and not ignored and (enter is None or enter(entry.path)):
                below.append((entry.path, ignores))
        pending += reversed(below)


def hides_its_files(folder: str, root: str) -> bool:
    """Whether a folder below `root` is ignored, lies in one that is, or has a pattern such as `folder/*` against it."""
    ignores = _inherited(Path(root), root)
    path = Path(root)
    for name in Path(folder).relative_to(root).parts:
        ignores = _own(path) + ignores
        if name == ".git" or _is_ignored(ignores, str(path := path / name), True):
            return True
    return folder != root and _is_ignored(_own(path) + ignores, os.path.join(folder, "\0"), False)


def with_slashes(path: str) -> str:
    """The path with `/` between its names, on any system."""
    return path if os.sep == "/" else path.replace(os.sep, "/")


def _is_ignored(ignores: Ignores, path: str, is_folder: bool) -> bool:
    for start, globs in ignores:
        if (decided := globs.decide(with_slashes(path[start:]), is_folder)) is not None:
            return decided
    return False


def _own(folder: Path) -> Ignores:
    lines: list[str] = []
    for file in (folder / ".git/info/exclude", folder / ".gitignore"):
        if os.path.isfile(file) and not file.is_symlink() and os.access(file, os.R_OK):
            if file.stat().st_size > MAX_IGNORE_BYTES:  # To pass over it would expose all that it ignores.
                raise UsageError(f"{file} is larger than {MAX_IGNORE_BYTES:,} bytes, which is the limit. Shorten it.")
            lines += file.read_text("utf-8-sig", "surrogateescape").split("\n")
    return [(len(os.path.join(folder, "")), Globs(lines))] if lines else []


def _inherited(top: Path, root: str) -> Ignores:
    """The patterns of the folders above `top`."""
    highest = next((folder for folder in (top, *top.parents) if os.path.lexists(folder / ".git")), Path(root or top))
    ignores = [each for folder in top.parents if folder.is_relative_to(highest) for each in _own(folder)]
    return [] if _is_ignored(ignores, str(top), True) else ignores  # Whoever names an ignored folder wants to see in.
