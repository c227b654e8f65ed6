"""What both adapters' connections send, to whom, and how much they take."""

import asyncio
import itertools
import os
import signal
import ssl
import subprocess
import sys
import threading
import time
from contextlib import asynccontextmanager, suppress

import pytest
from openai_mock import Mock

from harness_core import Harness

KEY = "sk-0123456789abcdef"
BOTH = pytest.mark.parametrize("model", ["m", "claude-sonnet-5-6"])


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@asynccontextmanager
async def listening(serve, **options):
    async def handle(reader, writer):
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            await serve(reader, writer)
        writer.close()

    async with await asyncio.start_server(handle, "127.0.0.1", 0, **options) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def run(model, url):
    async with Harness(model, base_url=url, api_key=KEY, only=["openai", "anthropic"], store=":memory:") as harness:
        return await harness.run("Go")


@BOTH
async def test_a_proxy_is_not_sent_the_key(monkeypatch, model):
    seen = []

    async def proxy(reader, writer):
        seen.append((await reader.readuntil(b"\r\n\r\n")).decode())

    async with listening(proxy) as address:
        monkeypatch.setenv("HTTPS_PROXY", f"http://{address}")
        await run(model, "https://model.example/v1")
    assert seen[0].startswith("CONNECT model.example:443")
    assert KEY not in seen[0]


@BOTH
async def test_a_socks_proxy_is_used(monkeypatch, model):
    asked_for = []

    async def proxy(reader, writer):
        await reader.readexactly(3)
        writer.write(b"\x05\x00")
        asked_for.append(await reader.read(100))

    async with listening(proxy) as address:
        monkeypatch.setenv("ALL_PROXY", f"socks5://{address}")
        await run(model, "https://model.example/v1")
    assert b"model.example" in asked_for[0]


@BOTH
async def test_a_redirect_is_followed_only_within_the_origin(model):
    async with (
        Mock() as elsewhere,
        Mock((307, "", {"Location": "/v2"}), (307, "", {"Location": elsewhere.url})) as mock,
    ):
        result = await run(model, mock.url)
    assert (mock.requests[1].url.path, mock.requests[1].raw) == ("/v2", mock.requests[0].raw)
    assert elsewhere.requests == []
    assert "redirects" in result.detail


@pytest.mark.parametrize(
    ("status", "piece", "message"),
    [
        (200, b'data: {"choices":[{"delta":{"content":"%b"}}]}\n\n' % (b"x" * 60_000), "over 4,000,000 characters"),
        (200, b"x" * 60_000, "16 MB for one event"),
        (200, b": ping %b\n" % (b"x" * 60_000), "128 MB in all"),
        (200, b"data: [%b\n" % (b"1," * 10_000), "128 MB in all"),
        (500, b"x" * 60_000, "answered 500"),
    ],
    ids=["text", "line", "pings", "event", "error"],
)
async def test_a_reply_that_never_ends_is_refused(status, piece, message):
    async def endless(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 %d Anything\r\nContent-Type: text/event-stream\r\n\r\n" % status)
        for _ in itertools.count():
            writer.write(piece)
            await writer.drain()
            await asyncio.sleep(0)

    async with listening(endless) as address:
        result = await run("m", f"http://{address}/v1")
    assert result.stop == "error"
    assert message in result.detail


def test_more_sessions_than_file_descriptors_queue(scripted_server):
    program = """
import asyncio, resource, sys
from harness_core import Harness

async def main():
    async with Harness("m", base_url=sys.argv[1], only=["openai"]) as harness:
        print({result.stop for result in await asyncio.gather(*(harness.run("Go") for _ in range(300)))})

resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
asyncio.run(main())
"""
    server = scripted_server(then=lambda body: time.sleep(0.2) or "Done.")
    assert subprocess.run([sys.executable, "-c", program, server.url], capture_output=True).stdout == b"{'done'}\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP], ids=lambda number: number.name)
def test_a_signal_stops_a_run_in_good_order(cli, scripted_server, workspace, number):
    asked, over = threading.Event(), threading.Event()
    server = scripted_server(lambda body: asked.set() or (over.wait(60) and "Too late."))
    command = [sys.executable, "-m", "harness_core", "run", "Go", "--model", "m", "--base-url", server.url]
    with subprocess.Popen(
        command, cwd=workspace, stdin=subprocess.DEVNULL, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    ) as process:
        assert asked.wait(60)
        process.send_signal(number)
    over.set()
    assert process.returncode == 130
    assert "cancelled" in cli("sessions").stdout


@BOTH
async def test_an_https_proxy_is_trusted_by_the_named_certificates(monkeypatch, tmp_path, model):
    certificate, key, seen = tmp_path / "cert.pem", tmp_path / "key.pem", []
    options = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=p -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(["openssl", *options.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True)
    (context := ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)).load_cert_chain(certificate, key)

    async def proxy(reader, writer):
        seen.append(await reader.readline())

    async with listening(proxy, ssl=context) as address:
        monkeypatch.setenv("HTTP_PROXY", f"https://{address}")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        await run(model, f"http://{address}/v1")
    assert seen[0].startswith(b"POST http://127.0.0.1")
