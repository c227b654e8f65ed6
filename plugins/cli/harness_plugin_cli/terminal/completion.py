"""Completes `/commands` and `@files`."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from heapq import nsmallest
from itertools import islice
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from harness_core import printable, shorten
from harness_plugin_cli.terminal.matching import scattered
from harness_plugin_files.walk import walk

MENTION = re.compile(r'(?<!\S)@(?:"([^"\n]*)"?|(\S*))')
SKIPPED = {"node_modules", "__pycache__", "venv", ".venv"}
"""Also where no .gitignore names them."""
MOST_FILES, MOST_SHOWN, FRESH_SECONDS = 200_000, 50, 5


def _files(workspace: Path) -> list[str]:
    """The paths that git would not ignore. A folder's ends in a slash."""
    top = len(os.path.join(workspace, ""))
    found = walk(workspace, enter=lambda folder: os.path.basename(folder) not in SKIPPED)
    paths = (
        entry.path[top:] + "/" * is_folder
        for entry, is_folder, ignored in islice(found, MOST_FILES)
        if not ignored and entry.name not in SKIPPED
    )
    return [path for path in paths if path.isprintable()]


class Mentions(Completer):
    """Completes commands and paths. It runs in a thread, so a large workspace does not hold up the keys."""

    def __init__(self, workspace: Path, commands: Callable[[], Mapping[str, str]]) -> None:
        self._workspace, self._commands = workspace, commands
        self._paths: list[str] = []
        self._stale_at = float("-inf")

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        before = document.text_before_cursor
        if re.fullmatch(r"/[^\s/]*", before):
            for name, about in self._commands().items():
                if name.startswith(before[1:]) and name.isprintable():
                    yield Completion(f"/{name}", -len(before), display_meta=printable(shorten(about)))
            return
        line = document.current_line_before_cursor
        for mention in MENTION.finditer(line):
            if mention.end() == len(line):
                for path in self._matching((mention[1] or mention[2] or "").lower()):
                    yield Completion(f'@"{path}"' if " " in path else f"@{path}", -len(mention[0]), display=path)

    def _matching(self, typed: str) -> list[str]:
        if (start := time.monotonic()) > self._stale_at:
            self._paths = _files(self._workspace)
            # A workspace that is slow to list is listed less often.
            self._stale_at = start + max(FRESH_SECONDS, 30 * (time.monotonic() - start))
        matches = scattered(typed)

        def rank(path: str) -> tuple[object, ...]:
            name = path.lower().rstrip("/").rpartition("/")[2]
            closeness = name.startswith(typed), typed in name, typed in path.lower()
            is_hidden = path.startswith(".") or "/." in path
            # Scattered letters match a long path by chance, so of those the shortest come first.
            distance = path.rstrip("/").count("/") if any(closeness) else len(path)
            return [not close for close in closeness], is_hidden, distance, path

        return nsmallest(MOST_SHOWN, (path for path in self._paths if matches(path.lower())), key=rank)
