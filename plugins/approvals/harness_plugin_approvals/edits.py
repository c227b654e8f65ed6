"""Programs that only edit the files that they name, and the paths that a command line changes through them."""

import os
import re
import sys
from collections.abc import Callable

from harness_core import Action
from harness_plugin_approvals.options import read_options, require
from harness_plugin_approvals.place import Place
from harness_plugin_approvals.readers import sed_inputs
from harness_plugin_approvals.words import MAX_MATCHES, Matched
from harness_plugin_files.paths import inside, may_be_inside


class Edits:
    """What a command line changes. Each path is one that a file tool could change without asking."""

    def __init__(self) -> None:
        self.paths: set[str] = set()
        """All that it may make, change or remove."""
        self.replaced: set[str] = set()
        """Those whose content it may change or remove."""
        self._sources: set[str] = set()

    def touch(self, name: str, place: Place) -> str:
        """Note a path that may be made, and return it resolved."""
        rules = place.rules
        action = rules.action("write", os.path.join(place.directory, name), follow=False)
        (path,) = action.paths
        require(rules.verdict(Action("write", [path])) is None and not rules.is_secret(path))
        require(not place.is_late and len(self.paths) < MAX_MATCHES)
        # A new program on the PATH could stand in for a reader later in the line.
        require(not any(may_be_inside(os.path.dirname(path), top) for top in place.program_folders(in_workspace=True)))
        self.paths.add(path)
        return path

    def replace(self, name: str, place: Place) -> str:
        """Note a file that may be written or removed."""
        path = self.touch(name, place)
        if os.path.lexists(path) and not os.path.isdir(path):
            require(os.path.isfile(path) and os.stat(path).st_nlink == 1)  # Its other name may be anywhere.
            self.replaced.add(path)
        return path

    def transfer(self, sources: list[str], target: str, place: Place, *, moving: bool) -> None:
        """Note what `cp` or `mv` changes."""
        require(sources and not isinstance(target, Matched))
        for source in sources:
            require(not os.path.islink(os.path.normpath(os.path.join(place.directory, source))))
            (top,) = place.names([source])
            below = list(place.below([source]))
            require(not any(entry.is_symlink() for entry in below))
            self._sources.add(top)
            # An earlier part of the line may have made or removed the target, so it is taken as a folder and as none.
            into = os.path.join(target, os.path.basename(source.rstrip("/")))
            is_folder = os.path.isdir(os.path.join(place.directory, target))
            for destination in [into] if is_folder and not self.paths else [into, target]:
                for path in (top, *(entry.path for entry in below)):
                    place.contents([path])
                    self.replace(destination + path.removeprefix(top), place)
                    if moving:
                        self.replace(path, place)

    def check_whole_line(self) -> None:
        """What was copied or moved must be what we saw: the line itself has put nothing new into it."""
        new = [path for path in self.paths if not os.path.lexists(path)]
        folders = [source for source in self._sources if not os.path.isfile(source)]
        require(not any(inside(path, source) and path != source for source in folders for path in new))


def _mkdir(arguments: list[str], place: Place, edits: Edits) -> None:
    for name in read_options(arguments, "pv", "parents verbose").operands:
        require(".." not in name.split("/"))  # With -p, it would make each folder on the way.
        edits.touch(name, place)


def _touch(arguments: list[str], place: Place, edits: Edits) -> None:
    for name in read_options(arguments, "c").operands:
        edits.touch(name, place)


def _chmod(arguments: list[str], place: Place, edits: Edits) -> None:
    require(arguments and re.fullmatch(r"[ua]?\+x", arguments[0]))
    for name in read_options(arguments[1:], "").operands:
        require(not os.path.isdir(edits.replace(name, place)))


def _tee(arguments: list[str], place: Place, edits: Edits) -> None:
    for name in read_options(arguments, "a", "append").operands:
        if name != "/dev/null":
            edits.replace(name, place)


def _cp(arguments: list[str], place: Place, edits: Edits) -> None:
    *sources, target = read_options(arguments, "Rafnprv", "recursive force verbose").operands
    edits.transfer(sources, target, place, moving=False)


def _mv(arguments: list[str], place: Place, edits: Edits) -> None:
    *sources, target = read_options(arguments, "fnv", "force verbose").operands
    edits.transfer(sources, target, place, moving=True)


def _sed(arguments: list[str], place: Place, edits: Edits) -> None:
    if sys.platform != "linux":  # BSD's sed takes the next word for the suffix, and then a file for the script.
        require(arguments[:2] == ["-i", ""])
        arguments = ["-i", *arguments[2:]]
    found = read_options(arguments, "nErse=i?", "quiet silent regexp-extended expression= in-place?")
    suffixes = found.values("i", "in-place")
    require(suffixes and all(re.fullmatch(r"[\w.~]*", suffix) for suffix in suffixes))
    for name in sed_inputs(found, place):
        for suffix in {"", *suffixes}:
            edits.replace(name + suffix, place)


def remove_files(arguments: list[str], place: Place, edits: Edits) -> None:
    """For an `rm` that is not recursive. It is not among the editors, because the file tools ask before deleting."""
    for name in read_options(arguments, "fv", "force verbose").operands:
        edits.replace(name, place)


EDITORS: dict[str, Callable[[list[str], Place, Edits], None]] = {
    "mkdir": _mkdir,
    "touch": _touch,
    "chmod": _chmod,
    "tee": _tee,
    "cp": _cp,
    "mv": _mv,
    "sed": _sed,
}
