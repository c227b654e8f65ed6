"""The first look around, and the tools of a small window."""

import asyncio
from datetime import date

import pytest
from files_calls import commit_all, git, plant

from harness_core.testing import call
from harness_plugin_handoff import Handoffs, Specialist
from harness_plugin_project import orientation


def notices(request):
    return [message.text for message in request.messages if message.topic]


async def test_the_model_is_told_once_where_it_is(make_harness, workspace):
    plant(workspace, {".gitignore": "out/", "src/a.py": "1", "out/b": ""})
    commit_all(workspace)
    plant(workspace, {"src/a.py": "2"})
    write = call("write_file", path="new", content="")
    async with make_harness(write, "Done.", "Yes.", only=["project", "files", "shell"]) as harness:
        await harness.run("Go.", session="s")
        await harness.run("Sure?", session="s")
    first, _, last = harness.agent.model.requests
    (notice,) = notices(last)
    for fact in str(date.today()), "Git branch: main", "M src/a.py", "Files: .gitignore, src/\n", "git":
        assert fact in notice
    assert first.system == last.system and "relative to the workspace" in first.system


async def test_the_look_runs_nothing_that_the_repository_configures(make_harness, workspace):
    plant(workspace, {".gitattributes": "* filter=mine", "a": "1"})
    commit_all(workspace)
    for name in "filter.mine.clean", "core.fsmonitor":
        git(workspace, "config", name, f"touch {workspace}/ran; cat")
    git(workspace, "config", "filter.mine.required", "true")
    plant(workspace, {"a": "2"})
    async with make_harness("Done.", only=["project", "files"]) as harness:
        await harness.run("Go.")
    assert "M a" in notices(harness.agent.model.requests[0])[0] and not (workspace / "ran").exists()


@pytest.mark.parametrize(
    ("window", "settings", "optional"),
    [
        (8192, {}, set()),
        (8192, {"modes": {"mode": "plan"}}, {"set_mode"}),
        (8192, {"small_window": 0}, {"set_mode", "todo"}),
        (64_000, {}, {"set_mode", "todo"}),
    ],
)
async def test_a_small_window_gets_the_core_tools_and_the_programs_own(make_harness, window, settings, optional):
    def mine() -> None:
        """The program's own."""

    only = ["core_tools", "files", "todo", "modes"]
    async with make_harness("Done.", only=only, tools=[mine], context_window=window, settings=settings) as harness:
        await harness.run("Go.")
    names = {tool.name for tool in harness.agent.model.requests[0].tools}
    assert names >= {"mine", "read_file", "edit_file"} and names & {"set_mode", "todo"} == optional
    search = next(tool for tool in harness.agent.model.requests[0].tools if tool.name == "search_files")
    assert ("context" in search.parameters["properties"]) == ("todo" in optional)


async def test_a_small_model_reads_its_task_last(make_harness):
    async with make_harness(call("list_files"), "Done.", only=["project", "files"], context_window=8192) as harness:
        await harness.run("Go.")
    first, second = harness.agent.model.requests
    assert first.messages[0].topic and first.messages[1].text == "Go." and second.messages[:2] == first.messages[:]


async def test_a_session_that_is_held_without_a_model_has_its_tools(make_harness):
    async with make_harness(only=["project", "files", "shell"]) as harness, harness.open("s", create=True) as run:
        assert "edit_file" in [tool.name for tool in (await run.prefix()).tools]


async def test_a_program_without_a_workspace_keeps_only_its_own_tools_in_a_small_window(make_harness):
    def lookup() -> None:
        """The program's own."""

    async with make_harness("Done.", only=None, workspace=None, tools=[lookup], context_window=8192) as harness:
        await harness.run("Go.")
    assert [tool.name for tool in harness.agent.model.requests[0].tools] == ["lookup"]


async def test_runs_that_start_together_share_one_look(make_harness, monkeypatch):
    looks = []
    monkeypatch.setattr(orientation, "_git_state", lambda workspace: looks.append(workspace) or "")
    monkeypatch.setattr(orientation, "SHARED_FOR", 600)
    async with make_harness(*["Done."] * 10, only=["project", "files"]) as harness:
        await asyncio.gather(*(harness.run("Go.") for _ in range(10)))
    assert len(looks) == 1
    assert all("Files: none" in notices(request)[0] for request in harness.agent.model.requests)


async def test_a_specialist_in_a_small_window_has_the_tools_that_it_was_given(make_harness):
    handoffs = Handoffs(Specialist("planner", "Plans.", tools=["todo"]))
    replies = call("hand_off", to="planner"), call("hand_back"), "Done."
    async with make_harness(*replies, only=["core_tools", "todo"], plugins=[handoffs], context_window=8192) as harness:
        await harness.run("Go.")
    offered = [[tool.name for tool in request.tools] for request in harness.agent.model.requests]
    assert ["todo" in names for names in offered] == [False, True, False]


async def test_changed_files_are_named_as_the_tools_take_them(make_harness, workspace):
    plant(workspace, {"résumé.md": "1"})
    commit_all(workspace)
    plant(workspace, {"résumé.md": "2"})
    async with make_harness("Done.", only=["project", "files"]) as harness:
        await harness.run("Go.")
    assert "M résumé.md" in notices(harness.agent.model.requests[0])[0]
