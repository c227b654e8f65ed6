"""Each feature through each interface, at a usual size and at ten times that: interfaces.py [FEATURE ...]

A figure is the median of ROUNDS (3) new processes, in seconds from their start to the answer. Every plugin is on, the
model answers at once, and the first row shows what starting alone takes.
"""

import asyncio
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

sys.path += map(str, Path(__file__).parents[2].glob("*/*/tests/support"))

import httpx2
from acp_editor import editor
from features import ANSWER, FEATURES
from terminal import HARNESS, in_terminal

from harness_core import CallFinished, Harness
from harness_core.testing import ScriptedServer

ROUNDS = int(os.environ.get("ROUNDS", "3"))
HERE = str(Path(__file__).resolve().parent)
PROGRAM = """import sys
from harness_core import Harness
Harness(workspace=".", approver=lambda request: True).run_sync("Go", session=sys.argv[1] or None)"""


class Server(ScriptedServer):
    ending = b""
    """New for each run, since the terminal also shows a session's earlier answers."""

    def answer(self, body):
        # To check and keep each request would cost more than the harness does.
        self.requests.clear()
        status, events = super().answer({"messages": [], "latest": body["messages"][-3:]})
        return status, events.replace(ANSWER.encode(), self.ending)


def flags(session):
    return ["--yes", *(["--session", session] if session else [])]


async def api(server, session):
    subprocess.run([sys.executable, "-c", PROGRAM, session], check=True)
    return time.perf_counter()


async def command(server, session):
    subprocess.run([*HARNESS, "run", "Go", *flags(session)], check=True, capture_output=True, input=b"")
    return time.perf_counter()


async def terminal(server, session):
    with in_terminal([*HARNESS, *flags(session)]) as (send, wait):
        wait(b"Give a task")
        send(b"Go\r")
        wait(server.ending)
        wait(b"Give a task")
        return time.perf_counter()


async def acp(server, session):
    async with editor(server, Path.cwd(), "--yes") as client:
        await (client.load(session) if session else client.new())
        await client.say("Go")
        return time.perf_counter()


async def chat(server, session):
    """`harness serve`, and the AI SDK's request. Its threads are its own, so it cannot continue a given session."""
    serve, env = [*HARNESS, "serve", "--port", "0", "--app", "served:make"], os.environ | {"PYTHONPATH": HERE}
    with subprocess.Popen(serve, env=env, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://[\d.]+:\d+", process.stderr.readline())[0]
            headers = {"Authorization": process.stderr.readline().split(": ")[-1].strip()}
            message = {"id": "1", "role": "user", "parts": [{"type": "text", "text": "Go"}]}
            body = {"id": f"thread-{process.pid}", "messages": [message]}
            httpx2.post(f"{url}/chat", json=body, headers=headers, trust_env=False, timeout=600).raise_for_status()
            return time.perf_counter()
        finally:
            process.terminate()


async def check(session):
    """A run that failed would be quick."""
    async with Harness(only=[], lazy=True) as harness:
        [info] = [await harness.store.info(session)] if session else await harness.store.sessions(limit=1)
        log = await harness.log(info.id)
    failed = [result.text for result in log.entries(CallFinished) if result.status != "ok"]
    assert (info.stop, failed) == ("done", []) and log.answer.endswith(ANSWER), (info.stop, failed[:1], log.all[-1])


@contextmanager
def new_user():
    before = dict(os.environ)
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as workspace:
        os.environ |= {"HARNESS_HOME": home, "HOME": home, "TERM": "xterm-256color", "HARNESS_MODEL": "scripted"}
        os.environ |= {"HARNESS_MAX_STEPS": "100000", "HARNESS_CONTEXT_WINDOW": "128000"}
        os.chdir(workspace)
        try:
            yield Path(workspace)
        finally:
            os.chdir("/")
            os.environ.clear()
            os.environ.update(before)


async def measure(feature, size):
    with new_user() as workspace, Server() as server:
        os.environ["HARNESS_BASE_URL"] = server.url
        task = await feature(workspace, size)
        for name, value in task.settings.items():
            os.environ[f"HARNESS_{name.replace('.', '__').upper()}"] = json.dumps(value)
        times = {interface: [] for interface in (api, command, terminal, acp, *([] if task.session else [chat]))}
        with task.beside or nullcontext():
            for number, interface in enumerate([*times] * ROUNDS):
                server.replies += task.replies()
                server.then, server.ending = task.then, f"{number:02}{ANSWER}".encode()
                started = time.perf_counter()
                times[interface].append(await interface(server, task.session) - started)
                await check(task.session)
    return [statistics.median(seconds) for seconds in times.values()]


async def main(chosen):
    print("| Task | Size | API | `harness run` | Terminal | ACP | Server |\n|---|---|---|---|---|---|---|")
    for feature, usual in FEATURES.items():
        if feature.__name__ in chosen or not chosen:
            for size in dict.fromkeys([usual, 10 * usual]):
                figures = " | ".join(f"{seconds:.2f}" for seconds in await measure(feature, size))
                print(f"| {feature.__doc__ if size == usual else ''} | {size:,} | {figures} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
