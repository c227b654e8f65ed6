"""The events of one reply."""

import json
from contextlib import suppress
from typing import Any

from harness_core import Part, Reasoning, ReasoningDelta, Text, TextDelta, ToolCall, Usage, VendorBlock
from harness_core.wire import Reader, StreamFault

CUT_SHORT = ("max_tokens", "model_context_window_exceeded")
PIECES = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class MessagesReader(Reader):
    """Reads one reply."""

    def __init__(self, origin: str) -> None:
        super().__init__(origin)
        self.paused = False
        """Whether the server broke a long turn off, to be asked for the rest."""
        self._blocks: dict[int, dict[str, Any]] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}
        self._usage: dict[str, Any] = {}

    def feed(self, events: list[Any]) -> None:
        for event in filter(None, events):
            kind = event.get("type")
            if kind == "content_block_delta":
                self._add(event["index"], event["delta"])
            elif kind == "content_block_start":
                self._blocks[event["index"]] = block = event["content_block"]
                if block["type"] in ("text", "thinking"):  # It may bring its first piece along.
                    key = block["type"]
                    self._add(event["index"], {"type": f"{key}_delta", key: block.get(key) or ""})
            elif kind == "message_start":
                self.id, self._usage = event["message"].get("id") or "", event["message"].get("usage") or {}
            elif kind == "message_delta":
                self._usage |= {name: count for name, count in (event.get("usage") or {}).items() if count}
                if reason := event["delta"].get("stop_reason"):
                    why = event["delta"].get("stop_details") or {}
                    self.detail = ": ".join(filter(None, [why.get("category"), why.get("explanation")]))
                    self.paused = reason == "pause_turn"
                    self.finish = "refused" if reason == "refusal" else "length" if reason in CUT_SHORT else "stop"
            elif kind == "message_stop":
                self.finish = self.finish or "stop"
            elif event.get("error"):
                raise StreamFault(event)
            else:
                continue
            self.progress = True

    def _add(self, index: int, delta: dict[str, Any]) -> None:
        if delta["type"] == "citations_delta":
            block = self._blocks[index]
            block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
        elif (key := PIECES.get(delta["type"])) and (piece := delta[key]):
            self._pieces.setdefault((index, key), []).append(piece)
            if key in ("text", "thinking"):
                self.deltas.append(TextDelta(piece) if key == "text" else ReasoningDelta(piece))

    def blocks(self) -> list[dict[str, Any]]:
        """The content as the server wrote it."""
        return [self._whole(index) for index in self._blocks]

    def _whole(self, index: int) -> dict[str, Any]:
        joined = {key: "".join(pieces) for key in PIECES.values() if (pieces := self._pieces.get((index, key)))}
        block = self._blocks[index] | joined
        with suppress(KeyError, ValueError):
            block["input"] = json.loads(block.pop("partial_json"))
        return block

    def parts(self) -> list[Part]:
        return [self._part(index, self._whole(index)) for index in self._blocks]

    def _part(self, index: int, block: dict[str, Any]) -> Part:
        if block["type"] == "text":
            cited = {"citations": block["citations"]} if block.get("citations") else {}
            return Text(block.get("text") or "", self.sealed(cited))
        if block["type"] == "thinking":
            return Reasoning(block.get("thinking") or "", self.sealed(block))
        if block["type"] == "tool_use":  # Its arguments stay as they were written, for the kernel to judge.
            arguments = "".join(self._pieces.get((index, "partial_json"), ())) or json.dumps(block.get("input") or {})
            return ToolCall(block.get("name") or "", arguments, wire_id=block.get("id") or "")
        return VendorBlock(self.sealed(block) or {})

    def usage(self) -> Usage | None:
        if not (usage := self._usage):
            return None
        read, written = usage.get("cache_read_input_tokens") or 0, usage.get("cache_creation_input_tokens") or 0
        thought = (usage.get("output_tokens_details") or {}).get("thinking_tokens") or 0
        sent = (usage.get("input_tokens") or 0) + read + written
        return Usage(sent, usage.get("output_tokens") or 0, read, written, thought)
