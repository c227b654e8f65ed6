"""What the memory plugin's tests share."""

import json
import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness_core import CallFinished, Notice, SlashCommand, SlashContext
from harness_core.testing import ScriptedModel, call

SYNONYMS = {"automobile": "car", "vehicle": "car"}


def bag_of_words(text, size=256):
    vector = [0.0] * size
    for word in text.lower().replace(".", "").split():
        vector[zlib.crc32(SYNONYMS.get(word, word).encode()) % size] += 1
    return vector


@contextmanager
def embedding_server():
    """For faults: set `status`, `size`, `longest` or `body` on it. It keeps its `requests`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            texts = asked["documents" if self.path == "/v1/rerank" else "input"]
            server.requests.append((self.headers["Authorization"], texts))
            server.open.wait()
            data = [{"index": at, "embedding": bag_of_words(text, server.size)} for at, text in enumerate(texts)]
            body = server.body or json.dumps({"data": data[::-1]}).encode()
            self.send_response(400 if max(map(len, texts)) > server.longest else server.status)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.size, server.longest, server.body = [], 200, 256, 10_000, None
        server.url, server.open = f"http://127.0.0.1:{server.server_port}/v1", threading.Event()
        server.open.set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.open.set()
            server.shutdown()


async def use(harness, tool, session=None, **arguments):
    """The result of one call by the model."""
    result = await harness.run("Go.", session=session, model=ScriptedModel(call(tool, **arguments), "Done."))
    assert result.stop == "done", result
    return (await harness.log(result.session)).last(CallFinished)


async def remember(harness, *facts, session=None):
    for fact in facts:
        assert (await use(harness, "remember", session, text=fact)).status == "ok"


def texts_in(data):
    return [json.loads(line)["text"] for line in data.split("\n")[1:]]


async def search(harness, query, session=None):
    found = await use(harness, "search_memory", session, query=query)
    assert found.status == "ok", found.text
    return texts_in(found.text)


async def offered(harness, prompt, session=None):
    """All that the session has been offered, once this prompt is answered."""
    result = await harness.run(prompt, session=session, model=ScriptedModel("Done."))
    notices = (await harness.log(result.session)).entries(Notice)
    return [text for notice in notices if notice.source == "memory" for text in texts_in(notice.text)]


def answering(*answers, steps=()):
    """A model that gives the memory's own requests these answers, beside the steps of its script."""
    answers, steps = list(answers), list(steps)

    def reply(request):
        if request.purpose != "memory":
            return steps.pop(0) if steps else "Done."
        return json.dumps(answer) if isinstance(answer := answers.pop(0), dict) else answer

    return ScriptedModel(then=reply)


async def slash(harness, argument):
    (command,) = [item for _, item in harness.plugins.collect("harness_commands") if isinstance(item, SlashCommand)]
    return (await command.run(SlashContext(harness, "s", "memory", argument))).text
