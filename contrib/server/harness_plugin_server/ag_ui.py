"""The AG-UI protocol. Each reply of the model is one assistant message, and a request that waits is an interrupt."""

from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import Any

from ag_ui import core as ag
from pydantic import BaseModel, StrictBool, ValidationError
from starlette.exceptions import HTTPException

from harness_core import (
    ApprovalAnswered,
    CallFinished,
    Content,
    Decision,
    Event,
    Image,
    Pending,
    Prompt,
    Reasoning,
    ReasoningDelta,
    Reply,
    Result,
    RunFinished,
    Text,
    TextDelta,
    TextWithdrawn,
    ToolCall,
)
from harness_plugin_server.content import (
    FAILED,
    Submission,
    apply_edits,
    attachment,
    attachment_at,
    encoded,
    shown_failure,
    shown_request,
    shown_result,
)
from harness_plugin_server.threads import Thread

FAILURE = ag.RunErrorEvent(message=FAILED).model_dump_json(by_alias=True)


class Approval(BaseModel):
    """The payload that answers a request for approval."""

    approved: StrictBool
    reason: str = ""


class Answer(BaseModel):
    """The payload that answers a question."""

    answer: str


def submission(body: ag.RunAgentInput) -> Submission:
    """The last message if it is the user's, and the answers to interrupts. The rest is ignored."""
    taken = Submission(body.thread_id, decisions={entry.interrupt_id: _decision(entry) for entry in body.resume or ()})
    if body.messages and isinstance(last := body.messages[-1], ag.UserMessage):
        taken.message = last.id
        for part in [ag.TextPart(text=last.content)] if isinstance(last.content, str) else last.content:
            if isinstance(part, ag.TextPart):
                taken.prompt.append(part.text)
            else:
                read = attachment if isinstance(part.source, ag.DataSource) else attachment_at
                name = part.metadata.get("filename", "") if isinstance(part.metadata, dict) else ""
                taken.prompt.append(read(part.source.value, part.source.mime_type or "", str(name)))
    return taken


def _decision(entry: ag.ResumeEntry) -> Decision | str:
    if entry.status == "cancelled":
        return Decision(False)
    with suppress(ValidationError):
        approval = Approval.model_validate(entry.payload)
        return Decision(approval.approved, approval.reason)
    with suppress(ValidationError):
        return Answer.model_validate(entry.payload).answer
    raise HTTPException(400, 'An interrupt is resolved with {"approved": true}, or a question with {"answer": "..."}.')


class _Encoder:
    """Turns a session's events into AG-UI's. A reply's id is its number, which is known before it is logged."""

    def __init__(self, thread: Thread) -> None:
        self._thread = thread
        self._number = sum(not reply.imported for reply in thread.log.entries(Reply)) + 1
        self._calls = thread.calls()
        self._open = ""
        """The kind of the message that is streaming: text or reasoning."""
        self.sent: set[str] = set()
        """The ids of the messages that the client has."""

    @property
    def has_sent_unlogged(self) -> bool:
        """Whether the client has the start of a reply that the log does not."""
        return bool(self.sent & {f"text-{self._number}", f"reasoning-{self._number}"})

    def snapshot(self, messages: list[Any]) -> ag.BaseEvent:
        """Replaces what the client has. It would keep reasoning that is merely left out, so that is sent empty."""
        stale = {f"reasoning-{self._number}"} & self.sent
        self.sent = {message.id for message in messages}
        return ag.MessagesSnapshotEvent(messages=[*messages, *(ag.ReasoningMessage(id=id, content="") for id in stale)])

    async def withdraw(self) -> list[ag.BaseEvent]:
        """Take back the reply that was streaming."""
        return await self._resend() if self.has_sent_unlogged else []

    async def _resend(self) -> list[ag.BaseEvent]:
        """A snapshot of the thread so far, which is the protocol's only way to change what was sent."""
        await self._thread.read()
        return [*self.close(), self.snapshot(await _messages(self._thread, self._calls, before=self._number))]

    async def events(self, event: Event) -> list[ag.BaseEvent]:
        match event:
            case TextDelta() | ReasoningDelta() if event.text:
                return [*self._delta(event.kind, event.text)]
            case TextWithdrawn():
                return await self.withdraw()
            case Reply():
                return [*self.close(), *self._reply(event)]
            case ApprovalAnswered() if apply_edits(self._calls, event):
                return await self._resend()
            case CallFinished() if event.call in self._calls and f"entry-{event.id}" not in self.sent:
                content = await _result(self._thread, event)
                return [
                    ag.ToolCallResultEvent(message_id=f"entry-{event.id}", tool_call_id=event.call, content=content)
                ]
        return []

    def _delta(self, kind: str, text: str) -> Iterator[ag.BaseEvent]:
        message = f"{kind}-{self._number}"
        if kind != self._open:
            yield from self.close()
            self._open = kind
            self.sent.add(message)
            if kind == "text":
                yield ag.TextMessageStartEvent(message_id=message, role="assistant")
            else:
                yield ag.ReasoningStartEvent(message_id=message)
                yield ag.ReasoningMessageStartEvent(message_id=message, role="reasoning")
        yield (ag.TextMessageContentEvent if kind == "text" else ag.ReasoningMessageContentEvent)(
            message_id=message, delta=text
        )

    def close(self) -> list[ag.BaseEvent]:
        kind, message, self._open = self._open, f"{self._open}-{self._number}", ""
        if kind == "reasoning":
            return [ag.ReasoningMessageEndEvent(message_id=message), ag.ReasoningEndEvent(message_id=message)]
        return [ag.TextMessageEndEvent(message_id=message)] if kind else []

    def _reply(self, reply: Reply) -> Iterator[ag.BaseEvent]:
        for call in (part for part in reply.parts if isinstance(part, ToolCall)):
            self._calls[call.id] = call
            yield ag.ToolCallStartEvent(
                tool_call_id=call.id, tool_call_name=call.name, parent_message_id=f"text-{self._number}"
            )
            yield ag.ToolCallArgsEvent(tool_call_id=call.id, delta=call.arguments)
            yield ag.ToolCallEndEvent(tool_call_id=call.id)
        self._number += 1


