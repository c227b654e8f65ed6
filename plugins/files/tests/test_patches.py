"""`apply_patch`: who gets it, and that it is judged and made like any other change."""

import os

import pytest
from compaction_helpers import slash
from files_calls import outcome, plant, use, yes

from harness_core.testing import ScriptedModel, call
from harness_plugin_files import changes
from harness_plugin_handoff import Handoffs, Specialist


@pytest.fixture
def make_gpt(make_harness):
    def make(name="gpt-5.2", **arguments):
        model = ScriptedModel("Done.")
        model.name = name
        return make_harness(**{"model": model, "only": ["files"], **arguments})

    return make


async def patch(harness, body):
    return await use(harness, "apply_patch", input=f"*** Begin Patch\n{body}\n*** End Patch\n")


def tree(folder):
    return {str(path.relative_to(folder)): path.is_dir() or path.read_text() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("name", "arguments", "tool"),
    [
        ("openai/GPT-5", {}, "apply_patch"),
        ("codex-mini", {}, "apply_patch"),
        ("claude-sonnet", {}, "edit_file"),
        ("gpt-5", {"settings": {"files": {"patch_models": []}}}, "edit_file"),
        ("mine", {"settings": {"files": {"patch_models": ["mine"]}}}, "apply_patch"),
        ("gpt-5", {"settings": {"hide_tools": ["delete_file"]}}, "edit_file"),
    ],
)
async def test_each_family_gets_its_own_tool(make_gpt, name, arguments, tool):
    async with make_gpt(name, **arguments) as harness:
        await harness.run("Go.")
    assert {each.name for each in harness.agent.model.requests[0].tools} & {"apply_patch", "edit_file"} == {tool}


@pytest.mark.parametrize(
    ("before", "hunks", "after"),
    [
        ("def a():\n  x\ndef b():\n  x\n", "@@ def b():\n-  x\n+  y", "def a():\n  x\ndef b():\n  y\n"),
        ("def a():\n  x\n", "@@ def a():\n def a():\n-  x\n+  y\n", "def a():\n  y\n"),
        ("x\nx\nx\n", "@@\n-x\n+1\n@@\n-x\n+2", "1\n2\nx\n"),
        ("x\nx\n", "-x\n+y\n*** End of File", "x\ny\n"),
        ("a\r\n\r\nb", " a\n\n-b\n+c\n+d", "a\r\n\r\nc\r\nd"),
        ("max\nx\n", "@@ -2 +2 @@\n-x", "max\n"),
        ("a\n", "@@\n+b", "a\nb\n"),
        ("a\nc\n", "@@ a\n+b", "a\nb\nc\n"),
        ("\tif a:\n\t\tb\n", "     if a:\n-        b\n+        c", "\tif a:\n\t\tc\n"),
    ],
)
async def test_hunks_apply(make_gpt, workspace, before, hunks, after):
    plant(workspace, {"a": before})
    async with make_gpt() as harness:
        result = await patch(harness, f"*** Update File: a\n{hunks}")
    assert (workspace / "a").read_bytes().decode() == after, result.text


WHOLE = "*** Add File: new/n\n+n\n*** Update File: a\n*** Move to: c\n-a\n+c\n*** Delete File: b"


async def test_a_patch_that_deletes_asks_with_the_diff(make_gpt, workspace):
    plant(workspace, {"a": "a\n", "b": "b\n"})
    (workspace / "a").chmod(0o751)
    async with make_gpt() as harness:
        request = await patch(harness, WHOLE)
        assert request.kind == "ask" and all(line in request.action.preview for line in ("+n", "+c", "-b"))
        harness.approver = yes
        assert (await patch(harness, WHOLE)).text == "Created new/n.\nMoved a to c.\nDeleted b."
        assert tree(workspace) == {"new": True, "new/n": "n\n", "c": "c\n"}
        assert (workspace / "c").stat().st_mode & 0o777 == 0o751
        assert outcome(await use(harness, "write_file", path="new/n", content="known")) == "ok"


async def test_a_patch_that_fails_changes_nothing(make_gpt, workspace, monkeypatch):
    def refuse_b(path):
        if str(path).endswith("/b"):
            raise OSError(5, "Input/output error")
        os.remove(path)

    plant(workspace, before := {"a": "a\n", "b": "b\n"})
    async with make_gpt(approver=yes) as harness:
        for body, words in {
            "*** Add File: n\n+n\n*** Update File: a\n-z\n+y": "hunk 1 are not in the file",
            "*** Add File: a\n+n": "have not read",
            "*** Update File: a\n*** Move to: b": "b exists",
            "*** Update File: a\n-a\n+b\n*** Update File: a\n-a\n+c": "twice",
            "*** Update File: a\nnonsense": "Line 3",
        }.items():
            assert words in (await patch(harness, body)).text
        monkeypatch.setattr(changes.os, "unlink", refuse_b)
        assert "Input/output error" in (await patch(harness, WHOLE)).text
    assert tree(workspace) == before


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ("*** Add File: ../out\n+x", "denied"),
        ("*** Update File: a\n*** Move to: AGENTS.md", "confirm"),
        ("*** Update File: .env\n-no\n+x", "confirm"),
    ],
)
async def test_every_path_of_a_patch_is_judged(make_gpt, workspace, second, expected):
    plant(workspace, {"a": "a\n", ".env": "hunter\n"})
    async with make_gpt() as harness:
        result = await patch(harness, f"*** Add File: fine\n+x\n{second}")
    assert outcome(result) == expected and "hunter" not in repr(result) and not (workspace / "fine").exists()


@pytest.mark.parametrize(("tool", "expected"), [("write_file", "denied"), ("delete_file", "ok")])
async def test_a_rule_against_a_tool_holds_for_a_patch_that_does_its_work(make_gpt, tool, expected):
    settings = {"approvals": {"deny": [{"tool": tool}]}}
    async with make_gpt(only=["files", "approvals"], settings=settings) as harness:
        assert outcome(await patch(harness, "*** Add File: a\n+x")) == expected


async def test_rewind_undoes_a_whole_patch(make_gpt, workspace):
    plant(workspace, before := {"a": "a\n", "b": "b\n"})
    async with make_gpt(only=["files", "rewind"], approver=yes) as harness:
        assert outcome(await patch(harness, WHOLE)) == "ok"
        await slash(harness, "s", "/rewind")
    assert {name: text for name, text in tree(workspace).items() if text is not True} == before


async def test_the_tool_follows_a_hand_off(make_harness):
    model = ScriptedModel(call("hand_off", to="editor"), call("hand_back"), "Done.", name="gpt-5")
    handoffs = Handoffs(Specialist("editor", "Edits.", tools=["edit_file"]))
    async with make_harness(model=model, only=["files"], plugins=[handoffs]) as harness:
        await harness.run("Go.")
    offered = [{each.name for each in request.tools} & {"apply_patch", "edit_file"} for request in model.requests]
    assert offered == [{"apply_patch"}, {"edit_file"}, {"apply_patch"}]
