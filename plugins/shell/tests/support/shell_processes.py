"""Tells whether a command is still running, wherever it runs, by a file that it keeps writing."""

import asyncio
import subprocess
import sys
from contextlib import contextmanager

from real_parts import wait_until

HEARTBEAT = "for i in $(seq 600); do echo >> beat; sleep 0.05; done"
HOLDER = """
import asyncio, json, sys
from harness_core import Harness
from harness_core.testing import ScriptedModel, call

async def main():
    model = ScriptedModel(call("run_shell", command=sys.argv[1], background=True), "Done.")
    async with Harness(model, approver=lambda request: True, **json.loads(sys.argv[2])) as harness:
        await harness.run("Go.", session="held")
        print("ready", flush=True)
        await asyncio.sleep(60)

asyncio.run(main())
"""


async def is_beating(workspace):
    before = (workspace / "beat").stat().st_size
    await asyncio.sleep(0.5)
    return (workspace / "beat").stat().st_size > before


async def falls_silent(workspace):
    for _ in range(16):
        if not await is_beating(workspace):
            return True
    return False


@contextmanager
def job_in_another_process(workspace, arguments):
    """A harness, made with the JSON `arguments`, whose session "held" has a beating job."""
    command = [sys.executable, "-c", HOLDER, HEARTBEAT, arguments]
    with subprocess.Popen(command, cwd=workspace, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            wait_until((workspace / "beat").exists, 20)
            yield process
        finally:
            process.kill()
