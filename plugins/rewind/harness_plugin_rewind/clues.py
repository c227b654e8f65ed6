"""What a command's text suggests about its changes, where the files' own times cannot tell.

The text is not parsed as a shell would. A missed clue leaves a file alone or marks it, and either is reported.
"""

import glob
import os
import re
import shlex
from collections.abc import Callable
from contextlib import suppress

_COPIES = re.compile(r"\b(cp|ln|rsync|tar|unzip|7z|gunzip|gzip|bunzip2|unxz|unzstd|wget|curl)\s")
_MOVES = re.compile(r"\b(mv|move|rename|replace)\b|--remove-")
_MV_ARGUMENTS = re.compile(r"\bmv\s+([^;&|\n)]+)")


def only_copies(command: str) -> bool:
    """Whether new files with old times are explained by copying or unpacking, with no sign of a move."""
    return bool(_COPIES.search(command)) and not _MOVES.search(command)


def mentions(command: str, path: str) -> bool:
    """Whether the command has the last part of the path as a word."""
    return bool(re.search(rf"(?<![\w.-]){re.escape(os.path.basename(path))}(?![\w.-])", command))


def arrivals(command: str, directory: str, has_copy: Callable[[str], bool]) -> list[str]:
    """The names that `mv` is about to give to existing paths that have no copy. Ask before the command runs."""
    names = []
    for arguments in _MV_ARGUMENTS.findall(command):
        with suppress(ValueError):  # An open quote, or no operand.
            words = [word for word in shlex.split(arguments) if not word.startswith("-")]
            *patterns, target = (os.path.expandvars(os.path.expanduser(word)) for word in words)
            target = os.path.join(directory, target)
            sources = [found for pattern in patterns for found in glob.glob(pattern, root_dir=directory)]
            for source in (os.path.normpath(os.path.join(directory, source)) for source in sources):
                if not has_copy(source):
                    into_folder = os.path.isdir(target) or target.endswith(os.sep)
                    names.append(os.path.basename(source if into_folder else target))
    return names
