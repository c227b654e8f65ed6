"""Says that it was the sandbox, when a command's output shows one of the errors that a sandbox causes."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

__all__ = ["OWN_LOCALHOST", "PROXY_ONLY", "Walls"]

PROXY_ONLY = "The sandbox has no DNS and no route out. A program reaches the allowed hosts through $HTTPS_PROXY only."
OWN_LOCALHOST = (
    "The sandbox's localhost is this session's own. For a service of the user's, they need --allow-host localhost:PORT."
)

# These stay text, for `re` to compile at the first sandboxed command: every start imports this module.
_NOT_WRITABLE = r"(?i)Read-only file system|\bEROFS\b|resource busy|\bEBUSY\b"
_NO_NETWORK = (
    r"(?i)Could not resolve host|failure in name resolution|Name or service not known|Network is unreachable"
    r"|\bEAI_AGAIN\b|\bENOTFOUND\b|\bENETUNREACH\b|bad address '|dns error|nodename nor servname"
)
_NOBODY_LISTENS = r"(?i)Connection refused|\bECONNREFUSED\b|Failed to connect to (localhost|127\.)"
_DENIED = r"Permission denied|Operation not permitted|\bEACCES\b|\bEPERM\b"
_ABSENT = r"No such file|not found|\bENOENT\b"


@dataclass
class Walls:
    """What a sandbox keeps from a command, in sentences for the model. An empty one does not apply."""

    network: str = ""
    localhost: str = ""
    git: str = ""
    hidden: list[str] = field(default_factory=list)
    """The secret paths."""


def explanations(command: str, output: str, walls: Walls, workspace: str, *, failed: bool) -> Iterator[str]:
    """Each says what the sandbox does, and what to do about it."""
    if walls.git and failed and re.search(r"\bgit\s", command):
        yield walls.git
    elif re.search(_NOT_WRITABLE, output) or (failed and "Operation not permitted" in output):
        yield (
            "The sandbox lets commands write only the workspace and $TMPDIR, and no protected path there (git's hooks, "
            "agents' instructions, CI files). Write elsewhere, or change a protected file with a file tool."
        )
    if walls.network and re.search(_NO_NETWORK, output):
        yield walls.network
    if walls.localhost and failed and re.search(_NOBODY_LISTENS, output):
        yield walls.localhost
    denied = "\n".join(line for line in output.splitlines() if re.search(_DENIED, line))
    if secret := next((path for path in walls.hidden if os.path.basename(path) in denied), None):
        yield f"The sandbox hides {os.path.relpath(secret, workspace)}, which may hold secrets. Do without it."
    home = os.path.expanduser("~") + os.sep
    missing = [line.replace(workspace, "") for line in output.splitlines() if re.search(_ABSENT, line)]
    if failed and any(home in line for line in missing):
        yield "The sandbox shows only toolchains of the home folder. The user can add a path to sandbox.readable."
