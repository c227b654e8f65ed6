"""The tokens of one task with 200 MCP calls, with and without code mode. The model is scripted, so this measures what
each way of working sends, and not whether a model would choose it.

The task: of 200 orders on a real MCP server, add up the late ones. Each order is about 600 bytes of JSON.
"""

import asyncio
import json
import sys
import tempfile

from harness_core import Harness
from harness_core.testing import ScriptedModel, call

ORDERS = 200
SCRIPT = f"""
orders = [await mcp__shop__get_order(number=number) for number in range({ORDERS})]
print(sum(order["total"] for order in orders if order["late"]))
"""


def order(number):
    lines = [
        {"sku": f"SKU-{number}-{line}", "name": f"Item {line} of order {number}", "cents": 499} for line in range(8)
    ]
    return {"number": number, "late": number % 7 == 0, "total": 100 + number, "lines": lines}


def serve():
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("shop", log_level="ERROR")
    server.tool(description="One order.")(get_order)
    server.run()


def get_order(number: int) -> str:
    return json.dumps(order(number))


async def measure(name, replies, *plugins):
    shop = {"command": sys.executable, "args": [__file__, "serve"], "allow": ["*"], "read_only": ["*"]}
    model = ScriptedModel(*replies, lambda request: request.messages[-1].text[:20])
    with tempfile.TemporaryDirectory() as folder:
        settings = {"mcp": {"servers": {"shop": shop}}}
        async with Harness(
            model, workspace=folder, store=":memory:", only=["mcp", *plugins], settings=settings, max_steps=300
        ) as harness:
            result = await harness.run("Add up the late orders.")
    assert result.stop == "done", result
    usage = result.usage
    print(f"{name:18} {usage.requests} requests, {usage.input_tokens:,} in, {usage.output_tokens:,} out")
    return result.text


async def main():
    calls = [call("mcp__shop__get_order", number=number) for number in range(ORDERS)]
    await measure("one call a reply", calls)
    await measure("20 calls a reply", [calls[start : start + 20] for start in range(0, ORDERS, 20)])
    await measure("all in one reply", [calls])
    total = await measure("code mode", [call("run_code", code=SCRIPT)], "code")
    assert total == str(sum(each["total"] for each in map(order, range(ORDERS)) if each["late"])), total


if __name__ == "__main__":
    serve() if sys.argv[1:] == ["serve"] else asyncio.run(main())
