import subprocess
import sys
from importlib.metadata import distributions

import pytest


def test_a_new_plugin_installs_and_passes_its_tests(cli, workspace, monkeypatch):
    assert cli("new-plugin", "my-tools").returncode == 0
    folder = workspace / "harness-plugin-my-tools"
    assert "harness-core @ file://" in (folder / "pyproject.toml").read_text()
    for variable in ("VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"):  # Or it would be installed where the tests run.
        monkeypatch.delenv(variable, raising=False)
    uv_run = [sys.executable, "-m", "uv", "run", "--python", sys.executable]
    tested = subprocess.run([*uv_run, "pytest"], cwd=folder, capture_output=True, text=True)
    assert "2 passed" in tested.stdout, tested.stdout + tested.stderr
    assert "tools: greet" in subprocess.check_output([*uv_run, "harness", "plugins"], cwd=folder, text=True)
    assert "exists already" in cli("new-plugin", "my-tools").stderr


def test_a_new_plugins_wheel_names_neither_the_kernel_nor_a_path(cli, workspace):
    cli("new-plugin", "my-tools")
    folder = workspace / "harness-plugin-my-tools"
    subprocess.run([sys.executable, "-m", "uv", "build", "--wheel", "--python", sys.executable], cwd=folder, check=True)
    [wheel] = folder.glob("dist/*.whl")
    [distribution] = distributions(path=[str(wheel)])
    assert distribution.requires == ["pydantic>=2"]


@pytest.mark.parametrize("name", ["../up", "My Tools", "shell", "model"])
def test_a_name_that_cannot_work_is_refused(cli, workspace, name):
    assert (cli("new-plugin", name).returncode, list(workspace.iterdir())) == (2, [])
