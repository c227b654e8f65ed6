"""Sorts a shell command into: only reads, dangerous, doubtful, or none of these."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from harness_plugin_approvals.dangers import FORK_BOMB, danger_of
from harness_plugin_approvals.options import Unproven, Worrying
from harness_plugin_approvals.place import Place
from harness_plugin_approvals.proof import MAX_PLACES, Proof
from harness_plugin_approvals.syntax import Part, parse
from harness_plugin_approvals.unwrap import Commands, program, texts
from harness_plugin_approvals.words import Word
from harness_plugin_files.paths import may_be_inside
from harness_plugin_files.rules import Rules

NAMES_ONLY = {"ls", "stat", "test", "echo", "printf", "du", "wc", "find", "touch", "chmod", "mkdir"}
CHANGE_ALL = {"rm", "rmdir", "unlink", "mv", "tee", "touch", "mkdir", "chmod", "chown", "ln", "patch"}
CHANGE_LAST = {"cp", "install", "rsync"}


@dataclass
class Classified:
    kind: Literal["reads", "granted", "dangerous", "revealing", "unclear", "other"] = "other"
    """`granted`: each part reads, or is allowed. `revealing`: a reader that may show a secret or run a hook."""
    reason: str = ""
    commands: list[list[str]] = field(default_factory=list)
    """Every command that it may run."""
    paths: set[str] = field(default_factory=set)
    """Every argument, taken as a path."""
    written: set[str] = field(default_factory=set)


def classify(
    command: str, directory: str, rules: Rules, granted: Callable[[list[str]], bool] | None = None
) -> Classified:
    """This looks at the disk, and may ask git or ripgrep for a list of names. Call it in a thread."""
    script, commands, found = parse(command), Commands(), Classified()
    commands.add_script(script)
    found.commands = [texts(part) for part in commands.parts]
    danger = _look_at(commands, directory, rules, found) or ("It is a fork bomb." if FORK_BOMB.search(command) else "")
    proof = Proof(
        None if danger else granted
    )  # What only looks dangerous, like `grep .env notes`, can still be proved.
    try:
        proof.script(script, [Place(rules, directory)])
    except Worrying as worry:
        found.kind, found.reason = "revealing", str(worry)
    except (Unproven, OSError, ValueError, RecursionError):
        pass
    else:
        found.kind = "granted" if proof.used_a_grant else "reads"
        return found
    if danger:
        found.kind, found.reason = "dangerous", danger
    elif not commands.understood:
        found.kind, found.reason = "unclear", "What it would run cannot be told from its text."
    return found


def _look_at(commands: Commands, directory: str, rules: Rules, found: Classified) -> str:
    """Note the paths that the commands name, and return the first reason to confirm them."""
    directories, reasons = [directory], []
    for part in commands.parts:
        reasons.append(danger_of(part))
        named, written = _paths(part.words[1:], directories), _paths(list(_changed(part)), directories)
        if program(part) in CHANGE_LAST | {"mv"}:  # Into a folder, a file keeps its name.
            written += [os.path.join(to, os.path.basename(p)) for to in written if os.path.isdir(to) for p in named]
        shows_no_content = part.words and os.path.basename(part.words[0].text) in NAMES_ONLY
        read = _paths(part.reads, directories) + ([] if shows_no_content else named)
        found.paths.update(named, read, written)
        found.written.update(written)
        for path in written:
            is_protected = may_be_inside(path, rules.workspace) and rules.is_protected(path)
            if is_protected or rules.is_private(path, reading=False):
                reasons.append(f"It changes {rules.relative(path)}, which is protected.")
        for path in read + written:
            if rules.is_hidden(path) and os.path.exists(path):
                reasons.append(f"It uses {rules.relative(path)}, which may hold secrets.")
        if program(part) == "cd":
            directories = list(dict.fromkeys(directories + named))[-MAX_PLACES:]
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
                    paths |= {os.path.normpath(path), os.path.realpath(path)}
    return sorted(paths)
