"""A model that says what it is told to."""

import asyncio
import inspect
import json
from collections import deque
from collections.abc import AsyncGenerator
from dataclasses import replace
from typing import Any

from harness_core.contracts.models import Completion, Model, ModelError, ModelRequest
from harness_core.data.events import Event, ReasoningDelta, TextDelta
from harness_core.data.messages import Part, Reasoning, Text, ToolCall
from harness_core.log.view import check_pairing


def call(tool: str, /, **arguments: Any) -> ToolCall:
    """A call for a script: `call("read_file", path="a.py")`."""
    return ToolCall(tool, json.dumps(arguments))


def as_completion(reply: Any) -> Completion:
    """The completion that a scripted reply stands for."""
    if isinstance(reply, Completion):
        return replace(reply)
    items = reply if isinstance(reply, list | tuple) else [reply]
    parts: list[Part] = [Text(item) if isinstance(item, str) else item for item in items]
    return Completion(parts)


class ScriptedModel(Model):
    """Gives the replies in turn, and rejects an invalid request as a vendor would.

    A reply is text, a `call(...)`, a list of those, a `Completion`, an exception to raise, or a function
    (sync or async) from the request to one of these. `then` is the reply once the others are used up.
    """

    def __init__(
        self,
        *replies: Any,
        then: Any = None,
        name: str = "scripted",
        vendor: str = "scripted",
        window: int | None = None,
    ) -> None:
        self.name, self.vendor = name, vendor
        self.replies = deque(replies)
        self.requests: list[ModelRequest] = []
        """Every request, as it was when it was sent."""
        self._then = then
        self._window = window

    async def context_window(self) -> int | None:
        return self._window

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Event | Completion, None]:
        request = replace(request, messages=list(request.messages))
        self.requests.append(request)
        check_pairing(request.messages)
        await asyncio.sleep(0)
        reply = self.replies.popleft() if self.replies else self._then
        if callable(reply):
            reply = reply(request)
            reply = await reply if inspect.isawaitable(reply) else reply
        if reply is None:
            raise ModelError("The script has no reply left.", "invalid")
        if isinstance(reply, BaseException):
            raise reply
        completion = as_completion(reply)
        for part in completion.parts:
            if isinstance(part, Text | Reasoning):
                yield TextDelta(part.text) if isinstance(part, Text) else ReasoningDelta(part.text)
        yield completion
