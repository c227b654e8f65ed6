"""Sorts a shell command into: only reads, only edits, dangerous, doubtful, or none of these."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from harness_core import ToolError
from harness_plugin_approvals.dangers import FORK_BOMB, danger_of
from harness_plugin_approvals.losses import at_stake
from harness_plugin_approvals.options import Unproven, Worrying, require
from harness_plugin_approvals.place import Place
from harness_plugin_approvals.proof import MAX_PLACES, Proof
from harness_plugin_approvals.syntax import Part, Script, parse
from harness_plugin_approvals.unwrap import SHELLS, Commands, program, runs_its_input, texts
from harness_plugin_approvals.variables import steering
from harness_plugin_approvals.words import Word
from harness_plugin_files.paths import may_be_inside
from harness_plugin_files.rules import Rules
from harness_plugin_files.scratch import VARIABLE

NAMES_ONLY = {"ls", "stat", "test", "echo", "printf", "du", "wc", "find", "touch", "chmod", "mkdir"}
CHANGE_ALL = {"rm", "rmdir", "unlink", "mv", "tee", "touch", "mkdir", "chmod", "chown", "ln", "patch"}
CHANGE_LAST = {"cp", "install", "rsync"}


@dataclass
class Classified:
    """What can be told of a command line."""

    kind: Literal["reads", "edits", "granted", "similar", "dangerous", "revealing", "unclear", "other"] = "other"
    """`edits`: each part reads, or edits as a file tool may. `granted`: the same, and a rule allows the other parts.
    `similar`: the same, if `kinds` are granted. `revealing`: a reader that may show a secret or run a hook."""
    reason: str = ""
    commands: list[list[str]] = field(default_factory=list)
    """Every command that it may run."""
    paths: set[str] = field(default_factory=set)
    """Every argument, taken as a path."""
    written: set[str] = field(default_factory=set)
    kinds: list[str] = field(default_factory=list)
    """Of its parts that need a grant for similar commands."""
    edited: set[str] = field(default_factory=set)
    """The paths that its proved edits make, change or remove."""
    at_stake: set[str] | None = None
    """The paths whose content its proved edits or its dangerous parts could destroy. None if those are not known."""
    deleted: set[str] = field(default_factory=set)
    """What a plain `rm` in it names."""


def classify(
    command: str,
    directory: str,
    rules: Rules,
    granted: Callable[[list[str]], bool] | None = None,
    *,
    variables: Mapping[str, str] | None = None,
    sandboxed: bool = False,
) -> Classified:
    """This looks at the disk, and may ask git or ripgrep for a list of names. Call it in a thread."""
    sets_scratch = re.search(rf"(?<!\$)(?<!\$\{{){VARIABLE}\b", command)
    script, commands, found = parse(command, scratch="" if sets_scratch else rules.scratch), Commands(), Classified()
    commands.add_script(script)
    found.commands = [texts(part) for part in commands.parts]
    place, directories = Place(rules, directory, variables or {}), [directory]
    dangers = [(part, reason) for part in commands.parts if (reason := danger_of(part))]
    concern = _look_at(commands, directories, rules, found) or (
        "It is a fork bomb." if FORK_BOMB.search(command) else ""
    )
    danger = dangers[0][1] if dangers else concern
    if names := steering(place.variables):
        found.reason = f"An earlier command has exported {', '.join(names)}, which can change what this one does."
    else:
        # What only looks dangerous, like `grep .env notes`, can still be proved to read.
        _prove(script, place, Proof(None if danger else granted), found)
        if found.kind == "reads":
            return found
    if danger:
        found.kind, found.reason, found.at_stake = "dangerous", danger, None
        if sandboxed and commands.understood and not concern and not names:
            places = [Place(rules, each, place.variables) for each in directories]
            with suppress(Unproven, OSError, ValueError):
                require(len(places) < MAX_PLACES)
                found.at_stake = at_stake(commands.parts, [part for part, _ in dangers], places)
        elif sandboxed and concern:
            found.reason = concern
    elif not commands.understood:
        found.kind, found.reason = "unclear", "What it would run cannot be told from its text."
    return found


def classify_input(text: str, receiver: str, directory: str, rules: Rules) -> Classified:
    """Input for the job that `receiver` started. It may be a command, but nothing proves what the job makes of it."""
    found, job = classify(text, directory, rules), Commands()
    job.add_script(parse(receiver))
    is_shell = any(program(part) in SHELLS and runs_its_input(part) for part in job.parts)
    seen = Classified(commands=found.commands, paths=found.paths, written=found.written)
    if found.kind == "dangerous" or (found.kind == "unclear" and is_shell):
        seen.kind, seen.reason = found.kind, found.reason
    elif not is_shell:
        seen.kind, seen.kinds = "similar", [f"any input to `{receiver}`"]
    return seen


def classify_other_language(text: str, directory: str, rules: Rules, *, contained: bool) -> Classified:
    """A command that is not for a POSIX shell. Reading it as one may show a danger, but proves nothing.

    `contained` says that a sandbox holds it, and that no rule depends on what it runs.
    """
    found = classify(text, directory, rules)
    seen = Classified(commands=found.commands, paths=found.paths, written=found.written, deleted=found.deleted)
    if found.kind == "dangerous":
        seen.kind, seen.reason = found.kind, found.reason
    elif not contained:
        seen.kind, seen.reason = "unclear", "What it would run cannot be told, as it is not a POSIX shell's command."
    return seen


def _prove(script: Script, place: Place, proof: Proof, found: Classified) -> None:
    try:
        proof.line(script, place)
    except Worrying as worry:
        found.kind, found.reason = "revealing", str(worry)
    except (Unproven, OSError, ValueError, RecursionError, ToolError):
        pass
    else:
        found.kinds, found.edited, found.at_stake = proof.kinds, proof.edits.paths, proof.edits.replaced
        found.kind = (
            "similar" if proof.kinds else "granted" if proof.used_a_grant else "edits" if found.edited else "reads"
        )


def _look_at(commands: Commands, directories: list[str], rules: Rules, found: Classified) -> str:
    """Note the paths that the commands name, and return the first reason to confirm one.

    `directories` grows by those that the line may change to.
    """
    reasons = []
    for part in commands.parts:
        named, written = _paths(part.words[1:], directories), _paths(list(_changed(part)), directories)
        if program(part) in CHANGE_LAST | {"mv"}:  # Into a folder, a file keeps its name.
            written += [os.path.join(to, os.path.basename(p)) for to in written if os.path.isdir(to) for p in named]
        shows_no_content = part.words and os.path.basename(part.words[0].text) in NAMES_ONLY
        read = _paths(part.reads, directories) + ([] if shows_no_content else named)
        found.paths.update(named, read, written)
        found.written.update(written)
        if program(part) in ("rm", "unlink"):
            names = [name for word in part.words[1:] if word.known for name in word.expand(directories[-1])]
            located = (os.path.split(os.path.join(directories[-1], name)) for name in names)
            with suppress(ValueError):
                found.deleted.update(os.path.join(os.path.realpath(folder), name) for folder, name in located)
        for path in written:
            is_protected = may_be_inside(path, rules.workspace) and rules.is_protected(path)
            if is_protected or rules.is_private(path, reading=False):
                reasons.append(f"It changes {rules.relative(path)}, which is protected.")
        for path in read + written:
            if rules.is_hidden(path) and os.path.exists(path):
                reasons.append(f"It uses {rules.relative(path)}, which may hold secrets.")
        if program(part) == "cd":
            directories[:] = list(dict.fromkeys(directories + named))[-MAX_PLACES:]
    return next(filter(None, reasons), "")


def _changed(part: Part) -> Iterator[Word]:
    name, *arguments = texts(part)
    yield from part.writes
    operands = [word for word in part.words[1:] if not word.text.startswith("-")]
    in_place = name in ("sed", "perl") and any(re.match(r"-[a-zA-Z]*i|--in-place", a) for a in arguments)
    yield from operands if name in CHANGE_ALL or in_place else operands[-1:] if name in CHANGE_LAST else ()


def _paths(words: list[Word], directories: list[str]) -> list[str]:
    """Where the words may lead: as they stand, and after a prefix such as `--file=` or `@`."""
    paths: set[str] = set()
    for word in words:
        for directory in directories:
            for text in word.expand(directory):
                text = re.sub(r"^(\$HOME|\$\{HOME\})(?=/)", "~", text)
                for name in {text, re.split("[=@]", text)[-1]} if len(text) < 1000 and "\0" not in text else ():
                    path = os.path.join(directory, os.path.expanduser(name) if name.startswith("~/") else name)
                    with suppress(UnicodeEncodeError):  # No file has a name that the locale cannot spell.
                        paths |= {os.path.normpath(path), os.path.realpath(path)}
    return sorted(paths)
