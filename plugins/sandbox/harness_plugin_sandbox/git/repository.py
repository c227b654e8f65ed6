"""A real repository, and how the harness runs git on it without running anything that it configures."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from glob import glob
from pathlib import Path
from typing import IO

from harness_plugin_files.paths import inside, is_too_broad
from harness_plugin_files.programs import find_program, output_of
from harness_plugin_sandbox.folder import Folder
from harness_plugin_sandbox.git.state import GitFolder

NOTHING_RUNS = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=", "-c", "core.splitIndex=false")
TIMEOUT = 300


class Refused(Exception):
    """What a command did in git is not taken over. The message says why, as the end of a sentence."""


@dataclass(frozen=True)
class Repository:
    """A working tree and its git folders, as resolved paths."""

    tree: str
    own: str
    common: str

    @classmethod
    def at(cls, tree: str, workspace: str) -> "Repository | None":
        """The repository of a working tree, if a sandbox may see it."""
        marker = os.path.join(tree, ".git")
        own = os.path.realpath(os.path.join(tree, _line(marker).removeprefix("gitdir: ") or ".git"))
        common = os.path.realpath(os.path.join(own, _line(f"{own}/commondir")))
        if is_too_broad(tree) or os.path.islink(marker) or not _line(f"{own}/HEAD"):
            return None
        if not os.path.isdir(f"{common}/objects"):  # Git would not take it for a repository either.
            return None
        # A pointer could name any repository of the user's. It counts only if that one points back.
        if own != common:
            points_back = os.path.realpath(os.path.join(own, _line(f"{own}/gitdir"))) == marker
            is_ours = points_back and os.path.dirname(own) == f"{common}/worktrees"
        elif own != marker:
            back = output_of(["git", "config", "--file", f"{own}/config", "core.worktree"], os.sep, workspace)
            is_ours = bool(back and os.path.realpath(os.path.join(own, back.strip())) == tree)
        else:
            is_ours = True
        return cls(tree, own, common) if is_ours and not inside(workspace, common) else None

    @property
    def folder(self) -> GitFolder:
        """Its git folders, to read and write."""
        return GitFolder(Folder(self.common, self.owner), Folder(self.own, self.owner))

    @property
    def owner(self) -> tuple[int, int] | None:
        """Whose it is, if the harness is root and must not leave files of root's in it."""
        status = os.stat(self.common)
        return (status.st_uid, status.st_gid) if status.st_uid and not os.getuid() else None

    def return_to_owner(self, since: float) -> None:
        """Give `owner` what root has made in the git folder since that time."""
        if not (owner := self.owner):
            return
        for folder, below, files, descriptor in os.fwalk(self.common):
            is_a_store = folder == f"{self.common}/objects"
            below[:] = [n for n in below if not is_a_store or os.lstat(n, dir_fd=descriptor).st_mtime >= since]
            for name in (*below, *files):
                with suppress(FileNotFoundError):
                    status = os.lstat(name, dir_fd=descriptor)
                    if not status.st_uid and status.st_ctime >= since and (name in below or status.st_nlink == 1):
                        os.chown(name, *owner, dir_fd=descriptor, follow_symlinks=False)

    def unsupported_feature(self) -> str:
        """What it uses that a copy cannot carry, if anything."""
        features = {
            "the reftable format": os.path.isdir(f"{self.common}/reftable"),
            "Git LFS": bool(glob("lfs/objects/*", root_dir=self.common)),
            "a sparse checkout": os.path.exists(f"{self.own}/info/sparse-checkout"),
            "a split index": bool(glob("sharedindex.*", root_dir=self.own)),
            "links in its git folder": any(
                os.path.islink(f"{self.common}/{name}") for name in ("objects", "refs", "packed-refs", "HEAD")
            ),
        }
        return next((name for name, is_used in features.items() if is_used), "")

    def submodule_configurations(self) -> Iterator[str]:
        """The configuration files of its submodules, at any depth."""
        for folder, below, files in os.walk(f"{self.common}/modules"):
            if "HEAD" in files and "config" in files:
                below[:] = {"modules"}.intersection(below)
                yield f"{folder}/config"


class Git:
    """Runs git on a real repository. Its working tree is an empty folder, so that no filter has a file to run on."""

    def __init__(self, repository: Repository, workspace: str, empty_folder: str) -> None:
        self._program = find_program("git", workspace) or "/usr/bin/git"
        self._directory = empty_folder
        self._environment = {name: os.environ[name] for name in ("HOME", "XDG_CONFIG_HOME") if name in os.environ}
        self._environment |= {"GIT_DIR": repository.own, "GIT_WORK_TREE": empty_folder, "LC_ALL": "C"}
        self._environment |= {"GIT_ALLOW_PROTOCOL": "", "GIT_NO_REPLACE_OBJECTS": "1"}

    def __call__(
        self, *arguments: str, given: str | IO[bytes] = "", into: IO[bytes] | None = None, **variables: str
    ) -> str:
        """What it prints, unless that goes `into` a file. `given` is its input. A failure raises `Refused`."""
        try:
            done = subprocess.run(
                [self._program, *NOTHING_RUNS, *arguments],
                cwd=self._directory,
                env=self._environment | variables,
                input=os.fsencode(given) if isinstance(given, str) else None,
                stdin=None if isinstance(given, str) else given,
                stdout=into or subprocess.PIPE,
                stderr=subprocess.PIPE,
                timeout=TIMEOUT,
            )
        except subprocess.TimeoutExpired as error:
            raise Refused(f"git {arguments[0]} took over {TIMEOUT} s") from error
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise Refused(f"git {arguments[0]} said: {said[:300]}")
        return os.fsdecode(done.stdout or b"")


def _line(path: str) -> str:
    """The content of one of git's one-line files, or nothing."""
    return os.fsdecode(Path(path).read_bytes()).strip() if os.path.isfile(path) else ""
