"""Chat Completions: the reply, with each vendor's departures from the protocol."""

import json
from dataclasses import dataclass, field
from typing import Any

from harness_core import Part, Reasoning, ReasoningDelta, Text, TextDelta, ToolCall, Usage
from harness_core.wire import Reader, StreamFault
from harness_plugin_openai.profile import Profile

TAGS = {"<think>": "</think>", "<thought>": "</thought>"}
CUT_SHORT = ("length", "max_tokens", "model_length", "model_context_window_exceeded")
REFUSED = ("content_filter", "sensitive", "safety", "recitation", "blocklist", "prohibited_content", "spii", "refusal")
BROKEN = (
    "error",
    "network_error",
    "insufficient_system_resource",
    "abort",
    "function_call_filter",
    "malformed_function_call",
)


@dataclass(slots=True)
class Draft:
    """A call that is still arriving."""

    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    signed: dict[str, Any] = field(default_factory=dict)
    follows: "Draft | None" = None
    """The call before it, if no index or id tells the two apart."""

    def is_whole(self) -> bool:
        """Whether its arguments so far are a complete JSON object."""
        try:
            return "}" in self.arguments[-1] and isinstance(json.loads("".join(self.arguments)), dict)
        except (IndexError, ValueError):
            return False

    def is_echo(self) -> bool:
        """Some servers state a call again when it ends. It must not run twice."""
        if not self.follows or self.follows.name != self.name:
            return False
        return not self.arguments or bool(self.id and "".join(self.arguments) == "".join(self.follows.arguments))


