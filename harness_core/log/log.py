"""A session's entries, and all that follows from them: the view, the open calls, the totals.

Nothing here does I/O, and adding an entry costs the same however long the log is.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar, cast

from harness_core.data.approval import Pending
from harness_core.data.entries import (
    Branched,
    Entry,
    Prompt,
    Reply,
    Stopped,
    Tagged,
    UsageReported,
)
from harness_core.data.errors import UsageError
from harness_core.data.events import Result
from harness_core.data.messages import Usage
from harness_core.log.branch import Branch

E = TypeVar("E", bound=Entry)


class Log:
    """One session's entries in memory. Read it freely; add to it only through `Run.append`."""

    def __init__(self, session: str, entries: Iterable[Entry] = ()) -> None:
        self.session = session
        self.all: list[Entry] = []
        """Every entry of every branch. An entry's id is its place here, from 1."""
        self.branch = Branch()
        """The current branch: the one that ends in the last entry."""
        self.usage = Usage()
        """What the session and its children have used, on every branch."""
        self._by_kind: defaultdict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            self.add(entry)

    def add(self, entry: Entry) -> None:
        """Take in the next entry, which is numbered already."""
        if isinstance(entry, Branched):
            self.branch = self.branch_at(entry.parent)
        self.branch.add(entry)
        self.all.append(entry)
        self._by_kind[entry.kind].append(entry)
        if isinstance(entry, UsageReported):
            self.usage += entry.usage

    def branch_at(self, entry: int) -> Branch:
        """The state just after an entry; 0 is the empty session."""
        if not 0 <= entry <= len(self.all):
            raise UsageError(f"Session {self.session!r} has no entry {entry}.")
        path = []
        while entry:
            path.append(self.all[entry - 1])
            entry = path[-1].parent
        return Branch(reversed(path))

    def entries(self, cls: type[E], *, every_branch: bool = False) -> Sequence[E]:
        """The entries of one class, oldest first. This is the log's own list, so it costs nothing."""
        if not (kind := getattr(cls, "kind", None)):
            raise UsageError(f"Entries are asked for by their class, such as Reply or CallFinished, not by {cls!r}.")
        return cast("list[E]", (self._by_kind if every_branch else self.branch.by_kind)[kind])

    def last(self, cls: type[E], *, every_branch: bool = False) -> E | None:
        """The latest entry of one class, if there is any."""
        entries = self.entries(cls, every_branch=every_branch)
        return entries[-1] if entries else None

    @property
    def tags(self) -> dict[str, str]:
        """The tags that the session's runs were given."""
        return {tag.key: tag.value for tag in self.entries(Tagged, every_branch=True)}

    @property
    def before_last_run(self) -> int:
        """The entry after which the latest run's own entries begin, whether it has ended or not."""
        earlier = [stop.id for stop in self.entries(Stopped)[-2:] if stop is not self.all[-1]]
        return max(0, self.branch.turn - 1, *earlier)

    @property
    def answer(self) -> str:
        """The text of the last reply to the present prompt."""
        reply, prompt = self.last(Reply), self.last(Prompt)
        return reply.text if reply and not (prompt and prompt.id > reply.id) else ""

    def result(self, stopped: Stopped, after: int) -> Result[Any]:
        """How the run that began after an entry has ended, as far as this log alone can tell."""
        usage = sum((entry.usage for entry in self.all[after:] if isinstance(entry, UsageReported)), Usage())
        notes = self.branch.denied[:], self.branch.unknown[:]
        text = "" if stopped.reason == "blocked" else self.answer  # Which would be that of an earlier prompt.
        return Result(self.session, stopped.reason, text, stopped.detail, usage, self.usage, [], *notes)

    @property
    def pending(self) -> list[Pending]:
        """What waits for the user in this session, without its children."""
        return [call.waiting for call in self.branch.calls.values() if call.waiting]
