"""What the hooks keep in the log."""

from dataclasses import dataclass

from harness_core import Entry
from harness_plugin_hooks.outcome import Outcome


@dataclass
class HooksStarted(Entry):
    """The hooks of one event are about to run for a call. This is committed first, so that they run at most once."""

    kind = "hooks.started"
    call: str
    key: str


@dataclass
class HooksEnded(Entry):
    """What they answered."""

    kind = "hooks.ended"
    call: str
    key: str
    outcome: Outcome
