"""Every view that a session has had, in space that is linear in its log.

A view is a node: a message, and the node of the view before it. Steps share all that they have in common, a rewind
goes back to an old node, and only a compaction starts a new chain.
"""

from typing import Any

from harness_core import Branch, Branched, Briefed, Compacted, Entry, Log, Message, Reasoning, View, estimate_tokens
from harness_plugin_viewer.contents import Contents

EMPTY = -1


class Views:
    """Takes a log's entries in order, and keeps the node of the view after each."""

    def __init__(self, log: Log, contents: Contents) -> None:
        self._log, self._contents = log, contents
        self.branch = Branch()
        self.messages: list[dict[str, Any]] = []
        self.nodes: list[tuple[int, int]] = []
        """Pairs of the earlier node and a place in `messages`."""
        self.node = EMPTY
        self._node_after = {0: EMPTY}

    def add(self, entry: Entry) -> None:
        """Take in the log's next entry, and move `node` to the view as it is after that."""
        if isinstance(entry, Branched):
            self.branch, self.node = self._log.branch_at(entry.parent), self._node_after[entry.parent]
        before, seen = self.branch.view, len(self.branch.view)
        self.branch.add(entry)
        kept: dict[int, int] = {}
        rewriter = ""
        if isinstance(entry, Compacted):
            for message in reversed(before):
                self.node, kept[id(message)] = self.nodes[self.node]
            seen, rewriter = 0, entry.source or "compaction"
        for message in self.branch.view[seen:]:
            self.nodes.append((self.node, kept[id(message)] if id(message) in kept else self._store(message, rewriter)))
            self.node = len(self.nodes) - 1
        self._node_after[entry.id] = self.node

    @property
    def briefing(self) -> int:
        """The entry that holds the present instructions and tools, or 0."""
        briefings = self.branch.by_kind[Briefed.kind]
        return briefings[-1].id if briefings else 0

    def _store(self, message: Message, rewriter: str) -> int:
        thought = "".join(part.text for part in message.parts if isinstance(part, Reasoning))
        stored = {
            "role": message.role,
            "source": self._contents.text(message.source),
            "parts": self._contents.parts(message.parts),
            "tokens": View([message]).tokens(estimate_tokens),
        }
        extra = {"failed": message.is_error, "rewriter": self._contents.text(rewriter)}
        extra |= {"entry": message.entry, "reasoningTokens": estimate_tokens(thought)} if thought else {}
        self.messages.append(stored | {key: value for key, value in extra.items() if value})
        return len(self.messages) - 1
