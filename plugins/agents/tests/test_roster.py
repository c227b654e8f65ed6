import pytest
from agents_scripts import start, tree
from mcp_servers import fake

from harness_core import Alert, Configured, UsageError
from harness_core.testing import ScriptedModel, call
from harness_plugin_agents import Agent

REVIEWER = """---
name: Code Reviewer
description: Use it when: code has changed. Example: user: "look at #12"
tools: Read, Grep, Glob, Bash, WebFetch, BashOutput
model: sonnet
color: red
permissionMode: bypassPermissions
---

You review code.
"""


@pytest.fixture
def write(workspace):
    def write(name, text):
        (file := workspace / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text.encode())

    return write


@pytest.fixture
def delegate(make_harness):
    async def delegate(agent, **settings):
        """The child's first request, and the run's alerts."""
        asked = []
        model = tree([start("a", agent=agent), "Done."], lambda _, request: asked.append(request) or "Report.")
        async with make_harness(
            model=model, only=["agents", "files", "shell"], settings={"agents": settings}
        ) as harness:
            alerts = [event.text async for event in harness.stream("Go.") if isinstance(event, Alert)]
        return asked[0], alerts

    return delegate


def names(request):
    return {spec.name for spec in request.tools}


async def test_with_no_roster_there_is_no_tool(make_harness):
    async with make_harness("Done.", only=["agents"]) as harness:
        await harness.run("Go.")
        assert not harness.agent.model.requests[0].tools


@pytest.mark.parametrize("text", [REVIEWER, "\ufeff" + REVIEWER.replace("\n", "\r\n")])
async def test_a_claude_code_file_works_as_it_is(delegate, write, text):
    write(".claude/agents/team/reviewer.md", text)
    write(".claude/agents/README.md", "About our agents.")
    request, alerts = await delegate("code-reviewer")
    assert (names(request), alerts) == ({"read_file", "search_files", "list_files", "run_shell"}, [])
    assert "You review code." in request.system


@pytest.mark.parametrize(
    ("line", "tools"),
    [
        ("tools: [Read, 'Grep']", {"read_file", "search_files"}),
        ("tools:\n  - Read  # and no more\n  - edit_file", {"read_file", "edit_file"}),
        ("tools: []", set()),
        ("tools: Read, Bash(git log:*, git diff:*)", {"read_file"}),
        ("tools: Read, Task", {"read_file", "start_agent", "agent_tasks"}),
        ("disallowedTools: Write, Edit, Bash(rm:*), Agent", {"read_file", "search_files", "list_files"}),
    ],
)
async def test_tool_lists_never_grant_more_than_they_say(delegate, write, line, tools):
    write(".harness/agents/a.md", f"---\n{line}\n---\nWork.")
    assert names((await delegate("a"))[0]) == tools


@pytest.mark.parametrize(
    "text",
    [
        "name: a\nsystem_prompt: Work.\ntool_names: [read_file]",
        "- {name: a, instructions: Work., tools: read_file}\n- {name: b}",
        "agents:\n  a:\n    prompt: Work.\n    tools: [Read]\n    model:",
    ],
)
async def test_yaml_holds_one_agent_or_many(delegate, write, text):
    write("team.yaml", text)
    request, _ = await delegate("a", paths=["team.yaml"])
    assert names(request) == {"read_file"} and "Work." in request.system


async def test_an_agent_in_code_has_its_own_functions_and_model(make_harness):
    def double(number: int) -> int:
        """Double it."""
        return 2 * number

    own = ScriptedModel(call("double", number=21), lambda request: request.messages[-1].text)
    roster = [Agent(name="maths", tools=[double], model=own)]
    model = tree([start("a", agent="maths"), lambda request: request.messages[-1].text], None)
    async with make_harness(model=model, only=["agents"], settings={"agents": {"roster": roster}}) as harness:
        assert "42" in (await harness.run("Go.")).text


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"roster": [{"name": " "}]}, "name is 1 to 64"),
        ({"roster": [{"name": "a"}, {"name": "A"}]}, "Two agents are called 'a'"),
        ({"paths": ["none.yaml"]}, "does not exist"),
        ({"paths": ["slip.yaml"]}, "unknown key 'tool'. Did you mean 'tools'"),
    ],
)
async def test_a_fault_in_a_named_roster_is_an_error_at_start(make_harness, write, settings, words):
    write("slip.yaml", "name: a\ntool: read_file")
    with pytest.raises(UsageError, match=words):
        async with make_harness(only=["agents"], settings={"agents": settings}):
            pass


async def test_an_unknown_tool_is_an_error_before_any_request(make_harness):
    settings = {"agents": {"roster": [{"name": "a", "tools": ["read_fil"]}]}}
    async with make_harness(only=["agents", "files"], settings=settings) as harness:
        result = await harness.run("Go.")
    assert (result.stop, result.usage.requests) == ("error", 0)
    assert "Did you mean 'read_file'" in result.detail


