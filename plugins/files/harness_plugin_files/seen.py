"""Which version of each file the session has seen. It is read off the results in the log."""

import os
from dataclasses import dataclass, field
from hashlib import sha256

from harness_core import CallFinished, Run

HASHED_UP_TO = 8 * 2**20


def fingerprint(path: str) -> str:
    """Identifies a file's version. A small file is hashed, so that `touch` or a checkout does not count as a change."""
    status = os.stat(path)
    if status.st_size > HASHED_UP_TO:
        return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ino}"
    with open(path, "rb", buffering=0) as file:
        return sha256(file.read()).hexdigest()[:32]


@dataclass
class _Index:
    results: int = 0
    fingerprints: dict[str, str] = field(default_factory=dict)


def last_seen(run: Run, path: str) -> str | None:
    """The fingerprint that the file had when the session last read or wrote it."""
    index: _Index = run.state.setdefault(_Index, _Index())
    results = run.entries(CallFinished)
    for result in results[index.results :]:
        if "fingerprint" in result.details and "path" in result.details:
            index.fingerprints[result.details["path"]] = result.details["fingerprint"]
        if isinstance(several := result.details.get("fingerprints"), dict):
            index.fingerprints |= several
    index.results = len(results)
    return index.fingerprints.get(path)
