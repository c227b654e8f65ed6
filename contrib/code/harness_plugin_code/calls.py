"""The tool calls of one script.

A script is never saved half way. To carry one on, it runs again from its start, and the kernel answers each call that
it has made before from the log. So it must make the same calls again, which this module checks.
"""

import json
from collections import Counter
from contextlib import suppress
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python
from pydantic_monty import ExternalSettledResult

from harness_core import Call, CallFinished, File, FunctionTool, Image, Tool

ERRORS: dict[str, type[Exception]] = {"denied": PermissionError}
"""What a call that did not succeed raises in the script, if not `RuntimeError`."""
PLACEHOLDERS = ("(no output)", "(see the image)", "(see the file)")
"""What the kernel writes for the model in a result that has no text."""


class Aborted(Exception):
    """The script must end, whatever it catches."""


class ScriptCalls:
    """Makes a script's calls through the kernel, and turns their results into Python values."""

    def __init__(self, script: Call, limit: int) -> None:
        self._run, self._limit = script.run, limit
        earlier = (state for state in script.run.log.branch.calls.values() if state.by == script.id)
        self._to_replay = Counter(_key(state.tool, state.arguments) for state in earlier)
        self._count = 0
        self.effects: Counter[str] = Counter()
        """How often each tool with side effects has run."""
        self.notes: list[str] = []
        """What the model must hear of, whatever the script prints."""

    async def make(self, tool: Tool, arguments: dict[str, Any]) -> ExternalSettledResult:
        """The call's value, or the exception that it raises in the script."""
        try:
            arguments = to_jsonable_python(arguments)
        except (PydanticSerializationError, ValueError):
            return {"exception": TypeError(f"The arguments of {tool.name} must be plain data, such as JSON can hold.")}
        self._check(_key(tool.name, self._run.harness.redactor.value(arguments)))
        result = await self._run.call_tool(tool.name, arguments)
        started = self._run.log.branch.calls[result.call].started
        if started and started.action.effect != "read":
            self.effects[result.tool] += 1
        if approval := result.details.get("approval"):
            self.notes.append(f"{result.tool}: {approval.strip()}")
        if any(isinstance(part, Image) for part in result.content):
            note = f"{result.tool} returned an image, which a script cannot show. Call it directly to see that."
            self.notes += [] if note in self.notes else [note]
        if result.status == "ok":
            return {"return_value": await self._value(tool, result)}
        if result.status in ("denied", "unknown"):
            self.notes.append(f"{result.tool} {json.dumps(arguments)[:200]}: {result.text}")
        prefix = f"{tool.name}, outcome unknown" if result.status == "unknown" else tool.name
        return {"exception": ERRORS.get(result.status, RuntimeError)(f"{prefix}: {result.text}")}

    def _check(self, key: str) -> None:
        self._count += 1
        if self._to_replay[key]:
            self._to_replay[key] -= 1
        elif self._to_replay.total():
            raise Aborted("The script was resumed, and did not make the same calls as before, so it was stopped.")
        elif self._count > self._limit:
            raise Aborted(f"The script was stopped at its limit of {self._limit} calls.")

    async def _value(self, tool: Tool, result: CallFinished) -> Any:
        structured = result.details.get("structured")
        if isinstance(structured, dict) and list(structured) == ["result"]:  # How MCP servers wrap what is no object.
            structured = structured["result"]
        if structured is not None and not isinstance(structured, str):
            return structured
        text = await self._text(result)
        # A remote tool has only text to give its data in. A function that returns a string means a string.
        looks_like_data = not isinstance(tool, FunctionTool) and text.lstrip().startswith(("{", "["))
        if result.details.get("is_json") or looks_like_data:
            with suppress(ValueError):
                return json.loads(text)
        return text

    async def _text(self, result: CallFinished) -> str:
        """The result's text before it was cut, and then that of its files."""
        blobs = self._run.blobs
        text = (await blobs.get(result.blob)).decode() if result.blob else result.text
        files = [(await blobs.get(part.text_blob)).decode() for part in result.content if isinstance(part, File)]
        return "\n".join(files if text in PLACEHOLDERS else [text, *files])


def _key(tool: str, arguments: dict[str, Any]) -> str:
    return json.dumps([tool, arguments], sort_keys=True)