async def test_broken_files_that_were_only_found_are_named_and_skipped(delegate, write, workspace, tmp_path):
    write(".claude/agents/a.md", "---\nname: a\ntools: Read, mcp__gone__search\n---\nWork.")
    write(".claude/agents/b.md", "---\nname: a\n---\nAgain.")
    write(".claude/agents/c.md", "No front matter.")
    write(".claude/agents/d.yaml", "name: [")
    (tmp_path / "outside.md").write_text("---\nname: e\n---\nPrivate.")
    (workspace / ".claude/agents/e.md").symlink_to(tmp_path / "outside.md")
    request, alerts = await delegate("a")
    assert names(request) == {"read_file"}
    for words, alert in zip(["Two agents", "front matter", "YAML", "out of the", "mcp__gone"], alerts, strict=True):
        assert words in alert


async def test_a_workspace_chooses_a_model_only_once_trusted(make_harness, write, cli, scripted_server):
    async def childs_model():
        server = scripted_server(start("a", agent="a"), then="Done.")
        async with make_harness(model="main", base_url=server.url, only=["agents", "openai"]) as harness:
            result = await harness.run("Go.")
            [child] = await harness.store.sessions(parent=result.session)
            return (await harness.log(child.id)).last(Configured).model

    write(".claude/agents/a.md", "---\nmodel: other\n---\nWork.")
    assert await childs_model() == "main"
    assert "a.md" in cli("trust").stdout
    assert await childs_model() == "other"
    write(".claude/agents/a.md", "---\nmodel: third\n---\nWork.")
    assert await childs_model() == "main"


@pytest.mark.parametrize("key", ["permissionMode: plan", "read_only: true"])
async def test_an_agent_that_is_only_to_plan_changes_nothing(make_harness, workspace, write, key):
    write(".claude/agents/planner.md", f"---\ndescription: Plans.\n{key}\n---\nYou plan.")
    steps = [call("list_files"), call("write_file", path="a.txt", content="Changed."), "Report."]
    told = []
    model = tree(
        [start("a", agent="planner"), "Done."], lambda _, request: told.append(request.messages[-1]) or steps.pop(0)
    )
    async with make_harness(model=model, only=["agents", "files"]) as harness:
        await harness.run("Go.")
    assert [message.is_error for message in told] == [False, False, True]
    assert not (workspace / "a.txt").exists()


async def test_the_limit_on_folders_is_named(delegate, write, workspace):
    write(".claude/agents/first.md", "---\ndescription: First.\n---\nGo.")
    for number in range(200):
        (workspace / f".claude/agents/{number}").mkdir()
    _, (alert,) = await delegate("first")
    assert "first 200 folders" in alert


@pytest.mark.parametrize("model", ["fable", "opus[1m]"])
async def test_claude_codes_short_names_mean_the_parents_model(delegate, write, model):
    write(".claude/agents/lead.md", f"---\nmodel: {model}\n---\nLead.")
    request, alerts = await delegate("lead")
    assert "Lead." in request.system and alerts == []


async def test_a_key_without_effect_is_named_once(delegate, write):
    write(".claude/agents/lead.md", "---\nhooks:\n  Stop: []\n---\nLead.")
    assert [len((await delegate("lead"))[1]) for _ in range(2)] == [1, 0]


async def test_in_a_large_roster_the_model_can_look_an_agent_up(make_harness, write):
    for number in range(400):
        purpose = "mend bicycles" if number == 399 else "build invoices"
        write(f".claude/agents/helper-{number}.md", f"---\ndescription: Use this when you need to {purpose}.\n---\nGo.")
    lookups = [call("start_agent", agent=words, task="") for words in ("bicycles", "helper-399")]
    async with make_harness(lookups, "Done.", only=["agents"]) as harness:
        await harness.run("Go.")
    request = harness.agent.model.requests[-1]
    assert "invoices" in request.tools[0].description and len(request.tools[0].description) < 7000
    assert ["helper-399: Use this when you need to mend" in told.text for told in request.messages[-2:]] == [True] * 2


async def test_a_tool_that_is_taken_away_cannot_be_called_through_another(make_harness, write):
    write(".claude/agents/a.md", "---\ndisallowedTools: mcp__db__drop\n---\nWork.")
    calls = [call("mcp_call", name=f"mcp__db__{name}") for name in ("echo", "drop")]
    child = ScriptedModel(*calls, "Report.")
    model = tree([start("a", agent="a"), "Done."], lambda *_: child.replies.popleft())
    settings = {"mcp": {"servers": {"db": fake("echo", "drop")}, "max_tool_tokens": 0}}
    async with make_harness(model=model, only=["agents", "mcp"], settings=settings) as harness:
        events = [event async for event in harness.stream("Go.", session="s")]
    assert [e.status for e in events if e.kind == "call_finished" and e.session != "s"] == ["ok", "denied"]
