"""An editor on the SDK's own client, with the real `harness acp` as its subprocess."""

import asyncio
import inspect
import json
import os
import sys
from contextlib import asynccontextmanager

from acp import PROTOCOL_VERSION, schema, spawn_agent_process


def streamed(chunks, *, finished=True):
    """A reply for `ScriptedServer`, as it goes over the wire."""
    events = [{"choices": [{"index": 0, "delta": {"content": chunk}}]} for chunk in chunks]
    events += [{"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}] * finished
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode() + b"data: [DONE]\n\n" * finished


class Editor:
    def __init__(self, cwd, answers):
        self.cwd, self.answers = str(cwd), list(answers)
        """Each answer is an option's id, None for "cancelled", or an async function that gives one of those."""
        self.updates, self.asked = [], []
        self.session = None

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append((tool_call, options))
        answer = self.answers.pop(0)
        answer = await answer() if inspect.iscoroutinefunction(answer) else answer
        outcome = {"outcome": "selected", "optionId": answer} if answer else {"outcome": "cancelled"}
        return schema.RequestPermissionResponse.model_validate({"outcome": outcome})

    async def new(self, servers=()):
        response = await self.agent.new_session(cwd=self.cwd, mcp_servers=list(servers))
        self.session = response.session_id
        return response

    async def load(self, session):
        self.session = session
        return await self.agent.load_session(cwd=self.cwd, session_id=session, mcp_servers=[])

    async def say(self, *blocks):
        if not self.session:
            await self.new()
        prompt = [schema.TextContentBlock(text=block) if isinstance(block, str) else block for block in blocks]
        return (await self.agent.prompt(session_id=self.session, prompt=prompt)).stop_reason

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.of(kind))

    def calls(self):
        """Each call as the editor would now draw it. An update before its call is a KeyError."""
        calls = {}
        for update in self.updates:
            if update.session_update == "tool_call":
                calls[update.tool_call_id] = update
            elif update.session_update == "tool_call_update":
                changes = {name: value for name, value in update if value is not None}
                calls[update.tool_call_id] = calls[update.tool_call_id].model_copy(update=changes)
        return list(calls.values())

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.sleep(0.01)


@asynccontextmanager
async def editor(server, cwd, *flags, answers=(), env=None):
    client = Editor(cwd, answers)
    command = sys.executable, "-m", "harness_core", "acp", "--model", "scripted", "--base-url", server.url, *flags
    options = {"env": {**os.environ, **(env or {})}, "transport_kwargs": {"shutdown_timeout": 20}}
    async with spawn_agent_process(client, *command, cwd=os.environ["HARNESS_HOME"], **options) as started:
        client.agent, client.process = started
        client.hello = await client.agent.initialize(protocol_version=PROTOCOL_VERSION)
        yield client
