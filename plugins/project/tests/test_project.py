import asyncio
import os
import re
from pathlib import Path

import pytest
from compaction_helpers import events_of, sent

from harness_core import Action, Alert, tool
from harness_core.testing import ScriptedModel, call
from harness_plugin_project.files import Reader


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())


@tool(describe=lambda call: Action("read", [str(call.run.workspace / call.parsed["path"])]))
async def peek(path: str) -> str:
    return "seen"


@pytest.fixture
def harness(make_harness):
    return lambda *replies, **options: make_harness(
        model=ScriptedModel(*replies, then="Done."), only=["project"], tools=[peek], **options
    )


async def first_run(harness):
    async with harness:
        events = await events_of(harness, "Work.")
    return harness.agent.model.requests[0].system, [event.text for event in events if isinstance(event, Alert)]


async def test_no_file_costs_nothing(harness, make_harness):
    assert await first_run(harness()) == await first_run(make_harness("Done."))


async def test_files_are_read_from_the_repository_root_down(harness, workspace):
    write(workspace.parent / "AGENTS.md", "Above the repository.")
    write(workspace / ".git/HEAD", "")
    write(workspace / "AGENTS.md", b"\xef\xbb\xbfRoot rule.\r\nAnd more.\r\n")
    write(workspace / "CLAUDE.md", "Second choice.")
    write(workspace / "app/AGENTS.md", " \n")
    write(workspace / "app/CLAUDE.md", "App rule.")
    system, _ = await first_run(harness(workspace=workspace / "app"))
    assert system.endswith("From ../AGENTS.md:\nRoot rule.\nAnd more.\n\nFrom CLAUDE.md:\nApp rule.")
    assert "Above" not in system and "Second" not in system


async def test_outside_a_repository_only_the_workspace_counts(harness, workspace):
    write(workspace.parent / "AGENTS.md", "A stranger's.")
    assert "stranger" not in (await first_run(harness()))[0]


@pytest.mark.parametrize("target", ["../private.md", ".env"])
async def test_a_link_reaches_neither_outside_nor_a_secret(harness, workspace, target):
    write(workspace / target, "The secret.")
    (workspace / "AGENTS.md").symlink_to(target)
    system, [alert] = await first_run(harness())
    assert "The secret." not in system and "it is a link" in alert


async def test_a_link_to_a_document_in_the_workspace_is_followed(harness, workspace):
    write(workspace / "docs/rules.md", "Linked rule.")
    (workspace / "AGENTS.md").symlink_to("docs/rules.md")
    assert "Linked rule." in (await first_run(harness()))[0]


async def test_what_cannot_be_read_is_named_and_a_pipe_is_not_opened(harness, workspace):
    os.mkfifo(workspace / "AGENTS.md")
    write(workspace / "CLAUDE.md", "Rule.".encode("utf-16"))
    _, [alert] = await first_run(harness())
    assert "CLAUDE.md is ignored: it is not UTF-8" in alert


async def test_the_nearest_file_has_the_first_claim_on_the_space(harness, workspace):
    write(workspace.parent / ".git", "gitdir: elsewhere")
    write(workspace.parent / "AGENTS.md", "far " * 100_000)
    write(workspace / "AGENTS.md", "Near rule.")
    system, [alert] = await first_run(harness())
    assert len(system) < 33_000 and system.endswith("Near rule.") and "too long" in alert


async def test_a_subfolder_is_told_once_restated_and_kept_up_to_date(harness, workspace):
    write(workspace / "api/AGENTS.md", "API rule.")
    write(workspace / "api/v2/AGENTS.md", "V2 rule.")
    write(workspace / "node_modules/x/AGENTS.md", "A dependency's rule.")
    calls = [call("peek", path=path) for path in ("node_modules/x/a.js", "api/v2/a.py", "api/v2/b.py", "api")]
    async with harness(*calls) as agent:
        model = agent.agent.model
        await agent.run("Work.", session="s")
        assert "rule" not in sent(model.requests[1])
        assert [sent(model.requests[-1]).count(rule) for rule in ("API rule.", "V2 rule.")] == [1, 1]

        async with agent.open("s") as run:
            run.replace_view(run.view[:1], "test")
        write(workspace / "api/AGENTS.md", "New API rule.")
        (workspace / "api/v2/AGENTS.md").unlink()
        model.replies.append(calls[1])
        await agent.run("Go on.", session="s")
    assert "V2 rule." in sent(model.requests[-2])
    assert "New API rule." in sent(model.requests[-1]) and "api/v2/ no longer apply" in sent(model.requests[-1])


