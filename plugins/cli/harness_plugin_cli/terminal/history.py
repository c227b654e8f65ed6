"""The prompts typed in a workspace, for the arrow keys."""

from collections.abc import Callable, Iterable
from hashlib import sha256

from prompt_toolkit.history import History

from harness_core import Harness, StoreError, read_versioned, write_versioned

FORMAT, KEPT, LONGEST = 1, 500, 10_000


class PromptHistory(History):
    """A workspace's earlier prompts, with secrets masked. A file that cannot be read is reported and left as it is."""

    def __init__(self, harness: Harness, warn: Callable[[str], None]) -> None:
        super().__init__()
        name = sha256(bytes(harness.config.workspace)).hexdigest()[:24]
        self._path = harness.config.home / "history" / f"{name}.json"
        self._redactor, self._warn, self._broken = harness.redactor, warn, False

    def load_history_strings(self) -> Iterable[str]:
        return reversed(self._read())

    def store_string(self, string: str) -> None:
        # Read afresh, because another terminal may have added to it.
        prompts = [self._redactor.text(prompt) for prompt in (*self._read(), string) if len(prompt) <= LONGEST]
        try:
            if not self._broken:
                write_versioned(self._path, FORMAT, {"prompts": prompts[-KEPT:]})
        except OSError as error:
            self._give_up(error)

    def _read(self) -> list[str]:
        try:
            return [] if self._broken else [str(p) for p in read_versioned(self._path, FORMAT).get("prompts", ())]
        except StoreError as error:
            self._give_up(error)
            return []

    def _give_up(self, error: Exception) -> None:
        self._broken = True
        self._warn(f"Prompts are not being kept: {error}")
