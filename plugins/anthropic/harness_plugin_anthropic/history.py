"""Messages as the protocol wants them: turns that alternate, each a list of blocks."""

from base64 import b64encode
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from harness_core import File, Image, Message, Part, Text, ToolCall
from harness_core.wire import History, tool_alias

Block = dict[str, Any]
THINKING = ("thinking", "redacted_thinking")


class Written(NamedTuple):
    """A reply's blocks, and where they stand in the encoded history."""

    start: int
    end: int
    blocks: list[Block]


class MessagesHistory(History):
    """`data` ends inside the last turn, after its last block, as the next message may belong to that turn."""

    def __init__(self, origin: str) -> None:
        super().__init__(origin, r"[\w-]{1,64}")
        self.role = ""
        """That of the last turn."""
        self._searches: set[str] = set()
        """The ids of hosted searches with no result yet. If a reply also calls a tool, its search runs a step later."""
        self._searching: list[Written] = []
        """The replies that made them."""

    def add(self, message: Message) -> None:
        blocks = [block for part in message.parts if (block := self._block(part))]
        if message.role == "tool":
            blocks = [self._result(message, blocks)]
        elif message.role == "assistant":
            speaks = any(block["type"] in ("text", "tool_use") for block in blocks)
            blocks = [block for block in blocks if self._pair(block)] if speaks else []
        elif blocks:
            self._drop_searches()
        if not blocks:
            return
        role = "assistant" if message.role == "assistant" else "user"
        if role == "assistant" and not self.role:  # An imported history can open with a reply, which Bedrock refuses.
            self.add(Message.user("(no message)"))
        opening = b'%b{"role":"%b","content":[' % (b"]}," if self.role else b"", role.encode())
        self.data += b"," if role == self.role else opening
        start, self.role = len(self.data), role
        self.data += to_json(blocks)[1:-1]
        if self._searches and role == "assistant":
            self._searching.append(Written(start, len(self.data), blocks))

    def _result(self, message: Message, blocks: list[Block]) -> Block:
        is_error = message.is_error
        if is_error and any(block["type"] != "text" for block in blocks):  # A result marked as failed holds only text.
            is_error, blocks = False, [{"type": "text", "text": "The call failed."}, *blocks]
        call, content = self.open_calls.pop(message.call_id), blocks or "(no output)"
        return {"type": "tool_result", "tool_use_id": call, "content": content, "is_error": is_error}

    def _pair(self, block: Block) -> bool:
        """Match the server's calls with their results. False for a result whose call is no longer in view."""
        if block["type"] == "server_tool_use":
            self._searches.add(block["id"])
        elif "tool_use_id" in block:
            if block["tool_use_id"] not in self._searches:
                return False
            self._searches.remove(block["tool_use_id"])
        return True

    def _drop_searches(self) -> None:
        """Remove the searches that have no result. Once the user has spoken, the API refuses them."""
        while self._searching:
            start, end, blocks = self._searching.pop()
            kept: list[Block] = []
            after_a_gap = False
            for block in blocks:
                # Two thinking blocks that end up side by side count as modified, so the second goes too.
                joins = after_a_gap and kept and kept[-1]["type"] in THINKING and block["type"] in THINKING
                if not (after_a_gap := bool(joins) or block.get("id") in self._searches):
                    kept.append(block)
            self.data[start:end] = to_json(kept)[1:-1]
        self._searches.clear()

    def _block(self, part: Part) -> Block | None:
        if isinstance(part, Text):
            return {"type": "text", "text": part.text, **self.opened(part.opaque)} if part.text.strip() else None
        if isinstance(part, Image | File):
            source = {"type": "base64", "media_type": part.media_type, "data": b64encode(part.data).decode()}
            if isinstance(part, Image):
                return {"type": "image", "source": source}
            return {"type": "document", "source": source, "title": part.name[:500] or "document"}
        if isinstance(part, ToolCall):
            call = {"id": self.call_id(part), "name": tool_alias(part.name), "input": from_json(self.arguments(part))}
            return {"type": "tool_use", **call}
        return self.opened(part.opaque)
