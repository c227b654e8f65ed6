"""Messages as Gemini's `contents`: turns that alternate, each a list of parts."""

from base64 import b64encode
from typing import Any

from pydantic_core import from_json, to_json

from harness_core import File, Image, Message, Part, Text, ToolCall
from harness_core.wire import History, tool_alias

UNSIGNED = "skip_thought_signature_validator"
"""What Google documents in place of a signature, for a call that another model made."""


class GeminiHistory(History):
    """`data` ends inside the last turn, after its last part."""

    def __init__(self, origin: str) -> None:
        super().__init__(origin)
        self._turn = ""
        self._answers: dict[str, dict[str, Any]] = {}
        """The response to each open call, in the order of the calls, which is how Gemini pairs them."""
        self._attached: list[dict[str, Any]] = []

    def add(self, message: Message) -> None:
        if message.role == "tool":
            return self._add_result(message)
        parts = [encoded for part in message.parts if (encoded := self._part(part))]
        calls = [part for part in parts if "functionCall" in part]
        if calls and not any("thoughtSignature" in call for call in calls):
            calls[0]["thoughtSignature"] = UNSIGNED
        self._write("model" if message.role == "assistant" else "user", parts)

    def _write(self, turn: str, parts: list[dict[str, Any]]) -> None:
        """Results have the user's role, but a turn of their own: Vertex wants exactly one part in it for each call."""
        if parts:
            if turn == "model" and not self._turn:  # An imported history can open with a call, which Gemini refuses.
                self._write("user", [{"text": "(no message)"}])
            role = b"model" if turn == "model" else b"user"
            opening = b'%b{"role":"%b","parts":[' % (b"]}," if self._turn else b"", role)
            self.data += (b"," if turn == self._turn else opening) + to_json(parts)[1:-1]
            self._turn = turn

    def _add_result(self, message: Message) -> None:
        del self.open_calls[message.call_id]
        answer = self._answers[message.call_id]
        answer["response"] = {"error" if message.is_error else "output": message.text or "(no output)"}
        if attached := [_inline(part) for part in message.parts if isinstance(part, Image | File)]:
            self._attached += [{"text": f"From the result of {answer['name']}, not from the user:"}, *attached]
        if not self.open_calls:
            self._write("results", [{"functionResponse": each} for each in self._answers.values()])
            self._write("user", self._attached)
            self._answers, self._attached = {}, []

    def _part(self, part: Part) -> dict[str, Any] | None:
        if isinstance(part, Image | File):
            return _inline(part)
        kept = dict(self.opened(part.opaque))
        if isinstance(part, ToolCall):
            self.call_id(part)
            named = {"name": tool_alias(part.name)} | ({"id": kept.pop("id")} if "id" in kept else {})
            self._answers[part.id] = named
            return {"functionCall": {**named, "args": from_json(self.arguments(part))}, **kept}
        if isinstance(part, Text):
            return {"text": part.text, **kept} if kept or part.text.strip() else None
        return kept


def _inline(part: Image | File) -> dict[str, Any]:
    return {"inlineData": {"mimeType": part.media_type, "data": b64encode(part.data).decode()}}
