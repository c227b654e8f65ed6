"""Plugins that are one file."""

import pytest

from harness_core import Harness
from harness_core.command import main

SOURCE = """
from pathlib import Path
from harness_core import hookimpl

Path(__file__).with_suffix(".ran").touch()

@hookimpl
def harness_tools():
    return [lambda: 4]
"""


def save(folder, name="dice", source=SOURCE):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.py").write_text(source)
    return folder / f"{name}.py"


def test_a_workspaces_file_runs_only_as_it_was_trusted(workspace, harness_home):
    path = save(workspace / ".harness/plugins")
    untrusted = Harness(workspace=workspace)
    assert "dice" not in untrusted.plugins.all and "harness trust" in untrusted.config.warnings[0]
    assert main(["trust", "--workspace", str(workspace)]) == 0
    assert not path.with_suffix(".ran").exists()
    assert Harness(workspace=workspace).plugins.get("dice").file == path
    path.write_text(SOURCE + "# Changed.")
    assert "dice" not in Harness(workspace=workspace).plugins.all


def test_the_users_own_file_needs_no_trust_but_needs_a_workspace(workspace, harness_home):
    folder = Harness(only=[]).config.user_file.parent / "plugins"
    path = save(folder)
    assert "dice" not in Harness().plugins.all
    assert not Harness(workspace=workspace, disable=["dice"]).plugins.get("dice")
    assert not path.with_suffix(".ran").exists()
    assert Harness(workspace=workspace).plugins.get("dice")


@pytest.mark.parametrize(
    ("name", "source", "warning"), [("dice", "def (", "SyntaxError"), ("approvals", SOURCE, "Rename it")]
)
def test_a_bad_file_is_named_and_skipped(workspace, harness_home, name, source, warning):
    path = save(Harness(only=[]).config.user_file.parent / "plugins", name, source)
    harness = Harness(workspace=workspace)
    assert warning in harness.config.warnings[0] and not path.with_suffix(".ran").exists()
