"""A model behind HTTP: one exchange, from the request's bytes to the completion."""

import asyncio
import json
import re
from abc import abstractmethod
from collections import deque
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from math import inf
from typing import Any, Generic, TypeVar
from urllib.parse import quote, urlsplit
from weakref import WeakKeyDictionary

from pydantic_core import to_json

from harness_core.contracts.models import Completion, Failure, Model, ModelError, ModelRequest
from harness_core.data.entries import ToolSpec
from harness_core.data.events import Event
from harness_core.data.messages import Image, ToolCall
from harness_core.data.text import printable
from harness_core.log.masking import MASK
from harness_core.wire.catalogue import listed, may_be_listed
from harness_core.wire.concessions import Concession
from harness_core.wire.endpoint import Endpoint, connection_limit
from harness_core.wire.failures import SIGNS, STATUSES, WINDOW, StreamFault, refused_tool, retry_after, said
from harness_core.wire.history import History, fit_images
from harness_core.wire.reading import EventParser, Reader
from harness_core.wire.schemas import Toolbox, renamed, tool_alias, with_plain_parameters

H = TypeVar("H", bound=History)
_connections = WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore]()
"""Requests queue here, so that thousands of sessions do not use up the process's file descriptors."""
LINGER = 5
"""Seconds to wait for the usage, and for the end of the response, once a reply is whole."""


