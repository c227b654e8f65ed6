"""What extraction and the offers log. It is apart, so that reading a log need not import extraction."""

from dataclasses import dataclass

from harness_core import Entry


@dataclass
class Extracted(Entry):
    """The conversation up to here has been searched for facts."""

    kind = "memory.extracted"
    facts: list[int]

    def summary(self) -> str:
        return f"Facts saved from the conversation: {len(self.facts)}."


@dataclass
class Offered(Entry):
    """These were shown to the model unasked."""

    kind = "memory.offered"
    facts: list[int]
    passages: list[int]

    def summary(self) -> str:
        counts = {"fact": len(self.facts), "passage": len(self.passages)}
        return f"Recalled {' and '.join(f'{n} {noun}' + 's' * (n > 1) for noun, n in counts.items() if n)}."
