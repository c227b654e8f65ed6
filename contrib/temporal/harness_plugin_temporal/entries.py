"""What client and worker tell each other through the session's log, so that Temporal never sees it."""

from dataclasses import dataclass, field

from harness_core import Content, Entry, Message


@dataclass
class Requested(Entry):
    """A prompt for a worker. It does nothing unless an order names this entry."""

    kind = "temporal.requested"
    parts: list[Content]
    instructions: str = ""
    history: list[Message] = field(default_factory=list)
    refusal: tuple[str, str] | None = None
    """If middleware refused the prompt at the client: the reason and the detail of the stop."""


@dataclass
class Attempted(Entry):
    """A worker has taken an order up. What follows in the log tells the next attempt how far this one came."""

    kind = "temporal.attempted"
    activity: str
    """The same for every attempt."""
    worker: str


@dataclass
class Refused(Entry):
    """The run could not start. The client raises this error."""

    kind = "temporal.refused"
    error: str
    """The name of its class."""
    message: str

    def summary(self) -> str:
        return f"The worker could not start the run: {self.message}"


@dataclass
class Withdrawn(Entry):
    """The orders given so far are cancelled. This stops a worker that has been handed one, and not yet begun."""

    kind = "temporal.withdrawn"
