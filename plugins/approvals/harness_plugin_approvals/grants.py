"""What the user's answers and commands have laid down: for a session in its log, for a workspace in files."""

import json
import os
from dataclasses import asdict, dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

from harness_core import Config, Entry, Log, StoreError, read_versioned, write_versioned
from harness_plugin_approvals.rules import Ruling

FORMAT = 1


def digest(*values: object) -> str:
    """A short name for some values."""
    return sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:32]


@dataclass
class Grant:
    """A standing answer, or a rule that was added by command."""

    text: str
    """As the user saw it."""
    key: str = ""
    """For an answer: the key of the calls that it covers."""
    confirmed: bool = False
    """Whether it answered a confirmation. Only then does it lift one."""
    ruling: Ruling = "allow"
    rule: dict[str, Any] = field(default_factory=dict)
    """For a rule that was added by command."""

    @property
    def id(self) -> str:
        """What the user types to revoke it."""
        return digest(asdict(self))[:8]


@dataclass
class Granted(Entry):
    """The user has allowed something for the rest of the session."""

    kind = "approvals.granted"
    grant: Grant

    def summary(self) -> str:
        return f"Allowed for this session: {self.grant.text}"


@dataclass
class Revoked(Entry):
    """The user has taken a session's grant back."""

    kind = "approvals.revoked"
    grant: str


@dataclass
class Refused(Entry):
    """The user said no to a call, in this session or a child of it."""

    kind = "approvals.refused"
    key: str
    reason: str


def session_grants(log: Log) -> list[Grant]:
    """Those of every branch: going back in the conversation neither takes one away nor brings one back."""
    revoked = {entry.grant: entry.id for entry in log.entries(Revoked, every_branch=True)}
    granted = log.entries(Granted, every_branch=True)
    return [entry.grant for entry in granted if not revoked or revoked.get(entry.grant.id, 0) < entry.id]


class WorkspaceGrants:
    """One file each, so that two processes never write the same one."""

    def __init__(self, config: Config) -> None:
        self._workspace = str(config.workspace)
        self._folder = config.home / "approvals" / digest(self._workspace)
        self._known: dict[str, Grant] = {}

    def all(self) -> list[Grant]:
        """The folder is listed each time, so that a revocation holds at once in a running session."""
        if not os.access(self._folder, os.F_OK):
            return []
        names = sorted(os.listdir(self._folder))
        for name in names:
            if (
                name not in self._known
                and name.endswith(".json")
                and (data := read_versioned(self._folder / name, FORMAT))
            ):
                try:
                    self._known[name] = Grant(**data["grant"])
                except (KeyError, TypeError) as error:
                    raise StoreError(f"{self._folder / name} is damaged. Delete it.") from error
        return [self._known[name] for name in names if name in self._known]

    def add(self, grant: Grant) -> None:
        """Keep a grant for every session in this workspace."""
        write_versioned(self._path(grant), FORMAT, {"workspace": self._workspace, "grant": asdict(grant)})

    def remove(self, grant: Grant) -> None:
        """Revoke a grant, if it is there."""
        self._path(grant).unlink(missing_ok=True)

    def _path(self, grant: Grant) -> Path:
        return self._folder / f"{grant.id}.json"
