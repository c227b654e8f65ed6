"""Finds the path that a model means, when it gives one that is misspelt, invented or outside the workspace."""

import os
import unicodedata
from contextlib import suppress
from itertools import islice

from harness_plugin_files.paths import inside, names_below, on_one_line
from harness_plugin_files.walk import walk, with_slashes

__all__ = ["top_of"]

ENTRIES_SEARCHED = 20_000
"""A hint must not cost a walk of a whole large repository."""
NAMES_SHOWN = 20


def as_stored(given: str, workspace: str) -> str:
    """The path with each name spelt as it is on disk, where the two differ only in Unicode normalisation."""
    path = os.path.normpath(os.path.join(workspace, given))
    if given.isascii() or "\0" in given or not inside(path, workspace) or os.path.lexists(path):
        return given
    stored = workspace
    for name in names_below(path, workspace):
        twins = []
        if not name.isascii() and not os.path.lexists(os.path.join(stored, name)):
            with suppress(OSError):
                twins = [each for each in os.listdir(stored) if _composed(each) == _composed(name)]
        stored = os.path.join(stored, twins[0] if len(twins) == 1 else name)
    return given if stored == path else stored


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def without_invented_root(given: str, workspace: str) -> str | None:
    """What a path such as /repo/src names in the workspace, if this machine has no /repo and so it can be no other."""
    names = [name for name in given.split("/") if name]
    if not given.startswith("/") or "\0" in given or not names or os.path.lexists("/" + names[0]):
        return None
    return next((ending for ending in _endings(names) if _exists(ending, workspace)), None)


def _endings(names: list[str]) -> list[str]:
    """An invented folder is most often put before a path that is right. The longest ending comes first."""
    return ["/".join(names[start:]) for start in range(max(0, len(names) - 50), len(names))]


def hint(path: str, workspace: str, *, may_be_new: bool = False) -> str:
    """What to try in place of an absolute path that is missing or outside. It looks only at names in the workspace."""
    names = names_below(path, workspace if inside(path, workspace) else os.sep)
    endings = _endings(names)
    meant = [ending for ending in endings if _exists(ending, workspace)][:1]
    if not meant and may_be_new:
        meant = [ending for ending in endings if _exists(os.path.dirname(ending), workspace)][:1]
    if meant := meant or _namesakes(names[-1] if names else "", workspace):
        return f"Did you mean {' or '.join(map(repr, meant))}?"
    return f"The workspace is '.', and it holds: {top_of(workspace) or 'nothing'}."


def advice_on_outside(path: str, workspace: str, *, writing: bool) -> str:
    """What the model is told after a refusal, since a path outside the workspace is most often an invented one."""
    return (
        f"{hint(path, workspace, may_be_new=writing)} Call the tool again with a path relative to the workspace. "
        "Temporary files can go in $SCRATCH/. If you did mean to go outside, ask the user."
    )


def top_of(workspace: str) -> str:
    """The first names in the workspace, on one line."""
    found = walk(workspace, enter=lambda _: False)
    names = [on_one_line(entry.name) + "/" * is_folder for entry, is_folder, ignored in found if not ignored]
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + more


def _exists(relative: str, workspace: str) -> bool:
    path = os.path.realpath(os.path.join(workspace, relative))
    return inside(path, workspace) and os.path.exists(path)


def _namesakes(name: str, workspace: str) -> list[str]:
    """Paths that end in the name; or else in its stem, or in a name that is close to it."""
    from difflib import get_close_matches

    by_name: dict[str, list[str]] = {}
    for entry, _, ignored in islice(walk(workspace), ENTRIES_SEARCHED):
        if not ignored:
            by_name.setdefault(entry.name.lower(), []).append(entry.path)
    name = name.lower()
    same_stem = [each for each in by_name if os.path.splitext(each)[0] == os.path.splitext(name)[0]]
    nearest = [name] if name in by_name else same_stem or get_close_matches(name, by_name, n=1, cutoff=0.8)
    paths = [path for each in nearest for path in by_name[each]]
    return [with_slashes(os.path.relpath(path, workspace)) for path in paths[:3]]
