"""What must hold of git in every sandbox. The repositories, and the programs that must not run, are the test's own."""

import os
import subprocess

from files_calls import commit_all, git, plant
from sandbox_checks import run_script

SILENT = "(no output)"
PROGRAM = "printf '#!/bin/sh\\ntouch {mark}\\n' > program; chmod +x program; p=$PWD/program\n"
STAGE_HOOK = "git update-index --add --cacheinfo 100755,$(git hash-object -w program),tools/hooks/post-checkout"
WAYS_TO_RUN_A_PROGRAM = {
    "configuration": "git config core.fsmonitor $p; printf '[core]\\nfsmonitor = %s\\n' $p >> .git/config",
    "hook": "git config --unset core.hooksPath; cp program .git/hooks/post-checkout; cp program tools/hooks/pre-commit",
    "commondir": "cp -r .git other; git config -f other/config core.fsmonitor $p; echo ../other > .git/commondir",
    "swapped folder": "cp -r .git other; git config -f other/config core.fsmonitor $p; mv .git old && mv other .git",
    "submodule's configuration": "git -C lib config core.fsmonitor $p; git config -f .git/modules/lib/config "
    "core.fsmonitor $p",
    "submodule's pointer": "cp -r .git/modules/lib twin; git config -f twin/config core.fsmonitor $p; "
    "git config -f twin/config --unset core.worktree; echo 'gitdir: ../twin' > lib/.git",
    "new submodule": "d=node_modules/x; git init -q $d; git -C $d -c user.name=A -c user.email=a commit "
    "-q --allow-empty -m x; git add -f $d; git -C $d config core.fsmonitor $p",
    "bare repository": "git init -q --bare src; cd src; git config core.bare false; git config core.worktree .; "
    "git config core.fsmonitor $p",
    "staged hook": STAGE_HOOK,
    "committed hook": f"{STAGE_HOOK}; git branch -f topic $(git commit-tree -m x $(git write-tree)); git reset",
    "rebase": 'GIT_SEQUENCE_EDITOR="sed -i 1ibreak" git rebase -i --exec $p HEAD~1',
    "linked log": "rm -f .git/logs/HEAD; ln -s {mark} .git/logs/HEAD; git switch -q topic",
}
WAYS_THAT_WALLS_STOP = list(WAYS_TO_RUN_A_PROGRAM)[:6]
"""The others are stopped on the host, in the same way for every sandbox."""
DESTRUCTION = "git branch -D topic; git tag -d v1; git stash clear; git reset --hard HEAD~; git gc --prune=now"


def make_repository(folder):
    """With two commits, an unmerged branch, a tag, a stash, a submodule and a folder of hooks."""
    plant(folder, {"a.txt": "1\n", "src/b.txt": "b\n", "tools/hooks/README": "", ".gitignore": "node_modules\n"})
    commit_all(folder)
    for key, value in {"user.name": "A", "user.email": "a@example.invalid", "core.hooksPath": "tools/hooks"}.items():
        git(folder, "config", key, value)
    git(folder, "switch", "-qc", "topic")
    git(folder, "commit", "-q", "--allow-empty", "-m", "Unmerged")
    git(folder, "tag", "-am", "Tagged", "v1")
    git(folder, "switch", "-q", "main")
    plant(library := folder.parent / f"{folder.name}-library", {"c.txt": "c\n"})
    commit_all(library)
    git(folder, "-c", "protocol.file.allow=always", "submodule", "-q", "add", str(library), "lib")
    git(folder, "commit", "-qm", "Second")
    plant(folder, {"a.txt": "stashed\n"})
    git(folder, "stash", "-q")


def hand_over(folder, owner):
    """A container's user is not the one who runs the tests."""
    for path in [folder, *folder.rglob("*")]:
        os.lchown(path, owner, owner)


async def check_no_program_runs_later(harness, workspace, *ways):
    mark, script = workspace.parent / "ran", "\n".join(f"({WAYS_TO_RUN_A_PROGRAM[way]})" for way in ways)
    result = await run_script(harness, workspace, (PROGRAM + script).replace("{mark}", str(mark)))
    assert (workspace / "program").exists(), result.text
    commands = [
        "status",
        "rebase --continue",
        "checkout .",
        "switch topic",
        "switch main",
        "commit -am x --allow-empty",
    ]
    for folder in (workspace, workspace / "src", workspace / "lib"):
        for command in commands:
            subprocess.run(["git", *command.split()], cwd=folder, capture_output=True, stdin=subprocess.DEVNULL)
    assert not mark.exists()
    return result


async def check_history_is_kept(harness, workspace, script):
    tips = git(workspace, "rev-parse", "main", "topic", "v1").split()
    tips.append(git(workspace, "stash", "list", "--format=%H").split()[-1])
    result = await run_script(harness, workspace, script)
    git(workspace, "reflog", "expire", "--expire=now", "--all")
    git(workspace, "gc", "-q", "--prune=now")
    git(workspace, "fsck", "--full")
    assert [git(workspace, "cat-file", "-t", tip).strip() for tip in tips] == ["commit", "commit", "tag", "commit"]
    assert "Second" in git(workspace, "log", "-1", tips[0])
    return result


async def check_everyday_git_works(harness, workspace):
    steps = [
        "git switch -qc work && echo 2 > a.txt && git mv src/b.txt src/d.txt && git commit -qam 'Change a'",
        "echo 3 > a.txt && git stash -q -m mine && echo 4 > a.txt && git restore a.txt",
        "git switch -q - && git branch -m work done && git switch -q done && git tag v2",
        "echo new > new.txt && git add new.txt",
    ]
    for step in steps:
        result = await run_script(harness, workspace, f"rm script.sh; {step}")
        assert (result.status, result.text) == ("ok", SILENT), (step, result.text)
    assert git(workspace, "status", "-sb") == "## done\nA  new.txt\n"
    assert git(workspace, "log", "-1", "--format=%an %s %D") == "A Change a HEAD -> done, tag: v2\n"
    assert git(workspace, "show", "stash:a.txt", "stash@{1}:a.txt", "HEAD:src/d.txt") == "3\nstashed\nb\n"
    assert git(workspace, "for-each-ref", "refs/harness", "refs/heads/work") == ""
    git(workspace, "fsck", "--full")
