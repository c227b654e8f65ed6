"""When a git command only reads.

Even `git status` runs programs that the repository's configuration names, and `git show` prints any file that
was ever committed. So the configuration must be ordinary, and git is asked which files it would print.
"""

import os
import re
from dataclasses import replace
from pathlib import Path

from harness_plugin_approvals.options import Arguments, Unproven, Worrying, read_options, require
from harness_plugin_approvals.place import Place
from harness_plugin_files.paths import inside
from harness_plugin_files.programs import output_of, tracked_files
from harness_plugin_files.rules import GIT_CREDENTIAL

ORDINARY_KEY = re.compile(
    r"""core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks|autocrlf
        |safecrlf|eol|hookspath|worktree|sparsecheckout(cone)?|untrackedcache|quotepath|editor|sshcommand|longpaths)
      | remote\..+\.(url|pushurl|fetch|push|tagopt|prune|gh-resolved) | submodule\..+\.(url|active) | submodule\.active
      | extensions\.(objectformat|worktreeconfig|refstorage) | commit\.(gpgsign|template)
      | (branch|user|pull|push|fetch|rebase|rerere|init|gc|maintenance|lfs|color|advice|alias|credential|http|gui)\..+
    """,
    re.VERBOSE,
)
_DIFF = """stat? numstat shortstat name-only name-status summary patch no-patch unified? color? no-color word-diff?
    color-words ignore-all-space ignore-space-change diff-filter= find-renames? no-renames no-ext-diff check minimal"""
_LOG = """oneline graph all decorate? no-decorate pretty? format? abbrev-commit date= since= until= after= before=
    author= committer= grep= max-count= skip= reverse merges no-merges first-parent follow branches? tags? remotes?
    left-right count"""
_REFS = "list sort= format= contains? merged? no-merged? points-at="
OPTIONS = {
    "status": ("sbzu?", "short branch long porcelain? untracked-files? ignored?"),
    "diff": ("bpuwM?U?", f"{_DIFF} cached staged quiet exit-code"),
    "log": ("#ipuwn=S=G=U?", f"{_DIFF} {_LOG}"),
    "show": ("#psuwU?", f"{_DIFF} oneline pretty? format? abbrev-commit date="),
    "shortlog": ("#ens", "summary numbered email all since= no-merges"),
    "rev-list": ("#n=", _LOG),
    "reflog": ("#n=", "oneline date="),
    "stash list": ("", ""),
    "stash show": ("p", "stat patch name-only"),
    "worktree list": ("", "porcelain"),
    "branch": ("alrv", f"{_REFS} all remotes verbose show-current"),
    "tag": ("ln?", _REFS),
    "remote": ("v", "verbose"),
    "remote get-url": ("", ""),
    "config": ("", "get"),
    "blame": ("elswL=", "date= porcelain line-porcelain"),
    "grep": ("EFIPcilnvwe=A=B=C=", "line-number ignore-case count"),
    "ls-files": ("cdmosz", "cached deleted modified others stage ignored exclude-standard"),
    "ls-tree": ("dlrt", "name-only"),
    "rev-parse": ("q", "abbrev-ref short? verify show-toplevel git-dir is-inside-work-tree show-prefix"),
    "describe": ("", "tags always long abbrev? all"),
    "merge-base": ("", "is-ancestor"),
    "check-ignore": ("v", "verbose"),
    "show-ref": ("", "heads tags"),
}
_PATCH = ("p", "u", "U", "patch", "unified", "word-diff", "color-words", "check")
_NO_PATCH = ("s", "no-patch", "stat", "numstat", "shortstat", "name-only", "name-status", "summary", "quiet")


