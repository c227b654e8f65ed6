"""A session's events for someone who only watches: the run neither waits for them nor ends with them."""

import json
from collections.abc import AsyncGenerator, Iterable, Iterator

from harness_core.data.entries import Entry, Reply
from harness_core.data.events import CallRequested, Event, ReasoningDelta, TextDelta
from harness_core.data.messages import Reasoning, ToolCall, text_of
from harness_core.engine.channel import Channel
from harness_core.engine.state import RunState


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


async def follow_here(run: RunState, after: int) -> AsyncGenerator[Event, None]:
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