class WireModel(Model, Generic[H]):
    """The base of a model that streams server-sent events. A subclass encodes its protocol, and calls `exchange`."""

    protocol: str
    listed_as: str | None = None
    """Its provider in genai-prices."""
    idle_timeout: float = 300
    max_request_bytes = 20_000_000
    signs: Mapping[Failure, str] = {}
    """The vendor's own words for errors, which come before `SIGNS`."""
    concessions: Sequence[Concession] = ()
    """What it does without, once its server has refused it. The first that fits an error is made."""
    plain_parameters = False
    """Whether a parameter's name may hold only ASCII letters, digits and `_.-`."""
    tools_template = b"%b"
    """What stands around the encoded tools, inside the `tools` array."""
    base_url: str

    def __init__(self, name: str, endpoint: Endpoint) -> None:
        self.name, self.endpoint, self.base_url = name, endpoint, endpoint.url
        self.origin = f"{self.protocol}:{name}@{urlsplit(endpoint.url).hostname}"
        # The built-in errors are what an event of the wrong shape raises in a reader.
        self._expected: tuple[type[Exception], ...] = (ModelError, StreamFault, AttributeError, LookupError, TypeError)
        self._expected += (RecursionError, *endpoint.faults)
        self._toolboxes: deque[Toolbox] = deque(maxlen=16)
        self.conceded: set[Concession] = set()
        """The concessions that have been made."""

    @abstractmethod
    def new_history(self) -> H:
        """An empty history, to encode one view into."""

    @abstractmethod
    def encode_tool(self, alias: str, tool: ToolSpec) -> dict[str, Any]:
        """A tool in the protocol's form, under a name that the vendor takes."""

    def toolbox(self, tools: Sequence[ToolSpec]) -> Toolbox:
        """The tools, encoded once for all the requests that have them."""
        specs = list(tools)
        for known in self._toolboxes:
            if known.specs == specs:
                return known
        encoded, names, parameters = [], {}, {}
        for tool in specs:
            if self.plain_parameters:
                tool, parameters[tool.name] = with_plain_parameters(tool)
            names[alias := tool_alias(tool.name)] = tool.name
            encoded.append(to_json(self.encode_tool(alias, tool)))
        self._toolboxes.appendleft(Toolbox(specs, b",".join(encoded), names, parameters))
        return self._toolboxes[0]

    async def _history(self, request: ModelRequest) -> H:
        history = request.view.fold(self, self.new_history, lambda history, message: history.unencoded.append(message))
        while queue := history.unencoded:
            message = first = queue[0]
            if Image in map(type, message.parts):
                message = replace(message, parts=await asyncio.to_thread(fit_images, message.parts))
            if queue and queue[0] is first:  # Another request on this view may have been quicker.
                history.encode(message)
                queue.popleft()
        return history

    def body(self, request: ModelRequest, fields: dict[str, Any], *messages: bytes | bytearray | memoryview) -> bytes:
        """A JSON object of the fields, `extra_body` (where null removes one), the tools, and these last pieces."""
        fields = fields | {made.field: None for made in self.conceded if made.drops_field} | request.extra_body
        tools = self.tools_template % self.toolbox(request.tools).encoded if request.tools else b""
        for hosted in fields.pop("tools", None) or ():
            tools += b"," * bool(tools) + to_json(hosted)
        head = to_json({name: value for name, value in fields.items() if value is not None})[:-1]
        return b"".join([head, *((b',"tools":[', tools, b"],") if tools else (b",",)), *messages, b"}"])

    async def exchange(
        self,
        request: ModelRequest,
        path: str,
        encode: Callable[[ModelRequest, H], bytes],
        reader: Reader,
        headers: Mapping[str, str] | None = None,
    ) -> AsyncGenerator[Event | Completion, None]:
        """Post a request and read its reply. A reply that is not whole raises `ModelError`."""
        loop, parser, response = asyncio.get_running_loop(), EventParser(), None
        if loop not in _connections:
            _connections[loop] = asyncio.Semaphore(connection_limit())
        async with _connections[loop]:
            body = encode(request, history := await self._history(request))
            conceded = self.conceded.copy()
            if len(body) > self.max_request_bytes:
                limit = f"{self.name} takes {self.max_request_bytes / 1e6:g} MB"
                raise ModelError(f"The request has {len(body) / 1e6:.1f} MB, and {limit}.", "too_large")
            deadline = loop.time() + self.idle_timeout
            try:
                async with asyncio.timeout_at(deadline):
                    response = await self.endpoint.send(path, body, headers)
                    if response.status != 200:
                        raise self.failure(response.status, await response.json(), response.headers)
                chunk = b"\n"
                while chunk:
                    async with asyncio.timeout_at(deadline):
                        chunk = await anext(response.chunks, b"")
                    reader.feed(parser.feed(chunk or b"\n"))
                    if reader.deltas or reader.progress:
                        deltas, reader.deltas, reader.progress = reader.deltas, [], False
                        for delta in map(_encodable, deltas) if parser.has_surrogates else deltas:
                            yield delta
                        deadline = loop.time() + min(self.idle_timeout, LINGER if reader.finish else inf)
                if not reader.finish:
                    raise self._unfinished(bytes(parser.stray))
            except self._expected as error:
                if not (reader.finish and isinstance(error, self.endpoint.faults)):
                    failure = self._explain(error, started=response is not None, late=loop.time() >= deadline - 0.02)
                    failure.usage = reader.usage()
                    if failure.kind == "invalid":
                        self._diagnose(failure, request, body, conceded)
                    raise failure from None
            finally:
                if response:
                    await response.close()
        toolbox, parts = self.toolbox(request.tools), reader.parts()
        for part in parts:
            if isinstance(part, ToolCall):
                self._restore_names(part, toolbox)
        detail = reader.detail and self._shown(reader.detail)
        yield Completion(
            parts,
            reader.finish or "stop",
            reader.usage(),
            id=reader.id,
            detail=detail,
            reasoning_left_out=history.reasoning_left_out[:],
        )

    def _restore_names(self, call: ToolCall, toolbox: Toolbox) -> None:
        call.name = toolbox.names.get(call.name, call.name)
        if real_names := toolbox.parameters.get(call.name):
            call.arguments = renamed(call.arguments, real_names)
            aliases = {name: alias for alias, name in real_names.items()}
            call.opaque = (call.opaque or {"origin": self.origin}) | {"aliases": aliases}

    def _diagnose(self, failure: ModelError, request: ModelRequest, body: bytes, conceded: set[Concession]) -> None:
        """Find the option or the tool that made a request invalid. `conceded` is as it was for that request."""
        message = str(failure).rpartition(f"{self.name} at {self.base_url}")[2]
        for each in self.concessions:
            was_ours = each not in conceded and each.field not in request.extra_body
            if was_ours and re.search(each.sign, message, re.IGNORECASE) and b'"%b":' % each.field.encode() in body:
                self.conceded.add(each)
                self._toolboxes.clear()
                failure.remedy = each.remedy
                return
        names = self.toolbox(request.tools).names
        if alias := refused_tool(message, [*names]):
            failure.tool = names[alias]
            failure.args = (f"The tool {failure.tool} was refused. {failure}",)

    def _unfinished(self, stray: bytes) -> ModelError:
        if not stray.startswith((b"{", b"[", b"<")):
            return ModelError(f"The reply of {self.name} ended before it was complete.", "stream")
        with suppress(ValueError):
            if re.search(rb'"error"\s*:\s*[{"]|"status_code"\s*:\s*[1-9]', stray):
                return self.failure(200, json.loads(stray))
        began = self._shown(stray[:200].decode(errors="replace"))
        return ModelError(f"{self.base_url} did not answer with an event stream. Check the URL. {began}", "invalid")

    def _explain(self, error: Exception, *, started: bool, late: bool) -> ModelError:
        if isinstance(error, ModelError):
            return error
        if isinstance(error, StreamFault):
            return self.failure(200, error.args[0])
        if not isinstance(error, self.endpoint.faults):
            return ModelError(f"{self.name} sent an event that does not follow its protocol ({error!r}).", "stream")
        if late:
            return ModelError(f"{self.name} sent nothing for {self.idle_timeout:g} s.", "stream")
        cause = error if isinstance(error, OSError) else error.__cause__ or error
        why = self._shown(str(cause) or type(cause).__name__)
        if started:
            return ModelError(f"The connection to {self.base_url} broke during the reply: {why}", "stream")
        return ModelError(f"Cannot reach {self.base_url}: {why}", "connection")

    def _shown(self, text: str) -> str:
        for key in (getattr(self.endpoint.client, name, None) for name in ("api_key", "auth_token")):
            if isinstance(key, str) and len(key) >= 6:
                text = text.replace(key, MASK)
        return printable(" ".join(text.split())[:1000])

    def failure(self, status: int, body: Any, headers: Mapping[str, str] | None = None) -> ModelError:
        """What an error from the server means. Status 200 is for one that came inside the stream."""
        text, code = json.dumps(body, ensure_ascii=False, separators=(",", ":")), status
        if status == 200:  # The real status may be in the body.
            found = re.search(r'"(?:http_)?code":"?([45]\d\d)\b', text)
            code = int(found[1]) if found else 400 if "invalid_request" in text else 500
        signs = [*self.signs.items(), *SIGNS.items()]
        kind = next((kind for kind, sign in signs if re.search(sign, text, re.IGNORECASE)), None)
        kind = kind or STATUSES.get(code) or ("server" if code >= 500 else "invalid")
        key = f"the key in {self.key_variable}" if self.key_variable else "the API key"
        advice = {
            "auth": f"Access was refused: check {key}. ",
            "not_found": f"The model {self.name!r} was not found: check its name and the URL. ",
            "quota": "The account's quota or balance is spent. ",
            "refused": "The vendor's safety checks stopped this request. ",
        }.get(kind, "")
        if 300 <= status < 400:
            advice = "It redirects, which is followed only within its own origin: set the new address as the URL. "
        what = "sent an error" if status == 200 else f"answered {status}"
        window = re.search(WINDOW, text, re.IGNORECASE) if kind == "overflow" else None
        failure = ModelError(
            f"{advice}{self.name} at {self.base_url} {what}: {self._shown(said(body)) or '(no message)'}",
            kind,
            retry_after=retry_after(headers or {}, text),
            window=int(window[1]) if window else None,
        )
        failure.final = (headers or {}).get("x-should-retry") == "false"
        return failure

    async def context_window(self) -> int | None:
        found = await asyncio.to_thread(listed, self) if may_be_listed(self) else None
        return found[1].context_window if found else None

    async def served_names(self) -> list[str]:
        # OpenAI's base URLs include the version. Anthropic's do not, and its list comes in pages.
        for path, query in ("/models", ""), ("/v1/models", "?limit=1000"):
            entries = (await self.endpoint.lookup(path + query)).get("data")
            if isinstance(entries, list) and entries:
                ids = [entry.get("id") for entry in entries if isinstance(entry, dict)]
                names = [name.removeprefix("models/") for name in ids if isinstance(name, str)]  # As Gemini has them.
                if self.name not in names and await self._is_an_alias(path, names):
                    names.append(self.name)
                return names
        return []

    async def _is_an_alias(self, path: str, names: list[str]) -> bool:
        """A list leaves out tags, as in Ollama's `:latest` and OpenRouter's `:nitro`, and names without a date."""
        if f"{self.name}:latest" in names:
            return True
        if self.vendor == "openrouter" and self.name.partition(":")[0] in names:
            return True
        return "id" in await self.endpoint.lookup(f"{path}/{quote(self.name, safe='')}")

    async def aclose(self) -> None:
        await self.endpoint.aclose()


def _encodable(delta: Any) -> Any:
    return replace(delta, text=delta.text.encode(errors="replace").decode())
