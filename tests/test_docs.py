"""The manual is true: its examples run, its links lead somewhere, and it covers every hook and setting."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
import types
from argparse import ArgumentParser
from pathlib import Path

import api_reference
import pytest
import settings_reference

import harness_core
from harness_core.command import main
from harness_core.contracts import hooks

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
GUIDE = ROOT / "docs/plugins.md"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def examples(pages, language):
    return [pytest.param(code, id=f"{p.stem}-{n}") for p in pages for n, code in enumerate(blocks(p, language), 1)]


@pytest.mark.parametrize("code", examples([page for page in PAGES if page != GUIDE], "python"))
def test_an_example_runs(code, workspace, tmp_path, scripted_server):
    (tmp_path / "example.py").write_text(code)
    env = os.environ | {"HARNESS_MODEL": "scripted", "HARNESS_BASE_URL": scripted_server(then="Done.").url}
    done = subprocess.run([sys.executable, tmp_path / "example.py"], cwd=workspace, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


@pytest.mark.parametrize("code", examples([GUIDE], "python"))
async def test_an_example_plugin_loads_and_runs(code, make_harness, monkeypatch):
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    exec(code, vars(module))
    async with make_harness("Done.", plugins=[module]) as harness:
        events = [event async for event in harness.stream("Go")]
        assert any(harness.plugins.get("example").contributions.values())
    assert (events[-1].result.stop, [event for event in events if event.kind == "alert"]) == ("done", [])


def test_the_tutorial_ends_with_a_discovered_tool(cli, workspace):
    (folder := workspace / "dice").mkdir()
    (folder / "pyproject.toml").write_text(blocks(GUIDE, "toml")[0])
    (folder / "dice.py").write_text(blocks(GUIDE, "python")[0])
    subprocess.run([sys.executable, "-m", "uv", "pip", "install", "--target", workspace / "site", folder], check=True)
    assert "tools: roll" in cli("plugins", env={"PYTHONPATH": str(workspace / "site")}).stdout


@pytest.mark.parametrize("text", examples([page for page in PAGES if page != GUIDE], "toml"))
def test_an_example_configuration_is_valid(text, make_harness):
    settings = tomllib.loads(text)
    assert make_harness(settings=settings, only=None).config.warnings == []


@pytest.mark.parametrize("hook", [name for name in vars(hooks) if name.startswith("harness_")])
def test_a_hook_has_an_example_and_a_test(hook):
    section = GUIDE.read_text().partition(f"### {hook}\n")[2].partition("\n##")[0]
    assert f"def {hook}(" in section
    assert any(f"def test_{hook}(" in path.read_text() for path in ROOT.glob("tests/kernel/*.py"))


def test_each_hook_of_a_plugin_has_an_example():
    sources = "".join(path.read_text() for path in ROOT.glob("*/*/harness_plugin_*/*.py"))
    shown = "".join(code for page in PAGES for code in blocks(page, "python"))
    own_hooks = re.findall(r"@hookspec\s+def (\w+)", sources)
    assert own_hooks and [hook for hook in own_hooks if f"def {hook}(" not in shown] == []


def command_lines():
    for page in PAGES:
        for line in re.findall(r"^ *(?:\./dev )?harness (?!=)(.*)", page.read_text(), re.MULTILINE):
            yield pytest.param(shlex.split(line, comments=True), id=f"{page.stem}-{line[:30]}")


@pytest.mark.parametrize("words", list(command_lines()))
def test_an_example_command_is_understood(words, harness_home, monkeypatch):
    """Most need a model or a stored session, so they are parsed and not run."""
    parse = ArgumentParser.parse_args
    monkeypatch.setattr(ArgumentParser, "parse_args", lambda *given: sys.exit(parse(*given) and 0))
    with pytest.raises(SystemExit, match="0"):
        main(words)


def test_the_api_reference_is_current_and_has_every_public_name():
    page = api_reference.PAGE.read_text()
    assert page == api_reference.generated(), "run tests/support/api_reference.py"
    assert [name for name in harness_core.__all__ if f"### {name}\n" not in page] == []


def test_the_settings_reference_is_current():
    assert settings_reference.PAGE.read_text() == settings_reference.generated(), (
        "run tests/support/settings_reference.py"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_is_listed_and_its_links_lead_somewhere(page):
    assert page == PAGES[0] or f"(docs/{page.name})" in PAGES[0].read_text()
    for target, _, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(#([^)]+))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
