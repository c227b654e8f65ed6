"""What rewind keeps in the root session's log. Paths and content stay in its own store, under these keys."""

from dataclasses import dataclass

from harness_core import Action, Entry, Log


@dataclass
class Recording(Entry):
    """What the session and its children change in the rest of this turn is stored under `key`."""

    kind = "rewind.recording"
    key: str


@dataclass
class Unrecorded(Entry):
    """Some of this turn's changes could not be recorded."""

    kind = "rewind.unrecorded"
    reason: str

    def summary(self) -> str:
        return f"Rewind cannot undo some of this turn's changes: {self.reason}"


@dataclass
class Rewinding(Entry):
    """A rewind is about to change files. It is unfinished until a `Rewound` has the same key."""

    kind = "rewind.rewinding"
    key: str
    """What it is going to change, which is the way back."""
    undo: bool = False
    """Whether it undoes a rewind that was finished."""


@dataclass
class Rewound(Entry):
    """The first entry after going back."""

    kind = "rewind.rewound"
    key: str
    """What the rewind itself changed."""
    left: int
    """The last entry of the branch that was left."""
    undoable: bool = True
    """False for an undo that dropped no turn, so that the next undo goes further."""


def unfinished(log: Log) -> list[Rewinding]:
    """The rewinds on this branch that were interrupted, oldest first."""
    finished = {entry.key for entry in log.entries(Rewound, every_branch=True)}
    return [entry for entry in log.entries(Rewinding) if entry.key not in finished]


def names_what_it_writes(action: Action) -> bool:
    """Whether it is a file tool's call. Those are recorded even if the tool is a program's own."""
    return action.effect == "write" and bool(action.paths)
