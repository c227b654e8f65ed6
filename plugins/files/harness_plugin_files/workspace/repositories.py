"""What git would run or obey in a working tree, and which secret files it already holds."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain

from harness_plugin_files.paths import inside, parents
from harness_plugin_files.programs import listed_by, output_of
from harness_plugin_files.workspace.index import signature

__all__ = ["paths_git_obeys", "repositories_above"]

HOOKS = """applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg
    post-commit pre-rebase post-checkout post-merge pre-push post-rewrite pre-auto-gc post-index-change
    reference-transaction sendemail-validate"""
_PLAIN_ENTRY = re.compile(
    r"\w*HEAD|\w*MSG|config|description|index|packed-refs|shallow|branches|hooks|info|logs|objects|refs"
)
_PLAIN_KEY = re.compile(
    r"""core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks)
      | user\.(name|email) | remote\.\w+\.(url|fetch) | branch\..+\.(remote|merge)""",
    re.VERBOSE,
)
_configured: dict[str, tuple[dict[str, object], list[str]]] = {}
"""For each repository: the signatures of its configuration and hook folders, and the paths found in them."""


def repositories_above(path: str, workspace: str) -> Iterator[str]:
    """The working trees that hold a path: those within the workspace, and the nearest one around it."""
    for folder in (path, *parents(path)):
        if os.path.lexists(os.path.join(folder, ".git")):
            yield folder
            if inside(workspace, folder):
                return


def paths_git_obeys(tree: str, workspace: str) -> list[str]:
    """The git folder, configuration and hooks of a working tree, whether or not they exist."""
    signatures, paths = _configured.get(tree, ({}, []))
    if not signatures or any(signature(file) != before for file, before in signatures.items()):
        _, paths = _configured[tree] = _read_configuration(tree, workspace)
    return paths


def _read_configuration(tree: str, workspace: str) -> tuple[dict[str, object], list[str]]:
    # With the folder named, git reads the configuration whoever owns it. Neither command runs anything of it.
    git = ["git", f"--git-dir={os.path.join(tree, '.git')}"]
    found = output_of([*git, "rev-parse", "--absolute-git-dir"], tree, workspace)
    git_folder = found.removesuffix("\n") if found else os.path.join(tree, ".git")
    files = [os.path.join(git_folder, "config"), os.path.expanduser("~/.gitconfig")]
    hook_folders = [os.path.join(git_folder, "hooks")]
    fields = listed_by([*git, "config", "--list", "--show-origin", "-z"], tree, workspace) or []
    for origin, setting in zip(fields[::2], fields[1::2], strict=True):
        file = os.path.join(tree, origin.removeprefix("file:"))
        key, _, value = setting.partition("\n")
        files.append(file)
        if re.fullmatch(r"include(if\..*)?\.path", key) and value:
            files.append(os.path.join(os.path.dirname(file), os.path.expanduser(value)))
        elif key == "core.hookspath":
            hook_folders.append(os.path.join(tree, os.path.expanduser(value)))
    paths = {git_folder, *files}
    for folder in hook_folders:
        hooks = [os.path.join(folder, name) for name in HOOKS.split()]
        if inside(tree, os.path.realpath(folder)):  # Hooks at the top do not make all of the project their folder.
            paths.update(hooks)
        else:
            paths.update([folder, *filter(os.path.islink, hooks)])
    return {path: signature(path) for path in {*files, *hook_folders}}, sorted(map(os.path.normpath, paths))


def is_bare_repository(folder: str) -> bool:
    """Whether git, started in a folder that has a `HEAD`, would take it for a git folder, whatever its name."""
    has = {name: os.path.lexists(os.path.join(folder, name)) for name in ("objects", "refs", "commondir")}
    return (has["objects"] and has["refs"]) or has["commondir"]


def is_plain_repository(git_folder: str, workspace: str) -> bool:
    """Whether it holds no more than `git init`, `git clone` and `git commit` make, so that git would run nothing."""
    with suppress(OSError):
        entries = list(os.scandir(git_folder))
        if os.path.islink(git_folder) or any(e.is_symlink() or not _PLAIN_ENTRY.fullmatch(e.name) for e in entries):
            return False
        below = [os.path.join(top, name) for top, *names in os.walk(git_folder) for name in chain(*names)]
        if any(map(os.path.islink, below)):  # Git would write its logs and refs through one.
            return False
        hooks = os.path.join(git_folder, "hooks")
        if os.path.exists(hooks) and not all(name.endswith(".sample") for name in os.listdir(hooks)):
            return False
        command = ["git", "config", "--file", os.path.join(git_folder, "config"), "--list", "--name-only", "-z"]
        keys = listed_by(command, os.sep, workspace)
        return keys is not None and all(map(_PLAIN_KEY.fullmatch, keys))
    return False


def unchanged_in_git(files: Sequence[str], workspace: str) -> set[str]:
    """Those of the files whose content is what git's index has for them."""
    if not files:
        return set()
    command = ["git", "-c", "core.fsmonitor=", "--literal-pathspecs", "ls-files", "--stage", "-z", "--", *files]
    unchanged = set()
    for line in listed_by(command, workspace, workspace) or ():
        details, _, name = line.partition("\t")
        path, digest = os.path.join(workspace, name), details.split()[1]
        # Hashed here, because git would first run the file through the repository's filters.
        if os.path.isfile(path) and _blob_digest(path, "sha1" if len(digest) == 40 else "sha256") == digest:
            unchanged.add(path)
    return unchanged


def _blob_digest(path: str, algorithm: str) -> str:
    try:
        with open(path, "rb") as file:
            header = b"blob %d\0" % os.fstat(file.fileno()).st_size
            return hashlib.file_digest(file, lambda: hashlib.new(algorithm, header)).hexdigest()
    except OSError:
        return ""
