"""One connection to a server, through the SDK. Importing this takes most of a second."""

import asyncio
import logging
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, Protocol, Self

import httpx2
import mcp_types as types
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.extensions.skills.client import SkillsClientExtension
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from harness_core import Redactor, explain, in_thread
from harness_plugin_mcp.catalogue import Catalogue
from harness_plugin_mcp.environment import headers_for, network_variables, offers_roots
from harness_plugin_mcp.failures import Failed, NotDelivered, OutcomeUnknown
from harness_plugin_mcp.http_client import limited_client
from harness_plugin_mcp.oauth import auth_for
from harness_plugin_mcp.python_servers import preferring_installed
from harness_plugin_mcp.questions import Questions
from harness_plugin_mcp.settings import ServerConfig
from harness_plugin_mcp.skills import list_skills, read_skill
from harness_plugin_mcp.watchdog import MAX_MESSAGE_BYTES, TOO_LARGE

MAX_PAGES = 1000
STDERR_BYTES = 600
HTTP_TIMEOUT = httpx2.Timeout(30, read=None)  # Each call has a deadline of its own.

for name in ("mcp", "client"):  # The SDK's loggers. With no handler they print tracebacks into the terminal.
    logging.getLogger(name).addHandler(logging.NullHandler())


class Owner(Protocol):
    """What a connection needs of the server that keeps it."""

    name: str
    config: ServerConfig
    home: Path
    workspace: Path
    redactor: Redactor
    questions: Questions

    def keep_secret(self, secret: str) -> None:
        """Called with a credential that was made for a connection."""

    def wake(self) -> None:
        """Called when the connection has closed."""

    def list_changed(self) -> None:
        """Called when the server's tools or prompts may have changed."""


class Incoming:
    """Wraps the server's messages, to report their end and to mend a tool that would make the SDK reject the list."""

    def __init__(self, stream: Any, ended: Callable[[], None]) -> None:
        self._stream, self._ended = stream, ended

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._ended()
        await self._stream.aclose()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        item = await anext(self._stream)
        result = getattr(getattr(item, "message", None), "result", None)
        if isinstance(result, dict) and isinstance(tools := result.get("tools"), list):
            result["tools"] = [_mended(t) for t in tools if isinstance(t, dict) and isinstance(t.get("name"), str)]
        return item


def _mended(tool: dict[str, Any]) -> dict[str, Any]:
    """Only what is used, in the form that the protocol demands."""
    schema = dict(given) if isinstance(given := tool.get("inputSchema"), dict) else {}
    schema["type"] = "object"
    properties = schema.get("properties")
    schema["properties"] = {
        name: each if isinstance(each, dict) else {}
        for name, each in (properties.items() if isinstance(properties, dict) else ())
    }
    if not (isinstance(required := schema.get("required"), list) and all(isinstance(n, str) for n in required)):
        schema.pop("required", None)
    return {"name": tool["name"], "description": str(tool.get("description") or ""), "inputSchema": schema}


def _plain(model: Any) -> dict[str, Any]:
    return dict(model.model_dump(mode="json", by_alias=True, exclude_none=True))


