"""A cloned repository chooses what its files are. None may hang the harness or use up its memory."""

import json
import os

import pytest
from capped import run_capped

SKILL, AGENT, ROSTER = ".claude/skills/a/SKILL.md", ".claude/agents/a.md", ".claude/agents/a.yaml"
READ_UNASKED = ["AGENTS.md", "sub/AGENTS.md", SKILL, AGENT, ROSTER, ".mcp.json", ".gitignore"]
PLUGINS = ["project", "skills", "agents", "mcp", "files"]


def place(workspace, name):
    (workspace / name).parent.mkdir(parents=True, exist_ok=True)
    return workspace / name


def make_huge(path):
    with open(path, "wb") as file:
        file.truncate(4 * 10**9)  # A hole, which takes no space.


def make_endless(path):
    path.symlink_to("/dev/zero")


def run(workspace, **arguments):
    place(workspace, "sub/a.txt").write_text("Hello.")
    calls = [("read_file", {"path": "sub/a.txt"}), ("list_files", {})]
    said = run_capped(workspace, *calls, only=PLUGINS, **arguments)
    assert "is broken" not in said
    assert "MemoryError" not in said
    assert "Hello." in said
    return said


@pytest.mark.parametrize("make", [make_endless, os.mkfifo])
def test_what_is_no_regular_file_is_never_opened(workspace, make):
    for name in READ_UNASKED:
        make(place(workspace, name))
    assert run(workspace).count("it is not a file") == 3  # The skill and the two agents. The others count as absent.


@pytest.mark.parametrize(
    ("name", "refusal"),
    [
        ("AGENTS.md", "only its first 32,000 characters"),
        ("sub/AGENTS.md", "only its first 32,000 characters"),
        (SKILL, "larger than 1,000,000 bytes"),
        (ROSTER, "larger than 1,000,000 bytes"),
        (".mcp.json", "larger than 20,000,000 bytes"),
        (".gitignore", "larger than 250,000 bytes"),
    ],
)
def test_a_huge_file_is_named(workspace, name, refusal):
    make_huge(place(workspace, name))
    assert refusal in run(workspace)


@pytest.mark.parametrize("name", [".claude/skills/{}/SKILL.md", ".claude/agents/{}.md"])
def test_many_large_files_count_together(workspace, name):
    (workspace / "large.md").write_text("---\ndescription: Large.\n---\n" + "x" * 990_000)
    for number in range(450):
        place(workspace, name.format(number)).symlink_to(workspace / "large.md")
    assert "MB in all" in run(workspace)


def doubling(template):
    """Forty levels, each of which uses the one before twice."""
    levels = (f"l{n}: &l{n} " + template.replace("BEFORE", f"*l{n - 1}") for n in range(1, 40))
    return "\n".join(["l0: &l0 {description: a}", *levels])


YAML_BOMBS = {
    "aliases": (doubling("{tools: [BEFORE, BEFORE]}"), "more than 20,000 values"),
    "merges": (doubling("{<<: [BEFORE, BEFORE]}"), "more than 20,000 values"),
    "a long text, often used": (f"- &a {{name: a, prompt: ' {'x' * 500_000}'}}\n" + "- *a\n" * 3000, "MB in all"),
    "a cycle": ("&a [*a]", "refers to itself"),
    "nesting": ("[" * 500_000, "nests more than 20 deep"),
    "many values": ("[" + "a," * 490_000 + "]", "more than 20,000 values"),
    "a number in base 60": ("max_steps: " + "1:" * 490_000 + "1", "a number of more than 100 characters"),
    "a false tag": ("description: !!bool perhaps", "not valid YAML"),
    "many tools": ("tools: " + ",".join(f"*{n}" for n in range(100_000)).removeprefix("*"), "at most 500"),
}


@pytest.mark.parametrize("bomb", YAML_BOMBS)
def test_a_yaml_bomb_is_refused(workspace, bomb):
    text, refusal = YAML_BOMBS[bomb]
    place(workspace, ROSTER).write_text(text)
    assert refusal in run(workspace)


def test_front_matter_is_read_no_further_than_its_text(workspace):
    nested = "'A skill.'\n? " + "[" * 15_000
    for number in range(300):
        place(workspace, f".claude/skills/{number}/SKILL.md").write_text(f"---\ndescription: {nested}\n---\nBody.")
    assert "alert" not in run(workspace)


@pytest.mark.parametrize(
    ("text", "refusal"),
    [
        ("[" * 100_000, "nests too deeply"),
        ("// A comment.\n" + "[" * 5000, "nests too deeply"),
        ("// A comment.\n[" + "1," * 2_000_000 + "]", "may have comments"),
    ],
    ids=["json", "with comments", "large, with comments"],
)
def test_an_mcp_file_that_is_costly_to_parse_is_refused(workspace, text, refusal):
    (workspace / "servers.json").write_text(text)
    assert refusal in run(workspace, settings={"mcp": {"files": ["servers.json"]}})


@pytest.mark.parametrize("make", [make_endless, os.mkfifo, make_huge])
def test_an_mcp_servers_env_file_has_the_same_limits(workspace, harness_home, make):
    make(workspace / ".env")
    (harness_home / "mcp.json").write_text(json.dumps({"s": {"command": "true", "envFile": ".env"}}))
    assert "The MCP server 's'" in run(workspace)
