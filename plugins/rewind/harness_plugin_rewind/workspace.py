"""The workspace as a rewind finds it."""

import os
from pathlib import Path

from harness_plugin_rewind.scan import Keep
from harness_plugin_rewind.settings import MB, Settings
from harness_plugin_rewind.states import ABSENT, State, digest_of, is_copied, read_state, signature

LARGEST_BLOB_MB = 900


class Workspace:
    """Reads the present state of single paths."""

    def __init__(self, top: Path, settings: Settings) -> None:
        self.top = top
        # A file that has grown too large to record can still be replaced, if there is a copy for the undo.
        self._largest = min(max(settings.max_file_mb, settings.max_snapshot_mb), LARGEST_BLOB_MB) * MB

    def state(self, path: str, keep: Keep = digest_of) -> str:
        """The path's state, whether or not it is ignored."""
        status = self._status(path)
        return read_state(str(self.top / path), status, self._largest, keep) if status else ABSENT

    def is_unchanged_since(self, path: str, state: str) -> bool:
        """Whether the path is untouched since it was seen in a state that has no copy."""
        status = None if is_copied(state) else self._status(path)
        return status is not None and State.parse(state).digest == str(signature(status))

    def _status(self, path: str) -> os.stat_result | None:
        """None if the path is missing, or if a folder above it is a link: what lies there is not the workspace's."""
        file = self.top / path
        if not os.path.lexists(file) or file.parent.resolve() != file.parent:
            return None
        return os.lstat(file)
