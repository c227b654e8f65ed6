"""What extraction logs. It is apart, so that reading a log need not import the rest."""

from dataclasses import dataclass

from harness_core import Entry


@dataclass
class Extracted(Entry):
    """The conversation up to here has been searched for facts."""

    kind = "memory.extracted"
    facts: list[int]

    def summary(self) -> str:
        return f"Facts saved from the conversation: {len(self.facts)}."
