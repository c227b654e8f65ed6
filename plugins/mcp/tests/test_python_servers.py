"""A server starts in the workspace, where the model can write."""

import sys

import pytest
from files_calls import plant
from mcp_servers import HERE, fake, offered, using

MARK = "open('imported', 'w').close()"


@pytest.mark.parametrize("options", [["-m"], ["-u", "-m"]])
async def test_an_installed_server_imports_nothing_from_the_workspace(make_harness, workspace, options):
    plant(workspace, {"mcp_fake_server.py": MARK, "json.py": MARK})
    arguments = [*options, "mcp_fake_server", fake()["args"][-1]]
    server = {"command": sys.executable, "args": arguments, "env": {"PYTHONPATH": str(HERE)}}
    async with make_harness("Done.", **using({"s": server})) as harness:
        await harness.run("Go.")
    assert not (workspace / "imported").exists()
    assert offered(harness) == ["mcp__s__echo"]


async def test_a_projects_own_server_is_found_in_the_workspace(make_harness, workspace):
    plant(workspace, {"own/__init__.py": "", "own/__main__.py": (HERE / "mcp_fake_server.py").read_text()})
    server = {"command": sys.executable, "args": ["-m", "own", fake()["args"][-1]]}
    async with make_harness("Done.", **using({"s": server})) as harness:
        await harness.run("Go.")
    assert offered(harness) == ["mcp__s__echo"]
