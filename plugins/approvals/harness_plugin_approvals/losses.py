"""Which paths a command that deletes or resets could destroy. In a sandbox it runs unasked if none would be lost.

Like the list of dangers, this knows the usual spellings. It is the sandbox that bounds what else a command does.
"""

import os
import re

from harness_plugin_approvals.options import Unproven, require
from harness_plugin_approvals.place import Place
from harness_plugin_approvals.proof import find_matches, split_find
from harness_plugin_approvals.syntax import Part
from harness_plugin_approvals.unwrap import program
from harness_plugin_files.paths import inside, parents
from harness_plugin_files.programs import listed_by, tracked_files

DELETERS = {"rm", "unlink", "rimraf", "truncate"}
CONTAINED = {"pkill", "killall", "kill"}
"""In a sandbox, these reach only its own processes."""
_CHANGES_FOLDER = re.compile(r"-C|--(chdir|directory|cwd|prefix|git-dir|work-tree)(=.*)?|GIT_\w+=.*|CDPATH=.*")


def at_stake(parts: list[Part], dangerous: list[Part], places: list[Place]) -> set[str]:
    """All that the dangerous parts could destroy. Raises `Unproven` if that is unknown, or is more than files."""
    require(all(program(part) in DELETERS | CONTAINED | {"find", "xargs", "git"} for part in dangerous))
    paths: set[str] = set()
    if all(program(part) in CONTAINED for part in dangerous):
        return paths
    for part in parts:
        name, words = program(part), [*part.assignments, *part.words]
        require(name not in ("pushd", "popd", "parallel", "fd"))
        require(not any(_CHANGES_FOLDER.fullmatch(word.text) for word in words))
        require(name != "cd" or (len(part.words) == 2 and part.words[1].known and part.words[1].text != "-"))
        for place in places:
            # What the line moves or links could end up in what it deletes.
            if name in DELETERS or name in ("mv", "ln"):
                paths.update(_operands(part, place))
            elif name == "xargs":
                require(part.fed_by and program(part.fed_by) == "find" and not (part.reads or part.has_document))
                paths.update(_found(part.fed_by or part, place))
            elif name == "find" and any(re.match("-(delete|exec|ok)", word.text) for word in words):
                paths.update(_found(part, place))
            elif name == "git" and any(part is each for each in dangerous):
                paths.update(_reset(place.arguments(part.words[1:]), place))
    return paths


def _operands(part: Part, place: Place) -> list[str]:
    """Every word is taken for a path. An option names nothing that exists."""
    require(all(word.known for word in part.words))
    names = [name for word in part.words[1:] for name in place.expand(word)]
    located = [place.rules.action("write", os.path.join(place.directory, name), follow=False) for name in names]
    through = [os.path.realpath(os.path.join(place.directory, name)) for name in names if name.endswith("/")]
    return [*(action.paths[0] for action in located), *through]


def _found(part: Part, place: Place) -> list[str]:
    arguments = place.arguments(part.words[1:])
    require(not {"-L", "-follow", "-execdir", "-okdir", "-printf", "-files0-from"} & set(arguments))
    return [
        os.path.normpath(os.path.join(place.directory, name)) for name in find_matches(*split_find(arguments), place)
    ]


def _reset(arguments: list[str], place: Place) -> list[str]:
    """The files that a git command may overwrite or remove. One that moves a branch is beyond rewind."""
    (name, *rest), workspace = arguments, place.rules.workspace
    if not os.path.isdir(place.directory):
        return []
    operands = [word for word in rest if not word.startswith("-")]
    if name == "clean":
        spares_ignored = not any(re.match(r"-[a-z]*[xXe]|--e", word) for word in rest)
        listing = ["git", "-c", "core.fsmonitor=", "-c", "core.excludesFile=", "ls-files", "--others", "-z"]
        listing += ["--exclude-standard"] if spares_ignored else ["--directory"]
        require(not any(word.startswith((":", "/")) or ".." in word for word in operands))
        names = listed_by(listing, place.directory, workspace)
        if names is None:
            raise Unproven
        return [os.path.normpath(os.path.join(place.directory, name)) for name in names]
    if name == "checkout":
        options = rest[: rest.index("--")] if "--" in rest else [word for word in rest if word != "."]
        require(options in ([], ["HEAD"]))
    elif name == "reset":
        require(operands in ([], ["HEAD"]))
    else:
        require(name == "restore" and not any(re.match(r"-[a-zA-Z]*s|--(so|rec|pathspec)", word) for word in rest))
    folders = [folder for folder in (place.directory, *parents(place.directory)) if inside(folder, workspace)]
    top = next((folder for folder in folders if os.path.lexists(os.path.join(folder, ".git"))), workspace)
    if (tracked := tracked_files(top, workspace)) is None:
        raise Unproven
    files = [path for path, is_submodule in tracked.items() if not is_submodule]
    named = [os.path.normpath(os.path.join(place.directory, word)) for word in operands if word != "HEAD"]
    if named and all(map(os.path.lexists, named)):
        return [path for path in files if any(inside(path, each) for each in named)]
    return files
