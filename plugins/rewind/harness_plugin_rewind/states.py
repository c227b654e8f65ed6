"""What a path holds, as one short string that can be compared and stored."""

import os
import stat
from collections.abc import Callable
from enum import StrEnum
from hashlib import sha256
from typing import NamedTuple

from harness_plugin_files.timestamps import is_settled

ABSENT = ""
FILE, LINK, FOLDER = "file", "link", "folder"
IGNORED, LARGE, UNREADABLE, UNSEEN, PRIVATE = "ignored", "large", "unreadable", "unseen", "private"
NOT_COPIED = {
    IGNORED: "ignored by git",
    LARGE: "larger than rewind.max_file_mb",
    UNREADABLE: "not a readable file",
    UNSEEN: "it may have been moved in from an ignored path, or from outside",
    PRIVATE: "the harness's own data",
}
"""The kinds of state that have no copy, with the reason. Such a state has the path's signature as its digest."""
DOUBTFUL = "doubtful"
"""Found after a command was killed, and changed later than that."""
UNSETTLED = 0
"""The signature of a path so fresh that another write could leave its times as they are."""


class State(NamedTuple):
    """The parts of a state's string."""

    kind: str
    mode: int = 0
    digest: str = ""

    @classmethod
    def parse(cls, text: str) -> "State":
        """Read what `str` gives for one."""
        kind, mode, digest = (*text.split(":"), "", "")[:3]
        return cls(kind, int(mode or "0", 8), digest)

    def __str__(self) -> str:
        return f"{self.kind}:{self.mode:o}:{self.digest}"


class Note(StrEnum):
    """What is special about a change."""

    NONE = ""
    MOVED_IN = "moved-in"
    """The new content may have been moved in, and so be the only copy."""
    UNHIDDEN = "unhidden"
    """The same, where it may have come from an ignored path that the call also changed."""
    UNSURE = "unsure"
    """It is taken for the call's work, but someone else may have made it."""
    PLANNED = "planned"
    """A rewind was about to make it. If that was interrupted, it is half made or not made."""


class Change(NamedTuple):
    """A path from the workspace went from one state to another."""

    path: str
    before: str
    after: str
    note: Note = Note.NONE


def kind_of(state: str) -> str:
    """The first part of a state, without parsing the rest."""
    return state.partition(":")[0]


def is_copied(state: str) -> bool:
    """Whether a path can be given this state again."""
    return kind_of(state) not in NOT_COPIED


def hides(state: str) -> bool:
    """Whether a scan of the workspace cannot see into a folder in this state."""
    kind, mode, _ = State.parse(state)
    return kind == IGNORED or (kind == FOLDER and mode & 0o500 != 0o500)


def digest_of(data: bytes) -> str:
    """The name under which content is stored."""
    return sha256(data).hexdigest()


def signature(status: os.stat_result) -> int:
    """Differs whenever the file may. No program can set ctime back."""
    return hash((status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino))


def settled_signature(status: os.stat_result) -> int:
    """The signature, or `UNSETTLED` if the path has only just changed. Take it before reading the path."""
    return signature(status) if is_settled(status) else UNSETTLED


def not_copied(kind: str, status: os.stat_result) -> str:
    """The state of a path that has no copy."""
    return str(State(kind, stat.S_IMODE(status.st_mode), str(signature(status))))


def read_state(path: str, status: os.stat_result, largest: float, keep: Callable[[bytes], str]) -> str:
    """The state of the path that has this status. `keep` stores content and returns its digest."""
    mode = stat.S_IMODE(status.st_mode)
    try:
        if stat.S_ISDIR(status.st_mode):
            return str(State(FOLDER, mode))
        if stat.S_ISLNK(status.st_mode):
            return str(State(LINK, 0, keep(os.fsencode(os.readlink(path)))))
        if not stat.S_ISREG(status.st_mode):
            return not_copied(UNREADABLE, status)
        if status.st_size > largest:
            return not_copied(LARGE, status)
        # It may have become a link or a pipe since it was looked at.
        careful = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
        with open(path, "rb", buffering=0, opener=lambda name, flags: os.open(name, flags | careful)) as file:
            return str(State(FILE, mode, keep(file.read() or b"")))
    except FileNotFoundError:
        return ABSENT
    except OSError:
        return not_copied(UNREADABLE, status)
