"""Whose memory a session uses, and where that is kept."""

import hashlib
import os
from dataclasses import dataclass

from harness_core import Config, Entry, Harness, UsageError


@dataclass
class Owner(Entry):
    """The end user whose memory the session uses."""

    kind = "memory.owner"
    name: str


async def set_owner(harness: Harness, session: str, owner: str) -> None:
    """Give a session, new or not, the memory of one end user. It holds for its children and after a resume."""
    if not owner:
        raise UsageError("The owner of a memory needs a name.")
    async with harness.open(session, create=True) as run:
        known = run.log.last(Owner, every_branch=True)
        if not known:
            run.append(Owner(owner))
    if known and known.name != owner:
        raise UsageError(f"Session {session!r} has another owner, and may hold that one's memories.")


def memory_name(config: Config, scope: str, owner: str) -> str:
    """What a store calls the memory. It is fit to name a file."""
    place = os.fsencode(config.workspace) if scope == "workspace" else b""
    digest = hashlib.sha256(place + b"\0" + owner.encode(errors="surrogatepass")).hexdigest()
    return f"{scope}-{digest[:32]}"
