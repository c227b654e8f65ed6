"""docs/examples/support_backend.py, as real servers with a real database and a scripted model."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import httpx2
import pytest
from real_parts import free_port, serving, wait_until

from harness_core.testing import ScriptedServer, call

EXAMPLES = Path(__file__).parent.parent / "docs/examples"
ROWS = """
INSERT INTO tenants VALUES
    ('acme', 'Acme pays within a week.', 'sk-acme-0123456789'), ('bolt', 'Bolt is terse.', 'sk-bolt-0123456789');
INSERT INTO users VALUES
    ('ann', 'acme', 'ann', 0), ('boss', 'acme', 'boss', 1), ('bob', 'bolt', 'bob', 0), ('rival', 'bolt', 'rival', 1);
INSERT INTO orders VALUES (7, 'ann', 500);
INSERT INTO old_chats VALUES ('ann', 1, 'user', 'My parcel is late.'), ('ann', 1, 'assistant', 'Sorry about that.');
"""


def model(request):
    """Refunds what the customer asks for, and otherwise repeats the last message."""
    tools = [tool["function"]["name"] for tool in request["tools"]]
    last = request["messages"][-1]
    asked = next(m["content"] for m in reversed(request["messages"]) if m["role"] == "user")
    if (amount := re.fullmatch(r"Refund (\d+)", asked)) and "hand_off" in tools:
        return call("hand_off", to="billing")
    if amount and (last["role"] == "user" or "specialist" in last["content"]):
        return call("refund", order=7, amount=int(amount[1]))
    return json.dumps({"message": last["content"]})


class Shop:
    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        self.model = stack.enter_context(ScriptedServer(then=model))
        self.db = stack.enter_context(closing(sqlite3.connect(folder / "shop.db", isolation_level=None)))
        self.db.executescript(f"PRAGMA journal_mode = WAL; {(EXAMPLES / 'shop.sql').read_text()} {ROWS}")

    def serve(self):
        port = free_port()
        env = os.environ | {
            "HARNESS_MODEL": "gpt-4o",
            "HARNESS_BASE_URL": self.model.url,
            "HARNESS_OPENAI__PROTOCOL": "chat",
        }
        command = [sys.executable, "-m", "uvicorn", "support_backend:app", "--app-dir", EXAMPLES, "--port", port]
        server = self.stack.enter_context(serving(command, f"http://127.0.0.1:{port}/docs", cwd=self.folder, env=env))
        server.url = f"http://127.0.0.1:{port}"
        return server

    def refunds(self):
        return [amount for (amount,) in self.db.execute("SELECT amount FROM refunds")]

    def logged(self, kind):
        with closing(sqlite3.connect(Path(os.environ["HARNESS_HOME"], "sessions.db"))) as store:
            return [json.loads(data) for (data,) in store.execute("SELECT data FROM entries WHERE kind = ?", (kind,))]


def client(server, user):
    return httpx2.Client(base_url=server.url, headers={"Authorization": f"Bearer {user}"}, trust_env=False, timeout=60)


def chatting(http, text):
    message = {"id": text, "role": "user", "parts": [{"type": "text", "text": text}]}
    return http.stream("POST", "/support/chat", json={"id": "1", "messages": [message]})


def say(server, user, text):
    with client(server, user) as http, chatting(http, text) as response:
        chunks = [
            json.loads(line[6:]) for line in response.raise_for_status().iter_lines() if line.startswith("data: {")
        ]
    answer = "".join(chunk.get("delta", "") for chunk in chunks)
    return {
        "stop": chunks[-1].get("messageMetadata", {"stop": "error"})["stop"],
        "answer": answer and json.loads(answer),
    }


@pytest.fixture
def shop(workspace, harness_home):
    with ExitStack() as stack:
        yield Shop(workspace, stack)


def test_the_whole_story(shop):
    front, office = shop.serve(), shop.serve()
    answer = {"message": "My card is [card]"}
    assert say(front, "ann", "My card is 4242 4242 4242 4242") == {"stop": "done", "answer": answer}
    assert say(front, "bob", "I guarantee it") == {"stop": "error", "answer": ""}
    anns, bobs = ([message["content"] for message in request["messages"]] for request in shop.model.requests)
    assert anns[0].endswith("Acme pays within a week.") and anns[1:3] == ["My parcel is late.", "Sorry about that."]
    assert bobs[0].endswith("Bolt is terse.") and len(bobs) == 2
    assert shop.model.keys == ["sk-acme-0123456789", "sk-bolt-0123456789"]

    assert say(front, "ann", "Refund 400")["stop"] == "needs_approval"
    assert say(front, "ann", "Any news?")["stop"] == "done"
    with client(office, "boss") as boss, client(office, "rival") as rival, client(office, "ann") as ann:
        [request] = boss.get("/requests").json()
        where, edit = f"/requests/{request['id']}", {"amount": 150}
        assert rival.get("/requests").json() == []
        assert [http.post(where, params=edit).status_code for http in (ann, rival, boss, boss)] == [403, 404, 202, 404]
        wait_until(lambda: "Refunded $150" in shop.model.requests[-1]["messages"][-1]["content"])
        assert (shop.refunds(), shop.model.keys[-1]) == ([150], "sk-acme-0123456789")
        assert shop.logged("approval_answered")[0]["decision"]["by"] == "boss"
        assert boss.get("/cost").json()["acme"]["cost"] > rival.get("/cost").json()["bolt"]["cost"] > 0


def refund_is_under_way(shop):
    return any(started["tool"] == "refund" for started in shop.logged("call_started"))


def test_a_refund_outlives_the_connection(shop):
    server = shop.serve()
    shop.db.execute("BEGIN IMMEDIATE")  # Which holds the tool at its write.
    with client(server, "ann") as http, chatting(http, "Refund 20"):
        wait_until(lambda: refund_is_under_way(shop))
    shop.db.execute("COMMIT")
    assert (wait_until(lambda: shop.logged("stopped"))[0]["reason"], shop.refunds()) == ("done", [20])


def test_a_refund_is_not_repeated_after_a_kill(shop):
    server = shop.serve()
    shop.db.execute("BEGIN IMMEDIATE")
    with client(server, "ann") as http, chatting(http, "Refund 20"):
        wait_until(lambda: refund_is_under_way(shop))
        with closing(sqlite3.connect(Path(os.environ["HARNESS_HOME"], "sessions.db"))) as store:
            store.execute("BEGIN IMMEDIATE")  # So the money is paid, and the result cannot be logged.
            shop.db.execute("COMMIT")
            wait_until(shop.refunds)
            server.kill()
            server.wait()
    assert say(shop.serve(), "ann", "Did that work?")["stop"] == "done"
    assert (shop.refunds(), shop.logged("call_finished")[-1]["status"]) == ([20], "unknown")


def test_it_is_typed(tmp_path):
    (tmp_path / "uses.py").write_text(
        "from support_backend import Answer, agent\n"
        "from harness_core import Runner\n"
        "from harness_plugin_temporal import Client\n"
        "here: Runner[Answer] = agent\n"
        "on_workers: Runner[Answer] = Client(agent)\n"
    )
    command = [sys.executable, "-m", "mypy", "--strict", *EXAMPLES.glob("*.py"), tmp_path / "uses.py"]
    done = subprocess.run(command, cwd=EXAMPLES.parent.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
