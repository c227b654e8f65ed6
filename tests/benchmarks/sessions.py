"""Long sessions, many sessions and many runs, with every plugin on: python tests/benchmarks/sessions.py"""

import asyncio
import gc
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path += map(str, Path(__file__).parents[2].glob("*/*/tests/support"))

from acp_editor import editor

from harness_core import Harness
from harness_core.testing import ScriptedModel, ScriptedServer, call
from harness_core.testing.model import as_completion


async def lookup(record: int) -> str:
    return f"record {record}: " + "all is well. " * 30


class Forgetful(ScriptedModel):
    """Keeps and checks no request, which would cost more than the harness does."""

    async def stream(self, request):
        yield as_completion(self.replies.popleft() if self.replies else "Done.")


def steps(count):
    return [call("lookup", record=number) for number in range(count)]


def command(*arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "harness_core", *arguments], check=True, capture_output=True, input=b"")
    return time.perf_counter() - start


def resident_mb():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


async def long_session(count):
    session, options = f"long-{count}", {"workspace": ".", "tools": [lookup], "max_steps": 10**6}
    async with Harness(Forgetful(*steps(count)), **options) as harness:
        start = time.process_time()
        assert (await harness.run("Go", session=session)).stop == "done"
        print(f"{count:,} steps: {(time.process_time() - start) / count * 1000:.2f} ms of CPU a step")
    async with Harness(Forgetful(), **options) as harness:
        for turn in ("first turn in a new harness", "next turn"):
            start = time.perf_counter()
            assert (await harness.run("And now?", session=session)).stop == "done"
            print(f"  {turn}: {time.perf_counter() - start:.3f} s")
    with ScriptedServer() as server:
        print(f"  harness resume: {command('resume', session, '--model', 'm', '--base-url', server.url):.2f} s")
    print(f"  harness show: {command('show', session):.2f} s")


async def many_sessions(count):
    async with Harness(Forgetful(), workspace=".", store=f"{count}.db") as harness:
        for _ in range(count // 100):
            await asyncio.gather(*(harness.run("Go") for _ in range(100)))
        start = time.perf_counter()
        assert len(await harness.store.sessions()) == count
        listing = time.perf_counter() - start
    print(f"{count:,} sessions: listed in {listing:.3f} s, by the command in", end=" ")
    print(f"{command('sessions', '--store', f'{count}.db'):.2f} s", end=", ")
    with ScriptedServer() as server:
        async with editor(server, Path.cwd(), "--store", os.path.abspath(f"{count}.db")) as client:
            start = time.perf_counter()
            assert len((await client.agent.list_sessions()).sessions) == count
            print(f"in an editor in {time.perf_counter() - start:.2f} s")


async def many_runs():
    model = Forgetful()
    async with Harness(model, workspace=".", tools=[lookup]) as harness:
        for number in range(1, 3001):
            model.replies += steps(20)
            await harness.run("Go")
            if number in (10, 100, 1000, 3000):
                print(f"after {number:,} runs of 20 steps: {resident_mb():.1f} MB")


async def main():
    await many_runs()
    for count in (1000, 10_000):
        await long_session(count)
    for count in (1000, 10_000):
        await many_sessions(count)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as workspace:
        os.environ["HARNESS_HOME"] = home
        os.chdir(workspace)
        asyncio.run(main())
