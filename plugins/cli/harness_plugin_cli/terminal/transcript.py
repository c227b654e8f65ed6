"""A run's events as lines: those that are final go to the scrollback, and the rest are drawn anew each frame."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rich.text import Text

from harness_core import (
    Action,
    Alert,
    ApprovalAnswered,
    CallDeferred,
    CallFinished,
    CallMade,
    CallOutput,
    CallStarted,
    ChildStarted,
    Entry,
    Event,
    Notice,
    Prompt,
    ReasoningDelta,
    Reply,
    Stopped,
    TextDelta,
    TextWithdrawn,
    ToolCall,
    printable,
    shorten,
)
from harness_core.frontend import DEFERRED, STATUS_WORDS, WITHDRAWN, call_subject
from harness_plugin_cli.attachments import with_attachments
from harness_plugin_cli.own_command import INTRODUCTION, SOURCE
from harness_plugin_cli.terminal.markdown import Blocks, Markdown
from harness_plugin_cli.terminal.painting import DIFF_STYLES, Painter, numbered_diff, output_lines, plain

OUTPUT_LINES, DIFF_LINES, PROMPT_LINES, RECENT_ENTRIES = 6, 40, 20, 60
OUTPUT_KEPT = 4000
OWN_OUTPUT_LINES, WHOLE_LINES, SHORTENED_KEPT = 100, 10_000, 50
SHOW_ALL = "(Ctrl+O)"
WARNINGS = ("retry.waiting", "retry.fallback")
TODO_MARKS = {"done": ("✓", "green", "dim"), "in_progress": ("▸", "cyan", "bold"), "pending": ("○", "dim", "")}


@dataclass
class _Call:
    tool: str
    arguments: dict[str, Any] = field(default_factory=dict)
    action: Action | None = None
    output: str = ""
    reported: bool = False
    """Whether it changed the todos or the mode. That is shown, and the call's own line would only repeat it."""
    reason: str = ""


class Shortened(NamedTuple):
    """A call whose output was not shown whole."""

    heading: str
    text: str
    blob: str = ""
    """Where the rest is, if the model did not get all of it either."""


@dataclass
class _Stream:
    is_reasoning: bool
    blocks: Blocks = field(default_factory=Blocks)
    begun: bool = False


def _is_own_command(event: Event) -> bool:
    return isinstance(event, Notice) and event.source == SOURCE


