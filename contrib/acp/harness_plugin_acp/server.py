"""The protocol's methods. Each session has a `Harness` of its own, since each names its own folder and servers."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from types import MappingProxyType
from typing import Any

from acp import PROTOCOL_VERSION, Client, RequestError, schema

from harness_core import (
    Config,
    Harness,
    HarnessError,
    Redactor,
    UnknownSession,
    UsageError,
    explain,
    open_store,
    printable,
)
from harness_core.frontend import Asker, open_harness
from harness_plugin_acp.prompts import Block
from harness_plugin_acp.session import Session
from harness_plugin_acp.stops import Refusals

INVALID_PARAMS, INTERNAL_ERROR, NOT_FOUND = -32602, -32603, -32002
McpServer = schema.McpServerStdio | schema.HttpMcpServer | schema.SseMcpServer | schema.AcpMcpServer


def _mcp_settings(server: McpServer) -> dict[str, Any] | None:
    if isinstance(server, schema.McpServerStdio):
        return {"command": server.command, "args": server.args, "env": {one.name: one.value for one in server.env}}
    if isinstance(server, schema.HttpMcpServer | schema.SseMcpServer):
        return {"type": server.type, "url": server.url, "headers": {one.name: one.value for one in server.headers}}
    return None


@asynccontextmanager
async def _in_words(session: Session | None = None) -> AsyncIterator[None]:
    """Editors show an error's message and seldom its data, so the cause goes in the message."""
    try:
        yield
    except RequestError:
        raise
    except Exception as error:
        if os.environ.get("HARNESS_DEBUG") and not isinstance(error, HarnessError):
            raise
        is_theirs = isinstance(error, UsageError)
        code = NOT_FOUND if isinstance(error, UnknownSession) else INVALID_PARAMS if is_theirs else INTERNAL_ERROR
        redactor = session.harness.redactor if session else Redactor()
        raise RequestError(code, printable(redactor.text(explain(error)))) from error


