"""Runs one prompt in a process of its own, under caps on memory and time, for tests of hostile input."""

import json
import resource
import subprocess
import sys

MEMORY_BYTES, PROCESSOR_SECONDS, WALL_SECONDS = 350 * 2**20, 15, 60
"""An ordinary run takes under half of the memory, and a second or two. Processor time holds on a loaded machine."""


def run_capped(workspace, *calls, **arguments):
    """The alerts and the tools' results, as one text. Each call is a tool's name with its arguments."""
    given = json.dumps([calls, {"workspace": str(workspace), **arguments}])
    done = subprocess.run([sys.executable, __file__, given], capture_output=True, text=True, timeout=WALL_SECONDS)
    assert done.returncode == 0, f"exit status {done.returncode}: {done.stderr[-2000:]}"
    return done.stdout


async def main(calls, arguments):
    from harness_core import Alert, CallFinished, Harness, RunFinished
    from harness_core.testing import ScriptedModel, call

    async def approve(request):
        return True

    model = ScriptedModel(*(call(tool, **given) for tool, given in calls), "Done.")
    async with Harness(model, approver=approve, **arguments) as harness:
        async for event in harness.stream("Go."):
            if isinstance(event, Alert):
                print(f"alert: {event.text[:1000]}")
            elif isinstance(event, CallFinished):
                print(f"{event.status}: {event.text[:1000]}")
            elif isinstance(event, RunFinished):
                assert event.result.stop == "done", event.result


if __name__ == "__main__":
    import asyncio
    import threading

    threading.stack_size(2**20)  # Each thread's stack counts as memory.
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (PROCESSOR_SECONDS, PROCESSOR_SECONDS))
    asyncio.run(main(*json.loads(sys.argv[1])))
