import json
from pathlib import Path

import pytest
from compaction_helpers import sent
from files_calls import outcome, plant, use
from mcp_servers import fake, offered

from harness_core import UsageError
from harness_core.frontend import SlashCommands

PLUGINS = ["claude", "hooks", "skills", "agents", "mcp", "files"]
SERVER = "mcp__plugin_kit_db__echo"


def bundle(root, **manifest):
    start = {"SessionStart": [{"hooks": [{"type": "command", "command": 'cat "${CLAUDE_PLUGIN_ROOT}/hello.txt"'}]}]}
    files = {
        ".claude-plugin/plugin.json": json.dumps({"name": "kit", **manifest}),
        "skills/audit/SKILL.md": "---\ndescription: Audit.\n---\nSee ${CLAUDE_PLUGIN_ROOT}/hello.txt",
        "commands/ship.md": "Ship it.",
        "agents/tester.md": "---\ndescription: Tests.\n---\nTest.",
        "hooks/hooks.json": json.dumps({"description": "Greets.", "hooks": start}),
        ".mcp.json": json.dumps({"db": fake(config={"cwd": "${CLAUDE_PLUGIN_ROOT}"})}),
        "hello.txt": "Hello from the kit.",
    }
    plant(root, files)
    return root


def install(root, enabled=True, **entry):
    register = {"version": 2, "plugins": {"kit@shop": [{"installPath": str(root), **entry}]}}
    settings = {"enabledPlugins": {"kit@shop": enabled}}
    files = {"plugins/installed_plugins.json": json.dumps(register), "settings.json": json.dumps(settings)}
    plant(Path.home() / ".claude", files)


async def test_each_part_of_an_installed_plugin_works(make_harness):
    install(root := bundle(Path.home() / ".claude/plugins/cache/shop/kit/1.0"))
    async with make_harness(only=PLUGINS) as harness:
        assert {"kit:ship", "ship", "kit:audit"} <= SlashCommands(harness, []).names().keys()
        assert outcome(await use(harness, "read_file", path=str(root / "hello.txt"))) == "ok"
        assert outcome(await use(harness, "write_file", path=str(root / "new.txt"), content="")) == "denied"
        assert outcome(await use(harness, SERVER)) == "ok"
        await use(harness, "load_skill", name="audit")
    first, *_, last = harness.agent.model.requests
    assert "Hello from the kit." in sent(first) and f"See {root}/hello.txt" in sent(last)
    assert any("kit:tester: Tests." in tool.description for tool in first.tools)


@pytest.mark.parametrize("how", [{"enabled": False}, {"projectPath": "/another"}])
async def test_one_that_is_off_or_for_another_project_is_not_used(make_harness, tmp_path, how):
    install(bundle(tmp_path / "kit"), **how)
    async with make_harness("Done.", only=PLUGINS) as harness:
        result = await harness.run("Go.")
    assert SERVER not in offered(harness) and len(result.alerts) == ("projectPath" in how)


async def test_a_manifest_can_move_or_hold_the_parts_but_not_reach_out(make_harness, tmp_path):
    manifest = {"commands": ["./hello.md", "../out.md"], "mcpServers": {"more": fake()}, "lspServers": {"go": {}}}
    plant(bundle(tmp_path / "kit", **manifest), {"hello.md": "Greet.", "../out.md": "Out."})
    async with make_harness("Done.", only=PLUGINS, settings={"claude": {"plugins": ["../kit"]}}) as harness:
        names = [name for name in SlashCommands(harness, []).names() if name.startswith("kit:")]
        alerts = "\n".join((await harness.run("Go.")).alerts)
    assert names == ["kit:hello", "kit:audit"] and {SERVER, "mcp__plugin_kit_more__echo"} <= set(offered(harness))
    assert "../out.md, which is not in its folder" in alerts and "lspServers" in alerts


def test_a_folder_that_is_no_plugin_is_an_error(make_harness):
    with pytest.raises(UsageError, match="not a Claude Code plugin"):
        make_harness(only=PLUGINS, settings={"claude": {"plugins": ["absent"]}})


async def test_the_servers_that_claude_code_has_saved_are_used(make_harness, workspace):
    projects = {str(workspace): {"mcpServers": {"here": fake()}, "disabledMcpServers": ["off"]}}
    projects["/another"] = {"mcpServers": {"there": fake()}}
    state = {"mcpServers": {"mine": fake(), "off": fake()}, "projects": projects}
    plant(Path.home(), {".claude.json": json.dumps(state)})
    async with make_harness("Done.", only=["claude", "mcp"]) as harness:
        await harness.run("Go.")
    assert offered(harness) == ["mcp__here__echo", "mcp__mine__echo"]


def test_the_doctor_lists_what_was_loaded_and_from_where(cli, workspace, tmp_path):
    root = bundle(tmp_path / "kit")
    settings = {"permissions": {"deny": ["Bash(ls)"]}, "statusLine": {}}
    plant(workspace, {"CLAUDE.local.md": "Mine.", ".claude/settings.json": json.dumps(settings)})
    said = cli("doctor", "--offline", "--json", "--plugin-dir", root).stdout
    expected = ["settings.json: 1 permission rules, not trusted", "statusLine", "CLAUDE.local.md", "plugin_kit_db"]
    expected += ["kit/skills: kit:audit", "kit/commands: kit:ship", "kit/agents: kit:tester", "kit/hooks/hooks.json"]
    assert [words for words in expected if words not in said] == []
    assert "plugin_kit_db: connected" in cli("mcp", "--plugin-dir", root).stdout
