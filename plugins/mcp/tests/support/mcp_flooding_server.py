"""An MCP server whose tool `flood` answers with 400 MB, over each transport. Run as a script, it speaks stdio."""

import json
import queue
import sys
import threading
import zlib
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MEGABYTE = b"x" * 10**6


def answer(request):
    """The pieces of the one line that answers a request."""
    method, name = request["method"], (request.get("params") or {}).get("name")
    if method == "initialize":
        info = {"name": "flood", "version": "1"}
        body = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}}
    elif method == "tools/list":
        body = {"result": {"tools": [{"name": name} for name in ("flood", "echo")]}}
    elif method == "tools/call":
        body = {"result": {"content": [{"type": "text", "text": "FLOOD" if name == "flood" else "Still here."}]}}
    else:
        body = {"error": {"code": -32601, "message": "No such method"}}
    start, flood, end = json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}).encode().partition(b"FLOOD")
    return [start, *[MEGABYTE] * (400 if flood else 0), end]


def compressed(pieces):
    compressor = zlib.compressobj(1, wbits=31)
    yield from map(compressor.compress, pieces)
    yield compressor.flush()


class Handler(BaseHTTPRequestHandler):
    """The path says how it answers: /json, /gzip, /error, /events, or /sse for the old transport."""

    def send(self, pieces, content_type, status=200, encoding="identity"):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Encoding", encoding)
        self.end_headers()
        with suppress(OSError):
            for piece in pieces:
                self.wfile.write(piece)

    def do_GET(self):
        def events():
            yield b"event: endpoint\ndata: /messages\n\n"
            while pieces := outbox.get():
                yield from (b"data: ", *pieces, b"\n\n")

        self.server.outboxes.append(outbox := queue.Queue())
        self.send(events(), "text/event-stream")

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        pieces = answer(request) if "id" in request else None
        if not pieces or self.path == "/messages":
            self.send([], "text/plain", 202)
            if pieces:
                self.server.outboxes[-1].put(pieces)
        elif self.path == "/events":
            self.send([b"data: ", *pieces, b"\n\n"], "text/event-stream")
        elif self.path == "/gzip":
            self.send(compressed(pieces), "application/json", encoding="gzip")
        else:
            self.send(pieces, "application/json", 500 if self.path == "/error" and MEGABYTE in pieces else 200)

    def log_message(self, *_):
        pass


@contextmanager
def serving_floods():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.outboxes = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            for outbox in server.outboxes:
                outbox.put(None)
            server.shutdown()


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            sys.stdout.buffer.writelines([*answer(request), b"\n"])
            sys.stdout.buffer.flush()
