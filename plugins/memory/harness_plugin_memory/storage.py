"""What a place to keep memories must do. SQLite's is built in, and `harness_memory_stores` adds others."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal, NamedTuple, TypeVar

from harness_core import HarnessError

__all__ = ["Database", "Hit", "Kind", "MemoryFault", "MemoryStore", "Passage", "Records", "Space"]

T = TypeVar("T")
Kind = Literal["fact", "passage"]
KINDS: tuple[Kind, ...] = ("fact", "passage")
"""Each is ranked by itself, so that a heap of documents cannot crowd out a fact."""
Passage = tuple[int, str]
"""The line that it starts on, and its text."""
MAX_FACT_CHARS = 1000


class MemoryFault(HarnessError):
    """Not a `StoreError`, which would end the run: an agent can work without its memory."""


class Space(NamedTuple):
    """Vectors that can be compared with each other."""

    embedder: str
    dimensions: int


@dataclass
class Hit:
    """A fact, or a passage of a file."""

    kind: Kind
    id: int
    text: str
    saved: float = 0
    path: str = ""
    start: int = 0
    outcome: str = ""
    """How a task went. A fact that has an outcome is an episode."""
    origins: str = ""
    """What consolidation has replaced with this fact, as JSON."""

    def fields(self) -> dict[str, object]:
        """What the model and `--json` show of it."""
        if self.kind == "passage":
            return {"file": self.path, "line": self.start, "text": self.text}
        outcome = {"outcome": self.outcome} if self.outcome else {}
        return {"id": self.id, "saved": date.fromtimestamp(self.saved).isoformat(), **outcome, "text": self.text}

    def line(self) -> str:
        """As JSON, so that its text cannot pass for another memory or for the words around it."""
        return json.dumps(self.fields(), ensure_ascii=False)


class Records(ABC):
    """One memory, during one transaction. Each kind's ids start at 1 and are never reused. Every method blocks."""

    @abstractmethod
    def get(self, kind: Kind, id: int) -> Hit | None:
        """The fact or passage, if there is one. The id may be any integer."""

    @abstractmethod
    def facts(self) -> list[Hit]:
        """Every fact, by rising id."""

    @abstractmethod
    def fact_with(self, sameness: str) -> int | None:
        """The id of the fact that was added with this key."""

    @abstractmethod
    def add_fact(self, fact: Hit, sameness: str, words: str) -> int:
        """Store it under a new id, with `words` in the keyword index."""

    @abstractmethod
    def renew_fact(self, id: int, text: str, saved: float) -> None:
        """Give a fact a new spelling and date. The indexes stay as they are."""

    @abstractmethod
    def delete_fact(self, id: int) -> None:
        """Erase it, with its words and vectors."""

    @abstractmethod
    def answer_to(self, call: str) -> str | None:
        """What `keep_answer` was given for a tool's call."""

    @abstractmethod
    def keep_answer(self, call: str, answer: str) -> None:
        """Note that a call has had its effect."""

    @abstractmethod
    def sources(self) -> list[str]:
        """The paths that the user has added."""

    @abstractmethod
    def add_sources(self, paths: Iterable[str]) -> None:
        """Note paths that the user has added, passing over those that are known."""

    @abstractmethod
    def drop_sources(self, paths: Iterable[str]) -> None:
        """Take paths off the list of sources. Their indexed files stay."""

    @abstractmethod
    def digests(self) -> dict[str, str]:
        """The digest of each indexed file, by its path."""

    @abstractmethod
    def add_file(self, path: str, digest: str, passages: Iterable[tuple[int, str, str]]) -> None:
        """Store a file that is not there yet. Each passage is its line, its text and its words for the index."""

    @abstractmethod
    def drop_files(self, paths: Iterable[str]) -> None:
        """Erase them, with their passages, words and vectors."""

    @abstractmethod
    def forget_all(self) -> None:
        """Erase every fact, file and source."""

    def purge(self) -> None:  # noqa: B027
        """Called when the user has had something forgotten, to remove what traces can be removed."""

    @abstractmethod
    def count_matches(self, kind: Kind, term: str, limit: int) -> int:
        """How many hold a word of this stem, up to `limit`. A term has only letters, digits and underscores."""

    @abstractmethod
    def best_matches(self, kind: Kind, counts: Mapping[str, int], limit: int) -> list[int]:
        """Those that hold any of the terms, best first and then newest first. `counts` are from `count_matches`."""

    @abstractmethod
    def terms_held(self, kind: Kind, id: int, terms: Sequence[str]) -> int:
        """How many of the terms it holds."""

    @abstractmethod
    def count_unembedded(self, space: Space) -> int:
        """How many facts and passages have no vector in the space."""

    @abstractmethod
    def unembedded(self, space: Space, kind: Kind, limit: int) -> dict[int, str]:
        """The first texts that have no vector in the space, by id."""

    @abstractmethod
    def store_vectors(self, space: Space, kind: Kind, vectors: dict[int, Sequence[float]]) -> None:
        """Keep the vectors of what `unembedded` gave. Another process may since have embedded or deleted any of it."""

    @abstractmethod
    def nearest(self, space: Space, kind: Kind, vector: Sequence[float], limit: int) -> dict[int, float]:
        """Ids with their cosine similarity, best first."""

    @abstractmethod
    def drop_vectors(self) -> None:
        """Erase the vectors of every space."""


class Database(ABC):
    """One memory. Work on it runs off the event loop, and a failure of the store raises `MemoryFault`."""

    name: str
    """Tells it from the other memories of its store."""

    @abstractmethod
    async def exists(self) -> bool:
        """Whether it was ever written to."""

    @abstractmethod
    async def read(self, work: Callable[[Records], T]) -> T:
        """Do work that changes nothing."""

    @abstractmethod
    async def write(self, work: Callable[[Records], T]) -> T:
        """Do the work whole or not at all, while no other process writes to this memory."""


class MemoryStore(ABC):
    """Keeps many memories. Return one from `harness_memory_stores`."""

    schemes: Sequence[str]
    """The schemes of the URLs in `memory.store` that it serves."""

    @abstractmethod
    def open(self, url: str, name: str) -> Database:
        """One memory. This is called often, and must not block."""

    async def aclose(self) -> None:  # noqa: B027
        """Called when the harness is left. The store may be used again afterwards."""
