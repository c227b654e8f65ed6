"""The checks that every sandbox must pass, under the real `srt`. A command takes a second, so each test has few."""

import json
import os
from pathlib import Path

import pytest
from files_calls import git, plant, shell
from sandbox_checks import (
    check_a_job_takes_input,
    check_an_added_folder_is_guarded_like_the_workspace,
    check_builds_and_is_confined,
    check_cannot_change,
    check_cannot_read,
    check_new_protected_paths_are_set_aside,
    check_secrets_stay_hidden_whatever_a_command_rearranges,
    reaches_loopback,
)
from sandbox_git import (
    DESTRUCTION,
    WAYS_THAT_WALLS_STOP,
    check_everyday_git_works,
    check_history_is_kept,
    check_no_program_runs_later,
    make_repository,
)
from sandbox_index import index, resolve_to_loopback
from shell_processes import falls_silent, is_beating, job_in_another_process

from harness_core import Harness, UsageError
from harness_core.testing import ScriptedModel

PLUGINS = ["files", "sandbox", "shell", "srt"]


@pytest.fixture
def settings(monkeypatch):
    cache = Path(os.environ["XDG_CACHE_HOME"], "harness-srt")
    if not (cache / "node_modules/.bin/srt").exists():
        pytest.skip("srt is missing: run .ci/setup/srt.sh")
    monkeypatch.setenv("PATH", f"{cache}/node_modules/.bin:{cache}/node/bin:{os.environ['PATH']}")
    return {"shell": {"backend": "srt"}, "sandbox": {"auto": True}}


@pytest.fixture
async def harness(make_harness, settings):
    async with make_harness(only=PLUGINS, settings=settings) as harness:
        yield harness


async def test_a_command_builds_and_is_confined(harness, workspace, harness_home):
    keys = [Path.home() / "notes", harness_home / "x", workspace / ".env", workspace.parent / "beside"]
    plant("/", dict.fromkeys([*keys, workspace / "AGENTS.md"], "planted"))
    await check_builds_and_is_confined(harness, workspace)
    await check_cannot_read(harness, *keys)
    await check_cannot_change(harness, workspace / "AGENTS.md")
    assert not await reaches_loopback(harness, "echo hi > /dev/tcp/127.0.0.1/{port}")
    assert sorted(path.name for path in workspace.iterdir()) == [".env", "AGENTS.md", "out"]


@pytest.mark.parametrize(
    "check", [check_new_protected_paths_are_set_aside, check_secrets_stay_hidden_whatever_a_command_rearranges]
)
async def test_guarded_paths_hold(harness, workspace, check):
    await check(harness, workspace)


async def test_git_works_and_can_neither_plant_a_program_nor_lose_history(harness, workspace):
    make_repository(workspace)
    await check_everyday_git_works(harness, workspace)
    await check_history_is_kept(harness, workspace, DESTRUCTION)
    await check_no_program_runs_later(harness, workspace, *WAYS_THAT_WALLS_STOP)


async def test_git_works_in_a_subfolder_of_a_worktree(settings, workspace):
    make_repository(workspace)
    git(workspace, "worktree", "add", "-q", "../tree", "topic")
    folder = workspace.parent / "tree/src"
    async with Harness(ScriptedModel(), workspace=folder, only=PLUGINS, settings=settings) as harness:
        result = await shell(harness, "echo 2 > b.txt && git -C . commit -qam Tree && git status -sb")
    assert result.text == git(folder, "status", "-sb") == "## topic\n"
    assert git(workspace, "show", "--format=%s", "--name-status", "topic") == "Tree\n\nM\tsrc/b.txt\n"


async def test_only_allowed_hosts_are_reached(make_harness, settings, monkeypatch):
    resolve_to_loopback(monkeypatch)
    with index() as server:
        settings["sandbox"]["allow_hosts"] = places = [f"docs.test:{server.port}", f"127.0.0.1:{server.port}"]
        async with make_harness(only=PLUGINS, settings=settings) as harness:
            result = await shell(harness, f"curl -s {' '.join(places)} https://other.test")
    assert result.text.startswith("answered\nanswered\n") and "refused to connect to other.test." in result.text


async def test_a_job_takes_input_and_an_added_folder_is_guarded(make_harness, settings, workspace):
    (added := workspace.parent / "added [1]").mkdir()
    async with make_harness(only=PLUGINS, settings=settings | {"files": {"extra_folders": [added]}}) as harness:
        await check_a_job_takes_input(harness, tty=True)
        await check_an_added_folder_is_guarded_like_the_workspace(harness, workspace, added)


async def test_a_killed_harness_ends_its_jobs(settings, workspace):
    with job_in_another_process(workspace, json.dumps({"only": PLUGINS, "settings": settings})):
        assert await is_beating(workspace)
    assert await falls_silent(workspace)


async def test_auto_chooses_it_on_a_mac_and_says_if_it_is_missing(make_harness, monkeypatch):
    monkeypatch.setenv("PATH", "/nowhere")
    with monkeypatch.context() as mac:
        mac.setattr("sys.platform", "darwin")
        harness = make_harness(only=PLUGINS, settings={"sandbox": {"auto": True}})
    with pytest.raises(UsageError, match="srt is not on the PATH"):
        await harness.__aenter__()
