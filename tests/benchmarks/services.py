"""What PostgreSQL and Temporal add to a step, against one activity for each step; and the figures behind the
capacity estimate in docs/services.md. It starts its own servers and worker, and needs Linux."""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

import temporalio.client
from temporalio import activity, workflow
from temporalio.worker import Worker

from harness_core import Completion, Harness, Model, Reply, Run, Text
from harness_core.testing import call
from harness_plugin_temporal import Client

HERE = Path(__file__).resolve().parent
STEPS, ACTIVITY_STEPS, SESSIONS, SESSION_STEPS, IDLE_SECONDS = 2000, 100, 1000, 20, 15


class Counter(Model):
    """Its prompt is a tool's name and how often to call it. It takes no time, however long the history is."""

    name = vendor = "counter"

    async def stream(self, request):
        tool, steps = request.messages[0].text.split()
        yield Completion([call(tool) if len(request.messages) // 2 < int(steps) else Text("Done.")])


async def tick() -> str:
    """Counts as a side effect, so its start is synced to disk."""
    return os.urandom(500).hex()


async def tick_and_stop(run: Run) -> str:
    """Ends the run after this step."""
    run.stop("step")
    return await tick()


async def wait() -> str:
    """Stands for a slow model or tool."""
    await asyncio.sleep(600)
    return "waited"


def make(**arguments):
    tools = [tick, tick_and_stop, wait]
    return Harness(Counter(), tools=tools, only=["postgres", "temporal"], max_steps=STEPS + 1, **arguments)


@workflow.defn(sandboxed=False)
class ActivityPerStep:
    @workflow.run
    async def run(self, session: str) -> None:
        while await workflow.execute_activity("step", session, start_to_close_timeout=timedelta(minutes=1)):
            pass


async def step_times(harness, session):
    replies = (await harness.log(session)).entries(Reply)
    return [(later.time - earlier.time) * 1000 for earlier, later in pairwise(replies)]


async def activity_per_step(address):
    async with make() as harness:

        @activity.defn
        async def step(session: str) -> bool:
            return (await harness.resume(session)).stop == "step"

        server = await temporalio.client.Client.connect(address)
        await harness.run(f"tick_and_stop {ACTIVITY_STEPS}", session="stepwise")
        async with Worker(server, task_queue="stepwise", workflows=[ActivityPerStep], activities=[step]):
            await server.execute_workflow(ActivityPerStep.run, "stepwise", id="stepwise", task_queue="stepwise")
        return (await step_times(harness, "stepwise"))[1:]


async def latency(client, address):
    async with make(store=":memory:") as local:
        await local.run(f"tick {STEPS}", session="local")
        base = statistics.mean(await step_times(local, "local"))
    assert (await client.run(f"tick {STEPS}", session="long")).stop == "done"
    ours = await step_times(client.harness, "long")
    added, rival = statistics.mean(ours) - base, statistics.mean(await activity_per_step(address)) - base
    print(f"A step in one process, in memory: {base:.2f} ms")
    print(f"Added by Temporal and PostgreSQL: {added:.2f} ms (p99 step {statistics.quantiles(ours, n=100)[98]:.2f} ms)")
    first, last = (statistics.mean(part) - base for part in (ours[:200], ours[-200:]))
    print(f"  in the first 200 of {STEPS} steps {first:.2f} ms, in the last 200 {last:.2f} ms")
    print(f"Added with one activity for each step: {rival:.1f} ms, or {rival / added:.0f} times as much")
    began = time.perf_counter()
    for _ in range(20):
        await client.run("tick 0")
    print(f"A whole run of one reply: {(time.perf_counter() - began) / 20 * 1000:.0f} ms")


def stat(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def children(pid):
    return [int(child) for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()]


class Meter:
    """Processor time of the worker, the two servers and this client."""

    def __init__(self, **processes):
        self.processes = processes

    def read(self):
        def seconds(pid):
            family = [pid, *children(pid)]
            return sum(int(ticks) for member in family for ticks in stat(member)[11:15]) / os.sysconf("SC_CLK_TCK")

        return {name: seconds(pid) for name, pid in self.processes.items()} | {"client": time.process_time()}

    async def of(self, work):
        before = self.read()
        await work
        return {name: seconds - before[name] for name, seconds in self.read().items()}


def show(label, used, count, less=None):
    shares = {name: (seconds - (less[name] if less else 0)) / count * 1000 for name, seconds in used.items()}
    print(f"Processor ms {label}: " + ", ".join(f"{name} {share:.2f}" for name, share in shares.items()))


async def capacity(client, meter, query):
    def resident_kb():
        return int(stat(meter.processes["worker"])[21]) * os.sysconf("SC_PAGE_SIZE") / 1024

    def stored():
        return query("SELECT pg_total_relation_size('harness_entries')")[0][0]

    async def in_batches(action, items):
        return [
            outcome
            for start in range(0, len(items), 100)
            for outcome in await asyncio.gather(*map(action, items[start : start + 100]))
        ]

    async def read_all(session):
        async for _ in client.follow(session):
            pass

    memory = resident_kb()
    sessions = await in_batches(client.start, ["wait 1"] * SESSIONS)
    while query("SELECT count(*) FROM harness_sessions WHERE owner IS NOT NULL")[0][0] < SESSIONS:
        await asyncio.sleep(1)
    await asyncio.sleep(3)
    print(f"Worker's memory: {memory / 1024:.0f} MB, and {(resident_kb() - memory) / SESSIONS:.0f} kB a new session")
    idle = await meter.of(asyncio.sleep(IDLE_SECONDS))
    show(f"a second for a session that waits ({SESSIONS} at once)", idle, SESSIONS * IDLE_SECONDS)
    streams = [asyncio.create_task(read_all(session)) for session in sessions[:200]]
    await asyncio.sleep(2)
    show("a second for a stream", await meter.of(asyncio.sleep(IDLE_SECONDS)), len(streams) * IDLE_SECONDS, idle)
    await in_batches(client.cancel, sessions)
    await asyncio.gather(*streams)
    await asyncio.sleep(3)

    show("for a run", empty := await meter.of(in_batches(client.run, ["tick 0"] * 500)), 500)
    size = stored()
    busy = await meter.of(in_batches(client.run, [f"tick {SESSION_STEPS}"] * 500))
    show("for a step (100 sessions at once)", busy, 500 * SESSION_STEPS, empty)
    print(f"Stored for a step with a result of 1 kB: {(stored() - size) / 500 / SESSION_STEPS / 1000:.1f} kB")


def main():
    sys.path += map(str, [HERE.parent / "support", *HERE.parents[1].glob("contrib/*/tests/support")])
    from postgres_server import running_postgres, sql
    from temporal_server import Workers, running_temporal

    with tempfile.TemporaryDirectory() as folder, running_postgres() as cluster, running_temporal() as address:
        url = cluster.new_store()
        os.environ |= {"HARNESS_HOME": folder, "HARNESS_STORE": url, "HARNESS_TEMPORAL__ADDRESS": address}
        [temporal] = children(os.getpid())
        postgres = int((cluster.folder / "data/postmaster.pid").read_text().split()[0])
        with Workers(folder, echo=False) as workers:
            [worker] = workers.start(
                "--app", "services:make", "--set", f"temporal.sessions={SESSIONS}", PYTHONPATH=str(HERE.resolve())
            )

            async def measure():
                async with Client(make()) as client:
                    await latency(client, address)
                    meter = Meter(worker=worker.pid, postgres=postgres, temporal=temporal)
                    await capacity(client, meter, lambda statement: sql(url, statement))

            asyncio.run(measure())


if __name__ == "__main__":
    main()
