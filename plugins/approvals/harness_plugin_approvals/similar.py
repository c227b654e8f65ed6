"""The kind of a command, such as `npm run ...`. A grant for similar commands covers those of the same kind.

A kind is the very text that the user is shown, so a grant cannot cover more than it said.
"""

import os
import re

from harness_plugin_approvals.edits import EDITORS
from harness_plugin_approvals.git import OPTIONS as GIT_READERS
from harness_plugin_approvals.options import Unproven, require
from harness_plugin_approvals.place import Place
from harness_plugin_approvals.readers import READERS
from harness_plugin_approvals.unwrap import RUNNERS, SHELLS, WRAPPERS
from harness_plugin_files.paths import fold, inside

REMOVING = "`rm ...` on files of the workspace that rewind can restore"

# What these do depends on their arguments alone, so a grant for the program would be one for any file or host.
_OPEN_ENDED = """rm rmdir unlink ln install patch dd chown chgrp tar zip unzip gzip gunzip find fd echo eval trap alias
    set kill curl wget http nc ssh scp sftp rsync su printenv open xdg-open osascript harness"""
_NEVER = {*READERS, *EDITORS, *WRAPPERS, *_OPEN_ENDED.split()}
_INTERPRETER = re.compile(r"python[\d.]*|pypy[\d.]*|node|ruby|perl|php")
_HAS_SUBCOMMANDS = re.compile(
    r"""git|hg|svn|npm|pnpm|yarn|bun|deno|pip[\d.]*|pipx|uv|poetry|pipenv|pdm|hatch|conda|mamba|cargo|rustup|go|dotnet|gem
      |bundle|composer|mix|swift|flutter|brew|apt|apt-get|dnf|docker|podman|kubectl|helm|terraform|tofu|systemctl
      |gh|glab|aws|gcloud|az""",
    re.VERBOSE,
)
_HAS_GROUPS = re.compile(r"uv (pip|tool|python)|(docker|podman) (compose|container|image|volume)|(gh|glab|aws|az) .+")
_GIT_READERS_THAT_CHANGE = {"branch", "tag", "remote"}
_PYTHON_FLAG = re.compile(r"-[uBOEIsSbq]+|-[XW].+")


def kind_of(command: list[str], assignments: list[str], place: Place) -> str:
    """The kind, in words for the user. Raises `Unproven` if nothing wider than the command itself should be offered."""
    words = [*assignments, *_head(command, place)]
    require(all(re.fullmatch(r"[\w./:=+@%~-]+", word) for word in words))
    return f"`{' '.join(words)} ...`" + (" for any script in the workspace" if words[-1] == "SCRIPT" else "")


def _head(command: list[str], place: Place) -> list[str]:
    """The first words, up to where only arguments follow."""
    require(command and not command[0].startswith("-"))
    name, arguments = fold(os.path.basename(command[0])), command[1:]
    # Of two programs with one name, the user must see which is meant.
    shown = _shown(place.program(command[0]), place) if place.is_displaced(command[0]) else command[0]
    shown = _shown(shown, place) if "/" in command[0] else shown
    if name in ("npx", "uvx", "bunx"):
        return [shown, *_head(arguments, place)]
    is_the_projects = "/" in command[0] and place.rules.is_writable(
        os.path.realpath(os.path.join(place.directory, command[0]))
    )
    require(name not in _NEVER or is_the_projects)
    if name in SHELLS or name in ("source", "."):
        require(arguments and not arguments[0].startswith(("-", "+")))
        return [shown, _shown(arguments[0], place)]
    if _INTERPRETER.fullmatch(name):
        return [shown, *_what_is_interpreted(name, arguments, place)]
    return [shown, *_subcommand(name, arguments, place)]


def _subcommand(name: str, arguments: list[str], place: Place) -> list[str]:
    if not _HAS_SUBCOMMANDS.fullmatch(name):
        return []
    words = arguments[: 3 if name == "gcloud" else 2 if _HAS_GROUPS.fullmatch(" ".join([name, *arguments[:1]])) else 1]
    require(words and all(re.fullmatch(r"[a-z][\w:-]*", word) for word in words))
    # A git command that reads is here only if it might show a secret or run a program.
    require(name != "git" or words[0] not in GIT_READERS.keys() - _GIT_READERS_THAT_CHANGE)
    runs_a_script = name in ("npm", "pnpm", "yarn") and words[0] == "run"
    if name in RUNNERS and words[0] in ("run", "exec", "dlx") and not runs_a_script:
        return [*words, *_head(arguments[1:], place)]
    return words


def _what_is_interpreted(name: str, arguments: list[str], place: Place) -> list[str]:
    is_python = name.startswith("py")
    while is_python and arguments and (arguments[0] in ("-X", "-W") or _PYTHON_FLAG.fullmatch(arguments[0])):
        arguments = arguments[2 if arguments[0] in ("-X", "-W") else 1 :]
    first = arguments[0] if arguments else "-"
    if is_python and first == "-m" and arguments[1:]:
        return [first, arguments[1], *_subcommand(arguments[1], arguments[2:], place)]
    if first in ("-", "-c", "-e", "--test", "--version"):
        return [first]
    if first.startswith("-"):
        raise Unproven
    script = os.path.realpath(os.path.join(place.directory, first))
    return ["SCRIPT" if place.rules.is_writable(script) else script]


def _shown(name: str, place: Place) -> str:
    """A path that means the same from every folder. Its last name is not resolved, since an environment's is a link."""
    folder, last = os.path.split(os.path.join(place.directory, name))
    path = os.path.join(os.path.realpath(folder), last)
    return f"./{place.rules.relative(path)}" if inside(path, place.rules.workspace) else path
