"""A stranger's file and shell tools, in place of ours, get confinement, approvals, the sandbox and rewind."""

import shutil
from pathlib import Path

import pytest
from files_calls import outcome, plant, use
from pydantic import Field

from harness_core import Action, Call, Harness, PluginSettings, SlashCommand, SlashContext, hookimpl, tool
from harness_core.testing import ScriptedModel
from harness_plugin_files import Settings
from harness_plugin_files.rules import Rules
from harness_plugin_shell import Launch, backend
from harness_plugin_shell.host import Host

GUARDS = ["approvals", "rewind", "sandbox", "workspace"]
needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="run .ci/setup/sandbox.sh")


@tool(effect="write", describe=lambda call: Action("write", [f"{call.run.workspace}/{call.parsed['path']}"]))
def put(call: Call, path: str) -> str:
    """Writes a file. It does not even resolve its path."""
    Path(call.action.paths[0]).write_text("put")
    return "Done."


@tool(effect="read", describe=lambda call: Rules.of(call.run).action("read", call.parsed["path"]))
def get(call: Call, path: str) -> str:
    """Reads a file, described as the manual says."""
    return Path(call.action.paths[0]).read_text()


class OtherFiles:
    def __init__(self, name="files", settings_model=PluginSettings):
        self.name, self.Settings = name, settings_model

    @hookimpl
    def harness_tools(self):
        return [put, get]


class OtherShell:
    def __init__(self, name, scratch, *, sandboxed):
        self.name, self.scratch, self.sandboxed = name, scratch, sandboxed

    @hookimpl
    def harness_add_hookspecs(self):
        return [backend] if self.sandboxed else []

    @hookimpl
    def harness_tools(self, plugins):
        def describe(call):
            directory = str(call.run.workspace)
            return Action("execute", command=call.parsed["line"], directory=directory, sandboxed=self.sandboxed)

        @tool(approval=True, describe=describe)
        async def sh(call: Call, line: str) -> str:
            """Runs a command."""
            place = plugins.collect("harness_shell_backends")[0][1] if self.sandboxed else Host()
            await place.open()
            output, path = bytearray(), {"PATH": "/usr/bin:/bin"}
            launch = Launch(
                call.run, ["-c", line], call.action.directory, path, {}, output.extend, lambda: self.scratch
            )
            await (await place.start(launch)).wait()
            return output.decode()

        return [sh]


async def check_confined(harness, workspace):
    plant(workspace, {".env": "KEY=1"})
    (workspace / "link").symlink_to("../outside.txt")
    expected = {"a.txt": "ok", "../outside.txt": "denied", "AGENTS.md": "confirm", "link": "ask"}
    assert {path: outcome(await use(harness, "put", path=path)) for path in expected} == expected
    assert outcome(await use(harness, "get", path=".env")) == "confirm"
    assert not (workspace.parent / "outside.txt").exists()


async def check_the_users_patterns(harness):
    assert outcome(await use(harness, "put", path="deploy.sh")) == "confirm"
    assert outcome(await use(harness, "get", path="private.txt")) == "confirm"


PATTERNS = {"files": {"protected": ["deploy.sh"], "secret": ["private.txt"]}}


async def test_confinement_and_the_users_patterns_hold_with_files_disabled(make_harness, workspace):
    arguments = {"only": None, "disable": ["files"], "plugins": [OtherFiles("other")], "settings": PATTERNS}
    async with make_harness(**arguments) as harness:
        await check_confined(harness, workspace)
        await check_the_users_patterns(harness)
    async with await Harness.restore("s", model=ScriptedModel(), plugins=[OtherFiles("other")]) as harness:
        await check_the_users_patterns(harness)


async def test_confinement_holds_with_files_replaced_by_a_plugin_with_other_settings(make_harness, workspace):
    class Own(PluginSettings):
        colour: str = Field("red")

    settings = {"files": {"colour": "blue"}}
    async with make_harness(only=None, plugins=[OtherFiles("files", Own)], settings=settings) as harness:
        await check_confined(harness, workspace)


async def test_a_replacement_keeps_the_users_patterns_by_taking_over_our_settings(make_harness):
    async with make_harness(only=None, plugins=[OtherFiles("files", Settings)], settings=PATTERNS) as harness:
        await check_the_users_patterns(harness)


async def test_choosing_only_files_brings_the_guard(make_harness, workspace):
    async with make_harness(only=["files"], tools=[put, get]) as harness:
        await check_confined(harness, workspace)
        assert outcome(await use(harness, "read_file", path="a.txt")) == "ok"
        assert harness.plugins.get("workspace").guard


async def rewind(harness):
    commands = [item for _, item in harness.plugins.collect("harness_commands") if isinstance(item, SlashCommand)]
    (command,) = [command for command in commands if command.name == "rewind"]
    await command.run(SlashContext(harness, "s", "rewind", "1"))


@pytest.mark.parametrize("names", [("files", "shell"), ("other_files", "other_shell")])
async def test_stand_ins_work_beside_approvals_and_rewind(make_harness, workspace, tmp_path, names):
    plugins = [OtherFiles(names[0]), OtherShell(names[1], tmp_path, sandboxed=False)]
    settings = {"approvals": {"allow": ["command:cp"], "deny": ["path:customers/"]}}
    async with make_harness(only=GUARDS, plugins=plugins, settings=settings) as harness:
        await use(harness, "put", path="a.txt")
        expected = {"cat a.txt": "ok", "cp a.txt b.txt": "ok", "touch -m c": "ask", "rm -r d": "confirm"}
        assert {line: outcome(await use(harness, "sh", line=line)) for line in expected} == expected
        assert outcome(await use(harness, "get", path="customers/a")) == "denied"
        assert sorted(path.name for path in workspace.iterdir()) == ["a.txt", "b.txt"]
        await rewind(harness)
    assert list(workspace.iterdir()) == []


@needs_bubblewrap
@pytest.mark.parametrize("name", ["shell", "other_shell"])
async def test_a_stand_in_shell_runs_in_the_sandbox(make_harness, workspace, tmp_path, name):
    script = "cat .env; touch made AGENTS.md ../escaped"
    plant(workspace, {".env": "planted", "script.sh": script})
    plugins = [OtherFiles(), OtherShell(name, tmp_path, sandboxed=True)]
    async with make_harness(only=GUARDS, plugins=plugins, settings={"sandbox": {"auto": True}}) as harness:
        assert "planted" not in (await use(harness, "sh", line="sh script.sh")).text
        assert (workspace / "made").exists()
        assert not (workspace / "AGENTS.md").exists()
        assert not (workspace.parent / "escaped").exists()
        await rewind(harness)
    assert sorted(path.name for path in workspace.iterdir()) == [".env", "script.sh"]


async def test_auto_does_not_let_a_stand_in_shell_run_on_the_host_unconfirmed(make_harness, tmp_path):
    plugins = [OtherShell("shell", tmp_path, sandboxed=False)]
    async with make_harness(only=GUARDS, plugins=plugins, settings={"sandbox": {"auto": True}}) as harness:
        assert outcome(await use(harness, "sh", line="touch a")) == "confirm"