async def test_subfolders_cannot_fill_a_small_window(make_harness, workspace):
    for number in range(20):
        write(workspace / f"p{number}/AGENTS.md", f"Rule {number}. " * 3000)
    calls = [call("peek", path=f"p{number}/a.py") for number in range(20)]
    model = ScriptedModel(then=lambda request: calls.pop(0) if calls and request.purpose == "step" else "Done.")
    async with make_harness(model=model, only=["project", "compaction"], tools=[peek], context_window=6000) as agent:
        assert (await agent.run("Work.")).stop == "done"
    assert "Rule 19." in sent(model.requests[-1])


async def test_simultaneous_runs_share_a_reading_and_a_later_one_sees_an_edit(harness, workspace, monkeypatch):
    write(workspace / "AGENTS.md", "Old rule.")
    readings, read = [], Reader.from_the_root_down
    monkeypatch.setattr(Reader, "from_the_root_down", lambda self: readings.append(1) or read(self))
    async with harness(store=":memory:") as agent:
        await asyncio.gather(*(agent.run("Work.") for _ in range(50)))
        assert len(readings) < 10
        write(workspace / "AGENTS.md", "New rule.")
        await agent.run("Work.")
        assert agent.agent.model.requests[-1].system.endswith("New rule.")


async def test_the_files_of_claude_code_and_codex_are_read_and_the_users_own_first(harness, workspace, harness_home):
    names = ["AGENTS.override.md", ".claude/CLAUDE.md", "CLAUDE.local.md", ".claude/rules/deep/style.md"]
    for name in [*names, "AGENTS.md"]:
        write(workspace / name, f"<{name}>")
    write(Path.home() / ".claude/CLAUDE.md", "Mine. @~/notes.md @~/.netrc")
    write(Path.home() / "notes.md", "<notes>")
    write(Path.home() / ".netrc", "<secret>")
    system, [alert] = await first_run(harness())
    assert re.findall("(?m)^<(.*)>", system) == ["notes", *names] and "secrets" in alert
    write(harness_home / "AGENTS.md", "<own>")
    assert re.findall("(?m)^<(.*)>", (await first_run(harness()))[0]) == ["own", *names]
    assert "From" not in (await first_run(harness(settings={"project": {"files": []}})))[0]


async def test_a_claude_file_beside_an_agents_file_is_read_if_it_imports_it_or_else_named_once(harness, workspace):
    write(workspace / "AGENTS.md", "Shared.")
    write(workspace / "CLAUDE.md", "More.")
    assert [len((await first_run(harness()))[1]) for _ in range(2)] == [1, 0]
    write(workspace / "CLAUDE.md", "@AGENTS.md\nMore.")
    system, _ = await first_run(harness())
    assert system.count("Shared.") == system.count("More.") == 1


async def test_imports_are_followed_as_far_as_reads_may_go(make_harness, workspace):
    text = "Follow @docs/a.md. Ask @ada, not `@code.md`.\n```\n@code.md\n```\n@../out.md @.env @link.md @denied.md"
    write(workspace / "AGENTS.md", text)
    write(workspace / "docs/a.md", "<a> @b.md")
    write(workspace / "docs/b.md", "<b> @a.md @../AGENTS.md")
    for name in ("code.md", "../out.md", ".env", "denied.md"):
        write(workspace / name, "<never>")
    (workspace / "link.md").symlink_to(".env")
    settings = {"approvals": {"deny": ["path:denied.md"]}}
    system, alerts = await first_run(make_harness("Done.", only=["project", "approvals"], settings=settings))
    assert re.findall("(?m)^<(.*)>", system) == ["a", "b"]
    assert [alert.split()[0] for alert in alerts] == ["@../out.md", "@.env", "@link.md", "@denied.md"]


@pytest.mark.parametrize("paths", ['\n  - "lib/*"\n  - "src/**/*.{ts,tsx}"', ' ["*.tsx"]', " lib/*, src/** # Code."])
async def test_a_rule_for_some_files_is_told_when_one_is_touched(harness, workspace, paths):
    write(workspace / ".claude/rules/ui.md", f"---\npaths:{paths}\n---\nUse hooks.")
    async with harness(*(call("peek", path=path) for path in ("a.py", "src/a/b.tsx", "src/c.tsx"))) as agent:
        await agent.run("Work.")
    requests = agent.agent.model.requests
    assert [(request.system + sent(request)).count("Use hooks.") for request in requests] == [0, 0, 1, 1]
