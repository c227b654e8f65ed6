"""The Vercel AI SDK's UI message stream. One assistant message holds all the steps that answer a prompt."""

import json
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any

from pydantic import BaseModel, Field, StrictBool
from starlette.exceptions import HTTPException

from harness_core import (
    ApprovalAnswered,
    CallFinished,
    CallStarted,
    Decision,
    Entry,
    Event,
    File,
    Image,
    Pending,
    Prompt,
    Reasoning,
    ReasoningDelta,
    Reply,
    Result,
    RunFinished,
    Stopped,
    Text,
    TextDelta,
    TextWithdrawn,
    ToolCall,
)
from harness_plugin_server.content import (
    FAILED,
    Submission,
    apply_edits,
    attachment_at,
    encoded,
    shown_failure,
    shown_request,
    shown_result,
)
from harness_plugin_server.entries import Received
from harness_plugin_server.threads import Thread

Chunk = dict[str, Any]
HEADERS = {"x-vercel-ai-ui-message-stream": "v1"}
FAILURE = json.dumps({"type": "error", "errorText": FAILED})


class _Approval(BaseModel):
    id: str
    approved: StrictBool | None = None
    reason: str | None = None


class _Part(BaseModel):
    type: str
    text: str = ""
    url: str = ""
    media_type: str = Field("", alias="mediaType")
    filename: str | None = None
    tool_call_id: str = Field("", alias="toolCallId")
    state: str = ""
    input: Any = None
    approval: _Approval | None = None


class _Message(BaseModel):
    id: str = ""
    role: str
    parts: list[_Part] = []


class ChatRequest(BaseModel):
    """What `useChat` posts."""

    id: str
    messages: list[_Message] = []
    trigger: str = ""
    message_id: str | None = Field(None, alias="messageId")

    def submission(self) -> Submission:
        """The last message if it is the user's, and the answers to requests. The rest is ignored."""
        taken = Submission(self.id)
        for part in (part for message in self.messages if message.role == "assistant" for part in message.parts):
            if (approval := part.approval) and approval.approved is not None:
                taken.decisions[approval.id] = Decision(approval.approved, approval.reason or "")
        if self.messages and (last := self.messages[-1]).role == "user":
            if not last.id:
                raise HTTPException(400, "A message needs an id.")
            if last.id == self.message_id:
                raise HTTPException(409, "A message that was sent cannot be edited.")
            taken.message = last.id
            for part in last.parts:
                if part.type == "text":
                    taken.prompt.append(part.text)
                elif part.type == "file":
                    taken.prompt.append(attachment_at(part.url, part.media_type, part.filename or ""))
        return taken

    def calls_shown(self) -> dict[str, _Part]:
        """The calls in the assistant message that the client will add to."""
        named = [message for message in self.messages if message.id == self.message_id] or self.messages[-1:]
        return {part.tool_call_id: part for message in named for part in message.parts if part.tool_call_id}


