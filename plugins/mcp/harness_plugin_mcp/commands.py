"""`harness mcp`, `/mcp`, and servers' prompts as slash commands."""

import json
import re
import shlex
from argparse import Namespace
from typing import Any

from harness_core import HarnessError, SlashContext, SlashReply, Text, UsageError, printable, suggest
from harness_plugin_mcp.content import block_parts
from harness_plugin_mcp.hub import Hub
from harness_plugin_mcp.server import Server
from harness_plugin_mcp.tools import tools_of

NONE = "No MCP server is configured. List them in .mcp.json, or under [mcp.servers] in the settings."
SIGN_IN_SECONDS = 300


def prompts(hub: Hub) -> dict[str, tuple[Server, dict[str, Any]]]:
    """Each prompt with its server, by the name of its slash command."""
    return {
        server.prefix + re.sub(r"\s", "_", prompt["name"]): (server, prompt)
        for server in hub.servers.values()
        for prompt in (server.catalogue.prompts if server.catalogue else ())
    }


def _states(hub: Hub) -> list[dict[str, Any]]:
    states = []
    for listed in hub.listed:
        server = hub.servers.get(listed.name)
        state = "disabled" if listed.config.disabled else "connected" if server and server.connected else "failed"
        up = server if state == "connected" else None
        states.append(
            {
                "name": listed.name,
                "state": state,
                "error": (server.error if server else listed.fault) if state == "failed" else "",
                "target": listed.written.url or " ".join([listed.written.command, *listed.written.args]),
                "origin": listed.origin,
                "tools": [tool.name for tool in tools_of(up)] if up else [],
                "prompts": [name for name, (owner, _) in prompts(hub).items() if owner is up],
            }
        )
    return hub.redactor.value(states)


def _report(hub: Hub, states: list[dict[str, Any]], *, in_full: bool) -> str:
    lines = []
    for each in states:
        counts = f"{len(each['tools'])} tools, {len(each['prompts'])} prompts" if each["state"] == "connected" else ""
        lines.append(", ".join(filter(None, [f"{each['name']}: {each['state']}", counts, each["error"]])))
        lines.append(f"  {each['target']} (from {each['origin']})")
        lines += [f"  {name}" for name in (*each["tools"], *(f"/{name}" for name in each["prompts"])) if in_full]
    hub.build()
    if hub.by_search:
        lines.append("There are too many tools to send them all, so the model finds them by search.")
    return "\n".join(lines) or NONE


async def findings(hub: Hub) -> list[dict[str, str]]:
    """Each server's state, for `harness doctor`."""
    await hub.connect_all()
    return [
        {
            "name": each["name"],
            "detail": each["error"] or f"{each['state']}, {len(each['tools'])} tools",
            "status": {"connected": "ok", "failed": "fail"}.get(each["state"], "info"),
            "advice": f"Check it in {each['origin']}." if each["state"] == "failed" else "",
        }
        for each in _states(hub)
    ]


async def _sign(hub: Hub, action: str, name: str | None) -> str:
    if not name:
        raise UsageError(f"Name the server: harness mcp {action} NAME")
    if not (server := hub.server(name)).config.url:
        raise UsageError(f"{name!r} is a local program. Only a server with a url has a sign-in.")
    if action == "logout":
        from harness_plugin_mcp.oauth import auth_for

        await (await auth_for(server.config, server.home)).delete_tokens()
        return f"Signed out of {name}."
    server.questions.signing_in = True
    server.connect_timeout += SIGN_IN_SECONDS
    await server.connect()
    return f"Connected to {name}."


async def from_terminal(hub: Hub, args: Namespace) -> int:
    """`harness mcp`."""
    if args.action in ("login", "logout"):
        print(printable(await _sign(hub, args.action, args.name)))
        return 0
    if args.name:
        hub.servers = {args.name: hub.server(args.name)}
        hub.listed = [hub.servers[args.name].listed]
    await hub.connect_all()
    states = _states(hub)
    print(json.dumps(states) if args.json else printable(_report(hub, states, in_full=args.action == "tools")))
    return int(any(each["state"] == "failed" for each in states))


def _arguments(prompt: dict[str, Any], context: SlashContext) -> dict[str, str]:
    """`name=value`, or values in order. A prompt with one argument takes the whole text."""
    declared, text = prompt.get("arguments", []), context.argument.strip()
    names = [each["name"] for each in declared]
    shown = (each["name"] if each.get("required") else f"[{each['name']}]" for each in declared)
    usage = f"Usage: /{context.name} {' '.join(shown)}".strip()
    try:
        words = [text] if text and len(names) == 1 and not text.startswith(f"{names[0]}=") else shlex.split(text)
    except ValueError as error:
        raise UsageError(f"{error}. {usage}") from error
    pairs = [word.split("=", 1) for word in words if "=" in word and word.partition("=")[0] in names]
    values = dict(pairs)
    in_order = [word for word in words if word.split("=", 1) not in pairs]
    free = [name for name in names if name not in values]
    values |= zip(free, in_order, strict=False)
    if len(in_order) > len(free) or any(each.get("required") and each["name"] not in values for each in declared):
        raise UsageError(usage)
    return values


async def from_chat(hub: Hub, context: SlashContext) -> SlashReply:
    """`/mcp`, and a server's prompts as slash commands."""
    if context.name == "mcp":
        await hub.connect_all()
        return SlashReply(_report(hub, _states(hub), in_full=context.argument.strip() == "tools"))
    if context.name not in (known := prompts(hub)):
        raise UsageError(f"No MCP server has the prompt {context.name!r}.{suggest(context.name, known)}")
    server, prompt = known[context.name]
    arguments = _arguments(prompt, context)
    answer = await server.request(
        lambda to: to.client.get_prompt(prompt["name"], arguments), context.harness, context.session
    )
    said = []
    for message in answer["messages"]:
        parts = [
            p.text if isinstance(p, Text) else f"[{'an image' if p.type == 'image' else 'a file'}, left out]"
            for p in block_parts(message["content"])
        ]
        said.append("Assistant: " * (message["role"] == "assistant") + "\n".join(parts))
    if not (text := "\n\n".join(said).strip()):
        raise HarnessError(f"The prompt {context.name!r} is empty.")
    return SlashReply(prompt=text)