async def stream(thread: Thread, body: ag.RunAgentInput, *, is_new: bool) -> AsyncIterator[str]:
    """A run's events. A client that brings nothing new is coming back, and first gets all that the thread holds."""
    encoder, run = _Encoder(thread), body.run_id
    encoder.sent = {message.id for message in body.messages}
    opening: list[ag.BaseEvent] = [ag.RunStartedEvent(thread_id=thread.id, run_id=run)]
    if not is_new or encoder.has_sent_unlogged:
        said = [last for last in body.messages[-1:] if last.role == "user" and not thread.has_taken(last.id)]
        opening.append(encoder.snapshot(await _messages(thread, thread.calls()) + said))
    if not is_new and not thread.log.all:  # There is no such thread yet.
        opening.append(ag.RunFinishedEvent(thread_id=thread.id, run_id=run))
    for each in opening:
        yield each.model_dump_json(by_alias=True)
    if isinstance(opening[-1], ag.RunFinishedEvent):
        return
    async for event in thread.follow():
        if isinstance(event, RunFinished):
            events = [*await encoder.withdraw(), _ending(thread, run, event.result)]
        else:
            events = await encoder.events(event)
        for each in events:
            yield each.model_dump_json(by_alias=True)


def _ending(thread: Thread, run: str, result: Result[Any]) -> ag.BaseEvent:
    if failure := shown_failure(result):
        return ag.RunErrorEvent(message=failure, code=result.stop)
    ending = ag.RunFinishedEvent(thread_id=thread.id, run_id=run, result={"stop": result.stop})
    if requests := thread.answerable(result.pending):
        ending.outcome = ag.RunFinishedInterruptOutcome(interrupts=[*map(_interrupt, requests)])
    elif result.stop == "cancelled":
        ending.outcome = ag.RunFinishedCancelledOutcome()
    return ending


def _interrupt(request: Pending) -> ag.Interrupt:
    is_question, shown = request.kind == "question", shown_request(request)
    return ag.Interrupt(
        id=request.id,
        reason="input_required" if is_question else "tool_call",
        message=shown["message"],
        tool_call_id=request.id,
        response_schema=(Answer if is_question else Approval).model_json_schema(),
        metadata={"kind": request.kind, "choices": request.choices},
    )


async def _content(thread: Thread, parts: list[Content]) -> Any:
    """Text alone as a string, and otherwise a list of parts."""
    if all(isinstance(part, Text) for part in parts):
        return "".join(part.text for part in parts if isinstance(part, Text))
    converted: list[Any] = []
    for part in parts:
        if isinstance(part, Text):
            converted.append(ag.TextPart(text=part.text))
        else:
            source = ag.DataSource(value=await encoded(thread.store, part), mime_type=part.media_type)
            converted.append((ag.ImagePart if isinstance(part, Image) else ag.DocumentPart)(source=source))
    return converted


async def _result(thread: Thread, result: CallFinished) -> Any:
    attached = [part for part in result.content if result.status == "ok" and not isinstance(part, Text)]
    return await _content(thread, [Text(shown_result(result)), *attached])


async def _messages(thread: Thread, calls: dict[str, ToolCall], before: int | None = None) -> list[Any]:
    """The thread, up to the reply with the number `before`. `calls` has the model's calls as they are to be shown."""
    ids, number = thread.message_ids(), 0
    found: list[Any] = []
    for entry in thread.log.branch.entries:
        if isinstance(entry, Prompt):
            found.append(
                ag.UserMessage(id=ids.get(entry.id, f"entry-{entry.id}"), content=await _content(thread, entry.parts))
            )
        elif isinstance(entry, CallFinished) and entry.call in calls:
            found.append(
                ag.ToolMessage(id=f"entry-{entry.id}", tool_call_id=entry.call, content=await _result(thread, entry))
            )
        elif isinstance(entry, Reply):
            number += not entry.imported
            if number == before:
                break
            name = f"entry-{entry.id}" if entry.imported else number
            if thought := "".join(part.text for part in entry.parts if isinstance(part, Reasoning)):
                found.append(ag.ReasoningMessage(id=f"reasoning-{name}", content=thought))
            made = [calls.get(part.id, part) for part in entry.parts if isinstance(part, ToolCall)]
            shown = [ag.ToolCall(id=c.id, function=ag.FunctionCall(name=c.name, arguments=c.arguments)) for c in made]
            found.append(ag.AssistantMessage(id=f"text-{name}", content=entry.text or None, tool_calls=shown or None))
    return found