class Transcript:
    """What one session has shown."""

    def __init__(self, session: str, painter: Painter, write: Callable[[list[str]], None]) -> None:
        self._session, self._painter, self._write = session, painter, write
        self._calls: dict[str, _Call] = {}
        self._running: dict[str, str] = {}
        """The session of each call that has started and not finished."""
        self.shortened: deque[Shortened] = deque(maxlen=SHORTENED_KEPT)
        self._children: dict[str, str] = {}
        self._todos: list[tuple[str, str]] = []
        self._stream: _Stream | None = None
        self._streamed_text = self._printed_reply = self._after_short = False

    def add(self, lines: list[str], *, short: bool = False) -> None:
        """An item, after an empty line. Short items that follow each other have none between them."""
        self._write(lines if short and self._after_short else ["", *lines])
        self._after_short = short

    def note(self, text: str, style: str = "dim", mark: str = "  ") -> None:
        """Words of the terminal's own, wrapped and never read as Markdown."""
        self.add(self._painter.wrapped(plain(text.strip("\n"), style), mark, style))

    def reply_of_command(self, text: str) -> None:
        """What a slash command says. A diff gets its colours."""
        if "\n@@ -" not in text:
            return self.note(text, "")
        lines = [plain(line, DIFF_STYLES.get(line[:1], "")) for line in text.split("\n")]
        self.add(self._painter.wrapped(Text("\n").join(lines)))

    def error(self, text: str) -> None:
        """A note in red, for what has failed."""
        self.note(text, "red", "✗ ")

    def prompt(self, text: str) -> None:
        """Echo what the user sent. Of a long paste, only the start is shown."""
        lines = text[: PROMPT_LINES * 500].strip().split("\n")[:PROMPT_LINES]
        shown = plain("\n".join(lines), "bold")
        if (left := len(text.strip()) - len("\n".join(lines))) > 0:
            shown.append(f"\n… and {left:,} more characters", "not bold dim")
        self.add(self._painter.wrapped(shown, "› ", "bold cyan"))

    @contextmanager
    def running_own(self, name: str, command: str) -> Iterator[None]:
        """Show the user's own command as under way. It takes `CallOutput` under this name."""
        self._calls[name], self._running[name] = _Call("!", {"command": command}), self._session
        try:
            yield
        finally:
            del self._calls[name], self._running[name]

    def own_command(self, command: str, output: str) -> None:
        """A command that the user ran. They asked for its output, so they get more of it than of a call's."""
        self.add(heading := self._painter.wrapped(plain(command, "bold"), "! ", "bold cyan"))
        lines = output_lines(output.strip("\n"))
        if len(lines) > OWN_OUTPUT_LINES:
            self.shortened.append(Shortened(heading[0], output))
            lines[:-OWN_OUTPUT_LINES] = [f"… {len(lines) - OWN_OUTPUT_LINES:,} more lines {SHOW_ALL}"]
        self._write([f"  {printable(line[:OUTPUT_KEPT])}" for line in lines])

    def whole(self, heading: str, text: str) -> None:
        """All of an output. The terminal wraps it, so that it can be copied as it was."""
        lines = output_lines(text)
        if len(lines) > WHOLE_LINES:
            half = WHOLE_LINES // 2
            lines[half:-half] = [f"… {len(lines) - WHOLE_LINES:,} lines are left out"]
        self.add([self._painter.line(("↓ In full", "dim")), heading, *map(printable, lines)])

    def table(self, rows: Iterable[tuple[str, str]]) -> None:
        """Names and their descriptions in two columns, as for `/help`."""
        rows = list(rows)
        width = min(max(len(name) for name, _ in rows), 24) + 2
        marked = [(printable(f"  {name} ".ljust(width + 2)), plain(shorten(text, 200))) for name, text in rows]
        self.add([line for name, text in marked for line in self._painter.wrapped(text, name, "cyan")])

    def recall(self, entries: Sequence[Entry]) -> None:
        """Show the end of a stored session."""
        starts = [
            n for n, entry in enumerate(entries) if isinstance(entry, Prompt | Reply) or _is_own_command(entry)
        ] or [0]
        start = next((n for n in starts if n >= len(entries) - RECENT_ENTRIES), starts[-1])
        if start > starts[0]:
            self.note(f"Earlier steps are left out. `harness show {self._session}` prints all of them.")
        for entry in entries[start:]:
            self.show(entry)
        self._running.clear()

    def show(self, event: Event) -> None:
        """Take in an event of the session or of a child, and print what it makes final."""
        own = event.session == self._session
        match event:
            case TextDelta() | ReasoningDelta():
                if own:
                    self._feed(event.text, is_reasoning=isinstance(event, ReasoningDelta))
            case TextWithdrawn() if own:
                self._stream = None
                if self._printed_reply:
                    self.note(WITHDRAWN, "yellow")
                self._streamed_text = self._printed_reply = False
            case Reply():
                calls = [part for part in event.parts if isinstance(part, ToolCall)]
                self._calls |= {call.id: _Call(call.name, json.loads(call.arguments)) for call in calls}
                if own:
                    self._end_reply("" if self._streamed_text else event.text)
            case Prompt() if own:
                self._todos = self._todos if event.steering else []
                self.prompt(with_attachments(event))
            case CallMade():
                self._calls[event.call] = _Call(event.tool, event.arguments)
            case ApprovalAnswered(request=request):
                call = self._calls.setdefault(request.id, _Call(request.tool, request.arguments))
                call.action, call.reason = request.action, event.decision.text
                call.arguments = {**call.arguments, **(event.decision.arguments or {})}
            case CallStarted():
                self._calls.setdefault(event.call, _Call(event.tool)).action = event.action
                self._running[event.call] = event.session
            case CallOutput() if event.call in self._calls:
                call = self._calls[event.call]
                call.output = (call.output + event.text)[-OUTPUT_KEPT:]
            case CallFinished():
                self._finished(event)
            case CallDeferred() if event.call in self._calls:
                self.add(
                    [self._call_line(self._calls[event.call], event.session, ("○ ", "yellow"), DEFERRED)], short=True
                )
            case Notice() if _is_own_command(event):
                command, _, output = event.text.removeprefix(INTRODUCTION).partition("\n")
                self.own_command(command, output)
            case ChildStarted():
                self._children[event.child] = event.name
            case Stopped():
                self._stopped(event, own)
            case _ if own and event.kind == "todo.list":
                self._show_todos([(item["text"], item["status"]) for item in event.to_dict().get("items", ())])
                self._mark_reported(event)
            case _ if summary := event.summary():
                text = self.who(event.session) + (summary if own else shorten(summary, 200))
                warns = isinstance(event, Alert) or event.kind in WARNINGS
                style, mark = ("yellow", "! ") if warns else ("dim", "• ")
                self.add(self._painter.wrapped(plain(text, style), mark, style), short=True)
                if event.kind == "modes.changed":
                    self._mark_reported(event)

    def live(self, rows: int) -> list[str]:
        """What is not final yet, in at most `rows` lines."""
        lines = []
        if self._stream and rows > 0:
            lines += self._block(self._stream, *self._stream.blocks.tail(rows), final=False)
        for name, session in self._running.items():
            call = self._calls[name]
            lines += ["", self._call_line(call, session, ("○ ", "cyan")), *self._output(call.output)]
        return lines[-rows:] if rows > 0 else []

    @property
    def present_todo(self) -> str:
        """The text of the todo that is in progress, for the spinner; empty if none is."""
        return next((text for text, status in self._todos if status == "in_progress"), "")

    def _feed(self, text: str, *, is_reasoning: bool) -> None:
        if not self._stream or self._stream.is_reasoning != is_reasoning:
            self._end_stream()
            self._stream = _Stream(is_reasoning)
        self._streamed_text |= not is_reasoning
        self._print_blocks(self._stream, self._stream.blocks.feed(text))

    def _end_stream(self) -> None:
        stream, self._stream = self._stream, None
        if stream:
            self._print_blocks(stream, stream.blocks.finish())

    def _end_reply(self, unshown: str = "") -> None:
        if unshown:
            self._feed(unshown, is_reasoning=False)
        self._end_stream()
        self._streamed_text = self._printed_reply = False

    def _print_blocks(self, stream: _Stream, blocks: Iterable[tuple[str, bool]]) -> None:
        for text, continues in blocks:
            self._write(self._block(stream, text, continues))
            stream.begun = self._printed_reply = True
            self._after_short = False

    def _block(self, stream: _Stream, text: str, continues: bool, *, final: bool = True) -> list[str]:
        if not text.strip():
            return []
        if stream.is_reasoning:
            lines = self._painter.wrapped(plain(text.strip("\n"), "dim italic"), "  " if stream.begun else "∴ ", "dim")
        else:
            lines = self._painter.wrapped(Markdown(text, coloured=final))
        filled = [n for n, line in enumerate(lines) if line] or [0]
        return [""] * (not continues) + lines[filled[0] : filled[-1] + 1]

    def who(self, session: str) -> str:
        """What a child's lines begin with."""
        if session == self._session:
            return ""
        return f"[{self._children.get(session) or session.removeprefix(self._session + '.')}] "

    def _call_line(self, call: _Call, session: str, mark: tuple[str, str], outcome: str = "") -> str:
        subject = plain(f" {call_subject(call.arguments, call.action)}".rstrip())
        start = Text.assemble(mark, plain(self.who(session), "magenta"), plain(call.tool, "bold"))
        end = Text(f"  {outcome}" if outcome else "", "dim")
        subject.truncate(max(self._painter.width - start.cell_len - end.cell_len, 8), overflow="ellipsis")
        return self._painter.line(start, subject, end)

    def _output(self, text: str, *, whole: bool = False) -> list[str]:
        """The last lines of a command's output. If `text` is the `whole` of it, the others are counted."""
        lines = [line for line in output_lines(text) if line.strip()]
        shown, left_out = lines[-OUTPUT_LINES:], len(lines) - OUTPUT_LINES
        if whole and left_out > 0:  # A single line takes no more room than its count would.
            shown.insert(0, lines[0] if left_out == 1 else f"… {left_out:,} more lines {SHOW_ALL}")
        return [self._painter.line(plain(f"  │ {line[:1000]}", "dim")) for line in shown]

    def _mark_reported(self, event: Event) -> None:
        """The event comes from its session's latest call. An earlier one that still runs is a script that made it."""
        if running := [name for name, session in self._running.items() if session == event.session]:
            self._calls[running[-1]].reported = True

    def _finished(self, result: CallFinished) -> None:
        call, ok = self._calls.pop(result.call, _Call(result.tool)), result.status == "ok"
        self._running.pop(result.call, None)
        if ok and call.reported and call.action and call.action.effect == "session":
            return
        outcome = STATUS_WORDS.get(result.status, "")
        body: list[str] = []
        if isinstance(diff := result.details.get("diff"), str):
            outcome, body = self._diff(diff)
        elif result.status == "unknown":
            body = self._output(call.output)
        elif call.output or "exit_code" in result.details:
            body = self._output(result.text, whole=True)
        elif call.reason or (not ok and not (result.status == "denied" and call.action)):
            body = self._painter.wrapped(plain(shorten(call.reason or result.text, 300), "dim"), "  └ ", "dim")
        if ok and result.session != self._session:
            body = []
        mark = ("● ", "green") if ok else ("✗ ", "red")
        heading, text = (
            self._call_line(call, result.session, mark, outcome),
            diff if isinstance(diff, str) else result.text,
        )
        self.add([heading, *body], short=not body)
        if text.strip() and (not body or result.blob or any("…" in line for line in body)):
            self.shortened.append(Shortened(heading, text, "" if diff else result.blob))

    def _diff(self, diff: str) -> tuple[str, list[str]]:
        changes = diff[diff.find("\n@@") :]
        added, removed = changes.count("\n+"), changes.count("\n-")
        rows = list(numbered_diff(diff))
        lines = [self._painter.line(row) for row in rows[:DIFF_LINES]]
        if len(rows) > DIFF_LINES:
            lines.append(self._painter.line((f"   … {len(rows) - DIFF_LINES:,} more lines {SHOW_ALL}", "dim")))
        return f"+{added} −{removed}", lines

    def _show_todos(self, todos: list[tuple[str, str]]) -> None:
        """The whole list when it is new or all done, and otherwise only what has moved."""
        same = [text for text, _ in todos] == [text for text, _ in self._todos]
        done = sum(status == "done" for _, status in todos)
        shown = [item for item in todos if item not in self._todos] if same and done < len(todos) else todos
        self._todos = todos
        lines = [self._painter.line(("● ", "green"), ("Todos", "bold"), (f"  {done} of {len(todos)} done", "dim"))]
        for text, status in shown:
            mark, mark_style, style = TODO_MARKS.get(status, TODO_MARKS["pending"])
            lines += self._painter.wrapped(plain(text, style), f"  {mark} ", mark_style)
        self.add(lines)

    def _stopped(self, stopped: Stopped, own: bool) -> None:
        if not own:
            if stopped.reason != "done":
                text = shorten(f"• {self.who(stopped.session)}{stopped.reason} {stopped.detail}", 200)
                self.add([self._painter.line(plain(text, "dim"))], short=True)
            return
        self._end_reply()
        if stopped.reason == "cancelled":
            self.note("Cancelled. Say what to do instead, or /resume.", "yellow", "■ ")
        elif stopped.reason == "error":
            self.error(f"{stopped.detail}\n/resume tries again.")
        elif stopped.reason == "blocked":
            self.note(f"Blocked: {stopped.detail}", "yellow", "■ ")
        elif stopped.reason not in ("done", "needs_approval"):
            self.note(f"Stopped ({stopped.reason}). {stopped.detail}\n/resume carries on.", "yellow", "■ ")
