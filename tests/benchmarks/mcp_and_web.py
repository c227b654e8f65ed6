"""What `mcp`, `web` and `browser` cost: prompt tokens, time per step and call, and stalls of the event loop."""

import asyncio
import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path += map(str, Path(__file__).parents[2].glob("*/*/tests/support"))
from mcp_servers import fake, many_tools
from web_site import fetch, page, serving_site

from harness_core import Harness
from harness_core.testing import ScriptedModel, ScriptedServer, call


async def first_request_tokens(plugins, **settings):
    sizes = []

    def measure(body):
        sizes.append(len(json.dumps(body, separators=(",", ":"), ensure_ascii=False).encode()) / 4)
        return "Done."

    with ScriptedServer(measure) as server:
        arguments = {"base_url": server.url, "only": ["openai", *plugins], "tools": [nothing], "settings": settings}
        async with Harness("m", **arguments) as harness:
            await harness.run("Go.")
    return sizes[0]


async def nothing():
    pass


async def step_ms(plugins, step, **settings):
    model, times = ScriptedModel(), []
    async with Harness(model, only=plugins, tools=[nothing], store=":memory:", settings=settings) as harness:
        for _ in range(9):
            model.replies.extend([*[step] * 100, "Done."])
            started = time.perf_counter()
            assert (await harness.run("Go.")).stop == "done"
            times.append((time.perf_counter() - started) * 10)
    return statistics.median(times)


async def timed(work):
    """Seconds in all, and the event loop's longest stall in milliseconds."""
    task, stall, started = asyncio.ensure_future(work), 0, time.perf_counter()
    while not task.done():
        before = time.perf_counter()
        await asyncio.sleep(0.001)
        stall = max(stall, time.perf_counter() - before)
    assert task.result().status == "ok"
    return f"{time.perf_counter() - started:.2f} s, longest stall {stall * 1000:.0f} ms"


async def main():
    big = {"mcp": {"servers": {"big": fake(*many_tools())}}}
    bare = await first_request_tokens([])
    for name, plugins, settings in [
        ("mcp, no server", ["mcp"], {}),
        ("mcp, 200 tools", ["mcp"], big),
        ("web", ["web"], {}),
        ("web and browser", ["web", "browser"], {}),
    ]:
        tokens = await first_request_tokens(plugins, **settings) - bare
        print(f"{name}: +{tokens:.0f} tokens, {await step_ms(plugins, call('nothing'), **settings):.3f} ms a step")
    print(f"no plugin: {await step_ms([], call('nothing')):.3f} ms a step")
    inner = call("mcp_call", name="mcp__big__get_issue")
    print(f"a step that calls a stdio server: {await step_ms(['mcp'], inner, **big):.3f} ms")

    with serving_site() as site:
        site.pages["/app"] = page("<body><script>document.write('Written by a script. '.repeat(20))</script>")
        settings = {"web": {"allow_hosts": [site.place]}}
        async with Harness(ScriptedModel(), only=["web", "browser"], settings=settings) as harness:
            for path in "library/json.html", "library/json.html", "library/stdtypes.html", "app", "app":
                print(f"fetch /{path}: {await timed(fetch(harness, f'{site.url}/{path}'))}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["HARNESS_HOME"] = home
        os.chdir(home)
        asyncio.run(main())
