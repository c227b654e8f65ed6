"""The model that repeats a recording, and the test built on it."""

import inspect
import json
import re
from collections import defaultdict
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from difflib import unified_diff
from itertools import islice
from pathlib import Path

from harness_core import (
    Completion,
    Decision,
    Event,
    File,
    Harness,
    Model,
    ModelError,
    ModelRequest,
    Part,
    Pending,
    Reply,
    Result,
    RunFinished,
    Text,
    TextDelta,
    ToolCall,
)
from harness_plugin_replay.recording import WORKSPACE, Recording, call_text, news

DIFF_LINES = 40


class ReplayModel(Model):
    """Gives each recorded reply if it is told what the model was told. Text that matches `ignore` may differ."""

    name = vendor = "replay"

    def __init__(self, recording: Recording, workspace: str | Path = ".", ignore: Sequence[str] = ()) -> None:
        self._steps, self._workspace = recording.steps, str(Path(workspace).resolve())
        self._ignored = re.compile("|".join(ignore) or "(?!)")
        self._following: defaultdict[int | None, list[int]] = defaultdict(list)
        for number, step in enumerate(self._steps):
            self._following[step.after].append(number)
        self.replayed: set[int] = set()
        self.difference = ""
        """The first one, in any session."""

    def takes(self, file: File) -> bool:
        """A file is compared by its hash, as it was recorded."""
        return True

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Event | Completion, None]:
        if request.purpose != "step":
            raise ModelError(f"A recording has no side calls, and the run made one ({request.purpose}).", "invalid")
        number = self._find(request)
        self.replayed.add(number)
        # The mark comes back in the next request, so no place is kept here and a resumed run finds its own.
        step, mark, escaped = self._steps[number], {"step": number}, json.dumps(self._workspace)[1:-1]
        parts: list[Part] = [ToolCall(name, text.replace(WORKSPACE, escaped), opaque=mark) for name, text in step.calls]
        if text := step.text.replace(WORKSPACE, self._workspace):
            yield TextDelta(text)
            parts.insert(0, Text(text, mark))
        yield Completion(parts)

    def _find(self, request: ModelRequest) -> int:
        reply = next((message for message in reversed(request.messages) if message.role == "assistant"), None)
        after = (getattr(reply.parts[0], "opaque", None) or {}).get("step") if reply else None
        told = self._lines(news(request.messages, self._workspace))
        candidates = sorted(self._following[after], key=lambda number: number in self.replayed)
        if not candidates:
            raise self._differs(f"The run goes on after step {(after or 0) + 1}, where the recording ends.", [], told)
        for number in candidates:
            if self._lines(self._steps[number].told) == told:
                if lost := set(self._steps[number].tools) - {tool.name for tool in request.tools}:
                    raise self._differs(f"Step {number + 1} calls {min(lost)}, which is no longer offered.", [], [])
                return number
        recorded = self._lines(self._steps[candidates[0]].told)
        raise self._differs(
            f"The run first differs from the recording before step {candidates[0] + 1}.", recorded, told
        )

    def _lines(self, told: list[str]) -> list[str]:
        return self._ignored.sub("<ignored>", "\n".join(told)).split("\n")

    def _differs(self, what: str, recorded: list[str], now: list[str]) -> ModelError:
        diff = islice(unified_diff(recorded, now, "recorded", "now", lineterm=""), DIFF_LINES)
        message = "\n".join([what, *diff])
        self.difference = self.difference or message
        return ModelError(message, "invalid")


async def assert_replays(harness: Harness, recording: Recording | str | Path, *, ignore: Sequence[str] = ()) -> Result:
    """Run the recorded prompts with the real tools, giving the user's recorded answers. Raises `AssertionError`."""
    recording = recording if isinstance(recording, Recording) else Recording.load(recording)
    workspace, session = str(harness.config.workspace), harness.new_session_id()
    model, answers, replies = ReplayModel(recording, workspace, ignore), recording.answers[:], 0

    async def as_recorded(request: Pending) -> Decision | bool | str | None:
        for answer in answers:
            if (answer.tool, answer.arguments) == (request.tool, call_text(request.arguments, workspace)):
                answers.remove(answer)
                edits = json.dumps(answer.decision.arguments).replace(WORKSPACE, json.dumps(workspace)[1:-1])
                return replace(answer.decision, arguments=json.loads(edits))
        answered = approver(request) if approver else None
        return await answered if inspect.isawaitable(answered) else answered

    approver, harness.approver = harness.approver, as_recorded
    try:
        for prompt in (prompt for prompt in recording.prompts if not prompt.steering):
            events = harness.stream(prompt.text.replace(WORKSPACE, workspace), session=session, model=model)
            async with aclosing(events):
                async for event in events:
                    if isinstance(event, Reply) and event.session == session:
                        replies += 1
                        for said in (said for said in recording.prompts if said.steering and said.replies == replies):
                            await harness.steer(session, said.text.replace(WORKSPACE, workspace))
                    elif isinstance(event, RunFinished):
                        result = event.result
            if model.difference:
                raise AssertionError(model.difference)
    finally:
        harness.approver = approver
    if missed := set(range(len(recording.steps))) - model.replayed:
        raise AssertionError(f"The run ended ({result.stop}) before step {min(missed) + 1}. {result.detail}".strip())
    return result