def prove_git(arguments: list[str], place: Place) -> None:
    """Raises `Unproven` unless git, with these arguments, only reads."""
    while arguments[:1] in (["--no-pager"], ["-C"]):
        if arguments[0] == "-C":
            require(arguments[1:])
            place, arguments = replace(place, directory=place.names(arguments[1:2])[0]), arguments[1:]
        arguments = arguments[1:]
    length = 2 if " ".join(arguments[:2]) in OPTIONS else 1
    name = " ".join(arguments[:length])
    require(name in OPTIONS and name.split() == arguments[:length])
    found = read_options(arguments[length:], *OPTIONS[name])
    require(not any("%G" in value or "signature" in value for _, value in found.options))  # These run gpg.
    if name in ("branch", "tag"):
        require(not found.operands or found.has("l", "list", "contains", "merged", "no-merged"))
    elif name in ("remote", "reflog"):
        require(not found.operands)
    elif name == "config":
        require(len(found.operands) == 1 and re.fullmatch(r"user\.(name|email)|remote\.\w+\.url", found.operands[0]))
    paths = found.operands[1:] if name == "grep" and not found.has("e") else found.operands
    place.names(paths)
    top, configuration = _repository(place, with_submodules=name in ("status", "diff"))
    if name.startswith(("remote", "config")) and GIT_CREDENTIAL.search(os.fsencode(configuration)):
        raise Worrying("It could show a credential from git's configuration.")
    if name in ("blame", "grep") or _shows_patch(name, found) or (name == "show" and ":" in "".join(paths)):
        named = [path.rpartition(":")[2] for path in paths]
        place.no_secrets(os.path.join(place.directory, path) for path in named)
        if name != "blame":
            place.no_secrets(os.path.join(top, path) for path in _would_show(name, arguments, found, place))
    if name == "show":
        _only_commits(paths, place)


def _shows_patch(name: str, found: Arguments) -> bool:
    if name in ("diff", "show"):
        return found.has(*_PATCH) or not found.has(*_NO_PATCH)
    return name in ("log", "stash show") and found.has(*_PATCH)


def _only_commits(operands: list[str], place: Place) -> None:
    """The hash of a blob shows a file without naming it."""
    for operand in operands:
        if digits := re.match(r"[0-9a-fA-F]{4,64}(?=$|\^)", operand):
            _git(place, "rev-parse", "--verify", digits[0] + "^{commit}")


def _would_show(name: str, arguments: list[str], found: Arguments, place: Place) -> list[str]:
    require(not found.has("graph", "c", "count", "diff-filter"))
    if name == "grep":
        listed = _git(place, "grep", "-lz", "--full-name", *arguments[1:])
        return [path.rpartition(":")[2] for path in listed.split("\0") if path]
    if name == "diff":
        _only_commits(found.operands, place)
    end = arguments.index("--") if "--" in arguments else len(arguments)
    # Options must come before the paths, and ours must come last to win.
    end = next((at for at in range(1, end) if os.path.lexists(os.path.join(place.directory, arguments[at]))), end)
    require(not any(arguments[end : end + 1] == [value] for _, value in found.options))
    listed = _git(place, *arguments[:end], "--name-only", "-z", "--no-renames", "--format=", *arguments[end:])
    return [path.rpartition("\n")[2] for path in listed.split("\0")[:-1]]


def _git(place: Place, *arguments: str) -> str:
    if (output := output_of(["git", *arguments], place.directory, place.rules.workspace)) is None:
        raise Unproven
    return output


def _repository(place: Place, *, with_submodules: bool) -> tuple[str, str]:
    """The top of the working tree, and the whole configuration as text, if git would run nothing of theirs."""
    workspace = place.rules.workspace
    places = _git(place, "rev-parse", "--show-toplevel", "--absolute-git-dir", "--git-path", "hooks/post-index-change")
    require(places.count("\n") == 3)
    top, git_folder, hook = (os.path.realpath(os.path.join(place.directory, line)) for line in places.splitlines())
    require(inside(top, workspace) and inside(place.directory, top))
    require(inside(git_folder, workspace) or _is_worktree_of(top, git_folder))
    configuration = _git(place, "config", "--list", "--show-scope", "-z")
    fields = configuration.split("\0")[:-1]
    for scope, setting in zip(fields[::2], fields[1::2], strict=True):
        if scope not in ("system", "global") and not ORDINARY_KEY.fullmatch(key := setting.partition("\n")[0]):
            raise Worrying(f"The repository's configuration sets {key}, which could make git run a program.")
    if os.path.lexists(hook):
        raise Worrying("The repository has a hook that git may run even when it reads.")
    if with_submodules:
        require(not place.is_late)
        if (tracked := tracked_files(top, workspace)) is None:
            raise Unproven
        for path, is_submodule in tracked.items():
            if is_submodule and os.path.lexists(os.path.join(path, ".git")):
                require(place.names([path]) == [path] and path != top)
                require(_repository(replace(place, directory=path), with_submodules=True)[0] == path)
    return top, configuration


def _is_worktree_of(top: str, git_folder: str) -> bool:
    """A repository elsewhere counts only if it points back here."""
    pointer = Path(git_folder, "gitdir")
    return pointer.is_file() and os.path.realpath(pointer.parent / pointer.read_text().strip()) == f"{top}/.git"
