"""What a model takes, told by its name."""

import re
from dataclasses import dataclass
from typing import Any

from harness_core.wire import nearest_effort

BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384, "xhigh": 24_576, "max": 28_000}
BINDING_BETA = "thinking-binding-controls-2026-08-01"
LONG_WRITERS = r"deepseek-(flash|v[4-9])|glm-(4\.[5-9]|[5-9])|kimi-k[2-9]|minimax-m|qwen3"
"""Other vendors' models that are known to allow a reply of 32,000 tokens."""


@dataclass(frozen=True)
class Abilities:
    """The defaults are for a model of another vendor."""

    is_claude: bool = False
    max_tokens: int = 8192
    """The longest reply, unless the user says otherwise: the protocol needs a number."""
    thinks: bool = True
    efforts: tuple[str, ...] = ()
    """Empty for a model that takes a budget of tokens instead."""
    always_thinks: bool = False
    binds_thinking: bool = False
    """Whether a thinking block is valid only after exactly what came before it."""
    thinking_off: str = "disabled"
    takes_pdf: bool = False
    enforces_schemas: bool = False

    def thinking_fields(self, wanted: str | None, max_tokens: int) -> dict[str, Any]:
        """The request's fields for a value of the `thinking` setting."""
        if not self.thinks or (wanted is None and not self.binds_thinking):
            return {}
        if wanted == "off" and not self.always_thinks:
            return {"thinking": {"type": self.thinking_off}}
        if not self.efforts:
            # The budget is part of the reply, and the answer needs room too.
            share = max_tokens * 7 // 8 if max_tokens >= 32_000 else max_tokens // 2
            budget = max(1024, min(BUDGETS.get(wanted or "", BUDGETS["medium"]), share))
            return {"thinking": {"type": "enabled", "budget_tokens": budget}} if budget < max_tokens else {}
        thinking: dict[str, Any] = {"type": "adaptive", "display": "summarized"}
        if self.binds_thinking:  # Compaction, or a change of tools, would otherwise fail every later request.
            thinking["block_binding"] = {"prefix_mismatch_behavior": "drop_block"}
        if wanted in (None, "on"):
            return {"thinking": thinking}
        return {"thinking": thinking, "output_config": {"effort": nearest_effort(wanted, self.efforts)}}


def abilities_of(name: str) -> Abilities:
    """By the name, which may have a cloud's prefix and suffix around it."""
    if "claude" not in (name := name.lower()):
        return Abilities(max_tokens=32_000) if re.match(LONG_WRITERS, name) else Abilities()
    found = re.search(r"(?<!\d)(\d)(?:[-.](\d))?(?!\d)", name.partition("claude")[2])
    version = (int(found[1]), int(found[2] or 0)) if found else (9, 9)  # One with no number is taken to be new.
    if version < (3, 7):
        return Abilities(True, 8192 if version == (3, 5) else 4096, thinks=False, takes_pdf=version == (3, 5))
    if version < (4, 6):
        return Abilities(True, 32_000, takes_pdf=True, enforces_schemas=version >= (4, 5))
    is_fable = "fable" in name or "mythos" in name
    return Abilities(
        True,
        64_000,
        efforts=("low", "medium", "high", "max") if version == (4, 6) else ("low", "medium", "high", "xhigh", "max"),
        always_thinks=is_fable or version >= ((5, 5) if "opus" in name else (5, 6)),
        binds_thinking=version >= ((5, 1) if is_fable else (5, 5)),
        thinking_off="between_tools" if "sonnet" in name and version == (5, 5) else "disabled",
        takes_pdf=True,
        enforces_schemas=True,
    )
