"""A session's entries, and all that follows from them: the view, the open calls, the totals.

Nothing here does I/O, and adding an entry costs the same however long the log is.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from pydantic_core import from_json

from harness_core.approval import Decision, Pending
from harness_core.entries import (
    Again,
    ApprovalAnswered,
    ApprovalAsked,
    Branched,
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
from harness_core.errors import UsageError
from harness_core.events import CallNote, Result
from harness_core.messages import Image, Message, Text, Usage
from harness_core.view import View

E = TypeVar("E", bound=Entry)
NOTICE_START, NOTICE_END = "<notice>\n", "\n</notice>"


@dataclass(slots=True)
class CallState:
    """How far a call has come."""

    id: str
    tool: str
    arguments: dict[str, Any]
    fault: str = ""
    waiting: Pending | None = None
    approved: Pending | None = None
    denial: Decision | None = None
    answers: list[str] = field(default_factory=list)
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
        """That batch, and the calls that plugins have made since the last reply."""
        self.topics: dict[str, str] = {}
        """The last notice on each topic that is in view."""
        self.images: list[Image] = []
        """Images that came into view and may not have their data yet."""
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
        self.by_class: defaultdict[type, list[Entry]] = defaultdict(list)
        self._held: list[Message] = []
        for entry in entries:
            self.add(entry)

    def add(self, entry: Entry) -> None:
        self.entries.append(entry)
        self.by_class[type(entry)].append(entry)
        if isinstance(entry, Prompt | Again) or (isinstance(entry, Notice) and not entry.topic):
            self.answered = False
        match entry:
            case Reply():
                message = Message("assistant", entry.parts, source=entry.vendor, entry=entry.id)
                self._show(message)
                self.batch = [CallState(c.id, c.name, from_json(c.arguments), c.fault) for c in message.calls]
                running = [call for call in self.open_calls if call.started]
                self.calls = {call.id: call for call in running + self.batch}
                self.steps += 1
                self.answered = not self.batch
            case CallStarted():
                self.calls[entry.call].started, self.calls[entry.call].waiting = entry, None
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
                self.calls[entry.call] = CallState(entry.call, entry.tool, entry.arguments)
            case ApprovalAsked():
                call = self.calls[entry.request.id]
                call.waiting = entry.request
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
        return [call for call in self.calls.values() if not call.result]

    def _show(self, message: Message) -> None:
        """Nothing may come between calls and their results, so a message waits for the batch."""
        if self.batch:
            self._held.append(message)
        else:
            self.view.append(message)
        if message.topic:
            self.topics[message.topic] = message.text.removeprefix(NOTICE_START).removesuffix(NOTICE_END)
        self.images += [part for part in message.parts if isinstance(part, Image)]

    def _finish(self, call: CallState, result: CallFinished) -> None:
        call.result, call.waiting = result, None
        if result.status in ("denied", "unknown"):
            notes = self.denied if result.status == "denied" else self.unknown
            notes.append(CallNote(call.id, call.tool, call.arguments))
        results = [call.result for call in self.batch if call.result]
        if results and len(results) == len(self.batch):
            held, self._held, self.batch = self._held, [], []
            for r in results:
                self._show(Message("tool", [*r.content], r.call, r.status != "ok", source=r.tool, entry=r.id))
            for message in held:
                self.view.append(message)

    def _answer(self, call: CallState, answer: ApprovalAnswered) -> None:
        call.waiting = None
        if not answer.decision.approved:
            call.denial = answer.decision
        elif answer.request.kind == "question":
            call.answers.append(answer.decision.text)
        else:
            call.approved = answer.request

    def _replace_view(self, entry: Compacted) -> None:
        old = {message.entry: message for message in self.view}
        self.view, self.topics, self.images = View(), {}, []
        for item in entry.messages:
            self._show(old[item] if isinstance(item, int) else item)


def inert(text: str) -> str:
    """Text that cannot close the notice that it stands in."""
    return text.replace("</notice>", "</ notice>")


def notice_message(text: str, source: str, topic: str = "", entry: int = 0) -> Message:
    """A notice as the model sees it. It has the user's role, so it is marked as not the user's words."""
    marked = NOTICE_START + inert(text) + NOTICE_END
    return Message("user", [Text(marked)], source=source, topic=topic, entry=entry)


class Log:
    def __init__(self, session: str, entries: Iterable[Entry] = ()) -> None:
        self.session = session
        self.all: list[Entry] = []
        """Every entry of every branch. An entry's id is its place here, from 1."""
        self.branch = Branch()
        """The current branch: the one that ends in the last entry."""
        self.usage = Usage()
        """What the session and its children have used, on every branch."""
        self._by_class: defaultdict[type, list[Entry]] = defaultdict(list)
        for entry in entries:
            self.add(entry)

    def add(self, entry: Entry) -> None:
        if isinstance(entry, Branched):
            self.branch = self.branch_at(entry.parent)
        self.branch.add(entry)
        self.all.append(entry)
        self._by_class[type(entry)].append(entry)
        if isinstance(entry, UsageReported):
            self.usage += entry.usage

    def branch_at(self, entry: int) -> Branch:
        """The state just after an entry; 0 is the empty session."""
        if not 0 <= entry <= len(self.all):
            raise UsageError(f"Session {self.session!r} has no entry {entry}.")
        path = []
        while entry:
            path.append(self.all[entry - 1])
            entry = path[-1].parent
        return Branch(reversed(path))

    def entries(self, cls: type[E], *, every_branch: bool = False) -> Sequence[E]:
        """The entries of one class, oldest first. This is the log's own list, so it costs nothing."""
        return cast("list[E]", (self._by_class if every_branch else self.branch.by_class)[cls])

    def last(self, cls: type[E], *, every_branch: bool = False) -> E | None:
        entries = (self._by_class if every_branch else self.branch.by_class).get(cls)
        return cast("E", entries[-1]) if entries else None

    @property
    def answer(self) -> str:
        """The text of the last reply to the present prompt."""
        reply, prompt = self.last(Reply), self.last(Prompt)
        return reply.text if reply and not (prompt and prompt.id > reply.id) else ""

    def result(self, stopped: Stopped, after: int) -> Result:
        """How the run that began after an entry has ended, as far as this log alone can tell."""
        usage = sum((entry.usage for entry in self.all[after:] if isinstance(entry, UsageReported)), Usage())
        notes = self.branch.denied[:], self.branch.unknown[:]
        return Result(self.session, stopped.reason, self.answer, stopped.detail, usage, self.usage, [], *notes)

    @property
    def pending(self) -> list[Pending]:
        return [call.waiting for call in self.branch.calls.values() if call.waiting]
