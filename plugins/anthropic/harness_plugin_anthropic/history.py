"""Messages as the protocol wants them: turns that alternate, each a list of blocks."""

from base64 import b64encode
from typing import Any

from pydantic_core import from_json, to_json

from harness_core import File, Image, Message, Part, Text, ToolCall
from harness_core.wire import History, tool_alias


class MessagesHistory(History):
    """`data` ends inside the last turn, after its last block, as the next message may belong to that turn."""

    role = ""

    def add(self, message: Message) -> None:
        blocks = [block for part in message.parts if (block := self._block(part))]
        if message.role == "tool":
            call, content = self.open_calls.pop(message.call_id), blocks or "(no output)"
            blocks = [{"type": "tool_result", "tool_use_id": call, "content": content, "is_error": message.is_error}]
        role = "assistant" if message.role == "assistant" else "user"
        if not blocks or (role == "assistant" and not any(b["type"] in ("text", "tool_use") for b in blocks)):
            return
        opening = b'%b{"role":"%b","content":[' % (b"]}," if self.role else b"", role.encode())
        self.data += (b"," if role == self.role else opening) + to_json(blocks)[1:-1]
        self.role = role

    def _block(self, part: Part) -> dict[str, Any] | None:
        if isinstance(part, Text):
            return {"type": "text", "text": part.text, **self.opened(part.opaque)} if part.text.strip() else None
        if isinstance(part, Image):
            source = {"type": "base64", "media_type": part.media_type, "data": b64encode(part.data).decode()}
            return {"type": "image", "source": source}
        if isinstance(part, ToolCall):
            call = {"id": self.call_id(part), "name": tool_alias(part.name), "input": from_json(part.arguments)}
            return {"type": "tool_use", **call}
        if isinstance(part, File):
            return self._block(part.as_part())
        return self.opened(part.opaque)
