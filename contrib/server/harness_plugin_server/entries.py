"""What the server keeps in a session's log."""

from dataclasses import dataclass

from harness_core import Entry


@dataclass
class Received(Entry):
    """The client's id for the prompt that follows. By it, a message that is sent twice is taken once."""

    kind = "server.received"
    message: str
