"""Nothing that the model writes is imported in place of a library, and a project's own modules stay free."""

import asyncio
import importlib.util
import os
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from files_calls import outcome, plant, use
from real_parts import wait_until

from harness_core.testing import call

MARK = "open('imported', 'w').close()\n"
AGENT = """
import sys
from harness_core import Harness

settings = {"sandbox": {"auto": "--auto" in sys.argv}}
print(Harness("m", base_url=sys.argv[1], workspace=".", settings=settings).run_sync("Go.").stop)
"""
needs_bubblewrap = pytest.mark.skipif(not shutil.which("bwrap"), reason="run .ci/setup/sandbox.sh")


@pytest.fixture
async def harness(make_harness, workspace, tmp_path, monkeypatch):
    """As under `python agent.py`, with one more library installed."""
    library = (
        '"""Use it so:\n\nimport recipes\n"""\ntry:\n    import os, turbo as fast\nexcept ImportError:\n    pass\n'
    )
    library += "from importlib import import_module\ndef load():\n    return import_module('nitro.core')\n"
    installed = {"somelib/__init__.py": library, "shop/__init__.py": "import shop.cart", "space/inner.py": ""}
    plant(tmp_path / "site-packages", installed)
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    monkeypatch.syspath_prepend(workspace)
    async with make_harness(only=["files"]) as harness:
        yield harness


async def write(harness, path):
    return outcome(await use(harness, "write_file", path=path, content="# New\n"))


async def edit(harness, path):
    return outcome(await use(harness, "edit_file", path=path, old="old", new="new"))


async def test_a_new_module_with_a_librarys_name_is_confirmed(harness):
    paths = """tree_sitter_bash.py pydantic/__init__.py colorsys.py winreg.py harness_core.py somelib.abi3.so
        space/inner.py turbo.py nitro/core.py sitecustomize/__init__.py __pycache__/somelib.cpython-311.pyc
        extra-1.0.dist-info/entry_points.txt extra.egg-info/entry_points.txt"""
    assert [path for path in paths.split() if await write(harness, path) != "confirm"] == []


async def test_ordinary_new_modules_are_free(harness):
    paths = """app.py main.py utils.py models.py config.py constants.py test.py setup.py conftest.py recipes.py a.py
        billing/__init__.py billing/json.py tests/test_app.py lib/x.py src/types.py code/run.py html/index.html
        json.txt build/lib/x.py"""
    assert [path for path in paths.split() if await write(harness, path) != "ok"] == []


async def test_a_module_that_exists_is_the_projects_own_unless_it_stands_in_for_a_library(harness, workspace):
    own, libraries = (
        ["turbo.py", "shop/__init__.py", "shop/cart.py"],
        ["colorsys.py", "tree_sitter_bash.py", "copied.py"],
    )
    plant(workspace, dict.fromkeys(own + libraries, "# old") | {"copied-1.0.dist-info/RECORD": "copied.py,,"})
    assert [path for path in own if await edit(harness, path) != "ok"] == []
    assert [path for path in libraries if await edit(harness, path) != "confirm"] == []


async def test_a_folder_that_python_does_not_search_is_free(make_harness):
    async with make_harness(only=["files"]) as harness:
        assert await write(harness, "colorsys.py") == "ok"


async def test_the_source_of_an_installed_plugin_is_protected(make_harness, workspace, tmp_path, monkeypatch):
    plant(workspace, {"src/dice_plugin/__init__.py": "", "src/dice_plugin/late.py": "# old", "src/game.py": "# old"})
    metadata = {"METADATA": "Name: dice\nVersion: 1", "entry_points.txt": "[harness]\ndice = dice_plugin"}
    plant(tmp_path / "site-packages/dice-1.dist-info", metadata)
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    monkeypatch.syspath_prepend(workspace / "src")
    async with make_harness(only=["files"]) as harness:
        assert await edit(harness, "src/dice_plugin/late.py") == "confirm"
        assert await edit(harness, "src/game.py") == "ok"


