"""What a step that reads or writes files costs with no server: python tests/benchmarks/steps.py

These are the tasks of `interfaces.py`, with every plugin on and a model in this process. Figures are medians of five.
"""

import asyncio
import statistics
import time

from interfaces import new_user  # isort: skip  It puts the tests' helpers on the path.

from features import reading, writing
from sessions import Forgetful

from harness_core import CallFinished, Harness


async def once(feature, count):
    with new_user() as workspace:
        task = await feature(workspace, count)
        settings = {"compaction": {"strategies": task.settings["compaction.strategies"]}}
        async with Harness(Forgetful(*task.replies()), workspace=workspace, settings=settings) as harness:
            clock, cpu = time.perf_counter(), time.process_time()
            result = await harness.run("Go")
            clock, cpu = time.perf_counter() - clock, time.process_time() - cpu
            statuses = {entry.status for entry in (await harness.log(result.session)).entries(CallFinished)}
    assert (result.stop, statuses) == ("done", {"ok"})
    return clock / count * 1000, cpu / count * 1000


async def main():
    for feature, count in ((reading, 1000), (writing, 300)):
        clock, cpu = map(statistics.median, zip(*[await once(feature, count) for _ in range(5)], strict=True))
        print(f"{feature.__doc__}, {count:,}: {clock:.2f} ms a step by the clock, and {cpu:.2f} ms of CPU")


if __name__ == "__main__":
    asyncio.run(main())
