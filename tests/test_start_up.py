"""A start imports what the first request needs, and what stored sessions need, and no more."""

import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
HEAVY_LIBRARIES = """
    PIL acp ag_ui anthropic apsw ddgs docker dotenv genai_prices google harbor huggingface_hub json5 lxml markdown_it
    mcp numpy opentelemetry playwright prompt_toolkit psycopg pydantic_monty pygments pypdf rich semantic_text_splitter
    sqlite_vec starlette temporalio trafilatura tree_sitter tree_sitter_bash uvicorn yaml
"""
# What only a tool call, a subcommand or a configured feature needs.
LATER = """
    agents.workers approvals.policy cli.running hooks.runner loop.iteration mcp.hub memory.words sandbox.provisions
    shell.environment shell.runner web.fetching web.results
"""
# Plugins that are on without a workspace import names from these plugins' packages.
ONLY_WITH_A_WORKSPACE = "memory.plugin project.plugin shell.plugin skills web.plugin"


def our_modules(names):
    return {f"harness_plugin_{name}" for name in names.split()}


def printed_by(script, folder):
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(json.loads(done.stdout))


@pytest.mark.parametrize("given", [".", None])
def test_a_run_that_only_answers_imports_nothing_heavy(scripted_server, workspace, given):
    script = f"""
import json, sys
from harness_core import Harness
harness = Harness("m", base_url={scripted_server("Done.").url!r}, workspace={given!r})
assert harness.run_sync("Go.").text == "Done."
assert not any(plugin.broken for plugin in harness.plugins.all.values())
print(json.dumps([*sys.modules]))
"""
    imported = printed_by(script, workspace)
    assert imported & {*HEAVY_LIBRARIES.split(), *our_modules(LATER)} == set()
    with_a_workspace = our_modules(ONLY_WITH_A_WORKSPACE)
    assert imported & with_a_workspace == (with_a_workspace if given else set())


def test_the_modules_that_are_said_to_come_later_exist():
    for name in our_modules(LATER):
        assert any(ROOT.glob(f"plugins/*/{name.replace('.', '/')}.py")), name


def is_a_kind_of_entry(node):
    """A class that names a `kind`, unless it is only an event. It may derive from `Entry` through a base of its own."""
    if not isinstance(node, ast.ClassDef) or not node.bases or "Event" in map(ast.unparse, node.bases):
        return False
    return any(isinstance(line, ast.Assign) and ast.unparse(line.targets[0]) == "kind" for line in node.body)


def test_every_kind_of_entry_can_be_read_once_the_plugins_are_loaded(workspace):
    script = """
import json
from harness_core import Config, Plugins
from harness_core.data.entries import ENTRY_CLASSES
Plugins(Config("."))
print(json.dumps([f"{cls.__module__}.{cls.__name__}" for cls in ENTRY_CLASSES.values()]))
"""
    defined = {
        ".".join([*path.relative_to(package.parent).with_suffix("").parts, node.name]).replace(".__init__", "")
        for package in ROOT.glob("*/*/harness_plugin_*")
        if "entry-points" in (package.parent / "pyproject.toml").read_text()  # A program imports the others itself.
        for path in package.rglob("*.py")
        for node in ast.parse(path.read_text()).body
        if is_a_kind_of_entry(node)
    }
    assert {"harness_plugin_hooks.entries.HooksEnded", "harness_plugin_skills.skill_use.SkillUsed"} <= defined
    assert defined - printed_by(script, workspace) == set()
