"""A session in ATIF, the Agent Trajectory Interchange Format."""

import json
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from harness_core import (
    Again,
    Briefed,
    CallFinished,
    CallMade,
    ChildStarted,
    Compacted,
    Content,
    Entry,
    Log,
    Message,
    Notice,
    Prompt,
    Reasoning,
    Reply,
    Stopped,
    Store,
    Text,
    ToolCall,
    UnknownSession,
    Usage,
    UsageReported,
    load_log,
)

SCHEMA_VERSION = "ATIF-v1.8"
Json = dict[str, Any]


async def trajectory(store: Store, session: str, name: str = "harness") -> Json:
    """The session's present branch, with its children embedded. The totals are of all that it and they have spent."""
    log = await load_log(store, session)
    children = {}
    for started in log.entries(ChildStarted):
        try:
            children[started.child] = await trajectory(store, started.child, started.name)
        except UnknownSession:
            continue  # Deleted, or announced and never begun.
    steps = _Steps(set(children))
    for entry in log.branch.entries:
        steps.add(entry)
    reply, stopped, used = log.last(Reply), log.last(Stopped), log.usage
    totals = {
        "total_prompt_tokens": used.input_tokens,
        "total_completion_tokens": used.output_tokens,
        "total_cached_tokens": used.cache_read_tokens,
        "total_cost_usd": used.cost,
        "total_steps": len(steps.all),
        "extra": {"requests": used.requests, "estimated": used.estimated},
    }
    agent = {"name": name, "version": version("harness-core"), "model_name": reply and reply.model}
    return _present(
        schema_version=SCHEMA_VERSION,
        session_id=session,
        trajectory_id=session,
        agent=_present(**agent, tool_definitions=_tools(log)),
        # The format wants at least one step.
        steps=steps.all or [{"step_id": 1, "source": "system", "message": "The session has had no prompt."}],
        final_metrics=_present(**totals),
        extra={"stop": stopped.reason} if stopped else None,
        subagent_trajectories=list(children.values()) or None,
    )


def _present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _tools(log: Log) -> list[Json] | None:
    specs = briefed.tools if (briefed := log.last(Briefed)) else []
    functions = [{"name": spec.name, "description": spec.description, "parameters": spec.parameters} for spec in specs]
    return [{"type": "function", "function": function} for function in functions] or None


def _spelled(parts: list[Content]) -> str:
    """An attachment is named, because the format would need it as a file of its own."""
    return "\n".join(part.text if isinstance(part, Text) else f"[{part.type}: {part.media_type}]" for part in parts)


class _Steps:
    def __init__(self, children: set[str]) -> None:
        self.all: list[Json] = []
        self._children = children
        self._usage = Usage()
        """Of the attempts at the coming reply."""
        self._results: dict[str, Json] = {}

    def add(self, entry: Entry) -> None:
        match entry:
            case Briefed():
                self._step(entry, "system", "\n\n".join(entry.instructions.values()))
            case Prompt():
                self._step(entry, "user", _spelled(entry.parts))
            case Notice():
                self._step(entry, "system", entry.text)
            case Again():
                self._step(entry, "system", entry.feedback)
            case Compacted():
                written = [message.text for message in entry.messages if isinstance(message, Message)]
                self._step(entry, "system", "\n\n".join([entry.summary(), *written]))
            case UsageReported(purpose="step", spender=""):
                self._usage += entry.usage
            case Reply():
                self._reply(entry)
            case CallMade():  # By a plugin or a script, with no request to the model.
                self._calls(
                    self._step(entry, "agent", "", llm_call_count=0), [(entry.call, entry.tool, entry.arguments)]
                )
            case CallFinished():
                # What an approver said and changed starts the result's text, except for a script's call.
                approval = entry.details.get("approval", "")
                content = approval + _spelled(entry.content).removeprefix(approval)
                self._results[entry.call] |= {"content": content, "extra": {"status": entry.status}}
            case ChildStarted() if entry.child in self._children:
                if (result := self._results.get(entry.call)) is None:
                    self._step(entry, "system", f"Started {entry.name}.", observation={"results": [result := {}]})
                result.setdefault("subagent_trajectory_ref", []).append({"trajectory_id": entry.child})

    def _step(self, entry: Entry, source: str, message: str, **more: Any) -> Json:
        when = datetime.fromtimestamp(entry.time, UTC).isoformat()
        self.all.append(_present(step_id=len(self.all) + 1, timestamp=when, source=source, message=message, **more))
        return self.all[-1]

    def _reply(self, reply: Reply) -> None:
        used, self._usage = self._usage, Usage()
        metrics = _present(
            prompt_tokens=used.input_tokens,
            completion_tokens=used.output_tokens,
            cached_tokens=used.cache_read_tokens,
            cost_usd=used.cost,
        )
        step = self._step(
            reply,
            "agent",
            reply.text,
            model_name=reply.model or None,
            reasoning_content="".join(part.text for part in reply.parts if isinstance(part, Reasoning)) or None,
            metrics=metrics if used.requests else None,
            llm_call_count=used.requests or None,
            is_copied_context=reply.imported or None,
        )
        self._calls(step, [(p.id, p.name, json.loads(p.arguments)) for p in reply.parts if isinstance(p, ToolCall)])

    def _calls(self, step: Json, calls: list[tuple[str, str, Json]]) -> None:
        if calls:
            step["tool_calls"] = [
                {"tool_call_id": id, "function_name": tool, "arguments": given} for id, tool, given in calls
            ]
            self._results |= {id: {"source_call_id": id} for id, *_ in calls}
            step["observation"] = {"results": [self._results[id] for id, *_ in calls]}
