"""What a sandbox shows in place of the host's own path."""

from typing import NamedTuple

__all__ = ["INSIDE", "Bind"]

INSIDE = "/run/harness"
"""Where a command finds what the harness has made for it."""


class Bind(NamedTuple):
    """A file or folder of the host, mounted at `target`."""

    source: str
    target: str
    writable: bool = False
