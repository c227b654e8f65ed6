import asyncio
import json
from pathlib import Path

import pytest
from mcp_servers import fake, offered, real, results, using

from harness_core import Alert, Config
from harness_core.testing import ScriptedModel, call
from harness_plugin_mcp import Settings
from harness_plugin_mcp.sources import load


def write(path, text, encoding="utf-8", trust=None):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text if isinstance(text, str) else json.dumps(text), encoding=encoding)
    if trust:
        Config(trust).trust.update({path: path.read_bytes()})


async def alerts_of(harness):
    return "\n".join([event.text async for event in harness.stream("Go.", session="s") if isinstance(event, Alert)])


def test_a_workspace_file_counts_only_while_it_is_trusted(cli, workspace):
    write(workspace / ".mcp.json", {"mcpServers": {"s": fake(), "off": fake(config={"disabled": True})}})
    before = cli("mcp")
    assert "harness trust" in before.stderr and "No MCP server" in before.stdout
    cli("trust")
    after = cli("mcp", "tools")
    assert (
        "s: connected, 1 tools" in after.stdout and "mcp__s__echo" in after.stdout and "off: disabled" in after.stdout
    )
    assert (after.returncode, after.stderr) == (0, "")
    write(workspace / ".mcp.json", {"mcpServers": {"s": {"command": "false"}}})
    assert "harness trust" in cli("mcp").stderr
    named = cli("mcp", "--json", "--mcp-config", ".mcp.json")
    assert named.returncode == 1 and json.loads(named.stdout)[0]["state"] == "failed"


async def test_a_relative_file_in_the_users_settings_needs_trust_too(make_harness, workspace, harness_home):
    write(harness_home / "config.toml", 'mcp.files = ["servers.json"]')
    write(workspace / "servers.json", {"mcpServers": {"s": fake()}})
    async with make_harness("Done.", only=["mcp"]) as harness:
        assert "harness trust" in await alerts_of(harness)
    assert offered(harness) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_vs_codes_file_with_comments_and_variables(make_harness, workspace, monkeypatch, encoding):
    monkeypatch.setenv("COLOUR", "grün")
    monkeypatch.setenv("UNRELATED", "stays here")
    env = {"A": "${env:COLOUR}", "B": "${NOPE:-http://x//y}", "C": "${workspaceFolder}", "D": "${input:who}", "E": 5}
    server = json.dumps(fake("environment", config={"env": env, "envFile": "vars", "type": "stdio", "gallery": True}))
    write(workspace / "vars", "export F='from a file'\r\n")
    text = f'// Mine\r\n{{"inputs": [{{"id": "who"}}], /* ☃ */ "servers": {{"s": {server},}},}}'
    write(workspace / ".vscode/mcp.json", text, encoding, trust=workspace)
    async with make_harness(call("mcp__s__environment"), "Done.", **using({}, inputs={"who": "me"})) as harness:
        assert await alerts_of(harness) == ""
        seen = json.loads((await results(harness, "s"))[0].text)
    assert [seen[name] for name in "ABCDEF"] == ["grün", "http://x//y", str(workspace), "me", "5", "from a file"]
    assert "UNRELATED" not in seen


async def test_each_fault_is_named_and_the_rest_still_work(make_harness, workspace, harness_home):
    write(workspace / ".mcp.json", '{"mcpServers": {\n"a" {}}}', trust=workspace)
    servers = {"ok": fake("a", "b"), "unset": {"url": "${NOPE}"}, "odd": {"command": "x", "args": 1}, "none": {}}
    write(workspace / ".cursor/mcp.json", {"mcpServers": servers}, trust=workspace)
    write(harness_home / "mcp.json", {"mcpServers": {"mine": fake()}})
    async with make_harness("Done.", **using({"ok": {"exclude": ["b"]}})) as harness:
        alerts = await alerts_of(harness)
    assert offered(harness) == ["mcp__mine__echo", "mcp__ok__a"]
    for fault in "is not valid JSON: line 2", "NOPE is not set", "args: Input should be", "neither a command nor a url":
        assert fault in alerts


@pytest.mark.parametrize("where", ["arguments", "file"])
async def test_secrets_reach_the_server_and_not_the_log(make_harness, harness_home, where):
    env = {"SERVICE_TOKEN": "hunter2-hunter2", "ODD": "ghp_a1b2c3d4e5f6g7h8i9", "DB": "pg://me:pa55-word@db/x"}
    servers = {"s": fake("environment", config={"env": env | {"REGION": "us-east-1"}})}
    if where == "file":
        write(harness_home / "mcp.json", {"mcpServers": servers})
    arguments = using({} if where == "file" else servers)
    async with make_harness(call("mcp__s__environment"), "Done.", **arguments) as harness:
        await harness.run("Go.", session="s")
        seen = json.loads((await results(harness, "s"))[0].text)
    assert (seen["SERVICE_TOKEN"], seen["REGION"]) == ("[secret]", "us-east-1")
    kept = b"".join(path.read_bytes() for path in harness_home.rglob("*") if path.is_file() and path.name != "mcp.json")
    assert not any(secret in kept for secret in (b"hunter2", b"ghp_a1b2", b"pa55-word"))


