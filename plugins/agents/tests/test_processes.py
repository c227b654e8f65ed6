"""Trees under the real command, across processes."""

import subprocess
import sys
import threading

import pytest
from agents_scripts import served
from real_parts import wait_until

from harness_core.testing import call

TASKS = [f"t{number:02}" for number in range(20)]


@pytest.fixture(autouse=True)
def roster(workspace):
    (workspace / ".claude/agents").mkdir(parents=True)
    (workspace / ".claude/agents/worker.md").write_text("---\nname: worker\ntools: Bash\nmodel: sonnet\n---\nWork.\n")


def append(task):
    return call("run_shell", command=f"umask 022; echo {task} >> effects.txt")


@pytest.mark.parametrize("effects_before_kill", [1, 14])
def test_twenty_children_survive_a_kill(cli, scripted_server, workspace, effects_before_kill):
    killed, effects = threading.Event(), workspace / "effects.txt"
    server = scripted_server(then=served(TASKS, append, lambda task: task < "t06" or killed.wait(60)))
    arguments = ["run", "Go.", "--session", "s", "--model", "m", "--base-url", server.url, "--yes"]
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    with subprocess.Popen([sys.executable, "-m", "harness_core", *arguments], cwd=workspace, **quiet) as process:
        try:
            wait_until(lambda: effects.exists() and len(effects.read_text().split()) >= effects_before_kill)
        finally:
            process.kill()
    killed.set()

    resumed = cli("resume", "s", "--yes")
    assert (resumed.returncode, resumed.stdout.split()) == (0, ["Reports:", *TASKS]), resumed.stderr
    done = effects.read_text().split()
    assert len(done) == len(set(done))
    # A command that was starting at the kill is not run again, and the root is told so.
    assert len(TASKS) - len(done) <= str(server.requests[-1]).count("Outcome unknown: run_shell")
    assert not server.rejected


def test_approving_on_the_root_finishes_the_tree(cli, scripted_server, workspace):
    server = scripted_server(then=served(["t00"], append))
    first = cli("run", "Go.", "--session", "s", "--model", "m", "--base-url", server.url)
    assert (first.returncode, (workspace / "effects.txt").exists()) == (3, False), first.stderr
    approved = cli("approve", "s")
    assert (approved.returncode, approved.stdout) == (0, "Reports: t00\n"), approved.stderr
    assert "[worker-1-" in approved.stderr
    assert (workspace / "effects.txt").read_text() == "t00\n"
