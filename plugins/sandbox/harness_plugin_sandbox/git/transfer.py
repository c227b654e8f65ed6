"""Carries a command's work into the real repository, always through git itself, which hashes and checks it anew."""

import os
import re
import stat
import tempfile
import time
from contextlib import suppress

from harness_plugin_sandbox.folder import Folder
from harness_plugin_sandbox.git.checks import SUBMODULE, Entry, changed_refs
from harness_plugin_sandbox.git.repository import Git, Refused
from harness_plugin_sandbox.git.state import State

KEPT = "refs/harness/kept"
"""Under this, history stays that a command would have left unreachable."""
LOCK_SECONDS = 3
_PACK_INDEX = re.compile(r"objects/pack/pack-\w+\.idx")
_LOOSE_OBJECT = re.compile(r"objects/[0-9a-f]{2}/([0-9a-f]{38}|[0-9a-f]{62})")


def take_objects(git: Git, copy: Folder, private: Folder) -> None:
    """Move the copy's new objects to the real store, where the copy still finds them."""
    names = copy.files("objects")
    for name in filter(_PACK_INDEX.fullmatch, names):  # Git puts this in place last.
        stem = name.removesuffix(".idx")
        try:
            if pack := copy.open(f"{stem}.pack"):
                with pack:
                    git("index-pack", "--stdin", given=pack)
        finally:
            for part in (part for part in names if part.startswith(f"{stem}.")):
                copy.write(part, None)
    if loose := list(filter(_LOOSE_OBJECT.fullmatch, names)):
        try:
            _take_loose_objects(git, copy, private, loose)
        finally:
            for name in loose:
                copy.write(name, None)
                private.write(name, None)


def _take_loose_objects(git: Git, copy: Folder, private: Folder, names: list[str]) -> None:
    # Git reads them from a folder of ours, since the copy's could hold links, or name other stores to read.
    for name in names:
        with copy.parent_of(name) as (source, last), private.parent_of(name, create=True) as (target, _):
            os.link(last, last, src_dir_fd=source, dst_dir_fd=target, follow_symlinks=False)
            if not stat.S_ISREG(os.lstat(last, dir_fd=target).st_mode):
                raise Refused("an object is not a file")
    ids = "".join(name.removeprefix("objects/").replace("/", "") + "\n" for name in names)
    with tempfile.TemporaryFile() as pack:
        store = f"{private.path}/objects"
        git("pack-objects", "-q", "--stdout", "--window=0", given=ids, into=pack, GIT_OBJECT_DIRECTORY=store)
        pack.seek(0)
        git("unpack-objects", "-q", given=pack)


def index_entries(git: Git, index: str) -> set[Entry]:
    """What an index file stages. Paths that were only announced, with `git add -N`, are left out."""
    lines = [line.partition("\t") for line in git("ls-files", "--stage", "-z", GIT_INDEX_FILE=index).split("\0")[:-1]]
    entries = {Entry._make([*details.split(), path]) for details, _, path in lines}
    # An announced path has the id of the empty file, in SHA-1 or SHA-256.
    if empty := {entry for entry in entries if entry.id.startswith(("e69de29bb2d1", "473a0f4c3be8"))}:
        nothing = git("hash-object", "-t", "tree", "--stdin").strip()
        options = ["--cached", "--ita-invisible-in-index", "--name-only", "-z"]
        staged = set(git("diff-index", *options, nothing, GIT_INDEX_FILE=index).split("\0"))
        entries -= {entry for entry in empty if entry.path not in staged}
    return entries


def update_index(git: Git, index: str, before: set[Entry], after: set[Entry]) -> None:
    """Make the same changes in the real index. What the user has staged at other paths meanwhile stays."""
    changed = {entry.path: len(entry.id) for entry in before ^ after}
    added = sorted(entry for entry in after if entry.path in changed)
    blobs = "".join(f"{entry.id}\n" for entry in added if entry.mode != SUBMODULE)
    if set(git("cat-file", "--batch-check=%(objecttype)", given=blobs).split()) - {"blob"}:
        raise Refused("the index names a file that the repository does not hold")
    lines = [f"0 {'0' * length}\t{path}\0" for path, length in changed.items()]
    lines += [f"{entry.mode} {entry.id} {entry.stage}\t{entry.path}\0" for entry in added]
    deadline = time.monotonic() + LOCK_SECONDS
    while os.path.exists(f"{index}.lock") and time.monotonic() < deadline:  # An editor takes it now and then.
        time.sleep(0.05)
    modified = os.stat(index).st_mtime_ns if os.path.exists(index) else None
    git("update-index", "-z", "--index-info", given="".join(lines))
    if modified:
        # Git distrusts what it knows of files that are as new as the index. It has not read them, so it still must.
        with suppress(OSError):
            os.utime(index, ns=(modified, modified))


def update_refs(git: Git, before: State, after: State, message: str) -> None:
    """Make the same changes to the real branches, tags, stashes and HEAD."""
    names = changed_refs(before, after)
    deletions = [f"delete {name}\0{before.refs[name]}\0" for name in names if name not in after.refs]
    updates = [
        f"update {name}\0{after.refs[name]}\0{before.refs.get(name, '0' * len(after.refs[name]))}\0"
        for name in names
        if name in after.refs
    ]
    for commands in filter(None, (deletions, updates)):  # Apart, because `a/b` may take the place of `a`.
        git("update-ref", "--no-deref", "-m", message, "-z", "--stdin", given="".join(commands))
    if after.head != before.head:
        old, new = (state.head.removeprefix("ref: refs/heads/") for state in (before, after))
        moved = f"checkout: moving from {old} to {new}"  # `git switch -` looks for these words.
        if after.head.startswith("ref: "):
            git("symbolic-ref", "-m", moved, "HEAD", after.head.removeprefix("ref: "))
        else:
            git("update-ref", "--no-deref", "-m", moved, "HEAD", after.head)
    for position, stash in enumerate(before.stashes):
        if stash not in after.stashes:
            git("stash", "drop", "-q", f"stash@{{{len(before.stashes) - 1 - position}}}")
    for commit, words in (stash for stash in after.stashes if stash not in before.stashes):
        git("stash", "store", "-q", "-m", words or "Stashed in a sandbox", commit)


def keep_if_unreachable(git: Git, name: str, tip: str) -> str | None:
    """Give a former tip a ref of its own, unless another reaches it. Returns that ref."""
    is_annotated_tag = name.startswith("refs/tags/") and git("cat-file", "-t", tip) == "tag\n"
    if not is_annotated_tag and not git("rev-list", "-1", tip, "--not", "--exclude=refs/stash", "--glob=refs/*"):
        return None
    kept = f"{KEPT}/{name.removeprefix('refs/')}-{tip[:10]}"
    git("update-ref", kept, tip)
    return kept
