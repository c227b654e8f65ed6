"""A session's events for someone who only watches: the run neither waits for them nor ends with them."""

import asyncio
import json
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable, Iterator
from contextlib import aclosing
from typing import Any

from harness_core.contracts.store import Store
from harness_core.data.entries import Entry, Reply
from harness_core.data.events import CallRequested, Event, ReasoningDelta, Result, RunFinished, TextDelta
from harness_core.data.messages import Reasoning, ToolCall, text_of
from harness_core.engine.channel import Channel
from harness_core.engine.scheduler import Scheduler
from harness_core.engine.state import RunState
from harness_core.log.log import Log
from harness_core.storage.sessions import read_log

POLL_SECONDS = 0.2
"""How often a session that runs in another process is looked at."""


def events_from(entries: Iterable[Entry]) -> Iterator[Event]:
    """Logged entries as a stream would have shown them, with each reply's text in one piece."""
    for entry in entries:
        parts = entry.parts if isinstance(entry, Reply) and not entry.imported else []  # Or it never streamed.
        if thought := "".join(part.text for part in parts if isinstance(part, Reasoning)):
            yield ReasoningDelta(thought, session=entry.session)
        if text := text_of(parts):
            yield TextDelta(text, session=entry.session)
        yield entry
        for part in parts:
            if isinstance(part, ToolCall):
                yield CallRequested(part.id, part.name, json.loads(part.arguments), session=entry.session)


async def follow(
    store: Store,
    scheduler: Scheduler,
    session: str,
    after: int | None,
    result_from: Callable[[Log], Awaitable[Result[Any]]],
) -> AsyncGenerator[Event, None]:
    """Poll the log until its latest run has ended, or turns out to be a run of this process."""
    log = Log(session)
    while not ((run := scheduler.running.get(session)) and run.started):
        running = bool(run) or (await store.info(session)).running  # Asked first, so that no entry is missed.
        log = await read_log(store, session, log)
        after = log.before_last_run if after is None else after
        for event in events_from(log.all[after:]):
            yield event
        after = max(after, len(log.all))
        if not running:
            yield RunFinished(await result_from(log), session=session)
            return
        await asyncio.sleep(0.01 if run else POLL_SECONDS)
    async with aclosing(_follow_here(run, run.log.before_last_run if after is None else after)) as events:
        async for event in events:
            yield event


async def _follow_here(run: RunState, after: int) -> AsyncGenerator[Event, None]:
    """What a run of this process has logged after an entry and is streaming now, and then its events as they come."""
    channel = Channel()
    channel.events += [*events_from(run.log.all[after:]), *run.streaming]
    run.followers.append(channel)
    if run.task:
        run.task.add_done_callback(lambda _: channel.close())
    try:
        while await channel.more():
            while channel.events:
                yield channel.events.popleft()
    finally:
        run.followers.remove(channel)