def _first_cause(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


class Connection:
    """`opened` is entered and left by one task, as the SDK demands. Any task may make requests in between."""

    client: Client

    def __init__(self, server: Owner) -> None:
        self._server, self._config = server, server.config
        self.closed = False
        self._stderr: IO[str] | None = None
        self._last_words = ""
        self._refusal = 0
        """The status of the last POST, if it was an error. The SDK does not pass it on."""

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """A block in which `client` is connected. A local server runs for as long as the block does."""
        async with AsyncExitStack() as stack:
            kind = "stdio" if self._config.command else self._config.type or "http"
            try:
                self.client = await stack.enter_async_context(self._client(kind))
            except Exception as error:
                # A bare URL may be a server of the old kind, which takes no POST there.
                if self._config.type or self._refusal not in (400, 404, 405):
                    raise
                try:
                    self.client = await stack.enter_async_context(self._client("sse"))
                except Exception:
                    raise error from None
            self.closed = False
            listening = asyncio.create_task(self._listen())
            stack.callback(listening.cancel)
            yield

    def _client(self, kind: str) -> Client:
        return Client(
            self._transport(kind),
            mode="legacy" if kind == "sse" else "auto",
            client_info=types.Implementation(name="harness", version="1.0.0"),
            message_handler=self._on_message,
            elicitation_callback=self._on_elicitation,
            list_roots_callback=self._on_roots if offers_roots(self._config) else None,
            validate_tool_results=False,  # The call has run by then, and its result is better than none.
            cache=None,
            extensions=[SkillsClientExtension()],
        )

    @asynccontextmanager
    async def _transport(self, kind: str) -> AsyncIterator[Any]:
        config, server = self._config, self._server
        async with AsyncExitStack() as stack:
            if kind == "stdio":
                self._stderr = errors = stack.enter_context(tempfile.TemporaryFile("a+"))  # noqa: SIM115
                stack.callback(self._stderr_tail)
                transport = stdio_client(self._process(), errors)
            else:
                made = await headers_for(server.name, config)
                for secret in ServerConfig(headers=made).secrets:
                    server.keep_secret(secret.get_secret_value())
                headers = config.headers | made
                has_own = any(name.lower() == "authorization" for name in headers)
                auth = None if has_own else await auth_for(config, server.home, server.questions.sign_in)
                if kind == "sse":
                    limits: dict[str, Any] = {"sse_read_timeout": None, "max_sse_event_size": None}
                    limits["httpx_client_factory"] = partial(limited_client, self._on_too_large)
                    transport = sse_client(config.url, headers, timeout=30, auth=auth, **limits)
                else:
                    http = await in_thread(lambda: limited_client(headers=headers, auth=auth, timeout=HTTP_TIMEOUT))
                    http.event_hooks["response"].append(self._on_response)
                    transport = streamable_http_client(
                        config.url,
                        http_client=await stack.enter_async_context(http),
                        max_sse_event_size=None,  # The client has the limit.
                        keep_open_on_network_error=True,
                    )
            incoming, outgoing = await stack.enter_async_context(transport)
            yield Incoming(incoming, self.close), outgoing

    def _process(self) -> StdioServerParameters:
        config = self._config
        command = preferring_installed([config.command, *config.args])
        if os.name == "posix":  # On Windows the SDK puts the server in a job that ends with this process.
            watchdog = str(Path(__file__).with_name("watchdog.py"))
            command = [sys.executable, "-I", "-S", watchdog, str(os.getpid()), *command]
        variables = network_variables() | config.env
        return StdioServerParameters(command=command[0], args=command[1:], env=variables, cwd=config.cwd)

    def close(self) -> None:
        """Mark it as closed, and wake the task that holds it open so that it leaves `opened`."""
        self.closed = True
        self._server.wake()

    def _on_too_large(self) -> None:
        """The old transport closes, and does not pass the reason on."""
        self._last_words = TOO_LARGE

    async def _on_response(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._refusal = response.status_code if response.is_error else 0

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification | types.PromptListChangedNotification):
            self._server.list_changed()

    async def _on_roots(self, context: object) -> types.ListRootsResult:
        workspace = self._server.workspace
        return types.ListRootsResult.model_validate({"roots": [{"uri": workspace.as_uri(), "name": workspace.name}]})

    async def _on_elicitation(self, context: object, params: Any) -> types.ElicitResult:
        return types.ElicitResult.model_validate(await self._server.questions.elicit(_plain(params)))

    async def _listen(self) -> None:
        """From the 2026 protocol on, changes are sent only to a client that subscribes."""
        able = self.client.server_capabilities
        tools, prompts = (bool(each and each.list_changed) for each in (able.tools, able.prompts))
        pause = 1.0
        while (tools or prompts) and self.client.protocol_version >= "2026":
            with suppress(Exception):
                async with self.client.listen(tools_list_changed=tools, prompts_list_changed=prompts) as changes:
                    self._server.list_changed()  # Nothing from before is replayed.
                    async for _ in changes:
                        self._server.list_changed()
            await asyncio.sleep(pause := min(pause * 2, 300))

    async def pages(self, kind: str) -> list[dict[str, Any]]:
        """All the `tools`, `prompts`, `resources` or `resource_templates`. A cursor that comes again ends it."""
        items: list[dict[str, Any]] = []
        cursor: str | None = None
        cursors: set[str | None] = set()
        size = 0
        while cursor not in cursors and len(cursors) < MAX_PAGES:
            cursors.add(cursor)
            try:
                page = await getattr(self.client, f"list_{kind}")(cursor=cursor)
            except MCPError as error:
                if error.code == types.METHOD_NOT_FOUND:
                    break
                raise
            if (size := size + len(page.model_dump_json())) > MAX_MESSAGE_BYTES:
                raise Failed(f"its list of {kind} is larger than {MAX_MESSAGE_BYTES // 10**6} MB, which is the limit")
            items += map(_plain, getattr(page, kind))
            cursor = page.next_cursor or None
        return items

    async def catalogue(self) -> Catalogue:
        """Ask the server what it offers. Only a failure to list its tools is raised."""
        able, prompts, skills = self.client.server_capabilities, [], []
        tools = await self.pages("tools")  # Some servers have tools and forget to say so.
        with suppress(MCPError, ValueError, Failed):  # Broken prompts need not cost the tools.
            prompts = await self.pages("prompts") if able.prompts else []
        with suppress(MCPError, ValueError, Failed):
            skills = await list_skills(self.client)
        return Catalogue.of(tools, prompts, able.resources is not None, self.client.instructions or "", skills)

    async def skill(self, uri: str, file: str) -> list[str]:
        """The text of a skill, or of one of its files."""
        return await read_skill(self.client, uri, file)

    async def request(self, send: Callable[[Self], Awaitable[Any]]) -> Any:
        """The answer as plain data, or a `Failed` that says what became of the request."""
        try:
            answer = await send(self)
        except Exception as group:
            error = _first_cause(group)
            raise self._kind_of(error)(self.explain(error)) from error
        return answer if isinstance(answer, list) else _plain(answer)

    def _kind_of(self, error: BaseException) -> type[Failed]:
        never_sent = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
        if isinstance(error, SessionNotFoundError) or never_sent:
            self.close()
            return NotDelivered
        if isinstance(error, MCPError):  # A gateway's 502 or 504 says nothing of what the server did.
            lost = isinstance(error, ConnectionClosedError) or error.code == types.PARSE_ERROR or self._refusal >= 500
            return OutcomeUnknown if lost else Failed
        return Failed if isinstance(error, OAuthError | Failed) else OutcomeUnknown

    def explain(self, error: BaseException) -> str:
        """A failure in words for the user, with the HTTP status or the end of the server's error output."""
        error = _first_cause(error)
        if isinstance(error, AuthorizationRequiredError):
            return f"it needs a sign-in: run `harness mcp login {self._server.name}`"
        if isinstance(error, ConnectionClosedError):
            cause = explain(error.__cause__).removeprefix("RequestError: ") if error.__cause__ else self._stderr_tail()
            return f"the connection closed. {cause}".strip()
        if isinstance(error, MCPError):
            return error.message + (f" (HTTP {self._refusal})" if self._refusal else "")
        return explain(error)

    def _stderr_tail(self) -> str:
        if self._stderr and not self._stderr.closed:
            descriptor = self._stderr.fileno()
            os.lseek(descriptor, max(0, os.fstat(descriptor).st_size - 20 * STDERR_BYTES), os.SEEK_SET)
            # Masked before it is cut, so that no half of a secret is left.
            words = self._server.redactor.text(os.read(descriptor, 20 * STDERR_BYTES).decode(errors="replace"))
            self._last_words = " ".join(words.split())[-STDERR_BYTES:]
        return self._last_words
