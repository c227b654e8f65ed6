"""Proves that a command line only reads, edits as the file tools may, or does what the user has granted.

Whatever is not known here is not proved.
"""

import os
import re
import shutil
from collections.abc import Callable
from dataclasses import replace

from harness_plugin_approvals.edits import EDITORS, Edits, remove_files
from harness_plugin_approvals.git import prove_git
from harness_plugin_approvals.options import Unproven, Worrying, read_options, require
from harness_plugin_approvals.place import Place
from harness_plugin_approvals.readers import READERS, may_match, shows_its_version
from harness_plugin_approvals.similar import REMOVING, kind_of
from harness_plugin_approvals.syntax import Part, Script, parse
from harness_plugin_approvals.variables import HARMLESS_ASSIGNMENT
from harness_plugin_approvals.words import MAX_MATCHES, Matched

ENVIRONMENTS_OWN = re.compile(r"python[\d.]*|pip[\d.]*|pytest")
"""A rule for one of these also holds for the copy in an activated environment."""
FIND_FLAGS = "( ) ! -not -a -and -o -or -print -print0 -prune -empty -ls -quit -executable -readable -xdev -depth"
FIND_TESTS = """-name -iname -path -ipath -wholename -regex -iregex -type -size -mtime -mmin -perm -user -maxdepth
    -mindepth -printf"""
WRAPPERS = ("timeout", "env", "time", "nice", "command")
MAX_PLACES = 8


class Proof:
    """`granted` says whether a rule allows a command that is not a reader."""

    def __init__(self, granted: Callable[[list[str]], bool] | None = None) -> None:
        self._granted = granted or (lambda _: False)
        self._depth = self._parts = 0
        self._rests_on_the_disk = False
        """Whether it went by what some folder holds now, which an edit in the same line could change."""
        self.used_a_grant = False
        self.edits = Edits()
        self.kinds: list[str] = []
        """The proof holds only if commands of these kinds are granted."""

    def line(self, script: Script, place: Place) -> None:
        """Raises `Unproven`."""
        self._script(script, [place])
        if self.edits.paths:
            require(self._parts == 1 or not self._rests_on_the_disk)
            self.edits.check_whole_line()

    def _script(self, script: Script, places: list[Place]) -> None:
        """`places` are all the folders that the shell may be in."""
        require(script.plain and script.parts)
        certain = not script.detaches
        for part, following in zip(script.parts, [*script.parts[1:], Part()], strict=True):
            for inner in part.substituted:
                self._script(inner, places)
            for place in places:
                self._part(part, place)
            is_cd = part.words[0].text == "cd"
            self._parts += not is_cd or bool(part.writes)
            # Only a `cd` at the start surely happens, and in this shell. After another, it may be in either folder.
            certain &= is_cd and not (part.reads or part.writes) and {part.joint, following.joint} <= {"", "&&", ";"}
            if is_cd:
                moved = [self._cd(part, place) for place in places]
                certain &= all(
                    os.path.isdir(place.directory) and os.access(place.directory, os.X_OK) for place in moved
                )
                places = moved if certain else places + moved
                require(len(places) <= MAX_PLACES)

    def _cd(self, part: Part, place: Place) -> Place:
        arguments = place.arguments(part.words[1:])
        require(len(arguments) == 1 and not arguments[0].startswith("-"))
        (real,) = place.names(arguments)
        # The shell takes `link/..` by name, and the system by where the link leads.
        require(real == os.path.normpath(os.path.join(place.directory, arguments[0])))
        return replace(place, directory=real)

    def _part(self, part: Part, place: Place) -> None:
        require(part.words and part.words[0].known and not part.words[0].pattern)
        require(all(word.known for word in part.assignments))
        self._rests_on_the_disk |= any(word.pattern for word in part.words + part.reads)
        for word in part.writes:
            require(word.known and not word.pattern and not re.fullmatch(r"\d*-?", word.text))
            if word.text != "/dev/null":
                self.edits.replace(word.text, place)
        place.contents(place.arguments(part.reads))
        if assignments := [word.text for word in part.assignments if not HARMLESS_ASSIGNMENT.fullmatch(word.text)]:
            require(part.words[0].text != "cd")
            self._needs(kind_of(place.arguments(part.words), assignments, place))
        elif part.words[0].text == "echo":
            require(all(word.known or word.printable for word in part.words))
            place.arguments(word for word in part.words if word.known)
        elif part.words[0].text != "cd":
            is_piped = part.joint == "|" and not (part.reads or part.has_document)
            self._command(place.arguments(part.words), place, part.fed_by if is_piped else None)

    def _needs(self, kind: str) -> None:
        self.kinds += [] if kind in self.kinds else [kind]

    def _command(self, command: list[str], place: Place, fed_by: Part | None = None) -> None:
        require(command and not isinstance(command[0], Matched))
        name, *arguments = command
        if self._granted(command) and _is_the_one_meant(name, place):
            self.used_a_grant = True
            return
        try:
            require(place.is_the_systems(name))
            if name == "rm":
                remove_files(arguments, place, self.edits)
                self._needs(REMOVING)
            elif name in EDITORS and (name != "sed" or _edits_in_place(arguments)):
                EDITORS[name](arguments, place, self.edits)
            elif name in ("sh", "bash") and arguments[:1] == ["-c"]:
                require(len(arguments) == 2 and not isinstance(arguments[1], Matched))
                self._depth += 1
                self._script(parse(arguments[1], self._depth), [place])
            elif name in WRAPPERS and arguments[:1] != ["-v"]:
                self._command(self._unwrapped(name, arguments), place)
            else:
                self._reader(command, place, fed_by)
        except Worrying:
            raise
        except Unproven:
            self._needs(kind_of(command, [], place))

    def _reader(self, command: list[str], place: Place, fed_by: Part | None = None) -> None:
        name, *arguments = command
        if shows_its_version(command):
            return
        if name in READERS:
            self._rests_on_the_disk |= name == "rg"  # It obeys ignore files.
            READERS[name](arguments, place)
        elif name == "git":
            # Elsewhere than beside `.git`, a few new files would make a repository with a configuration of its own.
            self._rests_on_the_disk |= "-C" in arguments or not os.path.lexists(os.path.join(place.directory, ".git"))
            prove_git(arguments, place)
        elif name == "find":
            self._find(arguments, place)
        elif name == "xargs":
            self._xargs(arguments, place, fed_by)
        elif name == "command" and arguments[:1] == ["-v"]:
            READERS["which"](arguments[1:], place)
        else:
            require(name == "echo")

    def _on_found_files(self, command: list[str], place: Place) -> None:
        """A command that `find` gives its operands. We know only a superset of those, so it must not edit."""
        inner = Proof(self._granted)
        inner._depth = self._depth
        inner._command(command, place)
        require(not inner.edits.paths and not inner.kinds)
        self.used_a_grant |= inner.used_a_grant
        self._rests_on_the_disk = True

    def _unwrapped(self, name: str, arguments: list[str]) -> list[str]:
        if name == "timeout":
            require(arguments and re.fullmatch(r"[\d.]+[sm]?", arguments[0]))
            return arguments[1:]
        while name == "env" and arguments and HARMLESS_ASSIGNMENT.fullmatch(arguments[0]):
            arguments = arguments[1:]
        return arguments

    def _find(self, arguments: list[str], place: Place) -> None:
        tops, rest = split_find(arguments)
        place.names(tops)
        words = iter(rest)
        for word in words:
            if word in FIND_TESTS.split():
                require(not isinstance(next(words, Matched()), Matched))
            elif word == "-newer":
                place.names([next(words, "/")])
            elif word == "-exec":
                command: list[str] = []
                while (item := next(words, ";")) != ";" and (item, command[-1:]) != ("+", ["{}"]):
                    command.append(item)
                require(command[-1:] == ["{}"] and "{}" not in "".join(command[:-1]))
                self._on_found_files([*command[:-1], *_found(tops, rest, place)], place)
            else:
                require(word in FIND_FLAGS.split())

    def _xargs(self, arguments: list[str], place: Place, fed_by: Part | None) -> None:
        """Its input is known only when it comes straight from `find`."""
        found = read_options(arguments, "0r", stop_at_operand=True)
        if not (fed_by and found.operands) or fed_by.joins_streams:
            raise Unproven
        name, *find = place.arguments(fed_by.words)
        require(
            name == "find" and not {"-printf", "-ls", "-exec"} & set(find) and ("-print0" in find) == found.has("0")
        )
        require(not (found.has("0") and "-print" in find) and not self._granted([name, *find]))
        files = _found(*split_find(find), place)
        require(found.has("0") or not re.search(r"""[\s'"\\]""", "".join(files)))  # It would split these.
        self._on_found_files([*found.operands, *files], place)


