"""A model server on loopback whose every byte a test can choose, for any of the protocols."""

import asyncio
import json
from collections import deque
from dataclasses import dataclass

from aiohttp import web
from sdk_types import request_fault

from harness_core import Harness

DONE = b"data: [DONE]\n\n"
RESET = object()
"""As a reply or a piece of one: drop the connection."""
MAX_JUDGED = 30
"""The later requests of a long run only repeat these."""


@dataclass
class Seen:
    url: object
    headers: object
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)


class Mock:
    """A reply is bytes, a list of bytes and pauses in seconds, an `error(...)`, or a function of the request's JSON.

    When it is left, the requests that it got are checked against the types of the vendor's SDK.
    """

    def __init__(self, *replies, then=None, pages=None):
        self.replies, self.then, self.pages = deque(replies), then, pages or {}
        self.requests = []

    async def __aenter__(self):
        app = web.Application(client_max_size=1 << 28)
        app.router.add_route("*", "/{path:.*}", self._serve)
        self._runner = web.AppRunner(app, shutdown_timeout=0.01, handler_cancellation=True)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.root = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        self.url = f"{self.root}/v1"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        for request in self.requests[:MAX_JUDGED]:
            if fault := request_fault(request.url.path, request.body):
                raise AssertionError(f"The vendor's SDK would not send this request: {fault}")

    @property
    def bodies(self):
        return [request.body for request in self.requests]

    def harness(self, model="m", only=("openai", "anthropic"), **arguments):
        return Harness(model, **{"base_url": self.url, "only": only, "store": ":memory:", **arguments})

    async def run(self, model="m", prompt="Go.", **arguments):
        """The result of one run. Its events are left in `events`."""
        async with self.harness(model, **arguments) as harness:
            self.events = [event async for event in harness.stream(prompt)]
        return self.events[-1].result

    def shown(self, kind):
        return "".join(event.text for event in self.events if event.kind == kind)

    async def _serve(self, request):
        if request.method == "GET" or request.path in self.pages:
            page = self.pages.get(request.path)
            return web.Response(status=404) if page is None else web.json_response(page() if callable(page) else page)
        self.requests.append(Seen(request.url, request.headers, await request.read()))
        reply = self.replies.popleft() if self.replies else self.then
        reply = reply(self.requests[-1].body) if callable(reply) else reply
        if isinstance(reply, tuple):
            return web.Response(status=reply[0], text=reply[1], headers=reply[2])
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        for piece in reply if isinstance(reply, list) else [reply]:
            if piece is RESET:
                request.transport.abort()
                break
            await response.prepare(request)
            await (response.write(piece) if isinstance(piece, bytes) else asyncio.sleep(piece))
        return response


def error(status, body="failed", **headers):
    text = body if isinstance(body, str) else json.dumps(body)
    return status, text, {name.replace("_", "-"): value for name, value in headers.items()}


def sse(*events):
    return b"".join(b"data: %b\n\n" % json.dumps(event).encode() for event in events)


def deltas(*items):
    """Chat Completions events that do not end the reply. A string stands for a piece of text."""
    return sse(*({"choices": [{"delta": {"content": d} if isinstance(d, str) else d}]} for d in items))


def chat(*items, finish="stop", usage=None):
    ending = {"choices": [{"delta": {}, "finish_reason": finish}]}
    usage = {"prompt_tokens": 100, "completion_tokens": 10} if usage is None else usage
    return deltas(*items) + sse(ending, {"choices": [], "usage": usage}) + DONE


def piece(name=None, arguments=None, **fields):
    return {"tool_calls": [{**fields, "function": {"name": name, "arguments": arguments}}]}


def chat_call(name, id="call_0", **arguments):
    return chat(piece(name, json.dumps(arguments), index=0, id=id), finish="tool_calls")


def responses(*items, ending="completed", **response):
    events = []
    for item in items:
        for key, kind in (("summary", "reasoning_summary_text"), ("content", "output_text")):
            events += [{"type": f"response.{kind}.delta", "delta": block["text"]} for block in item.get(key, ())]
        events.append({"type": "response.output_item.done", "item": item})
    usage = {"input_tokens": 100, "output_tokens": 10, "input_tokens_details": {"cached_tokens": 40}}
    return sse(*events, {"type": f"response.{ending}", "response": {"output": items, "usage": usage, **response}})


def output_text(text, **fields):
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}], **fields}


def messages(*blocks, stop="end_turn", usage=None):
    """Messages events, with each block's text, signature and input sent as deltas."""
    events = [{"type": "message_start", "message": {"usage": usage or {"input_tokens": 100, "output_tokens": 1}}}]
    for index, block in enumerate({"type": "text", "text": b} if isinstance(b, str) else dict(b) for b in blocks):
        pieces = []
        for key in block.keys() & {"text", "thinking", "signature"}:
            pieces.append({"type": f"{key}_delta", key: block[key]})
            block[key] = ""
        if "input" in block:
            text, block["input"] = json.dumps(block["input"]), {}
            pieces += [{"type": "input_json_delta", "partial_json": half} for half in (text[:3], text[3:])]
        pieces += [{"type": "citations_delta", "citation": citation} for citation in block.pop("citations", ())]
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in pieces]
        events += [{"type": "content_block_stop", "index": index}, {"type": "ping"}]
    events.append({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 10}})
    return b"".join(b"event: %b\n%b" % (e["type"].encode(), sse(e)) for e in [*events, {"type": "message_stop"}])


def recorder():
    """A tool, and the list of what it was called with."""
    calls = []

    async def note(n: int = 0) -> str:
        """Note a number."""
        calls.append(n)
        return f"noted {n}"

    return note, calls
