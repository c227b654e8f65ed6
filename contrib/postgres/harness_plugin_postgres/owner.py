"""Who holds leases, and whether a holder on this host has died."""

import os
import secrets
import socket
from pathlib import Path
from typing import NamedTuple, Self


class Owner(NamedTuple):
    """One open store. The fields are the first arguments of the schema's functions."""

    id: str
    host: str
    pid: int
    lease_seconds: float

    @classmethod
    def new(cls, lease_seconds: float) -> Self:
        """An owner for this process, with a random id."""
        return cls(secrets.token_hex(8), _process_space(), os.getpid(), lease_seconds)

    def sees_dead(self, host: str, pid: int) -> bool:
        """Whether another owner is certainly gone. In any doubt, its lease has to run out."""
        if not host or host != self.host:
            return False
        try:
            os.kill(pid, 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
        return False


def _process_space() -> str:
    """A name shared by just those processes that see the same process ids. Containers may share a host name."""
    if os.name != "posix":
        return ""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()} {boot} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return socket.gethostname()
