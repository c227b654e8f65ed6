"""Finds every command that a command line may run: in substitutions, behind wrappers, in text given to a shell."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from harness_plugin_approvals.syntax import MAX_DEPTH, Part, Script, parse
from harness_plugin_approvals.words import Word
from harness_plugin_files.paths import fold

SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash", "fish"}
WRAPPERS = {
    *("env", "xargs", "nohup", "timeout", "nice", "ionice", "time", "command", "builtin", "exec", "setsid", "stdbuf"),
    *("sudo", "doas", "busybox", "watch", "flock", "parallel", "strace", "npx", "uvx", "coproc", "chronic", "taskset"),
}
RUNNERS = {"uv", "poetry", "pipenv", "pdm", "conda", "bundle", "pnpm", "npm", "yarn"}
"""Wrappers when `run` or `exec` follows."""
GIT_OPTIONS_WITH_VALUES = {"-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env"}
MAX_COMMANDS = 2000


def program(part: Part) -> str:
    """The program's bare name, folded: on a Mac, `RM` runs `rm`."""
    return fold(os.path.basename(part.words[0].text)) if part.words else ""


def texts(part: Part) -> list[str]:
    """The command with the program's bare name, and for git, without the options before the subcommand."""
    rest = [word.text for word in part.words[1:]]
    while program(part) == "git" and rest and rest[0].startswith("-"):
        rest = rest[2 if rest[0] in GIT_OPTIONS_WITH_VALUES else 1 :]
    return [program(part), *rest]


def runs_its_input(part: Part) -> bool:
    """Whether it is an interpreter that has been given no program."""
    name, *arguments = texts(part)
    if name in SHELLS and "-s" in arguments:
        return True
    is_interpreter = name in SHELLS or re.fullmatch(r"python[\d.]*|node|perl|ruby|php", name)
    return bool(is_interpreter) and all(a.startswith("-") or a == "/dev/stdin" for a in arguments)


@dataclass
class Commands:
    """The simple commands that a command line would run."""

    parts: list[Part] = field(default_factory=list)
    understood: bool = True
    """False if some of the text cannot be parsed, or a program is named only at run time."""

    def add_script(self, script: Script, depth: int = 0) -> None:
        """Add the commands of a parsed line, and those that they would run in turn."""
        self.understood &= script.understood
        for part in script.parts:
            for inner in part.substituted:
                self.add_script(inner, depth + 1)
            self._add(part, depth)

    def _add(self, part: Part, depth: int, *, guessed: bool = False) -> None:
        if depth > MAX_DEPTH or len(self.parts) >= MAX_COMMANDS:
            self.understood = False
            return
        self.parts.append(part)
        if part.words and not guessed:
            self.understood &= bool(re.fullmatch(r"[^$`*?{\[]+|\[", program(part)))
        wrapped = list(_wrapped(part))
        for words in wrapped:
            self._add(replace(part, words=words), depth + 1, guessed=words is not wrapped[-1])
        for text in _scripts(part):
            self.add_script(parse(text, depth + 1), depth + 1)
        if program(part) in SHELLS and runs_its_input(part) and part.fed_by:
            self.understood = False


def _wrapped(part: Part) -> Iterator[list[Word]]:
    """Each place where a wrapped command may start: we do not know which of a wrapper's options take values."""
    name, words = program(part), part.words
    if name in ("find", "fd"):
        for at, word in enumerate(words):
            if word.text in ("-exec", "-execdir", "-ok", "-okdir", "-x", "--exec"):
                end = next((i for i in range(at, len(words)) if words[i].text in (";", "+")), len(words))
                yield words[at + 1 : end]
    elif name in WRAPPERS or (name in RUNNERS and texts(part)[1:2] in (["run"], ["exec"])):
        if name == "command" and texts(part)[1:2] in (["-v"], ["-V"]):
            return
        for at in range(1 if name in WRAPPERS else 2, len(words)):
            if not re.match(r"-|\w+=|[\d.]+[smhd]?$|\{\}$", words[at].text):
                yield words[at:]
                if not words[at - 1].text.startswith("-") and (name, at) != ("flock", 1):
                    break


def _scripts(part: Part) -> Iterator[str]:
    name, *arguments = texts(part)
    if name in ("eval", "watch"):
        yield " ".join(re.sub(r"^-.*|^\d+$", "", a) if name == "watch" else a for a in arguments)
    elif name == "trap":
        yield from arguments[:1]
    elif name in SHELLS or name in ("su", "env", "flock"):
        option = "-S" if name == "env" else r"-[a-z]*c[a-z]*"
        at = next((at for at, argument in enumerate(arguments) if re.fullmatch(option, argument)), None)
        if at is not None:
            yield from [argument for argument in arguments[at + 1 :] if not argument.startswith("-")][:1]
        elif name in SHELLS:
            yield part.input
            if part.fed_by and runs_its_input(part) and program(part.fed_by) in ("echo", "printf", "cat"):
                yield part.fed_by.input or " ".join(texts(part.fed_by)[1:])