class _Encoder:
    """Turns entries and events into the chunks of one assistant message.

    A client sends its approvals only once every call in the message's last step has an output or a decision. So a
    call is not announced until it starts, waits or ends, and requests get a new step if a call is still running.
    """

    def __init__(self, thread: Thread, calls: dict[str, ToolCall], shown: Mapping[str, _Part]) -> None:
        self._thread, self._calls = thread, calls
        self._shown = {call: part.input for call, part in shown.items()}
        """The arguments that the client has for each call."""
        self._running = {call for call, part in shown.items() if part.state == "input-available"}
        """The calls for which it has neither an output nor a request."""
        self._open = ""
        """The kind of the part that is streaming: text or reasoning."""
        self._in_step = self._streamed = False

    async def chunks(self, event: Event) -> list[Chunk]:
        match event:
            case TextDelta() | ReasoningDelta():
                return [*self._delta(event.kind, event.text)]
            case TextWithdrawn() if self._streamed:
                self._streamed = False
                return [*self._close_part(), {"type": "data-withdrawn", "data": {}}]
            case Reply():
                return [*self._reply(event)]
            case ApprovalAnswered():
                apply_edits(self._calls, event)
            case CallStarted() if event.call in self._calls:
                return [*self._announce(self._calls[event.call])]
            case CallFinished() if event.call in self._calls:
                files = [await _file(self._thread, part) for part in event.content if not isinstance(part, Text)]
                chunks = [*self._announce(self._calls[event.call]), _output(event), *files]
                self._running.discard(event.call)
                return chunks
            case Prompt(steering=True):
                return [{"type": "data-steering", "data": {"text": event.text}}]
        return []

    def requests(self, pending: list[Pending]) -> Iterator[Chunk]:
        """The requests that the user may answer. Others are shown as calls that have no output yet."""
        answerable = self._thread.answerable(pending)
        for request in pending:
            if request not in answerable and request.id in self._calls:
                yield from self._announce(self._calls[request.id])
        if answerable and self._running - {request.id for request in answerable}:
            yield from self._new_step()
            self._shown.clear()
        for request in answerable:
            made_elsewhere = ToolCall(request.tool, json.dumps(request.arguments), request.id)  # By a child or a tool.
            yield from self._announce(self._calls.get(request.id, made_elsewhere))
            ids = {"approvalId": request.id, "toolCallId": request.id}
            yield {"type": "tool-approval-request", **ids, "approvalDescriptor": shown_request(request)}

    def finish(self, result: Result[Any]) -> Iterator[Chunk]:
        yield from self._close_part()
        yield from self.requests(result.pending)
        if not self._in_step and not self._thread.answerable(result.pending):
            yield from self._new_step()  # While its last step holds a decision, a client sends that again and again.
        if self._in_step:
            yield {"type": "finish-step"}
        if failure := shown_failure(result):
            yield {"type": "error", "errorText": failure}
        else:
            reason = {"done": "stop", "needs_approval": "tool-calls"}.get(result.stop, "other")
            yield {"type": "finish", "finishReason": reason, "messageMetadata": {"stop": result.stop}}

    def _new_step(self) -> Iterator[Chunk]:
        if self._in_step:
            yield {"type": "finish-step"}
        yield {"type": "start-step"}
        self._in_step = True

    def _start_reply(self) -> Iterator[Chunk]:
        if not self._streamed:
            yield from self._new_step()
        self._streamed = True

    def _delta(self, kind: str, text: str) -> Iterator[Chunk]:
        if not text:
            return
        yield from self._start_reply()
        if kind != self._open:
            yield from self._close_part()
            yield {"type": f"{kind}-start", "id": kind}
            self._open = kind
        yield {"type": f"{kind}-delta", "id": kind, "delta": text}

    def _close_part(self) -> Iterator[Chunk]:
        if self._open:
            yield {"type": f"{self._open}-end", "id": self._open}
        self._open = ""

    def _reply(self, reply: Reply) -> Iterator[Chunk]:
        for part in () if self._streamed else reply.parts:
            if isinstance(part, Text | Reasoning):
                yield from self._delta(part.type, part.text)
        yield from self._start_reply()
        yield from self._close_part()
        for call in (part for part in reply.parts if isinstance(part, ToolCall)):
            self._calls.setdefault(call.id, call)
        self._streamed = False

    def _announce(self, call: ToolCall) -> Iterator[Chunk]:
        """Show a call, unless the client has it with these arguments."""
        if self._shown.get(call.id) != (arguments := json.loads(call.arguments)):
            self._shown[call.id] = arguments
            self._running.add(call.id)
            yield {"type": "tool-input-available", "toolCallId": call.id, "toolName": call.name, "input": arguments}


def _output(result: CallFinished) -> Chunk:
    if result.status == "ok":
        return {"type": "tool-output-available", "toolCallId": result.call, "output": shown_result(result)}
    if result.status == "denied":
        return {"type": "tool-output-denied", "toolCallId": result.call}
    return {"type": "tool-output-error", "toolCallId": result.call, "errorText": shown_result(result)}


async def _file(thread: Thread, part: Image | File) -> Chunk:
    url = f"data:{part.media_type};base64,{await encoded(thread.store, part)}"
    return {"type": "file", "mediaType": part.media_type, "url": url} | (
        {"filename": part.name} if isinstance(part, File) else {}
    )


def _turns(thread: Thread) -> list[tuple[str, list[Entry]]]:
    """Each prompt's id, with its entry and those that follow it. An imported history may open with a reply instead."""
    ids = thread.message_ids()
    turns: list[tuple[str, list[Entry]]] = []
    for entry in thread.log.branch.entries:
        if (isinstance(entry, Prompt) and not entry.steering) or (isinstance(entry, Reply) and not turns):
            turns.append((ids.get(entry.id, f"entry-{entry.id}"), []))
        if turns:
            turns[-1][1].append(entry)
    return turns


