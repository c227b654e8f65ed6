"""One session's log as rows: a row for each prompt, step and call, and for whatever else happened.

Where a row holds text, it holds the text's number in `Contents`.
"""

import json
from dataclasses import asdict
from typing import Any

from harness_core import (
    Action,
    Again,
    ApprovalAnswered,
    ApprovalAsked,
    Branched,
    Briefed,
    CallFinished,
    CallMade,
    CallStarted,
    ChildStarted,
    Compacted,
    Configured,
    Entry,
    Log,
    Message,
    Notice,
    Prompt,
    Reply,
    Stopped,
    UnknownEntry,
    Usage,
    UsageReported,
    estimate_tokens,
)
from harness_plugin_viewer.contents import Contents
from harness_plugin_viewer.views import Views

Row = dict[str, Any]


def _filled(row: Row) -> Row:
    return {key: value for key, value in row.items() if value}


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class Timeline:
    """Turns one log into the page's rows.

    `changes` has the files that each call changed, and `whole` the text's number for each blob of a cut result.
    """

    def __init__(self, log: Log, contents: Contents, changes: dict[str, Any], whole: dict[str, int]) -> None:
        self._changes, self._whole = changes, whole
        self._log, self._contents, self._text = log, contents, contents.text
        self._views = Views(log, contents)
        self._current = {entry.id for entry in log.branch.entries}
        self._began = log.all[0].time if log.all else 0
        self._rows: list[Row] = []
        self._calls: dict[str, Row] = {}
        self._started: dict[str, float] = {}
        self._briefings: dict[int, Row] = {}
        self._turn_after = {0: 0}
        self._steps = 0
        self._attempt: UsageReported | None = None
        """The usage of the latest request for a step whose reply has not been met yet."""
        self._last_step: Row = {}
        self._spent = Usage()
        """Since the last step: side calls, failed attempts and descendants too."""
        for entry in log.all:
            starts_turn = isinstance(entry, Prompt) and not entry.steering
            self._turn_after[entry.id] = self._turn_after[entry.parent] + starts_turn
            self._add(entry)
            self._views.add(entry)
        if self._spent.cost and self._last_step:  # No later step will show what has been spent since.
            self._last_step["spent"] = (self._last_step["spent"] or 0) + self._spent.cost

    def data(self) -> dict[str, Any]:
        """The rows, and what the model saw at each step, ready to be written into the page as JSON."""
        return {
            "began": self._began,
            "usage": asdict(self._log.usage),
            "rows": [_filled(row) for row in self._rows],
            "briefings": self._briefings,
            "messages": self._views.messages,
            "nodes": self._views.nodes,
        }

    def _row(self, entry: Entry, kind: str, **fields: Any) -> Row:
        at = round(entry.time - self._began, 2)
        row = {"kind": kind, "entry": entry.id, "at": at, "rewound": entry.id not in self._current, **fields}
        self._rows.append(row)
        return row

    def _note(self, entry: Entry, kind: str, label: str, text: str, **fields: Any) -> None:
        self._row(entry, kind, label=self._text(label), text=self._text(text), **fields)

    def _add(self, entry: Entry) -> None:
        text = self._text
        match entry:
            case Prompt():
                turn = 0 if entry.steering else self._turn_after[entry.id]
                self._row(entry, "prompt", turn=turn, parts=self._contents.parts(entry.parts))
            case UsageReported():
                self._spent += entry.usage
                if entry.purpose == "step" and not entry.spender:
                    self._fail_attempt()
                    self._attempt = entry
                elif not entry.spender:
                    self._note(entry, "side", entry.purpose, entry.model, usage=_filled(asdict(entry.usage)))
            case Reply():
                if entry.imported:  # No request was made for it, so it is no step.
                    self._row(entry, "imported", parts=self._contents.parts(entry.parts))
                else:
                    self._step(entry)
                for part in entry.parts:
                    if part.type == "call":
                        self._call(entry, part.id, part.name, json.loads(part.arguments))
            case CallMade():
                self._call(entry, entry.call, entry.tool, entry.arguments)["byPlugin"] = True
            case ApprovalAsked(request=request):
                row = self._describe(request.id, request.action)
                asked: Row = {"kind": request.kind, "reason": text(request.reason)}
                asked |= {"choices": [*map(text, request.choices)], "preview": text(request.action.preview)}
                row.setdefault("approvals", []).append(asked)
                row["status"] = "waiting"
            case ApprovalAnswered(request=request, decision=decision):
                row = self._calls[request.id]
                answer: Row = {"approved": decision.approved, "scope": decision.scope, "text": text(decision.text)}
                answer |= {
                    "by": text(decision.by),
                    "grant": text((decision.similar and request.similar_offer) or request.offer),
                    "arguments": decision.arguments and self._contents.json(decision.arguments),
                }
                row["approvals"][-1]["answer"], row["status"] = answer, "open"
            case CallStarted():
                self._describe(entry.call, entry.action)["status"] = "started"
                self._started[entry.call] = entry.time
            case CallFinished():
                self._finish(entry)
            case ChildStarted():
                self._note(entry, "child", entry.name, entry.child, child=entry.child)
            case Notice():
                self._note(entry, "notice", entry.source, entry.text)
            case Again():
                self._note(entry, "again", entry.source, entry.feedback)
            case Compacted():
                self._note(entry, "compacted", entry.source, entry.summary())
                written = [part for item in entry.messages if isinstance(item, Message) for part in item.parts]
                self._rows[-1]["parts"] = self._contents.parts(written)
            case Branched():
                turn = self._turn_after[entry.id]
                self._note(entry, "branched", "", f"Went back to {f'turn {turn}' if turn else 'the start'}.")
            case Stopped():
                self._fail_attempt()
                self._note(entry, "stopped", entry.reason, entry.detail)
            case Briefed():
                self._brief(entry)
                self._row(entry, "briefed")
            case Configured():
                self._other(entry, f"{entry.model or 'A model given in code'}, with {len(entry.plugins)} plugins")
            case UnknownEntry():
                self._note(entry, "other", entry.stored_kind, "", data=self._contents.json(entry.data))
            case _:
                self._other(entry, entry.summary())

    def _other(self, entry: Entry, summary: str | None) -> None:
        data = {key: value for key, value in entry.to_dict().items() if key in type(entry).__match_args__}
        self._note(entry, "other", entry.kind, summary or "", data=self._contents.json(data))

    def _fail_attempt(self) -> None:
        """A request that was billed, and led to no reply."""
        if attempt := self._attempt:
            self._row(attempt, "attempt", model=self._text(attempt.model), usage=_filled(asdict(attempt.usage)))
        self._attempt = None

    def _step(self, reply: Reply) -> None:
        self._steps += 1
        self._last_step = self._row(
            reply,
            "step",
            step=self._steps,
            parts=self._contents.parts(reply.parts),
            model=self._text(reply.model),
            vendor=self._text(reply.vendor),
            finish=self._text("" if reply.finish == "stop" else reply.finish),
            usage=_filled(asdict(self._attempt.usage if self._attempt else Usage())),
            leftOut=reply.reasoning_left_out,
            spent=self._spent.cost,
            # The reply is not in the view yet, so this is what it answered.
            saw=[self._views.briefing, self._views.node],
        )
        self._attempt, self._spent = None, Usage()

    def _call(self, entry: Entry, call: str, tool: str, arguments: dict[str, Any]) -> Row:
        shown = [[self._text(name), self._text(_as_text(value))] for name, value in arguments.items()]
        row = self._row(entry, "call", tool=self._text(tool), arguments=shown, status="open")
        row["changes"] = self._contents.changes(self._changes.get(call, ()))
        self._calls[call] = row
        return row

    def _describe(self, call: str, action: Action) -> Row:
        row = self._calls[call]
        row |= {"effect": action.effect, "sandboxed": action.sandboxed, "paths": [*map(self._text, action.paths)]}
        row |= {"subject": self._text(action.command or action.url), "directory": self._text(action.directory)}
        return row

    def _finish(self, result: CallFinished) -> None:
        row, diff = self._calls[result.call], result.details.get("diff")
        row |= {"status": result.status, "parts": self._contents.parts(result.content), "cut": bool(result.blob)}
        row["whole"] = self._whole.get(result.blob)
        if isinstance(diff, str) and not row["changes"]:  # Rewind has not recorded it.
            row["changes"] = [{"path": row["paths"][0] if row.get("paths") else 0, "diff": self._text(diff)}]
        row["seconds"] = round(result.time - self._started.pop(result.call, result.time), 3)

    def _brief(self, entry: Briefed) -> None:
        def item(owner: str, text: str, **more: int) -> Row:
            return {"owner": self._text(owner), "text": self._text(text), "tokens": estimate_tokens(text), **more}

        self._briefings[entry.id] = {
            "instructions": [item(owner, text) for owner, text in entry.instructions.items()],
            "tools": [
                item(tool.owner, f"{tool.description}\n\n{_as_text(tool.parameters)}", name=self._text(tool.name))
                for tool in entry.tools
            ],
        }
