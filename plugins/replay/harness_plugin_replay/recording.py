"""What a model was told and what it said, in a form that holds in another folder on another day."""

import json
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from harness_core import (
    ApprovalAnswered,
    Branch,
    Briefed,
    ChildStarted,
    Configured,
    Decision,
    File,
    Image,
    Log,
    Message,
    Prompt,
    Reply,
    Store,
    ToolCall,
    UsageError,
    explain,
    load_log,
    read_versioned,
    write_versioned,
)

FORMAT = 1
WORKSPACE = "<workspace>"
CALL_ID = re.compile(r"\b[0-9a-f]{16}\b")


def portable(text: str, workspace: str) -> str:
    """The text with a placeholder for the workspace's path."""
    return text.replace(workspace, WORKSPACE) if len(workspace) > 1 else text


def news(messages: Sequence[Message], workspace: str) -> list[str]:
    """What the model has been told since it last spoke. Restated state and summaries follow from the rest."""
    told = reversed(list(takewhile(lambda message: message.role != "assistant", reversed(messages))))
    return [_spelt(m, workspace) for m in told if not m.topic and m.source != "compaction"]


def _spelt(message: Message, workspace: str) -> str:
    who = f"{message.source} {'failed' if message.is_error else 'gave'}" if message.role == "tool" else message.source
    images = "".join(f" [image {part.blob[:8]}]" for part in message.parts if isinstance(part, Image))
    files = "".join(f" [file {part.blob[:8]}]" for part in message.parts if isinstance(part, File))
    return f"{who}: {CALL_ID.sub('<id>', portable(message.text, workspace))}{images}{files}"


class Step(BaseModel):
    """One recorded model call."""

    after: int | None
    """The step whose reply was the last in view, if any was."""
    told: list[str]
    tools: list[str]
    text: str
    calls: list[tuple[str, str]]


class Said(BaseModel):
    """A message of the user's, and how many replies the root session had had by then."""

    text: str
    replies: int
    steering: bool


class Answered(BaseModel):
    """A recorded decision on a call."""

    tool: str
    arguments: str
    decision: Decision


def call_text(arguments: object, workspace: str) -> str:
    """A call's arguments in a form that can be compared across workspaces."""
    return portable(json.dumps(arguments, sort_keys=True, ensure_ascii=False), workspace)


class Recording(BaseModel):
    """What is needed to play a session again."""

    prompts: list[Said] = []
    answers: list[Answered] = []
    steps: list[Step] = []

    @classmethod
    async def of(cls, store: Store, session: str) -> Self:
        """The current branch of a session, and its children."""
        recording, waiting = cls(), [session]
        while waiting:
            log = await load_log(store, waiting.pop(0))
            recording._add(log, is_root=log.session == session)
            waiting += [started.child for started in log.entries(ChildStarted)]
        if not recording.steps:
            raise UsageError(f"Session {session!r} has no reply to replay.")
        return recording

    def _add(self, log: Log, *, is_root: bool) -> None:
        branch, workspace, tools = Branch(), "", list[str]()
        step_of: dict[int, int] = {}
        for entry in log.branch.entries:
            match entry:
                case Configured():
                    workspace = entry.workspace
                case Briefed():
                    tools = [spec.name for spec in entry.tools]
                case Prompt() if is_root:
                    text = portable(entry.text, workspace)
                    self.prompts.append(Said(text=text, replies=len(step_of), steering=entry.steering))
                case ApprovalAnswered(request=request):
                    # Without its scope, because a test lays down no rule.
                    edits = json.loads(call_text(entry.decision.arguments, workspace))
                    decision = Decision(entry.decision.approved, entry.decision.text, arguments=edits)
                    arguments = call_text(request.arguments, workspace)
                    self.answers.append(Answered(tool=request.tool, arguments=arguments, decision=decision))
                case Reply(imported=True):  # As a step, its calls would be run for the first time.
                    raise UsageError(f"Session {log.session!r} began with `history=`, so it cannot be replayed.")
                case Reply():
                    spoken = (step_of.get(m.entry) for m in reversed(branch.view) if m.role == "assistant")
                    calls = [part for part in entry.parts if isinstance(part, ToolCall)]
                    step = Step(
                        after=next(spoken, None),
                        told=news(branch.view, workspace),
                        tools=[call.name for call in calls if call.name in tools],
                        text=portable(entry.text, workspace),
                        # Arguments that were not JSON are not kept, but any that are not will be refused again.
                        calls=[
                            (call.name, "{" if call.fault else portable(call.arguments, workspace)) for call in calls
                        ],
                    )
                    step_of[entry.id] = len(self.steps)
                    self.steps.append(step)
            branch.add(entry)

    def save(self, path: str | Path) -> None:
        """Write it as JSON that only its owner can read."""
        write_versioned(Path(path), FORMAT, self.model_dump(mode="json"))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read what `save` wrote, or raise `UsageError`."""
        try:
            recording = cls.model_validate(read_versioned(Path(path), FORMAT))
        except ValidationError as error:
            raise UsageError(f"{path} is not a recording: {explain(error)}.") from error
        if not recording.steps:
            raise UsageError(f"There is no recording in {path}. Make one with `harness record`.")
        return recording
