"""Which of a workspace's configuration files the user has vouched for, by their content."""

from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

from harness_core.storage.files import read_versioned, write_versioned

FORMAT = 1


class Trust:
    """The hashes of the files that `harness trust` has covered, kept in the data folder."""

    def __init__(self, home: Path) -> None:
        self._path = home / "trust.json"

    def _digests(self) -> dict[str, str]:
        return dict(read_versioned(self._path, FORMAT).get("files", {}))

    def covers(self, path: Path, content: bytes) -> bool:
        """Pass the very bytes that you will use, so that the file cannot change in between."""
        return self._digests().get(str(path)) == sha256(content).hexdigest()

    def update(self, files: Mapping[Path, bytes | None]) -> None:
        """Trust each file with this content, or with None, no longer."""
        digests = self._digests()
        for path, content in files.items():
            digests.pop(str(path), None)
            if content is not None:
                digests[str(path)] = sha256(content).hexdigest()
        write_versioned(self._path, FORMAT, {"files": digests})
