"""How the viewer scales: python tests/benchmarks/viewer.py"""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path += map(str, Path(__file__).parents[2].glob("*/*/tests/support"))

from viewer_sessions import chromium

from harness_core import Completion, Harness, Model, Text, Usage
from harness_core.testing import call

ROUNDS = 3
TIMED = """async (code) => {
  const start = performance.now();
  ({
    step: () => document.querySelector(".area").dispatchEvent(new MouseEvent("click", { clientX: 1e6 })),
    search: () => Object.assign(document.querySelector("#search"), { value: "result 7" }).oninput(),
  })[code]();
  document.body.offsetHeight;
  return performance.now() - start;
}"""


class Stepper(Model):
    """Unlike a `ScriptedModel`, it keeps no copy of each request."""

    name = vendor = "scripted"

    def __init__(self, steps):
        self.left = steps

    async def stream(self, request):
        self.left -= 1
        calls = [call("look", number=self.left)] if self.left else []
        tokens = 60 * len(request.messages)
        usage = Usage(tokens, 20, max(0, tokens - 120), cost=tokens * 3e-7)
        yield Completion([Text(f"There are {self.left} steps to go."), *calls], usage=usage)


def look(number: int) -> str:
    return f"Result {number}. " * 40


async def viewer(browser, folder, steps):
    """With no compaction, so that the last step saw every message."""
    async with Harness(Stepper(steps), tools=[look], only=[], workspace=folder, max_steps=steps) as harness:
        session = (await harness.run("Look at everything.")).session
    file, rounds = folder / f"{steps}.html", []
    for _ in range(ROUNDS):
        page = await browser.new_page()
        start = time.perf_counter()
        command = [sys.executable, "-m", "harness_core", "view", session, "--output", file]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        written = time.perf_counter()
        await page.goto(file.as_uri())
        await page.locator(".row").first.wait_for()
        times = [written - start, time.perf_counter() - written]
        rounds.append([*times, await page.evaluate(TIMED, "step"), await page.evaluate(TIMED, "search")])
        await page.close()
    write, load, step, search = map(statistics.median, zip(*rounds, strict=True))
    print(
        f"viewer, {steps:,} steps: {file.stat().st_size / 1e6:.1f} MB, written in {write:.2f} s, opens in "
        f"{load:.2f} s, shows the last step in {step:.0f} ms, searches in {search:.0f} ms"
    )


async def main():
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as workspace:
        os.environ["HARNESS_HOME"], folder = home, Path(workspace)
        async with chromium() as browser:
            for steps in 2_000, 20_000:
                await viewer(browser, folder, steps)


if __name__ == "__main__":
    asyncio.run(main())
