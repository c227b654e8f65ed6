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

_NOT_WRITABLE = re.compile(r"Read-only file system|\bEROFS\b|resource busy|\bEBUSY\b", re.IGNORECASE)
_NO_NETWORK = re.compile(
    r"Could not resolve host|failure in name resolution|Name or service not known|Network is unreachable"
    r"|\bEAI_AGAIN\b|\bENOTFOUND\b|\bENETUNREACH\b|bad address '|dns error|nodename nor servname",
    re.IGNORECASE,
)
_NOBODY_LISTENS = re.compile(
    r"Connection refused|\bECONNREFUSED\b|Failed to connect to (localhost|127\.)", re.IGNORECASE
)
_DENIED = re.compile(r"Permission denied|Operation not permitted|\bEACCES\b|\bEPERM\b")
_ABSENT = re.compile(r"No such file|not found|\bENOENT\b")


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
    elif _NOT_WRITABLE.search(output) or (failed and "Operation not permitted" in output):
        yield (
            "The sandbox lets commands write only the workspace and $TMPDIR, and no protected path there (git's hooks, "
            "agents' instructions, CI files). Write elsewhere, or change a protected file with a file tool."
        )
    if walls.network and _NO_NETWORK.search(output):
        yield walls.network
    if walls.localhost and failed and _NOBODY_LISTENS.search(output):
        yield walls.localhost
    denied = "\n".join(line for line in output.splitlines() if _DENIED.search(line))
    if secret := next((path for path in walls.hidden if os.path.basename(path) in denied), None):
        yield f"The sandbox hides {os.path.relpath(secret, workspace)}, which may hold secrets. Do without it."
    home = os.path.expanduser("~") + os.sep
    missing = [line.replace(workspace, "") for line in output.splitlines() if _ABSENT.search(line)]
    if failed and any(home in line for line in missing):
        yield "The sandbox shows only toolchains of the home folder. The user can add a path to sandbox.readable."
