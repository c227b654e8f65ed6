"""What a session store must do. `harness_core.testing.contract.StoreContract` checks an implementation."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import NamedTuple

from harness_core.data.errors import StoreError
from harness_core.data.messages import Usage
from harness_core.data.records import Record
from harness_core.log.masking import Redactor


class InboxItem(NamedTuple):
    """An item in a session's inbox: the entry that the lease holder is asked to log, or a `cancel`."""

    id: int
    kind: str
    version: int
    data: bytes


@dataclass
class SessionInfo:
    """What a store knows of a session without reading its log."""

    id: str
    parent: str = ""
    workspace: str = ""
    title: str = ""
    stop: str = ""
    """How its last run ended; empty if that run is still going, or crashed."""
    created: float = 0
    updated: float = 0
    running: bool = False
    """Whether a live run holds its lease."""

    @property
    def state(self) -> str:
        """`running`, `interrupted` after a crash, or how its last run ended."""
        return "running" if self.running else self.stop or "interrupted"


@dataclass
class SessionSummary(SessionInfo):
    """A session in a listing, with its tags and what it and its children have used."""

    tags: dict[str, str] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)


class Lease(ABC):
    """The right to append to one session."""

    info: SessionInfo
    """The session as it was found."""

    @abstractmethod
    async def commit(self, records: Sequence[Record], *, sync: bool = False, taken: Sequence[int] = ()) -> None:
        """Append `records` and remove the inbox items in `taken`, all or nothing; then deliver those that wait.

        With `sync`, return only when it would survive a power cut. Raise `LeaseLost` if the lease
        has passed on. A commit that was cancelled is sent again, so skip records that are there.
        """

    @abstractmethod
    async def release(self, stop: str | None = None) -> None:
        """Give the lease up, noting how the run ended. None keeps what was noted before.

        If the session has no title yet, it gets `info.title`.
        """


class Store(ABC):
    """Keeps sessions: each one's log, its inbox for other processes to write to, and its blobs.

    Every failure is raised as a `StoreError`.
    """

    @abstractmethod
    async def acquire(self, session: SessionInfo, deliver: Callable[[list[InboxItem]], None], *, create: bool) -> Lease:
        """Take a session's lease, or raise `SessionBusy`; without `create`, it may be `UnknownSession`.

        `deliver` gets all the inbox items that wait, oldest first: before this returns, after each commit,
        and within a second of any `post`. It is called on the event loop and may be given an item twice.
        """

    @abstractmethod
    async def read(self, session: str, after: int = 0) -> list[Record]:
        """The session's records with ids above `after`, in order. An unknown session has none."""

    @abstractmethod
    async def post(self, session: str, kind: str, version: int, data: bytes) -> None:
        """Put an item in the inbox, durably, or raise `UnknownSession`."""

    @abstractmethod
    async def inbox(self, session: str) -> list[InboxItem]:
        """The items that wait, oldest first."""

    @abstractmethod
    async def info(self, session: str) -> SessionInfo:
        """One session, or `UnknownSession`."""

    @abstractmethod
    async def sessions(
        self, *, parent: str | None = "", workspace: str | None = None, limit: int | None = None
    ) -> list[SessionInfo]:
        """Sessions, the last updated first: by default the roots; with `parent=None`, all."""

    async def summaries(
        self, tags: Mapping[str, str], *, since: float = 0, unfinished: bool = False, limit: int | None = None
    ) -> list[SessionSummary]:
        """The root sessions that have all these tags, the last updated first, without reading their logs.

        `since` leaves out earlier sessions and usage. `unfinished` leaves out those whose last run ended `done`.
        """
        raise StoreError(f"{type(self).__name__} cannot list sessions by their tags.")

    @abstractmethod
    async def put_blob(self, session: str, digest: str, data: bytes) -> None:
        """Keep `data` once under its hash, for as long as any session that put it exists."""

    @abstractmethod
    async def get_blob(self, digest: str) -> bytes:
        """The data with this hash, or a `StoreError`."""

    @abstractmethod
    async def blobs_of(self, session: str) -> list[str]:
        """The hashes that a session has put."""

    @abstractmethod
    async def delete(self, session: str) -> None:
        """Remove one session, its inbox, and the blobs that no other has; `SessionBusy` if it is running."""

    @abstractmethod
    async def aclose(self) -> None:
        """Close its connections. Whoever opened the store calls this."""


@dataclass
class Blobs:
    """Large data of one session, stored once by hash."""

    store: Store
    session: str
    mask: Callable[[str], str] = field(default_factory=lambda: Redactor().text)
    """How `store_images` masks secrets in a file's text. That of `run.blobs` knows all the harness's secrets."""

    async def put(self, data: bytes) -> str:
        """Keep the data for as long as the session exists, and return its hash."""
        digest = sha256(data).hexdigest()
        await self.store.put_blob(self.session, digest, data)
        return digest

    async def get(self, digest: str) -> bytes:
        """The data that `put` returned this hash for."""
        return await self.store.get_blob(digest)
