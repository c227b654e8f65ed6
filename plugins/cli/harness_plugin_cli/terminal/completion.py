"""Completes `/commands` and `@files`."""

import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from heapq import nsmallest
from pathlib import Path

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from harness_core import printable, shorten

MENTION = re.compile(r'(?<!\S)@(?:"([^"\n]*)"?|(\S*))')
SKIPPED = {"node_modules", "__pycache__", "venv"}
MOST_FILES, MOST_SHOWN, FRESH_SECONDS = 50_000, 50, 5


def _files(workspace: Path) -> list[str]:
    """Nearest first, so that in a huge tree it is the deepest that are left out."""
    found: list[str] = []
    folders = [""]
    for folder in folders:
        _, subfolders, names = next(os.walk(workspace / folder), ("", [], []))
        found += [folder + name for name in names if name.isprintable()]
        entered = [name for name in subfolders if name[0] != "." and name.isprintable() and name not in SKIPPED]
        folders += [f"{folder}{name}/" for name in entered if not (workspace / folder / name).is_symlink()]
        if len(found) + len(folders) > MOST_FILES:
            break
    return found + folders[1:]


class Mentions(Completer):
    def __init__(self, workspace: Path, commands: Callable[[], Mapping[str, str]]) -> None:
        self._workspace, self._commands = workspace, commands
        self._listed: tuple[float, list[str]] | None = None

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
        if not self._listed or time.monotonic() - self._listed[0] > FRESH_SECONDS:
            self._listed = time.monotonic(), _files(self._workspace)

        def rank(path: str) -> tuple[bool, bool, int, str]:
            name = path.lower().rstrip("/").rpartition("/")[2]
            return not name.startswith(typed), name.startswith("."), path.rstrip("/").count("/"), path

        return nsmallest(MOST_SHOWN, (path for path in self._listed[1] if typed in path.lower()), key=rank)