def _is_the_one_meant(name: str, place: Place) -> bool:
    """Whether a rule that names a program holds for where the PATH now leads."""
    return not place.is_displaced(name) or bool(ENVIRONMENTS_OWN.fullmatch(name)) or not shutil.which(name)


def _edits_in_place(sed_arguments: list[str]) -> bool:
    return any(re.match(r"-[nErs]*i|--in-place", argument) for argument in sed_arguments)


def split_find(arguments: list[str]) -> tuple[list[str], list[str]]:
    """The folders that `find` starts in, and its expression."""
    end = next((at for at, word in enumerate(arguments) if word.startswith(("-", "(", "!"))), len(arguments))
    return arguments[:end] or ["."], arguments[end:]


def find_matches(tops: list[str], expression: list[str], place: Place) -> list[str]:
    """At least the paths that `find` would pass on. Only a `-name` that must hold narrows them."""
    names, words = [], iter(expression)
    while (word := next(words, "")) in FIND_TESTS.split():
        value = next(words, "")
        names += [value] if word == "-name" else []
    names = [] if {"-o", "-or", ","} & set(expression) else names[:1]
    files: list[str] = [Matched(top) for top in tops if may_match(os.path.basename(top.rstrip("/")), names)]
    for top in tops:
        (real,) = place.names([top])
        for entry in place.below([top]):
            if may_match(entry.name, names):
                files.append(Matched(top + entry.path.removeprefix(real)))
                require(len(files) <= MAX_MATCHES)
    return files


def _found(tops: list[str], expression: list[str], place: Place) -> list[str]:
    files = find_matches(tops, expression, place)
    # Twice, because a program that writes to its second operand must show that even if one file is found now.
    return files * 2 if len(files) == 1 else files or [Matched(".")] * 2
