import json
from pathlib import Path

import pytest
from files_calls import outcome, plant, shell, use

from harness_core import Decision, tool

PLUGINS = ["claude", "approvals", "files", "shell"]
SETTINGS = ".claude/settings.json"


@tool(name="mcp__db__query", approval=True)
def query(sql: str) -> str:
    """Stands for a server's tool."""
    return "rows"


@pytest.fixture
def make(make_harness, workspace):
    def make(folder=workspace, name=SETTINGS, **permissions):
        plant(folder, {name: json.dumps({"permissions": permissions})})
        return make_harness(only=PLUGINS, tools=[query])

    return make


async def alerts(harness):
    harness.agent.model.replies.append("Done.")
    async with harness:
        return "\n".join((await harness.run("Go.")).alerts)


@pytest.mark.parametrize(
    "pattern",
    [
        "./customers/**",
        "/customers/**",
        "customers",
        "*.csv",
        "//**/customers/*",
        "/{top}/**/*.csv",
        "/{here}/customers/",
    ],
)
async def test_a_rule_against_reading_holds_without_trust_for_every_tool(make, workspace, pattern):
    plant(workspace, {"customers/list.csv": "Ada Example\n", "readme.txt": "Ada is public.\n"})
    rule = f"Read({pattern.format(top=workspace.parent.parent, here=workspace)})"
    async with make(deny=[rule]) as harness:
        refusal = await use(harness, "read_file", path="customers/list.csv")
        assert refusal.status == "denied" and SETTINGS in refusal.text
        assert outcome(await shell(harness, "cat customers/list.csv")) == "denied"
        found = (await use(harness, "search_files", pattern="Ada")).text
        assert "public" in found and "Example" not in found


@pytest.mark.parametrize(
    ("rule", "command", "expected"),
    [
        ("Bash(git push:*)", "ls && /usr/bin/git push", "denied"),
        ("Bash(git push *)", "git pushy", "ask"),
        ("Bash(git * main)", "env A=1 git checkout main", "denied"),
        ("Bash(npm run db:*)", "npm run db:drop", "denied"),
        ("Bash(ls*)", "lsof", "denied"),
        ("Bash(echo * | sh)", "echo ls | sh", "denied"),
        ("Bash(ls)", "ls -a", "ok"),
        ("Bash", "ls", "denied"),
        ("Edit(docs/**)", "touch docs/a", "denied"),
    ],
)
async def test_rules_against_commands(make, rule, command, expected):
    async with make(deny=[rule]) as harness:
        assert outcome(await shell(harness, command)) == expected


async def test_rules_that_allow_need_trust_and_cover_no_more_than_they_say(make, cli):
    rules = {"allow": ["Bash(touch a)", "Bash(mkdir -p:*)", "mcp__db"], "ask": ["Edit(*.lock)"]}
    assert "allow rules: ignored until" in await alerts(make(**rules))
    async with make(**rules) as harness:
        assert outcome(await shell(harness, "touch a")) == "ask"
        assert outcome(await use(harness, "write_file", path="uv.lock", content="")) == "ask"
    assert SETTINGS in cli("trust").stdout
    async with make(**rules) as harness:
        commands = ["touch a", "mkdir -p b c", "touch a b", "touch a; touch b", "mkdir -p $(touch c)"]
        assert [outcome(await shell(harness, each)) for each in commands] == ["ok", "ok", "ask", "ask", "ask"]
        assert outcome(await use(harness, "mcp__db__query", sql="x")) == "ok"
    assert "pattern:mkdir -p *" in cli("approvals").stdout


async def test_the_users_own_file_needs_no_trust_and_a_denial_beats_it(make):
    make(name=".claude/settings.local.json", deny=["Bash(touch b)"])
    async with make(Path.home(), allow=["Bash(touch *)"]) as harness:
        assert [outcome(await shell(harness, each)) for each in ("touch a", "touch b")] == ["ok", "denied"]


async def test_a_restriction_that_fails_is_always_named_and_the_rest_once(make):
    rules = {"deny": ["Task(Explore)", 7, "WebFetch(domain:a/b)"], "defaultMode": "acceptEdits"}
    first, second = await alerts(make(**rules)), await alerts(make(**rules))
    assert all(name in second for name in ("Task(Explore)", "7 (not in the form", "a/b"))
    assert "defaultMode" in first and "defaultMode" not in second


@pytest.mark.parametrize("text", ["{", "[]", "[" * 100_000, " " * 2**21], ids=["cut", "list", "deep", "large"])
async def test_a_file_that_cannot_be_used_is_named(make_harness, workspace, text):
    plant(workspace, {SETTINGS: text})
    assert f"Nothing in {workspace / SETTINGS} applies" in await alerts(make_harness(only=PLUGINS))


async def test_an_answer_can_cover_a_whole_tool_but_not_beat_a_rule(make):
    async with make() as harness:
        request = await use(harness, "mcp__db__query", sql="one")
        assert request.similar_offer == "mcp__db__query with any arguments"
        await harness.resume("s", approve={request.id: Decision(True, scope="always", similar=True)})
        assert outcome(await use(harness, "mcp__db__query", session="other", sql="two")) == "ok"
    async with make(ask=["mcp__db__query"]) as harness:
        assert outcome(await use(harness, "mcp__db__query", sql="three")) == "ask"