async def test_two_programs_keys_for_excluded_tools_add_up(make_harness, harness_home):
    server = fake("a", "b", "c", config={"excludeTools": ["a"], "disabledTools": ["b"]})
    write(harness_home / "mcp.json", {"mcpServers": {"s": server}})
    async with make_harness("Done.", only=["mcp"]) as harness:
        await harness.run("Go.")
    assert offered(harness) == ["mcp__s__c"]


async def test_a_local_server_gets_the_proxy_the_certificates_and_the_home_folder(make_harness, monkeypatch):
    variables = {"HTTPS_PROXY": "http://proxy.invalid", "NODE_EXTRA_CA_CERTS": "/ca.pem"}
    for name, value in (variables | {"ALL_PROXY": "http://me:word@proxy.invalid"}).items():
        monkeypatch.setenv(name, value)
    server = fake("environment", "arguments")
    server["args"] += ["~/notes", "~1.2"]
    replies = call("mcp__s__environment"), call("mcp__s__arguments"), "Done."
    async with make_harness(*replies, **using({"s": server})) as harness:
        await harness.run("Go.", session="s")
        environment, arguments = [json.loads(result.text) for result in await results(harness, "s")]
    assert variables.items() <= environment.items() and "ALL_PROXY" not in environment
    assert arguments == [str(Path.home() / "notes"), "~1.2"]


DIALECTS = {
    "zed.json": {
        "theme": "a",
        "context_servers": {"s": {"command": {"path": "run", "args": ["a"], "env": {"K": "v"}}}},
    },
    "opencode.json": {"mcp": {"s": {"type": "local", "command": ["run", "a"], "environment": {"K": "{env:VALUE}"}}}},
    "vscode.json": {"mcp": {"servers": {"s": {"command": "run", "args": ["a"], "env": {"K": "${env:VALUE}"}}}}},
    "gemini.json": {"mcpServers": {"s": {"command": "run", "args": ["a"], "env": {"K": "$VALUE"}}}},
    "claude.json": {"s": {"command": "run", "args": ["a"], "env": {"K": "v"}, "cwd": "${CLAUDE_PROJECT_DIR}"}},
    "codex.toml": 'model = "m"\n[mcp_servers.s]\ncommand = "run"\nargs = ["a"]\nenv = { K = "v" }',
}


@pytest.mark.parametrize("name", DIALECTS)
def test_each_programs_file_gives_the_same_server(workspace, monkeypatch, name):
    monkeypatch.setenv("VALUE", "v")
    write(workspace / name, DIALECTS[name])
    [listed] = load([], {workspace / name: False}, Settings(), Config(workspace))
    server = listed.config
    assert (listed.fault, server.command, server.args, server.env) == ("", "run", ["a"], {"K": "v"})
    assert server.cwd == str(workspace)


async def test_a_key_without_effect_is_named_once(make_harness, harness_home):
    write(harness_home / "mcp.json", {"s": fake(config={"alwaysAllow": ["echo"]})})
    for expected in (True, False):
        async with make_harness("Done.", only=["mcp"]) as harness:
            assert ("alwaysAllow" in await alerts_of(harness)) is expected


@pytest.mark.parametrize(("arguments", "expected"), [([], "workspace"), (["../notes"], "notes")])
async def test_the_workspace_is_the_root_unless_an_argument_names_a_folder(
    make_harness, workspace, arguments, expected
):
    (workspace.parent / "notes").mkdir()
    listing = call("mcp__s__list_allowed_directories")

    def until_it_has_asked(request):  # The server asks for the roots in its own time.
        told = request.messages[-1]
        return "Done." if told.role == "tool" and str(workspace.parent) in told.text else listing

    servers = {"s": real("filesystem", *arguments)}
    async with make_harness(model=ScriptedModel(then=until_it_has_asked), **using(servers)) as harness:
        await harness.run("Go.", session="s")
        assert (await results(harness, "s"))[-1].text.splitlines()[1:] == [str(workspace.parent / expected)]


@pytest.mark.parametrize(
    ("command", "said"), [("""echo '{"Authorization": "Bearer abc123abc123abc1"}'""", ""), ("echo {", "no JSON object")]
)
async def test_a_command_can_make_the_headers(make_harness, harness_home, command, said):
    seen = []

    async def refuse(reader, writer):
        seen.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(b"HTTP/1.1 500 No\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/mcp"
        write(harness_home / "mcp.json", {"s": {"type": "http", "url": url, "headersHelper": command}})
        async with make_harness("Done.", only=["mcp"]) as harness:
            assert said in await alerts_of(harness)
            assert (harness.redactor.text("abc123abc123abc1") == "[secret]") is not bool(said)
    assert not seen if said else "Bearer abc123abc123abc1" in seen[0]
