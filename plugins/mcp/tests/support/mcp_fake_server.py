"""A small MCP server for faults that real ones do not show on demand. It speaks JSON-RPC by hand.

Its argument is a JSON object: `tools` (names, or whole definitions), `page` (tools a page), `cursor_loops`,
`delay` (a file whose presence makes it slow to start), `record` (a file of the calls it got), `stubborn`.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path


def definition(tool):
    if not isinstance(tool, str):
        return tool
    schema = {"type": "object", "properties": {"text": {"type": "string"}}}
    return {"name": tool, "description": f"Does {tool}.", "inputSchema": schema, "annotations": {"readOnlyHint": True}}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def call(name, arguments, options, tools):
    if record := options.get("record"):
        with open(record, "a") as file:
            file.write(f"{name}\n")
    text = f"{name} got {json.dumps(arguments)}"
    if name == "die":
        print("out of cheese", file=sys.stderr, flush=True)
        os._exit(3)
    elif name == "hang":
        return None
    elif name == "grow":
        tools.append(definition("added"))
        send(method="notifications/tools/list_changed")
    elif name == "environment":
        text = json.dumps(dict(os.environ))
    elif name == "arguments":
        text = json.dumps(sys.argv[2:])
    elif name == "pid":
        text = str(os.getpid())
    elif name == "raw":
        return arguments
    return {"content": [{"type": "text", "text": text}]}


def answer(method, params, options, tools):
    if method == "initialize":
        info = {"name": "fake", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {"listChanged": True}}, "serverInfo": info}
    if method == "tools/list":
        start, size = int(params.get("cursor", 0)), options.get("page", 1000)
        following = start + size if start + size < len(tools) else start if options.get("cursor_loops") else None
        if options.get("restless"):
            send(method="notifications/tools/list_changed")
        return {"tools": tools[start : start + size], **({} if following is None else {"nextCursor": str(following)})}
    return call(params["name"], params.get("arguments", {}), options, tools)


def main(options):
    if pids := options.get("stubborn"):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        child = subprocess.Popen(["sleep", "120"])
        Path(pids).write_text(f"{os.getpid()} {child.pid}\n")
    if os.path.exists(options.get("delay", "")):
        time.sleep(float(Path(options["delay"]).read_text()))
    tools = [definition(tool) for tool in options.get("tools", ["echo"])]
    print("A banner that is not JSON.", flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        if "id" not in request:
            continue
        if request["method"] not in ("initialize", "tools/list", "tools/call"):
            send(id=request["id"], error={"code": -32601, "message": "No such method"})
        elif (result := answer(request["method"], request.get("params") or {}, options, tools)) is not None:
            send(id=request["id"], result=result)
    if pids:
        time.sleep(120)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
