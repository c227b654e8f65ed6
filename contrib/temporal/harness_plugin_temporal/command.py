"""`harness worker`."""

import asyncio
import logging
import signal
import sys
from argparse import Namespace
from datetime import timedelta

from temporalio import activity
from temporalio.client import Client
from temporalio.worker import Worker

from harness_core import Harness, UsageError, printable, stop_signals
from harness_core.frontend import load_app
from harness_plugin_temporal.attempt import Attempt, logger
from harness_plugin_temporal.connection import connect
from harness_plugin_temporal.settings import Settings
from harness_plugin_temporal.workflow import ACTIVITY, FOREVER, Order, RunWorkflow


async def work(args: Namespace) -> int:
    """`harness worker`: take runs from the queue until a signal comes."""
    harness = await _make_harness(args)
    flags = args.plugins.get("temporal").settings.model_dump(include=set(args.settings.get("temporal", ())))
    settings = harness.config.resolve("temporal", Settings).model_copy(update=flags)
    logger.addHandler(logging.StreamHandler())
    logger.propagate = False
    async with harness:
        # A worker without a model would take runs from the others, only to refuse them.
        if not harness.api_key_function:
            await harness.models.connect(harness.agent.model)
        worker = _make_worker(harness, await connect(harness, settings), settings)
        told_to_stop = _on_stop_signal()
        async with worker:
            _say(f"Working on the queue {settings.queue!r} at {settings.address}.")
            await told_to_stop.wait()
            _say(f"Draining {len(harness.running)} runs. Signal again to end at once.")
    return 0


async def _make_harness(args: Namespace) -> Harness:
    if not args.app:
        return Harness(workspace=args.workspace or ".", settings=args.settings)
    made = await load_app(args, "temporal")
    if not isinstance(made, Harness):
        raise UsageError(
            f"--app {args.app} gave a {type(made).__name__}. It must name a function that returns a Harness."
        )
    return made


def _make_worker(harness: Harness, client: Client, settings: Settings) -> Worker:
    @activity.defn(name=ACTIVITY)
    async def drive(order: Order) -> int:
        return await Attempt(harness, order, client.identity, settings.drain_seconds).make()

    return Worker(
        client,
        task_queue=settings.queue,
        workflows=[RunWorkflow],
        activities=[drive],
        max_concurrent_activities=settings.sessions,
        max_cached_workflows=0,  # The history is a few events, and a cached workflow would wait for a dead worker.
        max_heartbeat_throttle_interval=timedelta(seconds=settings.heartbeat_seconds / 4),
        graceful_shutdown_timeout=FOREVER,  # Each attempt keeps to `drain_seconds` itself.
    )


def _on_stop_signal() -> asyncio.Event:
    loop, told = asyncio.get_running_loop(), asyncio.Event()

    def stop(*_: object) -> None:
        for number in stop_signals():
            signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(told.set)

    for number in stop_signals():
        signal.signal(number, stop)
    return told


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