def _missed(thread: Thread, shown: Mapping[str, _Part]) -> list[Entry]:
    """The rest of a turn, from the first result that the client lacks. Someone else has decided before it did."""
    unfinished = {call for call, part in shown.items() if not part.state.startswith("output-")}
    for _, entries in _turns(thread):
        for index, entry in enumerate(entries):
            if isinstance(entry, CallFinished) and entry.call in unfinished:
                return entries[index:]
    return []


async def stream(thread: Thread, message: str | None, shown: Mapping[str, _Part] | None) -> AsyncIterator[str]:
    """The answer to a new `message`; or what follows the calls `shown`; or with neither, the last answer, whole."""
    encoder = _Encoder(thread, thread.calls(), shown or {})
    earlier = _missed(thread, shown) if shown else []
    if message is None and shown is None:
        receipt, turns = thread.log.last(Received), _turns(thread)
        is_unlogged = receipt and receipt.message not in dict(turns)  # It is queued, or was blocked.
        message, earlier = (receipt.message, []) if receipt and is_unlogged else turns[-1] if turns else ("", [])
    yield json.dumps({"type": "start"} | ({"messageId": f"{message}-answer"} if message else {}))
    for entry in earlier:
        for chunk in await encoder.chunks(entry):
            yield json.dumps(chunk)
    async for event in thread.follow():
        for chunk in encoder.finish(event.result) if isinstance(event, RunFinished) else await encoder.chunks(event):
            yield json.dumps(chunk)
    yield "[DONE]"


async def messages(thread: Thread) -> list[Chunk]:
    """The whole thread, as `useChat` takes it for `messages`."""
    found: list[Chunk] = []
    calls, turns = thread.calls(), _turns(thread)
    for message, entries in turns:
        if isinstance(prompt := entries[0], Prompt):
            parts = prompt.parts
            said = [{"type": "text", "text": p.text} if isinstance(p, Text) else await _file(thread, p) for p in parts]
            found.append({"id": message, "role": "user", "parts": said})
        encoder = _Encoder(thread, calls, {})
        chunks = [chunk for entry in entries for chunk in await encoder.chunks(entry)]
        chunks += encoder.requests(await thread.pending()) if message == turns[-1][0] else ()
        if chunks:
            found.append({"id": f"{message}-answer", "role": "assistant", "parts": _parts(chunks)})
            # An earlier turn's entries end with the next message's receipt, and with the stop of any that was blocked.
            stops = [entry for entry in entries if isinstance(entry, Stopped) and entry.reason != "blocked"]
            last = stops[-1] if stops and message != turns[-1][0] else entries[-1]
            if isinstance(last, Stopped) and last.reason in ("done", "needs_approval", "cancelled"):
                found[-1]["metadata"] = {"stop": last.reason}
    return found


def _parts(chunks: list[Chunk]) -> list[Chunk]:
    """What a client would make of these chunks."""
    parts: list[Chunk] = []
    calls: dict[str, Chunk] = {}
    for chunk in chunks:
        match chunk:
            case {"type": "start-step"}:
                parts.append({"type": "step-start"})
            case {"type": "text-delta" | "reasoning-delta" as kind, "delta": text}:
                parts.append({"type": kind.removesuffix("-delta"), "text": text, "state": "done"})
            case {"type": "file" | "data-steering"}:
                parts.append(chunk)
            case {"type": "tool-input-available", "toolCallId": call, "toolName": tool, "input": arguments}:
                calls[call] = {
                    "type": f"tool-{tool}",
                    "toolCallId": call,
                    "state": "input-available",
                    "input": arguments,
                }
                parts.append(calls[call])
            case {"type": "tool-approval-request", "toolCallId": call, "approvalDescriptor": descriptor}:
                calls[call] |= {"state": "approval-requested", "approval": {"id": call, "descriptor": descriptor}}
            case {"type": "tool-output-denied", "toolCallId": call}:
                calls[call] |= {"state": "output-denied", "approval": {"id": call, "approved": False}}
            case {"type": "tool-output-available" | "tool-output-error" as kind, "toolCallId": call, **output}:
                calls[call] |= {"state": kind.removeprefix("tool-"), **output}
    return parts