class Server:
    """The agent's side of ACP."""

    def __init__(self, args: Namespace) -> None:
        self._args = args
        self._sessions: dict[str, Session] = {}

    def on_connect(self, client: Client) -> None:
        """Keep the connection to the editor. The SDK calls this before any request."""
        self._client = client

    async def aclose(self) -> None:
        """Close every open session, which cancels the turns that are going."""
        while self._sessions:
            await self._sessions.popitem()[1].close()

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        """Tell the editor which optional parts of the protocol it may use."""
        has_mcp = bool(self._args.plugins.get("mcp"))
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="harness", version=version("harness-plugin-acp")),
            auth_methods=[],
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                mcp_capabilities=schema.McpCapabilities(http=has_mcp, sse=has_mcp),
                session_capabilities=schema.SessionCapabilities(
                    list=schema.SessionListCapabilities(), close=schema.SessionCloseCapabilities()
                ),
            ),
        )

    async def new_session(self, cwd: str, mcp_servers: Sequence[McpServer], **_: Any) -> schema.NewSessionResponse:
        """Start a session in the editor's folder, with the editor's MCP servers."""
        async with _in_words():
            session = await self._open(None, cwd, mcp_servers)
            modes = await session.begin()
            return schema.NewSessionResponse(session_id=session.id, modes=modes, config_options=session.options)

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: Sequence[McpServer], **_: Any
    ) -> schema.LoadSessionResponse:
        """Open a stored session, and send the editor its conversation before answering."""
        async with _in_words():
            if present := self._sessions.get(session_id):
                present.require_idle()
            session = await self._open(session_id, cwd, mcp_servers)
            modes = await session.begin()
            return schema.LoadSessionResponse(modes=modes, config_options=session.options)

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        """The stored sessions of one folder, or of all, for the editor's history."""
        async with _in_words():
            location = Config(given=self._args.settings).core.store
            async with aclosing(await open_store(self._args.plugins, location)) as store:
                found = await store.sessions(workspace=str(Path(cwd).resolve()) if cwd else None)
        return schema.ListSessionsResponse(
            sessions=[
                schema.SessionInfo(
                    session_id=info.id,
                    cwd=info.workspace,
                    title=printable(info.title) or None,
                    updated_at=datetime.fromtimestamp(info.updated, UTC).isoformat(),
                )
                for info in found
                if info.workspace  # A program's session may have none, and the protocol wants a folder.
            ]
        )

    async def close_session(self, session_id: str, **_: Any) -> None:
        """Free a session's harness and MCP servers. Its log stays in the store."""
        if session := self._sessions.pop(session_id, None):
            await session.close()

    async def prompt(self, session_id: str, prompt: Sequence[Block], **_: Any) -> schema.PromptResponse:
        """Take the user's message, and answer when the turn has ended."""
        async with _in_words(session := self._session(session_id)):
            return await session.prompt(prompt)

    async def cancel(self, session_id: str, **_: Any) -> None:
        """Stop the session's turn. This is a notification, so an unknown session is no error."""
        if session := self._sessions.get(session_id):
            session.cancel()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        """Switch the mode, for an editor that does not use `set_config_option`."""
        async with _in_words(session := self._session(session_id)):
            await session.set_mode(mode_id)

    async def set_config_option(
        self, config_id: str, session_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        """Apply a choice of mode or model, and return the pickers as they now stand."""
        async with _in_words(session := self._session(session_id)):
            await session.set_option(config_id, str(value))
            return schema.SetSessionConfigOptionResponse(config_options=session.options)

    def _session(self, session_id: str) -> Session:
        if session_id not in self._sessions:
            raise RequestError(NOT_FOUND, f"Session {session_id!r} is not open. Start or load it first.")
        return self._sessions[session_id]

    async def _open(self, session_id: str | None, cwd: str, mcp_servers: Sequence[McpServer]) -> Session:
        if not os.path.isabs(cwd):
            raise UsageError(f"A session's folder must be an absolute path, not {cwd!r}.")
        settings, left_out = self._settings(mcp_servers)
        refusals = Refusals()
        arguments = {"workspace": cwd, "settings": settings, "lazy": True, "plugins": [refusals]}
        harness = await open_harness(session_id, arguments, tell=lambda text: print(printable(text), file=sys.stderr))
        harness.config.warnings += left_out
        if (found := harness.config.given("").get("model")) and "model" not in settings:
            harness.config.warnings.append(f"No model is set, so this is {found}. /model NAME chooses another.")
        session = Session(harness, session_id or Harness.new_session_id(), self._client, refusals)
        harness.approver = Asker(session.ask, yes=getattr(self._args, "yes", False))
        await session.open(must_exist=session_id is not None and session_id not in self._sessions)
        replaced, self._sessions[session.id] = self._sessions.get(session.id), session
        if replaced:
            await replaced.close()
        return session

    def _settings(self, mcp_servers: Sequence[McpServer]) -> tuple[dict[str, Any], list[str]]:
        """The flags with the editor's servers, and a warning for each server that cannot be used."""
        settings, servers, left_out = self._args.settings, {}, []
        for server in mcp_servers:
            if not self._args.plugins.get("mcp"):
                left_out.append(f"The editor's MCP server {server.name!r} is left out: the mcp plugin is not in use.")
            elif given := _mcp_settings(server):
                # A setting that is an object is never logged. So no credential is, whatever it looks like, and
                # a server that the editor has dropped does not come back with the session.
                servers[server.name] = MappingProxyType(given)
            else:
                left_out.append(f"The editor's MCP server {server.name!r} is left out: its transport is not supported.")
        if servers:
            mcp = settings.get("mcp", {})
            flagged = mcp.get("servers", {})
            flagged = json.loads(flagged) if isinstance(flagged, str) else flagged
            settings = {**settings, "mcp": {**mcp, "servers": {**servers, **flagged}}}
        return settings, left_out
