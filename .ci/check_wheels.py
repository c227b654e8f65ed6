"""Builds every wheel, and tries each alone and each documented way to install, outside the checkout.

The shared development environment hides a dependency that was not declared. These environments do not.
"""

import json
import os
import subprocess
import tempfile
import tomllib
import zipfile
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distributions
from pathlib import Path

from harness_core.testing import ScriptedServer, call

ROOT = Path(__file__).resolve().parent.parent
PROJECTS = {
    path.parent.name: tomllib.loads(path.read_text())["project"]
    for path in sorted([*ROOT.glob("plugins/*/pyproject.toml"), *ROOT.glob("contrib/*/pyproject.toml")])
}
TASK = """
import importlib, pkgutil, sys
from harness_core import Harness
from harness_core.testing import ScriptedModel, call

name = sys.argv[1]
package = importlib.import_module(f"harness_plugin_{name}")
for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
    # Only Harbor imports the first, and the second belongs to the extra `local`.
    if module.name not in ("harness_plugin_harbor.agent", "harness_plugin_memory.cross_encoder"):
        importlib.import_module(module.name)
model = ScriptedModel(call("run_shell", command="echo $((6 * 7))"), "Done.")
result = Harness(model, workspace=".", require=sys.argv[2:], approver=lambda request: True).run_sync("Work it out.")
assert result.stop == "done", result
print([message.text for message in model.requests[-1].messages if message.role == "tool"])
"""


def run(*command, cwd):
    env = os.environ | {"HARNESS_HOME": str(cwd / "home"), "UV_COMPILE_BYTECODE": "0"}
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, input="", capture_output=True, text=True)
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def new_environment(folder, *options):
    folder.mkdir()
    run("uv", "venv", "--python", "3.11", *options, "env", cwd=folder)
    return folder / "env/bin"


def ours_needed_by(name):
    ours = [
        d.removeprefix("harness-plugin-") for d in PROJECTS[name]["dependencies"] if d.startswith("harness-plugin-")
    ]
    return {name}.union(*(ours_needed_by(dependency.partition("==")[0]) for dependency in ours))


def states(scripts, folder):
    return {row["name"]: row["state"] for row in json.loads(run(scripts / "harness", "plugins", "--json", cwd=folder))}


def check_alone(name, scratch):
    folder, names = scratch / name, ours_needed_by(name)
    scripts = new_environment(folder)
    wheels = [
        next(scratch.glob(f"dist/{stem}-*.whl")) for stem in ["harness_core", *(f"harness_plugin_{n}" for n in names)]
    ]
    for wheel in wheels:
        assert f"{wheel.name.partition('-')[0]}/py.typed" in zipfile.ZipFile(wheel).namelist(), wheel
        [distribution] = distributions(path=[str(wheel)])
        assert distribution.metadata["Description"], f"{wheel} has no README"
    run("uv", "pip", "install", "--python", "env", *wheels, cwd=folder)
    plugins = [
        plugin for wheel_name in names for plugin in PROJECTS[wheel_name].get("entry-points", {}).get("harness", ())
    ]
    assert states(scripts, folder) == dict.fromkeys(plugins, "on"), name
    shell_result = run(scripts / "python", "-c", TASK, name, *plugins, cwd=folder)
    assert ("42" in shell_result) == ("shell" in names), (name, shell_result)
    if name == "shell":
        run("uv", "pip", "uninstall", "--python", "env", "harness-plugin-shell", cwd=folder)
        assert states(scripts, folder).keys() == set(plugins) - {"shell"}
    return f"{name} works alone"


def check_task(harness, folder):
    with ScriptedServer(call("write_file", path="made.txt", content="hello"), "Done.") as server:
        assert run(harness, "run", "Make it.", "--model", "m", "--base-url", server.url, cwd=folder) == "Done.\n"
    assert (folder / "made.txt").read_text() == "hello"


def check_pip(scratch):
    scripts = new_environment(folder := scratch / "with-pip", "--seed")
    run(scripts / "pip", "install", "--no-compile", ROOT, *ROOT.glob("plugins/*"), cwd=folder)
    check_task(scripts / "harness", folder)
    return "pip install . plugins/* works"


def check_uv_pip(scratch):
    scripts = new_environment(folder := scratch / "with-uv-pip")
    run("uv", "pip", "install", "--python", "env", ROOT, *ROOT.glob("plugins/*"), cwd=folder)
    editable = run("uv", "pip", "list", "--python", "env", "--editable", "--format", "json", cwd=folder)
    assert json.loads(editable) == []
    check_task(scripts / "harness", folder)
    return "uv pip install . plugins/* works, with no link to the clone"


def check_uv_tool(scratch):
    (folder := scratch / "with-uv-tool").mkdir()
    url, harness = f"git+{ROOT.as_uri()}", folder / "bin/harness"
    install = ["env", f"UV_TOOL_DIR={folder}/tools", f"UV_TOOL_BIN_DIR={folder}/bin", "uv", "tool", "install"]
    run(*install, f"harness-core[standard] @ {url}", cwd=folder)
    check_task(harness, folder)

    run(harness, "new-plugin", "dice", cwd=folder)
    acp = f"harness-plugin-acp @ {url}#subdirectory=contrib/acp"
    run(*install, f"harness-core[standard] @ {url}", "--with", acp, "--with", "./harness-plugin-dice", cwd=folder)
    found = states(harness.parent, folder)
    assert (found["acp"], found["dice"]) == ("on", "on")
    return "uv tool install from git works, also with a contrib plugin and a new one"


def main():
    with tempfile.TemporaryDirectory() as temporary, ThreadPoolExecutor(3) as pool:
        scratch = Path(temporary)
        run("uv", "build", "--all-packages", "--wheel", "--project", ROOT, "--out-dir", "dist", cwd=scratch)
        checks = [pool.submit(check, scratch) for check in (check_pip, check_uv_pip, check_uv_tool)]
        checks += [pool.submit(check_alone, name, scratch) for name in PROJECTS]
        for check in checks:
            print(check.result(), flush=True)


if __name__ == "__main__":
    main()
