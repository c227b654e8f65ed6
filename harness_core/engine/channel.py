"""Carries a run's events to whoever streams it."""

import asyncio
from collections import deque

from harness_core.data.events import Event


class Channel:
    """Sending never waits. Between steps the run waits for `caught_up`, so a reader's reaction is in time."""

    def __init__(self) -> None:
        self.events: deque[Event] = deque()
        self.closed = False
        self._sent = asyncio.Event()
        self._read = asyncio.Event()

    def send(self, event: Event) -> None:
        """Queue an event for the reader."""
        if not self.events:
            self._sent.set()
            self._read.clear()
        self.events.append(event)

    def close(self) -> None:
        """No more events will be sent, or read."""
        self.closed = True
        self._sent.set()
        self._read.set()

    async def more(self) -> bool:
        """For the reader, once it has dealt with every event: wait for others. False at the end."""
        while not self.events and not self.closed:
            self._read.set()
            self._sent.clear()
            await self._sent.wait()
        return bool(self.events)

    async def caught_up(self) -> None:
        """For the run: wait until the reader has dealt with every event."""
        if not self.closed:
            await self._read.wait()
