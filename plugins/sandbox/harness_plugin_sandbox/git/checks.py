"""What may not reach the real repository, because a later git command of the user's would run it or write it out."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from harness_plugin_files.paths import fold, inside, may_be_inside, names_below
from harness_plugin_files.rules import Rules
from harness_plugin_files.workspace.index import PACKAGE_FOLDERS
from harness_plugin_files.workspace.names import PARENT_NAMES
from harness_plugin_files.workspace.repositories import paths_git_obeys
from harness_plugin_sandbox.folder import Folder
from harness_plugin_sandbox.git.repository import Git, Refused
from harness_plugin_sandbox.git.state import OBJECT_ID, State

SUBMODULE, LINK = "160000", "120000"
_ORDINARY_REF = re.compile(r"refs/(heads|tags|remotes|notes)/[^\x00-\x20]+")
_HARMLESS_STEP = re.compile(
    rb"\s*(#.*|noop|break|(pick|revert|reword|edit|squash|fixup( -[cC])?|drop) [0-9a-f]+( .*)?)?"
)


class Entry(NamedTuple):
    """A path as an index or a commit has it."""

    mode: str
    id: str
    stage: str
    path: str


def changed_refs(before: State, after: State) -> list[str]:
    """The branches, tags and notes that differ. Others, such as `refs/replace`, stay in the sandbox."""
    names = [name for name in {*before.refs, *after.refs} if before.refs.get(name) != after.refs.get(name)]
    symbolic = {name for name in names for state in (before, after) if state.refs.get(name, "").startswith("ref:")}
    return sorted(name for name in names if _ORDINARY_REF.fullmatch(name) and name not in symbolic)


def is_valid_head(head: str) -> bool:
    """Whether it names a commit or a branch."""
    return bool(OBJECT_ID.fullmatch(head) or re.fullmatch(r"ref: refs/heads/(?!.*\.\.)[^\x00-\x20]+", head))


def check_operation(before: State, after: State) -> None:
    """Refuse an unfinished rebase or cherry-pick that would run a program when the user continues it."""
    for name, content in after.operation.items():
        if content != before.operation.get(name):
            has_strategy = "strategy" in name.lower() or (
                name.lower().endswith("/opts") and b"strategy" in content.lower()
            )
            steps = content.split(b"\n") if name.lower().endswith("todo") else []
            if has_strategy or not all(map(_HARMLESS_STEP.fullmatch, steps)):
                raise Refused("it leaves a rebase or cherry-pick unfinished whose next steps could run a program")


def new_tips(git: Git, before: State, after: State) -> list[str]:
    """The objects that the new state names and the old one did not."""
    tips = [after.refs[name] for name in changed_refs(before, after) if name in after.refs]
    tips += [commit for commit, _ in set(after.stashes) - set(before.stashes)]
    tips += [after.head] if after.head != before.head and not after.head.startswith("ref:") else []
    if not all(map(OBJECT_ID.fullmatch, tips)):
        raise Refused("a ref is damaged")
    files = [content for name, content in after.operation.items() if content != before.operation.get(name)]
    if words := {word.decode() for content in files for word in re.findall(rb"\b[0-9a-fA-F]{4,64}\b", content)}:
        found = git("cat-file", "--batch-check=%(objectname)", given="".join(f"{w}^{{commit}}\n" for w in words))
        tips += filter(OBJECT_ID.fullmatch, found.split("\n"))
    return tips


def entries_of_new_commits(git: Git, tips: list[str]) -> Iterator[Entry]:
    """What the commits that no ref reaches yet add or change. One that lacks an object is refused."""
    if not tips:
        return
    git("rev-list", "--objects", "--quiet", "--missing=allow-promisor", "--stdin", "--not", "--all", given=_lines(tips))
    commits = git("rev-list", "--stdin", "--not", "--all", given=_lines(tips))
    options = "--stdin -r -c --root --raw --no-abbrev --no-commit-id --no-renames --ignore-submodules=none -z"
    fields = git("diff-tree", *options.split(), given=commits).split("\0")[:-1]
    for details, path in zip(fields[::2], fields[1::2], strict=True):
        # A colon for each parent, then the modes and the ids of the parents' versions and of the new one.
        parents, words = details.count(":"), details.lstrip(":").split()
        if int(words[parents]):
            yield Entry(words[parents], words[2 * parents + 1], "0", path)


def check_entries(entries: Iterable[Entry], known: set[Entry], tree: str, rules: Rules, read_only: list[str]) -> None:
    """Refuse new submodules, and protected paths that hold what neither the user's index nor their file holds.

    A command cannot write a hook in the working tree, but it could stage one for the user's next checkout to write.
    """
    obeyed = [*paths_git_obeys(tree, rules.workspace), *read_only]
    obeyed = [place for place in obeyed if inside(place, tree) and ".git" not in names_below(place, tree)]
    submodules = {entry.path for entry in known if entry.mode == SUBMODULE}
    for entry in set(entries) - known:
        path = os.path.join(tree, entry.path)
        if entry.mode == SUBMODULE:
            if entry.path not in submodules:  # Even `git status` obeys the configuration of a submodule.
                raise Refused(f"it adds the submodule {entry.path}")
            continue
        is_named = PACKAGE_FOLDERS.isdisjoint(entry.path.split("/")) and rules.is_protected_by_name(path)
        is_a_parent = entry.mode == LINK and fold(os.path.basename(path)) in PARENT_NAMES
        if is_named or is_a_parent or any(may_be_inside(path, place) or may_be_inside(place, path) for place in obeyed):
            # A file that is not read-only may be the command's own, which has yet to be set aside.
            is_users = not inside(path, rules.workspace) or any(inside(os.path.realpath(path), p) for p in read_only)
            if not (is_users and _is_in_working_tree(entry, tree)):
                raise Refused(
                    f"it records a version of the protected path {entry.path} that the user has not confirmed"
                )


def _is_in_working_tree(entry: Entry, tree: str) -> bool:
    path = os.path.join(tree, entry.path)
    if entry.mode == LINK:
        content = os.fsencode(os.readlink(path)) if os.path.islink(path) else None
    else:
        content = Folder(tree).read(entry.path)
    if content is None:
        return False
    algorithm = "sha1" if len(entry.id) == 40 else "sha256"
    return hashlib.new(algorithm, b"blob %d\0%b" % (len(content), content)).hexdigest() == entry.id


def _lines(items: Iterable[str]) -> str:
    return "".join(f"{item}\n" for item in items)
