"""Proves that a command line only reads inside the workspace. Whatever is not known here is not proved."""

import os
import re
import shutil
from collections.abc import Callable
from dataclasses import replace

from harness_plugin_approvals.git import prove_git
from harness_plugin_approvals.options import Unproven, read_options, require
from harness_plugin_approvals.place import Place
from harness_plugin_approvals.readers import READERS, may_match
from harness_plugin_approvals.syntax import Part, Script, parse
from harness_plugin_approvals.words import MAX_MATCHES, Matched
from harness_plugin_files.paths import may_be_inside

HARMLESS_ASSIGNMENT = re.compile(r"(LC_ALL|LC_COLLATE|LANG)=(C|POSIX|\w+\.UTF-8)|TZ=UTC|NO_COLOR=1|(GIT_)?PAGER=cat")
FIND_FLAGS = "( ) ! -not -a -and -o -or -print -print0 -prune -empty -ls -quit -executable -readable -xdev -depth"
FIND_TESTS = """-name -iname -path -ipath -wholename -regex -iregex -type -size -mtime -mmin -perm -user -maxdepth
    -mindepth -printf"""
MAX_PLACES = 8


class Proof:
    """`granted` says whether the user has allowed a command that is not a reader."""

    def __init__(self, granted: Callable[[list[str]], bool] | None = None) -> None:
        self._granted = granted or (lambda _: False)
        self._depth = 0
        self.used_a_grant = False

    def script(self, script: Script, places: list[Place]) -> None:
        """Raises `Unproven`. `places` are all the folders that the shell may be in."""
        require(script.plain and script.parts)
        certain = not script.detaches
        for part, following in zip(script.parts, [*script.parts[1:], Part()], strict=True):
            for inner in part.substituted:
                self.script(inner, places)
            for place in places:
                self._part(part, place)
            is_cd = part.words[0].text == "cd"
            # Only a `cd` at the start surely happens, and in this shell. After another, it may be in either folder.
            certain &= is_cd and not (part.reads or part.writes) and {part.joint, following.joint} <= {"", "&&", ";"}
            if is_cd:
                moved = [self._cd(part, place) for place in places]
                places = moved if certain else places + moved
                require(len(places) <= MAX_PLACES)

    def _cd(self, part: Part, place: Place) -> Place:
        arguments = place.arguments(part.words[1:])
        require(len(arguments) == 1 and not arguments[0].startswith("-"))
        (real,) = place.names(arguments)
        # The shell takes `link/..` by name, and the system by where the link leads.
        require(real == os.path.normpath(os.path.join(place.directory, arguments[0])))
        require(os.path.isdir(real) and os.access(real, os.X_OK))
        return replace(place, directory=real)

    def _part(self, part: Part, place: Place) -> None:
        require(part.words and part.words[0].known and not part.words[0].pattern)
        require(all(word.known and HARMLESS_ASSIGNMENT.fullmatch(word.text) for word in part.assignments))
        require(all(word.known and word.text == "/dev/null" for word in part.writes))
        place.contents(place.arguments(part.reads))
        if part.words[0].text == "echo":
            require(all(word.known or word.printable for word in part.words))
            place.arguments(word for word in part.words if word.known)
        elif part.words[0].text != "cd":
            self._command(place.arguments(part.words), place, part.fed_by if part.joint == "|" else None)

    def _command(self, command: list[str], place: Place, fed_by: Part | None = None) -> None:
        require(command and not isinstance(command[0], Matched))
        if self._granted(command):
            self.used_a_grant = True
            return
        name, *arguments = command
        require("/" not in name and self._is_the_systems(name, place))
        if name in READERS:
            READERS[name](arguments, place)
        elif name == "git":
            prove_git(arguments, place)
        elif name == "find":
            self._find(arguments, place)
        elif name == "xargs":
            self._xargs(arguments, place, fed_by)
        elif name in ("sh", "bash"):
            require(len(arguments) == 2 and arguments[0] == "-c" and not isinstance(arguments[1], Matched))
            self._depth += 1
            self.script(parse(arguments[1], self._depth), [place])
        elif name == "command" and arguments[:1] == ["-v"]:
            READERS["which"](arguments[1:], place)
        elif name != "echo":
            self._command(self._unwrapped(name, arguments), place)

    def _is_the_systems(self, name: str, place: Place) -> bool:
        """False if the PATH, with a virtual environment on it, say, leads to a namesake in the workspace."""
        path = os.pathsep.join(os.path.join(place.directory, folder) for folder in os.get_exec_path())
        found = shutil.which(name, path=path)
        return not found or not any(may_be_inside(p, place.rules.workspace) for p in (found, os.path.realpath(found)))

    def _unwrapped(self, name: str, arguments: list[str]) -> list[str]:
        if name == "timeout":
            require(arguments and re.fullmatch(r"[\d.]+[sm]?", arguments[0]))
            return arguments[1:]
        require(name in ("env", "time", "nice", "command"))
        while name == "env" and arguments and HARMLESS_ASSIGNMENT.fullmatch(arguments[0]):
            arguments = arguments[1:]
        return arguments

    def _find(self, arguments: list[str], place: Place) -> None:
        tops, rest = _find_parts(arguments)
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
                self._command([*command[:-1], *_found(tops, rest, place)], place)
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
        files = _found(*_find_parts(find), place)
        require(found.has("0") or not re.search(r"""[\s'"\\]""", "".join(files)))  # It would split these.
        self._command([*found.operands, *files], place)


def _find_parts(arguments: list[str]) -> tuple[list[str], list[str]]:
    end = next((at for at, word in enumerate(arguments) if word.startswith(("-", "(", "!"))), len(arguments))
    return arguments[:end] or ["."], arguments[end:]


def _found(tops: list[str], expression: list[str], place: Place) -> list[str]:
    """At least the paths that `find` would pass on. Only a `-name` that must hold narrows them."""
    names, words = [], iter(expression)
    while (word := next(words, "")) in FIND_TESTS.split():
        value = next(words, "")
        names += [value] if word == "-name" else []
    names = [] if {"-o", "-or"} & set(expression) else names[:1]
    files: list[str] = [Matched(top) for top in tops if may_match(os.path.basename(top.rstrip("/")), names)]
    for top in tops:
        (real,) = place.names([top])
        for entry in place.below([top]):
            if may_match(entry.name, names):
                files.append(Matched(top + entry.path.removeprefix(real)))
                require(len(files) <= MAX_MATCHES)
    # Twice, because a program that writes to its second operand must show that even if one file is found now.
    return files * 2 if len(files) == 1 else files or [Matched(".")] * 2
