"""A run's events, or a stored session's entries, as the protocol's updates. Nothing here does I/O."""

import json
from dataclasses import dataclass
from typing import Any

from acp import schema

from harness_core import (
    Action,
    ApprovalAnswered,
    CallDeferred,
    CallFinished,
    CallMade,
    CallOutput,
    CallStarted,
    ChildStarted,
    Effect,
    Event,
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
    printable,
)
from harness_core.frontend import DEFERRED, STATUS_WORDS, WITHDRAWN, call_line, request_text
from harness_plugin_acp.content import literal, shown, shown_diff, text_block

Update = Any
PLAN, MODE = "todo.list", "modes.changed"
PLAN_STATUS: dict[str, schema.PlanEntryStatus] = {"in_progress": "in_progress", "done": "completed"}
KINDS: dict[Effect, schema.ToolKind] = {
    "read": "read",
    "session": "think",
    "write": "edit",
    "network": "fetch",
    "execute": "execute",
}
LIVE_CHARACTERS = 8000
"""An update replaces a call's content, so only the end of its live output is sent."""


@dataclass
class OpenCall:
    """A call that the editor is showing, and that has not finished."""

    arguments: dict[str, Any]
    output: str = ""


class Updates:
    """A queue of updates. Fragments gather until `take`, so that a fast stream costs one message for many chunks."""

    def __init__(self, session: str) -> None:
        self._session = session
        self._ready: list[Update] = []
        self._chunks: list[str] = []
        self._thinking = False
        self._streamed = False
        self._after_text = False
        self._calls: dict[str, OpenCall] = {}
        self._unsent: dict[str, schema.ToolCallStart] = {}
        self._with_output: dict[str, OpenCall] = {}
        self._children: dict[str, str] = {}
        self._plan: list[schema.PlanEntry] = []
        self.mode = ""

    def take(self) -> list[Update]:
        """Hand over the updates that have not been sent, in order."""
        self._gather()
        ready, self._ready, self._unsent = self._ready, [], {}
        return ready

    def add(self, update: Update) -> None:
        """Queue an update, behind the text and output that have streamed so far."""
        self._gather()
        self._ready.append(update)

    def note(self, text: str) -> None:
        """Words of ours or of a plugin, as a paragraph in the agent's message."""
        self._say("\n\n" * self._after_text + literal(text) + "\n\n")
        self._after_text = False

    def new_turn(self) -> None:
        """Forget the last turn's text, so that the next note does not open with a paragraph break."""
        self._after_text = self._streamed = False

    def replay(self, entry: Event) -> None:
        """An entry of a stored session. A prompt is sent too, since the editor has not just typed it."""
        if isinstance(entry, Prompt):
            self._show_prompt(entry)
        elif isinstance(entry, Stopped):
            if entry.reason not in ("done", "needs_approval"):
                self.note(f"Stopped: {entry.reason}. {entry.detail}".strip())
        elif entry.kind not in (PLAN, MODE):  # Only the last of these matters.
            self.see(entry)

    def see(self, event: Event) -> None:
        """Queue whatever the editor should show for an event of the session or of a child."""
        own = event.session == self._session
        match event:
            case TextDelta() | ReasoningDelta():
                if own:
                    self._streamed = True
                    self._say(event.text, thinking=isinstance(event, ReasoningDelta))
            case CallOutput():
                if call := self._calls.get(event.call):
                    call.output = (call.output + event.text)[-LIVE_CHARACTERS:]
                    self._with_output[event.call] = call
            case TextWithdrawn() if own:
                self._streamed = False
                self.note(WITHDRAWN)
            case Reply():
                self._reply(event, own)
            case Prompt() if own and event.steering:  # Sent from elsewhere, as by `harness steer`.
                self._show_prompt(event)
            case CallMade():
                self._announce(event.session, event.call, event.tool, event.arguments)
            case ApprovalAnswered(request=request, decision=decision) if decision.arguments:
                call = self._announce(event.session, request.id, request.tool, request.arguments)
                call.arguments = {**call.arguments, **decision.arguments}
                self._change(request.id, raw_input=call.arguments)
            case CallStarted():
                call = self._announce(event.session, event.call, event.tool, {})
                described = self.describe(event.session, event.tool, call.arguments, event.action)
                self._change(event.call, status="in_progress", **described)
            case CallFinished():
                self._finish(event)
            case CallDeferred():
                if event.call in self._calls:
                    self._change(event.call, content=shown(f"This call {DEFERRED}."))
            case ChildStarted():
                self._children[event.child] = event.name
            case RunFinished() if own:
                self.report(event.result)
            case _ if event.kind == PLAN:
                if own:
                    self.show_plan(event)
            case _ if event.kind == MODE:
                self.show_mode(event.to_dict()["mode"])
            case _ if summary := event.summary():
                self.note(self._who(event.session) + summary)

    def show_plan(self, todos: Event | None) -> None:
        """Queue a todo list as the editor's plan, if that changes it. None empties the plan."""
        plan = [
            schema.PlanEntry(
                content=literal(item["text"]), priority="medium", status=PLAN_STATUS.get(item["status"], "pending")
            )
            for item in (todos.to_dict()["items"] if todos else ())
        ]
        if plan != self._plan:
            self._plan = plan
            self.add(schema.AgentPlanUpdate(entries=plan))

    def show_mode(self, mode: str, *, again: bool = False) -> None:
        """Queue the mode if it has changed, or with `again`, in any case."""
        if mode != self.mode or again:
            self.mode = mode
            self.add(schema.CurrentModeUpdate(current_mode_id=mode))

    def describe(self, session: str, tool: str, arguments: dict[str, Any], action: Action) -> dict[str, Any]:
        """A call's title, kind and files, as fields for an update or a permission request."""
        return {
            "title": printable(self._who(session) + call_line(tool, arguments, action)),
            "kind": KINDS[action.effect],
            "locations": [schema.ToolCallLocation(path=path) for path in action.paths],
        }

    def asking(self, request: Pending) -> None:
        """Announce a request's call, which the editor must know before it is asked about it."""
        self._announce(request.session, request.id, request.tool, request.arguments)

    def report(self, result: Result) -> None:
        """Say in words whatever was not plain success, since the protocol's stop reasons say little."""
        for label, calls in ("Denied", result.denied), ("Outcome unknown", result.unknown):
            for call in calls:
                self.note(f"{label}: {call_line(call.tool, call.arguments)}")
        if result.stop == "blocked":
            self.note(f"Blocked: {result.detail}")
        elif result.pending:
            self.waiting(result.pending[0])
        elif result.stop not in ("done", "cancelled", "error"):
            self.note(" ".join(filter(None, [f"Stopped: {result.stop}.", result.detail, "/resume carries on."])))

    def waiting(self, request: Pending) -> None:
        """Say in words what a turn has ended on, and how the user can answer it."""
        self.note(self._who(request.session) + request_text(request))
        is_question = request.kind == "question"
        self.note("Your next message is the answer." if is_question else "/resume asks again. A new message denies it.")

    def _who(self, session: str) -> str:
        return "" if session == self._session else f"[{self._children.get(session, session)}] "

    def _say(self, text: str, *, thinking: bool = False) -> None:
        if thinking != self._thinking:
            self._gather()
        self._chunks.append(text)
        self._thinking, self._after_text = thinking, not thinking

    def _gather(self) -> None:
        if text := "".join(self._chunks):
            chunk = schema.AgentThoughtChunk if self._thinking else schema.AgentMessageChunk
            self._ready.append(chunk(content=text_block(text)))
        self._chunks.clear()
        for call_id, call in self._with_output.items():
            self._ready.append(schema.ToolCallProgress(tool_call_id=call_id, content=shown(call.output)))
        self._with_output.clear()

    def _show_prompt(self, prompt: Prompt) -> None:
        text = "".join([part.text if isinstance(part, Text) else f" [{part.type}]" for part in prompt.parts])
        self.add(schema.UserMessageChunk(content=text_block(text)))
        self.new_turn()

    def _reply(self, reply: Reply, own: bool) -> None:
        if own and not self._streamed:
            self._say("".join([part.text for part in reply.parts if isinstance(part, Reasoning)]), thinking=True)
            self._say(reply.text)
        self._streamed = self._streamed and not own
        for part in reply.parts:
            if isinstance(part, ToolCall):
                self._announce(reply.session, part.id, part.name, json.loads(part.arguments))

    def _announce(self, session: str, call_id: str, tool: str, arguments: dict[str, Any]) -> OpenCall:
        """An editor must hear of a call before any update to it, also of one that another process began."""
        if call_id not in self._calls:
            title = printable(self._who(session) + call_line(tool, arguments))
            self._calls[call_id], self._after_text = OpenCall(arguments), False
            start = schema.ToolCallStart(tool_call_id=call_id, title=title, status="pending", raw_input=arguments)
            self.add(self._unsent.setdefault(call_id, start))
        return self._calls[call_id]

    def _change(self, call_id: str, **fields: Any) -> None:
        """A call that the editor has yet to hear of is sent once, as it now stands. That is every stored call."""
        if start := self._unsent.get(call_id):
            for name, value in fields.items():
                setattr(start, name, value)
        else:
            self.add(schema.ToolCallProgress(tool_call_id=call_id, **fields))

    def _finish(self, result: CallFinished) -> None:
        self._announce(result.session, result.call, result.tool, {})
        del self._calls[result.call]
        self._with_output.pop(result.call, None)
        path, diff = result.details.get("path"), result.details.get("diff")
        if result.status != "ok":
            content = shown(f"{STATUS_WORDS[result.status].capitalize()}: {result.text}")
        elif diff and isinstance(diff, str) and isinstance(path, str):
            content = shown_diff(path, diff)
        else:
            content = shown(result.text)
        self._change(result.call, status="completed" if result.status == "ok" else "failed", content=content)
