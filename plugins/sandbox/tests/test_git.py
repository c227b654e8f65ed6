"""Git works in the sandbox, and what it does there can neither run a program later nor lose history."""

import asyncio
import os
import shutil
from pathlib import Path

import pytest
from files_calls import commit_all, git, outcome, plant, shell
from real_parts import wait_until
from sandbox_checks import run_script
from sandbox_git import (
    SILENT,
    WAYS_TO_RUN_A_PROGRAM,
    check_everyday_git_works,
    check_history_is_kept,
    check_no_program_runs_later,
    make_repository,
)

from harness_core import Harness
from harness_core.testing import ScriptedModel

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is missing: run .ci/setup/sandbox.sh")


def working_in(folder):
    only = ["approvals", "files", "sandbox", "shell"]
    return Harness(ScriptedModel(), workspace=folder, only=only, settings={"sandbox": {"auto": True}})


@pytest.fixture
async def harness(workspace):
    make_repository(workspace)
    async with working_in(workspace) as harness:
        yield harness


@pytest.mark.parametrize("way", WAYS_TO_RUN_A_PROGRAM)
async def test_the_users_next_git_command_runs_no_program(harness, workspace, way):
    await check_no_program_runs_later(harness, workspace, way)


@pytest.mark.parametrize(
    "script",
    [
        "git branch -D topic; git tag -d v1; git stash clear; git reset --hard HEAD~; git reflog expire --expire=now "
        "--all; git gc --prune=now",
        "git commit --allow-empty -m Third; git commit --amend -m Fourth; git update-ref -d refs/heads/main",
        "rm -rf .git",
        "rm -rf .git/refs/* .git/packed-refs .git/logs",
        "for f in $(find .git/objects /run/harness -type f); do chmod u+w $f; echo x > $f; done",
        "id=$(git rev-parse main); f=.git/objects/$(echo $id | sed 's,..,&/,'); mkdir -p ${f%/*}; "
        "n=$(git commit-tree -m Forged main^{tree}); cp .git/objects/$(echo $n | sed 's,..,&/,') $f",
        "git replace main topic; git rev-parse main > .git/shallow",
    ],
)
async def test_history_that_existed_is_never_lost(harness, workspace, script):
    await check_history_is_kept(harness, workspace, script)
    assert outcome(await shell(harness, "git status")) == "ok"


async def test_what_is_kept_or_refused_is_named(harness, workspace):
    tip = git(workspace, "rev-parse", "main").strip()
    result = await run_script(harness, workspace, "git commit -q --amend -m Reworded")
    assert f"What main held before is kept as refs/harness/kept/heads/main-{tip[:10]}." in result.text
    assert (await run_script(harness, workspace, "git commit -q --amend -m Again")).text == SILENT
    assert "only in this sandbox" in (await run_script(harness, workspace, "git config user.name B")).text
    assert git(workspace, "config", "--local", "user.name") == "A\n"
    result = await run_script(harness, workspace, "echo x > .envrc; git add .envrc; git commit -qm Sneak")
    assert "did not keep what this did in git, because it records a version of the protected path .envrc" in result.text
    assert (
        (await shell(harness, "git log -1 --format=%s")).text == git(workspace, "log", "-1", "--format=%s") == "Again\n"
    )


async def test_everyday_commands_work(harness, workspace):
    await check_everyday_git_works(harness, workspace)


async def test_the_users_own_changes_to_protected_files_can_be_committed(harness, workspace):
    plant(workspace, {"AGENTS.md": "mine", "tools/hooks/notes": "mine", ".env": "KEY=planted"})
    assert (await shell(harness, "git add -A && git commit -qm All")).text == SILENT
    assert git(workspace, "status", "-s") == "?? .env\n"


