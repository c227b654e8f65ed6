"""A server that sends without end costs one call, and not the process."""

import asyncio
import os
import sys

import mcp_flooding_server
import pytest
from capped import run_capped
from mcp_servers import fake, results, using

from harness_core import Alert
from harness_core.testing import call


@pytest.mark.parametrize("transport", ["stdio", "json", "gzip", "error", "events", "sse"])
def test_a_message_of_400_mb_is_refused_and_the_next_call_works(workspace, transport):
    with mcp_flooding_server.serving_floods() as url:
        server = {"url": f"{url}/{transport}", "type": "sse" if transport == "sse" else "http"}
        if transport == "stdio":
            server = {"command": sys.executable, "args": [mcp_flooding_server.__file__]}
        said = run_capped(workspace, ("mcp__s__flood", {}), ("mcp__s__echo", {}), **using({"s": server}))
    flooded, echoed = said.splitlines()
    assert flooded.startswith("unknown:")
    assert "larger than 64 MB" in flooded
    assert echoed == "ok: Still here."


async def test_the_pages_of_a_listing_count_together(make_harness, monkeypatch):
    monkeypatch.setattr("harness_plugin_mcp.connection.MAX_MESSAGE_BYTES", 1000)
    async with make_harness("Done.", **using({"s": fake(*"abcdefghijkl", page=1)})) as harness:
        (alert,) = [event.text async for event in harness.stream("Go.") if isinstance(event, Alert)]
    assert "list of tools is larger than" in alert


@pytest.mark.skipif(sys.platform != "linux", reason="It needs /proc")
async def test_error_output_does_not_fill_the_disk(make_harness):
    server = fake("pid")
    noisy = {"command": "sh", "args": ["-c", 'head -c 30000000 /dev/zero >&2; exec "$@"', "sh", server["command"]]}
    server |= noisy | {"args": noisy["args"] + server["args"]}
    async with make_harness(call("mcp__s__pid"), "Done.", **using({"s": server})) as harness:
        await harness.run("Go.", session="s")
        (pid,) = await results(harness, "s")
        async with asyncio.timeout(10):
            while os.stat(f"/proc/{pid.text}/fd/2").st_size > 10_000_000:
                await asyncio.sleep(0.05)
