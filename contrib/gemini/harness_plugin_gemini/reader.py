"""The events of one reply, each a `GenerateContentResponse`."""

import json
from typing import Any

from harness_core import Part, Reasoning, ReasoningDelta, Text, TextDelta, ToolCall, Usage, VendorBlock
from harness_core.wire import Reader, StreamFault

BROKEN = ("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE", "UNEXPECTED_TOOL_CALL", "OTHER")
"""Endings after which another try may do better."""
INVALID = ("MISSING_THOUGHT_SIGNATURE", "TOO_MANY_TOOL_CALLS")
CUT_SHORT = ("MAX_TOKENS", "CONTINUATION")


class GeminiReader(Reader):
    """Reads one reply."""

    def __init__(self, origin: str) -> None:
        super().__init__(origin)
        self._parts: list[tuple[dict[str, Any], list[str]]] = []
        """Each part, with the pieces of its text."""
        self._usage: dict[str, Any] = {}

    def feed(self, events: list[Any]) -> None:
        for event in filter(None, events):
            if event.get("error"):
                raise StreamFault(event)
            self.id = event.get("responseId") or self.id
            self._usage |= event.get("usageMetadata") or {}
            if blocked := (feedback := event.get("promptFeedback") or {}).get("blockReason"):
                self._end(blocked, feedback.get("blockReasonMessage"), refused=True)
            for candidate in (event.get("candidates") or ())[:1]:
                for part in (candidate.get("content") or {}).get("parts") or ():
                    self._add(part)
                if (reason := candidate.get("finishReason")) not in (None, "FINISH_REASON_UNSPECIFIED"):
                    self._end(reason, candidate.get("finishMessage"))

    def _end(self, reason: str, message: str | None, *, refused: bool = False) -> None:
        """An unknown reason counts as a refusal, so that a new filter's cut is never taken for a whole answer."""
        self.progress, detail = True, ": ".join(filter(None, [reason, message]))
        if not refused and reason in BROKEN + INVALID:
            raise StreamFault({"message": f"finish reason {detail}", "code": 400 if reason in INVALID else 500})
        self.finish = "stop" if reason == "STOP" else "length" if reason in CUT_SHORT else "refused"
        self.detail = "" if reason == "STOP" else detail

    def _add(self, part: dict[str, Any]) -> None:
        self.progress, text = True, part.get("text")
        if text:
            self.deltas.append(ReasoningDelta(text) if part.get("thought") else TextDelta(text))
        last, pieces = self._parts[-1] if self._parts else ({}, [])
        # A signature ends the text that it belongs to, and may come in a piece with no text.
        goes_on = "text" in last and "thoughtSignature" not in last and last.get("thought") == part.get("thought")
        if text is not None and goes_on:
            last |= part
            pieces.append(text)
        elif text != "" or "thoughtSignature" in part:
            self._parts.append((part, [text or ""]))

    def parts(self) -> list[Part]:
        return [self._part(part, "".join(pieces)) for part, pieces in self._parts]

    def _part(self, part: dict[str, Any], text: str) -> Part:
        signed = {"thoughtSignature": part["thoughtSignature"]} if part.get("thoughtSignature") else {}
        if call := part.get("functionCall"):
            kept = self.sealed(signed | ({"id": call["id"]} if call.get("id") else {}))
            return ToolCall(call.get("name") or "", json.dumps(call.get("args") or {}), opaque=kept)
        if "text" not in part:
            return VendorBlock(self.sealed(part) or {})
        if part.get("thought"):  # It is only a summary, and goes back only if it is signed.
            return Reasoning(text, self.sealed(signed and part | {"text": text}))
        return Text(text, self.sealed(signed))

    def usage(self) -> Usage | None:
        if not (usage := self._usage).get("promptTokenCount"):
            return None
        thought = usage.get("thoughtsTokenCount") or 0
        return Usage(
            usage["promptTokenCount"] + (usage.get("toolUsePromptTokenCount") or 0),
            (usage.get("candidatesTokenCount") or 0) + thought,
            usage.get("cachedContentTokenCount") or 0,
            reasoning_tokens=thought,
        )
