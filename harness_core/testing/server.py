"""A Chat Completions server on loopback, for tests that run the `harness` command."""

import json
import sys
import threading
from collections import deque
from collections.abc import Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from harness_core.data.messages import Message, Reasoning, Text, ToolCall
from harness_core.log.view import check_pairing
from harness_core.testing.model import as_completion


def _fault(messages: list[dict[str, Any]]) -> str | None:
    """Why a vendor would answer 400."""
    try:
        for index, message in enumerate(messages):
            calls, content = message.get("tool_calls") or (), message.get("content")
            if message["role"] == "system" and index:
                return "a system message must come first"
            if not calls and not (content.strip() if isinstance(content, str) else content):
                return "a message is blank"
            for call in calls:
                json.loads(call["function"]["arguments"])
        check_pairing(
            Message(m["role"], [ToolCall("", id=c["id"]) for c in m.get("tool_calls") or ()], m.get("tool_call_id", ""))
            for m in messages
        )
    except ValueError as error:
        return str(error)
    return None


def _events(reply: Any, prompt_tokens: int) -> bytes:
    completion = as_completion(reply)
    deltas: list[dict[str, Any]] = []
    for index, part in enumerate(completion.parts):
        if isinstance(part, Text | Reasoning):
            deltas.append({"content" if isinstance(part, Text) else "reasoning_content": part.text})
        elif isinstance(part, ToolCall):
            function = {"name": part.name, "arguments": part.arguments}
            deltas.append(
                {"tool_calls": [{"index": index, "id": part.wire_id or f"call_{index}", "function": function}]}
            )
    finish = "tool_calls" if completion.calls and completion.finish == "stop" else completion.finish
    events: list[dict[str, Any]] = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    events.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    events.append({"choices": [], "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 10}})
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode() + b"data: [DONE]\n\n"


class ScriptedServer:
    """Use it in a `with` block, and pass its `url` as `base_url`.

    Replies are those of `ScriptedModel`, except that a function gets the request's JSON and is not async.
    A number is an HTTP error to answer with, and bytes are sent as the raw event stream.
    """

    def __init__(self, *replies: Any, then: Any = None, window: int | None = None, models: Sequence[str] = ()) -> None:
        self.replies = deque(replies)
        self.then = then
        self.window = window
        """With a window, a request of more tokens (at four bytes each) gets an overflow error."""
        self.models = models
        """The names that it lists at `/models`. With none, it has no such page."""
        self.requests: list[dict[str, Any]] = []
        self.keys: list[str] = []
        """The key that came with each request."""
        self.rejected: list[str] = []
        """Why each invalid request was answered 400."""

    def answer(self, body: dict[str, Any]) -> tuple[int, bytes]:
        """The status and the body of the response to one request."""
        self.requests.append(body)
        tokens = len(json.dumps([body.get("tools"), body["messages"]], ensure_ascii=False).encode()) // 4
        fault = _fault(body["messages"])
        if self.window and tokens > self.window:
            fault = f"This model's maximum context length is {self.window} tokens, and you sent {tokens}."
        if fault:
            self.rejected.append(fault)
            return 400, json.dumps({"error": {"message": fault, "type": "invalid_request_error"}}).encode()
        reply = self.replies.popleft() if self.replies else self.then
        reply = reply(body) if callable(reply) else reply
        if reply is None or isinstance(reply, int):
            message = "a scripted failure" if reply else "the script has no reply left"
            return reply or 400, json.dumps({"error": {"message": message}}).encode()
        return 200, reply if isinstance(reply, bytes) else _events(reply, tokens)

    def __enter__(self) -> Self:
        answer, keys, models = self.answer, self.keys, self.models

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                keys.append(self.headers.get("Authorization", "").removeprefix("Bearer "))
                status, data = answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(status)
                self.send_header("Content-Type", "text/event-stream" if status == 200 else "application/json")
                self.end_headers()
                self.wfile.write(data)

            def do_GET(self) -> None:
                if not models or self.path.partition("?")[0] != "/v1/models":
                    return self.send_error(404)
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps({"data": [{"id": name} for name in models]}).encode())

            def log_message(self, format: str, *args: Any) -> None:
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 1024

            def handle_error(self, request: Any, client_address: Any) -> None:
                if not isinstance(sys.exception(), ConnectionError):  # A client that a test killed.
                    super().handle_error(request, client_address)

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