class ChatReader(Reader):
    """Reads one reply."""

    def __init__(self, origin: str, profile: Profile) -> None:
        super().__init__(origin)
        self._snapshots = profile.reasoning_snapshots
        self._text: list[str] = []
        self._thought: list[str] = []
        self._field = ""
        """The field that reasoning came in, if it did not come inline."""
        self._details: list[dict[str, Any]] = []
        self._held: str | None = ""
        """Content that may be part of a tag around reasoning. None once the answer itself has begun."""
        self._closing_tag = ""
        self._undecided: list[str] | None = [] if profile.opens_think else None
        """Content that is reasoning if `</think>` follows it, and otherwise the answer."""
        self._self_hosted = profile.self_hosted
        self._calls: list[Draft] = []
        self._by_index: dict[int | None, Draft] = {}
        self._usage: dict[str, Any] = {}
        self._refused = False

    def feed(self, events: list[Any]) -> None:
        text, deltas = self._text, self.deltas
        for event in events:
            if event is None:  # A server that sends [DONE] has finished, even if it gives no reason.
                self._end("stop" if not self.finish else "")
                continue
            if choices := event.get("choices"):
                choice = choices[0]
                if delta := choice.get("delta"):
                    content = delta.get("content")
                    if len(delta) == 1 and self._held is None and content and type(content) is str:  # Most events.
                        text.append(content)
                        deltas.append(TextDelta(content))
                    else:
                        self._read(delta)
                if "usage" in choice:
                    self._count(choice["usage"])
                if reason := choice.get("finish_reason"):
                    self.id, word = str(event.get("id") or ""), reason.partition(":")[0].lower()
                    if word in BROKEN:  # Gemini puts its own reason after a colon.
                        raise StreamFault(event.get("error") or choice.get("error") or f"finish reason: {reason}")
                    self.detail = "" if word == "stop" else reason
                    self._end(word)
            elif event.get("object") == "error" or (event.get("base_resp") or {}).get("status_code"):
                raise StreamFault(event)
            if "usage" in event:
                self._count(event["usage"])
            if event.get("error"):
                raise StreamFault(event)

    def _count(self, usage: Any) -> None:
        if usage and usage.get("prompt_tokens"):  # It may be repeated as a running total, or as zeros.
            self._usage = usage

    def _end(self, reason: str) -> None:
        if self._undecided:
            self._decide("")
        if self._held and self._held.strip():
            held, self._held = self._held, None
            (self._think if self._closing_tag else self._say)(held)
        if reason:
            refused = self._refused or reason in REFUSED
            self.finish = "refused" if refused else "length" if reason in CUT_SHORT else "stop"
        self.progress = True

    def _read(self, delta: dict[str, Any]) -> None:
        if pieces := delta.get("tool_calls"):
            self.progress = True
            for piece in pieces:
                self._read_call(piece)
            if len(delta) == 1:
                return
        self._read_reasoning(delta)
        content = delta.get("content")
        for block in content if isinstance(content, list) else ():
            if block.get("type") == "thinking":
                self._field = "content"
                self._think("".join([piece.get("text", "") for piece in block["thinking"]]))
            else:
                self._say(block.get("text") or "")
        if content and isinstance(content, str):
            self._say(content)
        if refusal := delta.get("refusal"):
            self._refused = True
            self._say(refusal)

    def _read_reasoning(self, delta: dict[str, Any]) -> None:
        """One event may hold the same text in two fields."""
        details = delta.get("reasoning_details") or ()
        for name in ("reasoning_content", "reasoning"):
            if (piece := delta.get(name)) and isinstance(piece, str):
                self._field = name
                break
        else:
            piece = "".join([detail.get("text") or detail.get("summary") or "" for detail in details])
        self._think(self._new_part(piece, self._thought))
        for detail in details:
            self.progress = True
            last = self._details[-1] if self._details else {}
            key = "summary" if detail.get("type") == "reasoning.summary" else "text"
            continues = last and all(last.get(name) == detail.get(name) for name in ("type", "index"))
            if continues and "data" not in detail and not last.get("signature"):
                before = last.get(key) or ""
                last |= {name: value for name, value in detail.items() if value}
                last[key] = before + self._new_part(detail.get(key) or "", [before])
            else:
                self._details.append(dict(detail))

    def _new_part(self, piece: str, before: list[str]) -> str:
        return piece.removeprefix("".join(before)) if self._snapshots and piece else piece

    def _think(self, piece: str) -> None:
        if piece:
            self._thought.append(piece)
            self.deltas.append(ReasoningDelta(piece))

    def _decide(self, opening: str) -> None:
        """Release the undecided content: as reasoning if `opening` is `<think>`, and as it came if that is empty."""
        text, self._undecided = "".join(self._undecided or ()), None
        self._say(text if text.lstrip().startswith("<think>") else opening + text)

    def _say(self, piece: str) -> None:
        if self._undecided is not None:
            self._undecided.append(piece)
            self.progress = self.progress or bool(piece)
            if self._thought or (len(self._undecided) < 9 and "".join(self._undecided).lstrip().startswith("<think>")):
                self._decide("")  # The server has parsed the reasoning, or the model has opened it.
            elif "</think>" in "".join(self._undecided[-9:]):
                self._decide("<think>")
            return
        if self._held is not None:
            self.progress = self.progress or bool(piece)
            piece = self._after_reasoning(self._held + piece)
        if piece:
            self._text.append(piece)
            self.deltas.append(TextDelta(piece))

    def _after_reasoning(self, text: str) -> str:
        """The part that belongs to the answer. Only a tag that opens the reply marks reasoning."""
        if tag := self._closing_tag:
            inside, closed, after = text.partition(tag)
            if not closed:
                cut = next((len(text) - n for n in range(len(tag) - 1, 0, -1) if text.endswith(tag[:n])), len(text))
                self._think(text[:cut])
                self._held = text[cut:]
                return ""
            self._think(inside)
            self._closing_tag, text = "", after
        start = text.lstrip()
        for opening, closing in TAGS.items():
            if start.startswith(opening):
                self._closing_tag = closing
                return self._after_reasoning(start.removeprefix(opening))
            if opening.startswith(start):
                self._held = text
                return ""
        self._held = None
        return text.lstrip("\n") if self._thought else text

    def _read_call(self, piece: dict[str, Any]) -> None:
        """A new id opens a call. So does a name, once the call at that index is whole. The rest go by index."""
        index, id_, function = piece.get("index"), piece.get("id"), piece.get("function") or {}
        name, arguments = function.get("name"), function.get("arguments")
        call = self._by_index.get(index)
        if call and id_ and call.id not in ("", id_):
            earlier = next((other for other in self._calls if other.id == id_), None)
            call = earlier or (None if name else call)  # With no name, a new id is only a new fragment's.
        if not call or (name and (call.name not in ("", name) or call.is_whole())):
            self._calls.append(call := Draft(id_ or "", follows=call))
        self._by_index[index] = call
        if name or id_:
            call.name, call.id = call.name or name or "", call.id or id_ or ""
        if arguments or arguments == {}:
            call.arguments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
        if extra := piece.get("extra_content"):
            call.signed["extra_content"] = extra

    def _split_at_a_lone_closing_tag(self) -> None:
        """For a model that was not known to be `opens_think`. A tag in quoted code or within a line is only text."""
        before, closed, after = "".join(self._text).partition("</think>\n")
        if closed and "<think>" not in before and before.count("`") % 2 == 0:
            self._thought, self._text = [before], [after.lstrip("\n")]

    def parts(self) -> list[Part]:
        parts: list[Part] = []
        if self._self_hosted and not self._thought:
            self._split_at_a_lone_closing_tag()
        if self._thought or self._details:
            kept = {"reasoning_details": self._details, "field": self._field}
            parts.append(Reasoning("".join(self._thought), self.sealed({k: v for k, v in kept.items() if v})))
        if (text := "".join(self._text)).strip():
            parts.append(Text(text))
        for call in self._calls:
            if (call.name or call.arguments) and not call.is_echo():
                opaque = self.sealed(call.signed)
                parts.append(ToolCall(call.name, "".join(call.arguments), wire_id=str(call.id), opaque=opaque))
        return parts

    def usage(self) -> Usage | None:
        if not (usage := self._usage):
            return None
        read, written = usage.get("prompt_tokens_details") or {}, usage.get("completion_tokens_details") or {}
        prompt, completion = usage["prompt_tokens"], usage.get("completion_tokens") or 0
        hidden = max(0, (usage.get("total_tokens") or 0) - prompt - completion)  # Gemini counts thinking only there.
        return Usage(
            prompt,
            completion + hidden,
            read.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or usage.get("cached_tokens") or 0,
            read.get("cache_write_tokens") or 0,
            written.get("reasoning_tokens") or usage.get("reasoning_tokens") or hidden,
            cost=usage["cost"] if isinstance(usage.get("cost"), int | float) else None,
        )
