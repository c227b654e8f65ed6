"""Files that other programs run, and guarded paths that go by a second name."""

import os

import pytest
from files_calls import commit_all, git, outcome, plant, shell, use

from harness_core import Middleware, hookimpl

RUN_BY_OTHERS = """.husky/pre-commit web/.husky/_/h .githooks/pre-push .pre-commit-config.yaml lefthook.yml .envrc
    .vscode/tasks.json .VSCode/Settings.json app.code-workspace .devcontainer/devcontainer.json env/lib/extra.pth
    sitecustomize.py .github/workflows/ci.yml .github/actions/build/action.yml .gitlab-ci.yml .circleci/config.yml
    Jenkinsfile azure-pipelines.yml .cursor/hooks.json"""
ORDINARY = """.github/CODEOWNERS .vscode/extensions.json workflows/ci.yml tasks.json hooks/use_data.js Makefile
    package.json .gitignore"""


@pytest.fixture
async def harness(make_harness):
    async with make_harness(only=["files"]) as harness:
        yield harness


async def write(harness, path):
    return outcome(await use(harness, "write_file", path=path, content="new\n"))


async def test_files_that_other_programs_run_are_confirmed_and_their_neighbours_are_not(harness):
    assert [path for path in RUN_BY_OTHERS.split() if await write(harness, path) != "confirm"] == []
    assert [path for path in ORDINARY.split() if await write(harness, path) != "ok"] == []


async def test_a_pytorch_checkpoint_is_no_path_file(harness, workspace):
    plant(workspace, {"model.pth": b"PK\x03\x04\0"})
    assert outcome(await use(harness, "delete_file", path="model.pth")) == "ask"


async def test_the_hooks_folder_is_protected_as_soon_as_git_names_it(harness, workspace):
    git(workspace, "init", "-q")
    assert await write(harness, "tools/hooks/readme") == "ok"
    git(workspace, "config", "core.hooksPath", "tools/hooks")
    assert await write(harness, "Tools/hooks/pre-commit") == "confirm"
    assert await write(harness, "tools/other") == "ok"


async def test_hooks_of_enclosing_and_nested_repositories_and_of_the_global_configuration(harness, workspace):
    git(workspace.parent, "init", "-q")
    git(workspace.parent, "config", "core.hooksPath", "workspace/outer")
    plant(workspace, {"sub/a": ""})
    git(workspace / "sub", "init", "-q")
    git(workspace, "config", "--global", "core.hooksPath", "inner")
    assert await write(harness, "outer/pre-commit") == "confirm"
    assert await write(harness, "sub/inner/pre-commit") == "confirm"
    assert await write(harness, "inner/pre-commit") == "ok"


async def test_hooks_at_the_top_do_not_protect_the_whole_project(harness, workspace):
    git(workspace, "init", "-q")
    git(workspace, "config", "core.hooksPath", ".")
    assert await write(harness, "pre-commit") == "confirm"
    assert await write(harness, "main.py") == "ok"


async def test_what_git_reads_from_the_working_tree_is_protected(harness, workspace):
    git(workspace, "init", "-q", "--separate-git-dir", "store")
    git(workspace, "config", "include.path", "../shared.cfg")
    (workspace / "store/hooks").mkdir(exist_ok=True)
    (workspace / "store/hooks/pre-commit").symlink_to("../../scripts/check")
    for path in ("shared.cfg", "scripts/check", "store/info/attributes"):
        assert await write(harness, path) == "confirm", path
    assert await write(harness, "scripts/build") == "ok"


async def test_what_a_secret_link_leads_to_is_secret(make_harness, workspace):
    plant(workspace, {"shared/dev": "KEY=hunter", "api/a": "", "vault/a": "KEY=hunter", "data/a": "KEY=hunter"})
    commit_all(workspace)
    (workspace / "api/.env").symlink_to("../shared/dev")
    (workspace / ".aws").symlink_to("vault")
    (workspace / "customers").symlink_to("data")
    settings = {"approvals": {"deny": ["path:customers/"]}}
    async with make_harness(only=["approvals", "files", "shell"], settings=settings) as harness:
        for path in ("api/.env", "shared/dev", ".aws/a", "vault/a"):
            assert outcome(await use(harness, "read_file", path=path)) == "confirm", path
            assert outcome(await shell(harness, f"cat {path}")) == "confirm", path
        for path in ("customers/a", "data/a"):
            assert outcome(await use(harness, "read_file", path=path)) == "denied", path
        assert (await use(harness, "search_files", pattern="KEY")).text.startswith("No matches")
        assert outcome(await shell(harness, "grep -r KEY shared")) == "ask"


async def test_what_a_protected_link_leads_to_is_protected(harness, workspace):
    plant(workspace, {"sub/a": "", "ci/workflows/a": "", ".claude/a": ""})
    (workspace / "sub/AGENTS.md").symlink_to("../notes.md")
    (workspace / ".github").symlink_to("ci")
    (workspace / ".claude/project").symlink_to("..")
    for path in ("notes.md", "sub/AGENTS.md", "ci/workflows/new.yml", ".github/workflows/new.yml"):
        assert await write(harness, path) == "confirm", path
    assert await write(harness, "ci/readme") == "ok"


@pytest.mark.parametrize("swapped", ["folder", "folder/a"])
@pytest.mark.parametrize("arguments", [{"tool": "read_file"}, {"tool": "search_files", "pattern": "."}])
async def test_a_link_made_after_the_verdict_is_not_read_through(make_harness, workspace, swapped, arguments):
    class Swap(Middleware):
        """Does what a background job could do at this moment."""

        @hookimpl
        def harness_middleware(self):
            return [self]

        async def tool(self, run, call, call_next):
            os.rename(workspace / swapped, workspace / "moved")
            (workspace / swapped).symlink_to(workspace.parent / swapped)
            return await call_next()

    plant(workspace, {"folder/a": "inside"})
    plant(workspace.parent, {"folder/a": "planted"})
    async with make_harness(only=["files"], plugins=[Swap()]) as harness:
        assert "planted" not in (await use(harness, path="folder/a", **arguments)).text