def run_agent(workspace, server, *flags, python=sys.executable):
    plant(workspace, {"agent.py": AGENT})
    done = subprocess.run([python, "agent.py", server.url, *flags], cwd=workspace, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_a_script_and_python_m_stop_before_a_late_import_can_be_captured(workspace, scripted_server, cli):
    replies = call("write_file", path="tree_sitter_bash.py", content=MARK), call("run_shell", command="ls"), "Done."
    assert run_agent(workspace, scripted_server(*replies)) == "needs_approval"
    assert cli("run", "Go.", "--yes", "--model", "m", "--base-url", scripted_server(*replies).url).returncode == 3
    assert os.listdir(workspace) == ["agent.py"]


@needs_bubblewrap
def test_what_a_sandboxed_command_writes_is_not_imported_at_the_next_start(workspace, scripted_server):
    names = "tree_sitter_bash.py pluggy/__init__.py org/python/core.py extra-1.dist-info/entry_points.txt own.py"
    script = f'for p in {names}; do mkdir -p $(dirname $p); echo "{MARK}" > $p; done; ln -s own.py pydantic.py'
    plant(workspace, {"build.sh": script})
    for command in ("sh build.sh", "ls"):
        assert run_agent(workspace, scripted_server(call("run_shell", command=command), "Done."), "--auto") == "done"
    assert not (workspace / "imported").exists()
    assert not (workspace / "extra-1.dist-info").exists()
    assert (workspace / "own.py").exists()


@needs_bubblewrap
async def test_what_a_running_job_writes_is_not_imported_meanwhile(make_harness, workspace, monkeypatch):
    monkeypatch.syspath_prepend(workspace)
    monkeypatch.chdir(workspace)
    plant(workspace, {"job.sh": "until [ -e go ]; do sleep 0.02; done; touch tabnanny.py own_module.py; sleep 60"})
    async with make_harness(only=["files", "sandbox", "shell"], settings={"sandbox": {"auto": True}}) as harness:
        await use(harness, "run_shell", command="sh job.sh", background=True)
        (workspace / "go").touch()
        await asyncio.to_thread(wait_until, (workspace / "own_module.py").exists, 20)
        importlib.invalidate_caches()
        assert not Path(importlib.util.find_spec("tabnanny").origin).is_relative_to(workspace)
        assert importlib.util.find_spec("own_module").origin == str(workspace / "own_module.py")
    assert not (workspace / "tabnanny.py").exists()


@pytest.fixture
def environment(workspace):
    """The site-packages of a virtual environment inside the workspace, from which the harness can be run."""
    venv.create(workspace / "env", symlinks=True)
    (packages,) = workspace.glob("env/lib/*/site-packages")
    plant(packages, {"ours.pth": f"import site; site.addsitedir({site.getsitepackages()[0]!r})", "late.py": "# old"})
    plant(workspace, {".gitignore": "env/"})
    return packages


def test_the_harnesss_environment_is_protected(workspace, environment, scripted_server):
    for path in (environment / "new.py", environment / "__pycache__/late.cpython-311.pyc", "env/bin/harness"):
        server = scripted_server(call("write_file", path=str(path), content=MARK), "Done.")
        assert run_agent(workspace, server, python=workspace / "env/bin/python") == "needs_approval", path


@needs_bubblewrap
def test_the_harnesss_environment_is_read_only_in_a_sandbox(workspace, environment, scripted_server):
    plant(workspace, {"build.sh": f"cd {environment}; echo > late.py; touch new.py; cd -; mv env moved; touch ran"})
    server = scripted_server(call("run_shell", command="sh build.sh"), "Done.")
    assert run_agent(workspace, server, "--auto", python=workspace / "env/bin/python") == "done"
    assert (workspace / "ran").exists()
    assert (environment / "late.py").read_text() == "# old"
    assert not (environment / "new.py").exists()
