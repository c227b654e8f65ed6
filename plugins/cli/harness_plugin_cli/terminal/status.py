"""The facts on the status line."""

from dataclasses import dataclass, field

from harness_core import Compacted, Event, Log, Usage, UsageReported


def _count(tokens: int) -> str:
    return str(tokens) if tokens < 1000 else f"{tokens / 1e3:.1f}k" if tokens < 999_950 else f"{tokens / 1e6:.2f}M"


@dataclass
class Status:
    """What the status line shows."""

    model: str
    mode: str = ""
    context: int = 0
    window: int | None = None
    usage: Usage = field(default_factory=Usage)

    def see(self, event: Event) -> None:
        """Update the figures from one of the session's own events, which include what its children spend."""
        if isinstance(event, UsageReported):
            self.usage += event.usage
            if event.purpose == "step" and not event.spender:
                self.context = event.usage.total_tokens
        elif isinstance(event, Compacted):
            self.context = event.tokens_after
        elif event.kind == "modes.changed":
            self.mode = event.to_dict()["mode"]

    def read(self, log: Log) -> None:
        """Work the figures out afresh from a log, as after a rewind or on opening a session."""
        self.context = 0
        for entry in log.branch.entries:
            self.see(entry)
        self.usage = log.usage

    def facts(self) -> list[str]:
        """The items to show, the most wanted first: a narrow window drops the last."""
        facts = [self.model, self.mode]
        if self.context:
            facts.append(f"{f'{self.context / self.window:.0%} of' if self.window else _count(self.context)} context")
        if self.usage.total_tokens:
            facts.append(f"{'~' * self.usage.estimated}{_count(self.usage.total_tokens)} tokens")
        if (cost := self.usage.cost) is not None:
            facts.append(f"${cost:.2f}" if cost >= 0.1 else f"${cost:.4f}")
        return [fact for fact in facts if fact]
