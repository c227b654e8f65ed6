from pathlib import Path

from harness_core import Command, Config, Plugins
from harness_core.command import main
from harness_core.settings import plugins as discovery
from harness_plugin_cli.missing import FOLDERS

ROOT = Path(__file__).parents[3]


def test_a_command_of_a_plugin_that_is_not_installed_says_what_to_install(monkeypatch, capsys, workspace):
    everything = discovery.installed()
    without_temporal = type(everything)(point for point in everything if point.name != "temporal")
    monkeypatch.setattr(discovery, "installed", lambda: without_temporal)
    assert main(["--workspace", str(workspace), "worker", "--app", "service:make"]) == 2
    assert "pip install . plugins/* contrib/temporal" in capsys.readouterr().err


def test_every_command_of_another_plugin_is_known(workspace):
    folders = {path.parent.name: "/".join(path.parts[-3:-1]) for path in ROOT.glob("*/*/pyproject.toml")}
    commands = Plugins(Config(workspace)).collect("harness_commands")
    found = {item.name: folders[owner] for owner, item in commands if isinstance(item, Command) and owner != "cli"}
    assert found == FOLDERS
