"""Skills from a server on the official SDK."""

import sys

from files_calls import plant
from mcp_servers import results, using

from harness_core.testing import call

SERVER = """
import sys
from mcp.extensions.skills.server import Skills
from mcp.server.mcpserver import MCPServer
MCPServer("shop", extensions=[Skills(sys.argv[1])]).run()
"""
SKILL = "---\nname: refunds\ndescription: Refund an order.\n---\nCheck the receipt first.\n"


async def test_a_servers_skills_are_listed_loaded_and_read(make_harness, tmp_path):
    plant(tmp_path, {"served/refunds/SKILL.md": SKILL, "served/refunds/notes/limits.md": "At most 40 euros."})
    server = {"command": sys.executable, "args": ["-c", SERVER, str(tmp_path / "served")], "allow": ["*"]}
    asked = [{}, {"file": "notes/limits.md"}, {"file": "../other"}, {"name": "refund"}]
    calls = [call("mcp__shop__load_skill", **{"name": "refunds", **each}) for each in asked]
    async with make_harness(*calls, "Done.", **using({"shop": server}, startup_wait=60)) as harness:
        loaded, file, outside, unknown = await results(harness, (await harness.run("Go.")).session)
    assert any("refunds: Refund an order." in tool.description for tool in harness.agent.model.requests[0].tools)
    assert "Check the receipt first." in loaded.text and "notes/limits.md" in loaded.text
    assert loaded.details["external"] and file.text == "At most 40 euros."
    assert outside.status == "error" and "Did you mean" in unknown.text
