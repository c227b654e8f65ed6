"""Runs a script of 20 payments many times, each in a folder of its own, and kills the Nth at its Nth commit.

Usage: code_crash.py FOLDER before|after
"""

import asyncio
import os
import signal
import sys
from pathlib import Path

from harness_core import Harness, SQLiteStore
from harness_core.testing import ScriptedModel, call

SCRIPT = """
import random
for n in range(20):
    try:
        await pay(n=n, reference=random.random())
    except RuntimeError as error:
        print(n, error)
print("finished")
"""


class DyingStore(SQLiteStore):
    fatal = None

    async def acquire(self, *arguments, **options):
        lease = await super().acquire(*arguments, **options)
        commit, count = lease.commit, 0

        async def dying(*arguments, **options):
            nonlocal count
            count += 1
            if (count, "before") == self.fatal:
                os.kill(os.getpid(), signal.SIGKILL)
            await commit(*arguments, **options)
            if (count, "after") == self.fatal:
                os.kill(os.getpid(), signal.SIGKILL)

        lease.commit = dying
        return lease


async def work(folder, fatal=None):
    def pay(n: int, reference: float) -> None:
        with open(folder / "ledger", "a") as ledger:
            ledger.write(f"{n}\n")

    def reply(request):
        results = [message for message in request.messages if message.role == "tool"]
        return results[0].text if results else call("run_code", code=SCRIPT)

    store = DyingStore(folder / "log.db")
    store.fatal = fatal
    async with Harness(ScriptedModel(then=reply), tools=[pay], store=store, only=["code"]) as harness:
        has_begun = bool(await store.read("s"))
        result = await (harness.resume("s") if has_begun else harness.run("Pay.", session="s"))
    await store.aclose()
    return result


def kill_at_each_commit(root, moment):
    """Each attempt is a fork of this process, which has imported everything and started no thread."""
    import pydantic_monty  # noqa: F401

    for commit in range(1, 1000):
        (folder := root / str(commit)).mkdir()
        if not (child := os.fork()):
            asyncio.run(work(folder, (commit, moment)))
            os._exit(0)
        if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) != -signal.SIGKILL:
            return


if __name__ == "__main__":
    kill_at_each_commit(Path(sys.argv[1]), sys.argv[2])
