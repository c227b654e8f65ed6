"""What `list_files` does, and which files it and `search_files` cover."""

import os
import unicodedata
from collections.abc import Iterator
from heapq import merge
from itertools import islice

from harness_core import Call
from harness_plugin_files.failures import explained
from harness_plugin_files.globs import Globs
from harness_plugin_files.locating import hint
from harness_plugin_files.paths import inside, parents
from harness_plugin_files.programs import listed_by
from harness_plugin_files.rules import Rules
from harness_plugin_files.walk import Found, hides_its_files, walk, with_slashes

PAGE = 12_000
"""Characters. More matches than these are seldom read, and always paid for."""
IGNORED_ENTRIES_TRIED = 20_000


class Scope:
    """The files under a folder that a listing or a search is about."""

    def __init__(self, top: str, glob: str | None, rules: Rules) -> None:
        self.top, self.rules = top, rules
        self.glob = (glob or "").removeprefix(os.path.join(rules.workspace, ""))
        self._globs = Globs.typed(self.glob, literal_brackets=True) if self.glob else None
        self._start = len(os.path.join(top, ""))
        self.ignoring = not (inside(top, rules.workspace) and hides_its_files(top, rules.workspace))
        """Whoever names an ignored folder wants to see all that is in it."""

    def fits_glob(self, path: str) -> bool:
        """A glob may be written from the folder that is searched, or from the workspace."""
        if self._globs is None:
            return True
        spellings = [with_slashes(path[self._start :])]
        if "/" in self.glob and not self.glob.startswith("!"):
            spellings.append(self.rules.relative(path))
        if not self.glob.isascii():
            spellings += [unicodedata.normalize("NFC", spelling) for spelling in spellings]
        return any(map(self._globs.covers, spellings))

    def walk(self) -> Iterator[Found]:
        """All that is under the folder, but for what is inside ignored and private ones."""
        return walk(self.top, enter=self._may_enter, ignoring=self.ignoring, root=self.rules.workspace)

    def _may_enter(self, folder: str) -> bool:
        return os.path.basename(folder) != ".git" and not self.rules.is_private(folder)

    def ignored_files(self) -> Iterator[str]:
        """The first of the files that git ignores."""
        for entry, is_folder, ignored in self.walk():
            if ignored and not is_folder:
                yield entry.path
            elif ignored and self._may_enter(entry.path):
                below = islice(walk(entry.path, enter=self._may_enter, ignoring=False), IGNORED_ENTRIES_TRIED)
                yield from (found.entry.path for found in below if not found.is_folder)

    @property
    def repository(self) -> str | None:
        """The top of the git repository that the folder is in."""
        folders = (self.top, *parents(self.top))
        return next((folder for folder in folders if os.path.lexists(os.path.join(folder, ".git"))), None)

    def tracked_but_ignored(self) -> list[str]:
        """Files that git tracks although a pattern ignores them, in the order of a walk."""
        if not self.ignoring or not self.repository:
            return []
        command = ["git", "-c", "core.fsmonitor=", "ls-files", "--cached", "--ignored", "--exclude-standard", "-z"]
        names = listed_by(command, self.top, self.rules.workspace) or []
        paths = {os.path.normpath(os.path.join(self.top, name)) for name in names}
        return sorted((path for path in paths if is_plain_file(path) and inside(path, self.top)), key=walk_order)


def is_plain_file(path: str) -> bool:
    """Whether it is a regular file, with no link on the way to it."""
    return os.path.isfile(path) and os.path.realpath(path) == path


def walk_order(path: str) -> tuple[list[str], str]:
    """A key that sorts a folder's own files before those below it."""
    *folders, name = path.split(os.sep)
    return folders, name


def more_follow(offset: int) -> str:
    """The last line of a page that is not the last."""
    return f"[More follow: narrow the request, or go on with offset={offset}.]"


def some_of(paths: list[str], rules: Rules) -> str:
    """The first few paths, on one line."""
    more = f" and {len(paths) - 5} more" if len(paths) > 5 else ""
    return ", ".join(rules.relative(path) for path in paths[:5]) + more


def listing(call: Call, glob: str | None, offset: int, room: int) -> str:
    """One page of a folder's entries, or of the files under it that fit a glob."""
    top, rules = call.action.paths[0], Rules.of(call.run)
    if os.path.isfile(top):
        return f"{rules.relative(top)}\n[That is a file. read_file shows what it holds.]"
    with explained(top, rules):
        os.scandir(top).close()
    scope, room = Scope(top, glob, rules), min(room, PAGE)
    lines: list[str] = []
    for line in islice(_matching(scope) if glob else _entries(scope), offset, None):
        if (room := room - len(line) - 1) < 0 and lines:
            return "\n".join([*lines, more_follow(offset + len(lines))])
        lines.append(line)
    if lines or not glob or offset:
        return "\n".join(lines) or ("No more files." if offset else "No files.")
    if ignored := list(islice(filter(scope.fits_glob, scope.ignored_files()), 5)):
        return f"No files. Ignored ones fit, such as {some_of(ignored, rules)}. To list those, give their folder."
    return f"No files fit the glob. {hint(os.path.join(top, os.path.basename(glob)), rules.workspace)}"


def _entries(scope: Scope) -> Iterator[str]:
    tracked = None
    for entry, is_folder, ignored in walk(scope.top, enter=lambda _: False, root=scope.rules.workspace):
        if ignored and entry.name != ".git":
            tracked = scope.tracked_but_ignored() if tracked is None else tracked
            ignored = entry.path not in tracked
        yield scope.rules.relative(entry.path) + "/" * is_folder + " (ignored)" * ignored


def _matching(scope: Scope) -> Iterator[str]:
    walked = (entry.path for entry, is_folder, ignored in scope.walk() if not is_folder and not ignored)
    both = (filter(scope.fits_glob, paths) for paths in (walked, scope.tracked_but_ignored()))
    last = None
    for path in merge(*both, key=walk_order):
        if path != last:
            yield scope.rules.relative(last := path)