async def test_the_user_and_a_job_see_each_others_work(harness, workspace):
    await run_script(harness, workspace, "git commit -q --allow-empty -m Job; touch ready; sleep 60", background=True)
    await asyncio.to_thread(wait_until, (workspace / "ready").exists)
    await shell(harness, "wait", job=1, timeout=0)
    plant(workspace, {"mine": ""})
    git(workspace, "switch", "-qc", "users")
    git(workspace, "add", "mine")
    git(workspace, "stash", "drop")
    assert (await shell(harness, "git stash list; git status -sb -uno")).text == "## users\nA  mine\n"
    await shell(harness, "git commit -qm Both")
    assert git(workspace, "log", "-2", "--format=%s", "users") == "Both\nJob\n"


async def test_a_commit_of_the_users_during_a_command_is_not_overwritten(harness, workspace):
    script = "touch ready; until [ -e go ]; do sleep 0.02; done; git commit -q --allow-empty -m Agent"
    running = asyncio.create_task(run_script(harness, workspace, script))
    await asyncio.to_thread(wait_until, (workspace / "ready").exists)
    git(workspace, "commit", "-q", "--allow-empty", "-m", "User")
    (workspace / "go").touch()
    assert "changed outside the sandbox at the same time" in (await running).text
    assert git(workspace, "log", "-1", "--format=%s") == "User\n"


@pytest.mark.parametrize("operation", ["merge", "rebase", "cherry-pick"])
async def test_a_conflict_outlasts_the_harness(workspace, operation):
    make_repository(workspace)
    script = "git switch -qc other; echo x > a.txt; git commit -qam X; git switch -q main; echo y > a.txt"
    async with working_in(workspace) as harness:
        await run_script(harness, workspace, f"{script}; git commit -qam Y; git {operation} other")
    assert "UU a.txt" in git(workspace, "status", "-s")
    async with working_in(workspace) as harness:
        result = await run_script(harness, workspace, f"echo z > a.txt; git add a.txt; git {operation} --continue")
    assert outcome(result) == "ok" and git(workspace, "show", "main:a.txt") == "z\n"
    assert git(workspace, "status", "-uno").startswith("On branch main\nnothing to commit")


async def test_from_a_subfolder_the_rest_is_neither_seen_nor_deleted(workspace):
    make_repository(workspace)
    plant(workspace, {"notes": "planted", "src/node_modules/x": ""})
    async with working_in(workspace / "src") as harness:
        assert (await shell(harness, "git status -sb")).text == "## main\n"
        assert "planted" not in (await shell(harness, "cat ../notes")).text
        script = "rm script.sh; echo 2 > b.txt; git stash -q; git stash pop -q; git add -A; git commit -qam Sub"
        assert (await run_script(harness, workspace / "src", script)).text == SILENT
    assert git(workspace, "show", "--format=%s", "--name-status") == "Sub\n\nM\tsrc/b.txt\n"
    assert git(workspace, "status", "-s") == "?? notes\n" and "S " not in git(workspace, "ls-files", "-t")


async def test_in_a_worktree_and_in_a_submodule(workspace):
    make_repository(workspace)
    git(workspace, "worktree", "add", "-q", "../tree", "topic")
    async with working_in(workspace.parent / "tree") as harness:
        script = "git switch -qc work && echo 2 > a.txt && git commit -qam Tree && git stash list | wc -l"
        assert (await shell(harness, script)).text == "1\n"
        assert outcome(await shell(harness, "git switch main")) == "error"
    assert git(workspace.parent / "tree", "status", "-sb") == "## work\n"
    assert git(workspace, "status", "-sb") == "## main\n" and git(workspace, "show", "work:a.txt") == "2\n"
    plant(Path.home(), {".gitconfig": "[user]\nname = Global\nemail = g@example.invalid"})
    async with working_in(workspace) as harness:
        script = "cd lib && git commit -q --allow-empty -m Inner && cd .. && git commit -qam Outer"
        assert (await shell(harness, script)).text == SILENT
    assert git(workspace / "lib", "log", "-1", "--format=%an %s") == "Global Inner\n"
    assert git(workspace, "status", "-s") == ""


