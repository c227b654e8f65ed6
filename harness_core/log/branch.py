"""The state at the end of one path through a log: the view, and how far each call has come."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import from_json, to_json

from harness_core.data.approval import Decision, Pending
from harness_core.data.entries import (
    Again,
    ApprovalAnswered,
    ApprovalAsked,
    CallDeferred,
    CallFinished,
    CallMade,
    CallStarted,
    Compacted,
    Entry,
    Notice,
    Prompt,
    Reply,
    Stopped,
    UsageReported,
)
from harness_core.data.events import CallNote
from harness_core.data.messages import File, Image, Message, Text
from harness_core.log.view import View

NOTICE_START, NOTICE_END = "<notice>\n", "\n</notice>"
STILL_WAITING = (
    "Not run yet: it is waiting for approval, and will run once it has that. You will be told how it ends. "
    "Do not make the call again."
)


@dataclass(slots=True)
class CallState:
    """How far a call has come."""

    id: str
    tool: str
    arguments: dict[str, Any]
    fault: str = ""
    masked: bool = False
    waiting: Pending | None = None
    approved: Pending | None = None
    note: str = ""
    """What whoever approved it said."""
    edits: dict[str, Any] = field(default_factory=dict)
    """The arguments that they changed."""
    deferred: CallDeferred | None = None
    denial: Decision | None = None
    only_reads: bool = False
    """Whether it was described as a read when it asked or was denied."""
    answers: list[str] = field(default_factory=list)
    place: int = -1
    """Its index among the calls of its reply."""
    by: str | None = None
    """None if the model made it. Otherwise the call whose tool did, or "" for a plugin."""
    started: CallStarted | None = None
    result: CallFinished | None = None


class Branch:
    """The state at the end of one path through the log."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries: list[Entry] = []
        self.view = View()
        self.batch: list[CallState] = []
        """The calls of the last reply, until all of them have results."""
        self.calls: dict[str, CallState] = {}
        """That batch, the calls that plugins have made since the last reply, and earlier ones that were deferred."""
        self.topics: dict[str, str] = {}
        """The last notice on each topic that is in view."""
        self.attachments: list[Image | File] = []
        """Images and files that came into view and may not have their data yet."""
        self.turn = 0
        """The id of the prompt that began the present turn: the last one that was not steering."""
        self.answered = True
        """Whether the model has had the last word."""
        self.scale = 1.0
        """Tokens as the server counts them, per token as we do."""
        self.steps = self.iterations = 0
        """Since the last prompt, or since a run last stopped at that limit."""
        self.denied: list[CallNote] = []
        self.unknown: list[CallNote] = []
        self.by_kind: defaultdict[str, list[Entry]] = defaultdict(list)
        self._held: list[Message] = []
        self._settled = 0
        """How many calls at the start of the batch need no more looking at."""
        self._first_failure = 0
        """The place in the batch of the first call, other than a read, that was denied or whose outcome is unknown."""
        for entry in entries:
            self.add(entry)

    def add(self, entry: Entry) -> None:
        """Bring the state up to date with the next entry on this path."""
        self.entries.append(entry)
        self.by_kind[entry.kind].append(entry)
        if isinstance(entry, Prompt | Again) or (isinstance(entry, Notice) and not entry.topic):
            self.answered = False
        match entry:
            case Reply():
                message = Message("assistant", entry.parts, source=entry.vendor, entry=entry.id)
                self._show(message)
                self.batch = [
                    CallState(c.id, c.name, from_json(c.arguments), c.fault, c.masked, place=place)
                    for place, c in enumerate(message.calls)
                ]
                self._first_failure = len(self.batch)
                running = [call for call in self.open_calls if call.started or call.deferred]
                self.calls = {call.id: call for call in running + self.batch}
                self.steps += 1
                self.answered = not self.batch
            case CallStarted():
                self.calls[entry.call].started, self.calls[entry.call].waiting = entry, None
            case CallDeferred():
                self.calls[entry.call].deferred = entry
                self._close_batch()
            case CallFinished():
                self._finish(self.calls[entry.call], entry)
            case UsageReported() if entry.estimate:
                self.scale = min(4.0, max(0.5, entry.usage.input_tokens / entry.estimate))
            case Prompt():
                self._show(Message("user", [*entry.parts], entry=entry.id))
                if not entry.steering:
                    self.turn = entry.id
                    self.steps, self.iterations, self.denied, self.unknown = 0, 0, [], []
            case Notice():
                self._show(notice_message(entry.text, entry.source, entry.topic, entry.id))
            case Again():
                self._show(notice_message(entry.feedback, entry.source, "", entry.id))
                self.iterations += entry.counts
            case CallMade():
                self.calls[entry.call] = CallState(entry.call, entry.tool, entry.arguments, by=entry.by)
            case ApprovalAsked():
                call = self.calls[entry.request.id]
                call.waiting, call.only_reads = entry.request, entry.request.action.effect == "read"
                if entry.request.kind == "question":  # The tool has returned, and may be entered again.
                    call.started = None
            case ApprovalAnswered():
                self._answer(self.calls[entry.request.id], entry)
            case Compacted():
                self._replace_view(entry)
            case Stopped(reason="max_steps"):
                self.steps = 0
            case Stopped(reason="unfinished"):
                self.iterations = 0

    @property
    def open_calls(self) -> list[CallState]:
        """The calls that have no result yet."""
        return [call for call in self.calls.values() if not call.result]

    def unsettled(self) -> Iterator[CallState]:
        """The calls of the batch that have no result, in order."""
        batch = self.batch
        return (batch[place] for place in range(self._settled, len(batch)) if not batch[place].result)

    def follows_a_failure(self, call: CallState) -> bool:
        """Whether an earlier call of its reply, other than a read, was denied or has an unknown outcome."""
        return not call.deferred and call.place > self._first_failure

    def _note_failure(self, call: CallState) -> None:
        if call.place >= 0 and not call.deferred and not call.only_reads:
            self._first_failure = min(self._first_failure, call.place)

    def _show(self, message: Message) -> None:
        """Nothing may come between calls and their results, so a message waits for the batch."""
        if self.batch:
            self._held.append(message)
        else:
            self.view.append(message)
        if message.topic:
            self.topics[message.topic] = message.text.removeprefix(NOTICE_START).removesuffix(NOTICE_END)
        self.attachments += [part for part in message.parts if isinstance(part, Image | File)]

    def _finish(self, call: CallState, result: CallFinished) -> None:
        call.result, call.waiting = result, None
        if result.status in ("denied", "unknown"):
            notes = self.denied if result.status == "denied" else self.unknown
            notes.append(CallNote(call.id, call.tool, call.arguments, result.details.get("reason", "")))
            call.only_reads |= result.details.get("effect") == "read"
            self._note_failure(call)
        if not call.deferred:
            return self._close_batch()
        # The call has had its tool message, so the outcome comes as a notice. What the tool said stays quoted data.
        arguments, said = to_json(call.arguments).decode(), to_json(result.text).decode()
        text = f"The call {call.tool} {arguments}, which was waiting, has ended ({result.status}). Its result: {said}"
        message = notice_message(text, "harness", entry=result.id)
        message.parts += [part for part in result.content if not isinstance(part, Text)]
        self._show(message)
        self.answered = False

    def _close_batch(self) -> None:
        """Once each call of the last reply has a result or is deferred, show them all."""
        while self._settled < len(self.batch) and ((call := self.batch[self._settled]).result or call.deferred):
            self._settled += 1
        if self._settled < len(self.batch):
            return
        batch, held, self.batch, self._held, self._settled = self.batch, self._held, [], [], 0
        for call in batch:
            if call.deferred:
                self._show(Message("tool", [Text(STILL_WAITING)], call.id, source=call.tool, entry=call.deferred.id))
            elif r := call.result:
                self._show(Message("tool", [*r.content], r.call, r.status != "ok", source=r.tool, entry=r.id))
        for message in held:
            self.view.append(message)

    def _answer(self, call: CallState, answer: ApprovalAnswered) -> None:
        call.waiting = None
        if not answer.decision.approved:
            call.denial = answer.decision
            self._note_failure(call)
        elif answer.request.kind == "question":
            call.answers.append(answer.decision.text)
        else:
            call.approved, call.note = answer.request, answer.decision.text
            shown, given = answer.request.arguments, answer.decision.arguments or {}
            call.edits |= {name: value for name, value in given.items() if name not in shown or shown[name] != value}

    def _replace_view(self, entry: Compacted) -> None:
        old = {message.entry: message for message in self.view}
        self.view, self.topics, self.attachments = View(), {}, []
        for item in entry.messages:
            self._show(old[item] if isinstance(item, int) else item)


def escape_notice(text: str) -> str:
    """Text that cannot close the notice that it stands in."""
    return text.replace("</notice>", "</ notice>")


def notice_message(text: str, source: str, topic: str = "", entry: int = 0) -> Message:
    """A notice as the model sees it. It has the user's role, so it is marked as not the user's words."""
    marked = NOTICE_START + escape_notice(text) + NOTICE_END
    return Message("user", [Text(marked)], source=source, topic=topic, entry=entry)
