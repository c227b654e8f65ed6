"""The client that the official conformance suite runs: a harness that calls each of the server's tools once."""

import asyncio
import json
import os
import sys
import tempfile
import urllib.request

from harness_core import Harness
from harness_core.command import main
from harness_core.testing import ScriptedModel, call


def oauth_for(scenario, url):
    """What a user would have been given on registering the client."""
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    if scenario == "auth/basic-cimd":  # Only named in the request to the local server, and never fetched.
        document = "https://conformance-test.local/client-metadata.json"
        return {"client_metadata_url": document, "redirect_uri": "http://127.0.0.1:0/callback"}
    if scenario.endswith("metadata-backcompat"):
        return {"skip_issuer_check": True}
    if scenario == "auth/token-endpoint-auth-none" and os.environ.get("AS_CLAUDE_CODE"):
        return {"clientId": "test-client", "callbackPort": 18765, "scopes": "read write"}
    if "client_secret" not in context:
        return {}
    with urllib.request.urlopen(url.removesuffix("/mcp") + "/.well-known/oauth-protected-resource/mcp") as answer:
        issuer = json.load(answer)["authorization_servers"][0]
    oauth = {"issuer": issuer, "client_id": context["client_id"], "client_secret": context["client_secret"]}
    return oauth | ({"grant": "client_credentials"} if "client-credentials" in scenario else {})


def call_everything(request):
    calls = [call(tool.name, **dict.fromkeys(tool.parameters.get("required", ()), 2)) for tool in request.tools]
    return calls or "Done."


async def user(request):
    return "accept" if "accept" in request.choices else "skip"


async def work():
    async with Harness(ScriptedModel(call_everything, then="Done."), only=["mcp"], approver=user) as harness:
        await harness.run("Try the tools.")
        print(harness.agent.model.requests[-1].messages[-1].text)


def run(scenario, url):
    with tempfile.TemporaryDirectory() as home:
        os.chdir(home)
        # The suite's authorization servers approve at once, so the browser need only follow redirects.
        os.environ.update(HARNESS_HOME=home, HARNESS_ONLY="mcp,cli", BROWSER="curl -sL %s")
        with open("mcp.json", "w") as file:
            json.dump({"mcpServers": {"suite": {"url": url, "oauth": oauth_for(scenario, url), "allow": ["*"]}}}, file)
        if not scenario.startswith("auth/") or main(["mcp", "login", "suite"]) == 0:
            asyncio.run(work())


if __name__ == "__main__":
    run(os.environ["MCP_CONFORMANCE_SCENARIO"], sys.argv[-1])
