"""Protected and secret paths, as a sandboxed command finds and leaves them."""

import asyncio
import os
import shutil

import pytest
from files_calls import commit_all, git, outcome, plant, shell, use, yes
from real_parts import wait_until
from sandbox_checks import (
    check_cannot_change,
    check_cannot_read,
    check_new_protected_paths_are_set_aside,
    check_secrets_stay_hidden_whatever_a_command_rearranges,
    run_script,
)

from harness_core import Harness

pytestmark = pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is missing: run .ci/setup/sandbox.sh")


@pytest.fixture
def make(make_harness):
    def make(**settings) -> Harness:
        only = ["approvals", "files", "sandbox", "shell"]
        return make_harness(only=only, settings={"sandbox": {"auto": True}, **settings})

    return make


@pytest.fixture
async def harness(make):
    async with make() as harness:
        yield harness


async def test_new_protected_paths_are_set_aside_at_any_depth(harness, workspace):
    await check_new_protected_paths_are_set_aside(harness, workspace)


async def test_secrets_stay_hidden_whatever_a_command_rearranges(harness, workspace):
    await check_secrets_stay_hidden_whatever_a_command_rearranges(harness, workspace)


async def test_setting_aside_overwrites_nothing(harness, workspace):
    for text in ("first", "second"):
        await run_script(harness, workspace, f"printf {text} > AGENTS.md; exit 1")
    assert sorted(path.read_text() for path in workspace.glob("AGENTS.md.*")) == ["first", "second"]


async def test_a_command_that_times_out_is_checked_too(harness, workspace):
    await run_script(harness, workspace, "touch AGENTS.md; sleep 30", timeout=1)
    assert [path.name for path in workspace.glob("AGENTS*")] == ["AGENTS.md.unconfirmed"]


async def test_what_the_user_made_or_confirmed_stays(harness, workspace):
    await shell(harness, "true")
    plant(workspace, {"mine/AGENTS.md": ""})
    harness.approver = yes
    await shell(harness, "mkdir -p .github/workflows && touch .github/workflows/ci.yml")
    await shell(harness, "sleep 60", background=True)
    await use(harness, "write_file", path="CLAUDE.md", content="")
    await run_script(harness, workspace, "touch .envrc", outside=True)
    await shell(harness, "true")
    assert list(workspace.rglob("*.unconfirmed")) == []
    assert all((workspace / path).exists() for path in (".github/workflows/ci.yml", "CLAUDE.md", ".envrc"))
    await check_cannot_change(harness, workspace / "CLAUDE.md")


async def test_a_job_is_checked_at_each_call_and_when_it_ends(make, workspace):
    async def let_it_make(name):
        (workspace / f"make{name}").touch()
        await asyncio.to_thread(wait_until, (workspace / name).exists, 20)

    script = "for p in .envrc .husky; do until [ -e make$p ]; do sleep 0.02; done; touch $p; done; sleep 60"
    async with make() as harness:
        await run_script(harness, workspace, script, background=True)
        await let_it_make(".envrc")
        assert ".envrc.unconfirmed" in (await use(harness, "list_files")).text
        await let_it_make(".husky")
    assert not (workspace / ".husky").exists()


async def test_ordinary_work_is_left_alone(harness, workspace):
    plant(workspace, {"api/.env": "", "api/a": ""})
    script = """git init -q new && git -C new config user.name A && git -C new config user.email a@example.invalid
        git -C new commit -q --allow-empty -m First
        mkdir -p node_modules/x env/lib/site-packages && touch node_modules/x/AGENTS.md env/lib/site-packages/x.pth
        printf 'PK\\003\\004' > model.pth; ln api/a b"""
    assert outcome(await run_script(harness, workspace, script)) == "ok"
    assert list(workspace.rglob("*.unconfirmed")) == []
    assert "First" in git(workspace / "new", "log")


@pytest.mark.parametrize(
    "change", ["git config core.fsmonitor ./x", "touch .git/hooks/pre-commit", "echo ../other > .git/commondir"]
)
async def test_a_new_repository_that_could_run_a_program_is_set_aside(harness, workspace, change):
    await run_script(harness, workspace, f"git init -q; {change}")
    assert [path.name for path in workspace.glob(".git*")] == [".git.unconfirmed"]


async def test_hooks_are_read_only_and_cannot_be_swapped_or_made(harness, workspace):
    plant(workspace, {"tools/hooks/pre-commit": "kept", "sub/a": ""})
    for repository in (workspace, workspace / "sub"):
        git(repository, "init", "-q")
        git(repository, "config", "core.hooksPath", "tools/hooks")
    script = "mv tools old; for p in . sub; do mkdir -p $p/tools/hooks; echo x > $p/tools/hooks/pre-commit; done"
    await run_script(harness, workspace, script)
    assert (workspace / "tools/hooks/pre-commit").read_text() == "kept"
    assert not (workspace / "sub/tools/hooks").exists()


async def test_a_committed_secret_is_hidden_once_it_is_edited_or_if_the_user_lists_it(make, workspace):
    plant(workspace, {".env": "KEY=", ".npmrc": "public", "cfg/production.yaml": "planted", "customers/a": "planted"})
    (workspace / "config").symlink_to("cfg")
    commit_all(workspace)
    plant(workspace, {".env": "KEY=planted"})
    async with make(files={"secret": ["config/production.yaml"]}, approvals={"deny": ["path:customers/"]}) as harness:
        await check_cannot_read(harness, workspace / ".env", workspace / "cfg/production.yaml")
        assert "planted" not in (await run_script(harness, workspace, "cat customers/a")).text
        assert (await run_script(harness, workspace, "cat .npmrc")).text == "public"


async def test_a_folder_that_cannot_be_listed_hides_nothing_from_the_check(harness, workspace, monkeypatch):
    def as_an_ordinary_user(path, scandir=os.scandir):
        if not isinstance(path, int) and not os.stat(path).st_mode & 0o400:
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", as_an_ordinary_user)
    plant(workspace, {"api/.env": "planted"})
    (workspace / "api").chmod(0o300)
    await check_cannot_read(harness, workspace / "api/.env")
    (workspace / "api").chmod(0o700)
    await run_script(harness, workspace, "mkdir dark; touch dark/AGENTS.md; chmod 100 dark")
    assert not (workspace / "dark/AGENTS.md").exists()