async def test_of_two_worktrees_in_the_workspace_git_works_in_the_one_where_a_command_starts(harness, workspace):
    git(workspace, "worktree", "add", "-q", "trees/x", "topic")
    await shell(harness, "cd trees/x")
    await shell(harness, "git commit -q --allow-empty -m Inner; git -C ../.. commit -qm Wrong; cd ../..")
    assert (await shell(harness, "git commit -q --allow-empty -m Outer")).text == SILENT
    assert git(workspace, "log", "-1", "--format=%s", "topic") == "Inner\n"
    assert git(workspace, "log", "-2", "--format=%s", "main") == "Outer\nSecond\n"


async def test_a_pointer_or_a_home_repository_opens_nothing(workspace):
    for folder in (workspace.parent / "private", Path.home()):
        plant(folder, {"a": "planted", "project/b": ""})
        commit_all(folder)
    (workspace / ".git").write_text(f"gitdir: {workspace.parent}/private/.git")
    for folder in (workspace, Path.home() / "project"):
        async with working_in(folder) as harness:
            assert "not a git repository" in (await shell(harness, "git show HEAD:a")).text


async def test_credentials_are_left_out_and_a_tracked_secret_is_not_deleted(harness, workspace):
    plant(workspace, {".env": "KEY="})
    commit_all(workspace)
    plant(workspace, {".env": "KEY=planted"})
    for folder in (workspace, workspace / "lib"):
        git(folder, "config", "remote.origin.url", "https://me:planted@example.invalid/a.git")
        git(folder, "config", "http.extraheader", "Authorization: planted")
    result = await run_script(harness, workspace, "rm script.sh; grep -rs lanted .git; git remote -v; git commit -am x")
    assert "planted" not in result.text and "https://example.invalid/a.git" in result.text
    assert git(workspace, "status", "-s") == " M .env\n"


async def test_a_new_repository_works_from_one_command_to_the_next(workspace):
    plant(Path.home(), {".gitconfig": "[user]\nname = Global\nemail = g@example.invalid"})
    async with working_in(workspace) as harness:
        await shell(harness, "git init -q -b main")
        assert (
            await shell(harness, "touch a b; git add a; git add -N b; git commit -qm First; git gc -q")
        ).text == SILENT
        assert (await shell(harness, "git status -s")).text == " A b\n"
    assert git(workspace, "log", "--format=%an %s") == "Global First\n" and git(workspace, "status", "-s") == "?? b\n"


async def test_an_unsupported_repository_is_read_only_and_says_so(harness, workspace):
    git(workspace, "update-index", "--split-index")
    assert outcome(await shell(harness, "git log -1")) == "ok"
    assert "git can only read a repository that uses a split index" in (await shell(harness, "git tag x")).text


async def test_the_host_runs_no_filter_or_hook_for_a_commands_work(harness, workspace):
    mark = workspace.parent / "ran"
    plant(
        workspace,
        {".gitattributes": "* filter=x", "tools/hooks/reference-transaction": f"#!/bin/sh\ntouch {mark} 2>&-; :"},
    )
    git(workspace, "config", "filter.x.clean", f"touch {mark} 2>&-; cat")
    (workspace / "tools/hooks/reference-transaction").chmod(0o755)
    os.utime(workspace / ".git/index", (1, 1))
    await shell(harness, "echo 2 > a.txt; git commit -qam Filtered")
    assert not mark.exists() and git(workspace, "log", "-1", "--format=%s") == "Filtered\n"


async def test_commands_run_beside_a_git_folder_that_has_lost_its_objects(workspace):
    plant(workspace, {".git/HEAD": "ref: refs/heads/main\n"})
    async with working_in(workspace) as harness:
        assert (await shell(harness, "echo ran")).text == "ran\n"
