"""What git commands change in a git folder, apart from the objects and the index. See gitrepository-layout(5)."""

import os
import re
from dataclasses import dataclass

from harness_plugin_sandbox.folder import Folder

OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
STASH, STASH_LOG = "refs/stash", "logs/refs/stash"
OPERATION_FILES = (
    *("ORIG_HEAD", "MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "MERGE_AUTOSTASH", "SQUASH_MSG"),
    *("CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD"),
)
OPERATION_FOLDERS = ("rebase-merge", "sequencer")


@dataclass
class State:
    """A git folder at one moment."""

    head: str
    refs: dict[str, str]
    """Each holds an object's id, or `ref: ` and the name of another."""
    stashes: list[tuple[str, str]]
    """The id and message of each, oldest first."""
    operation: dict[str, bytes]
    """The files of a merge, rebase or cherry-pick that is under way."""


@dataclass
class GitFolder:
    """What all worktrees share, and what one has for itself. For the main worktree, they are the same folder."""

    common: Folder
    own: Folder

    def signature(self) -> list[object]:
        """A value that is equal to an earlier one only if the state, index and configuration are unchanged."""
        # Git changes a ref by renaming a file, which shows in its folder.
        folders = [name for name, is_folder in self.common.walk("refs") if is_folder]
        shared = self.common.signature(".", "refs", *folders, "packed-refs", "config", STASH_LOG)
        return shared + self.own.signature(".", "HEAD", "index", *OPERATION_FOLDERS)

    def read(self) -> State:
        """Parsed here, because git must not be run on a folder whose configuration a command has written."""
        # Loose refs come first: git packs a ref before it removes the file.
        loose = {name: _text(self.common.read(name)) for name in self.common.files("refs")}
        lines = [line.partition(" ") for line in _text(self.common.read("packed-refs")).split("\n")]
        refs = {name: value for value, _, name in lines if OBJECT_ID.fullmatch(value)} | loose
        stashes = log_entries(self.common.read(STASH_LOG)) if refs.pop(STASH, None) else []
        names = [*OPERATION_FILES, *(name for top in OPERATION_FOLDERS for name in self.own.files(top))]
        operation = {name: content for name in names if (content := self.own.read(name)) is not None}
        return State(_text(self.own.read("HEAD")), refs, stashes, operation)

    def write_operation(self, before: dict[str, bytes], after: dict[str, bytes]) -> None:
        """Replace the files of one operation with those of another."""
        for name in {*before, *after}:
            if before.get(name) != after.get(name):
                self.own.write(name, after.get(name))
        for top in OPERATION_FOLDERS if before != after else ():
            self.own.remove_empty_folder(top)


def log_entries(log: bytes | None) -> list[tuple[str, str]]:
    """The new id and the message of each line of a reflog."""
    lines = [line.partition("\t") for line in _text(log).replace("\0", "").split("\n")]
    return [(details.split(" ")[1], message[:1000]) for details, _, message in lines if " " in details]


def _text(content: bytes | None) -> str:
    return os.fsdecode(content or b"").strip()
