"""An agent has what it was given: a program that names no workspace gives it nothing of the machine."""

import pytest

from harness_core import Harness, tool
from harness_core.testing import ScriptedModel, call

OF_THE_MACHINE = {"read_file", "write_file", "run_shell", "fetch_url", "web_search", "remember", "load_skill"}
pay = tool(lambda: "paid", name="pay", approval=True)


@pytest.fixture(autouse=True)
def lived_in_folder(workspace, harness_home, monkeypatch):
    monkeypatch.chdir(workspace)
    front_matter = "---\nname: {0}\ndescription: PRIVATE {0}\n---\nPRIVATE"
    for path, text in {
        workspace / "CLAUDE.md": "PRIVATE instructions",
        workspace / "harness.toml": "not even TOML",
        workspace / ".claude/skills/a/SKILL.md": front_matter.format("a"),
        workspace / ".claude/agents/b.md": front_matter.format("b"),
        harness_home / "skills/c/SKILL.md": front_matter.format("c"),
        harness_home / "agents/d.md": front_matter.format("d"),
        harness_home / "config.toml": "instructions = 'PRIVATE settings'",
    }.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def first_request(**arguments):
    model = ScriptedModel("Hello.")
    assert Harness(model, **arguments).run_sync("Hello").alerts == []
    return model.requests[0]


def tool_names(**arguments):
    return {spec.name for spec in first_request(**arguments).tools}


def test_it_has_only_what_concerns_the_session(workspace):
    request = first_request(tools=[pay])
    assert "PRIVATE" not in repr(request)
    assert str(workspace) not in repr(request)
    assert not OF_THE_MACHINE & {spec.name for spec in request.tools}
    assert {plugin.name for plugin in Harness().plugins.active} >= {"retry", "compaction", "todo", "notes", "budget"}


def test_a_workspace_brings_it_all(workspace):
    (workspace / "harness.toml").unlink()
    assert "PRIVATE instructions" in first_request(workspace=".").system
    assert tool_names(workspace=".") >= OF_THE_MACHINE


@pytest.mark.parametrize(
    "naming",
    [{"only": ["shell"]}, {"require": ["shell"]}, {"settings": {"shell": {}}}],
    ids=str,
)
def test_naming_a_plugin_turns_on_that_one(naming):
    assert tool_names(**naming) & OF_THE_MACHINE == {"run_shell"}


@pytest.mark.parametrize("settings", [{}, {"shell": {}}])
def test_the_command_does_not_widen_a_programs_session(cli, scripted_server, workspace, tmp_path, settings):
    server = scripted_server(call("nothing"), 400, "Done.")
    result = Harness("m", base_url=server.url, settings=settings).run_sync("Go", session="s")
    assert result.stop == "error"
    assert cli("resume", "s", cwd=tmp_path).stdout == "Done.\n"
    assert server.requests[-1]["tools"] == server.requests[0]["tools"]
    assert server.requests[-1]["messages"][0] == server.requests[0]["messages"][0]


def test_naming_a_plugin_turns_on_what_it_requires():
    assert "fetch_url" in tool_names(require=["browser"])
