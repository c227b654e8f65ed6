"""Reads one page of a file of any size."""

import io
import os
from collections.abc import Callable
from typing import BinaryIO, TextIO

from harness_core import Image, Run, ToolError, ToolResult
from harness_plugin_files.editing import regular_file, require_text
from harness_plugin_files.failures import explained
from harness_plugin_files.paths import open_resolved
from harness_plugin_files.seen import fingerprint

BLOCK = 2**20
MARGIN = 4096
"""Characters read on both sides of a cut, so that a secret is masked before it can be cut in two."""


def read(path: str, room: int, line: int, limit: int | None, column: int, run: Run) -> ToolResult:
    with explained(path):
        size = regular_file(path).st_size
        details = {"path": path, "fingerprint": fingerprint(path)}
        with open(path, "rb", opener=open_resolved) as file:
            start = file.read(8192)
            file.seek(0)
            if Image.type_of(start):
                return ToolResult(Image.from_bytes(file.read(Image.MAX_BYTES + 1), path), details=details)
            require_text(start)
            _go_to_line(file, line)
            text = io.TextIOWrapper(file, "utf-8-sig", "replace", newline="\n")
            page = _page(text, room, line, limit, column, run.mask)
    if not page and size and (line > 1 or column > 1):
        raise ToolError(f"The file ends before line {line}, column {column}.")
    return ToolResult(page or "(The file is empty.)", details=details)


def _go_to_line(file: BinaryIO, line: int) -> None:
    passed = 0
    while passed < line - 1 and (block := file.read(BLOCK)):
        if passed + (breaks := block.count(b"\n")) >= line - 1:
            file.seek(-len(block.split(b"\n", line - 1 - passed)[-1]), os.SEEK_CUR)
        passed += breaks
    if passed < line - 1:
        raise ToolError(f"The file ends before line {line}: it has {passed} line breaks.")


def _page(text: TextIO, room: int, first: int, limit: int | None, column: int, mask: Callable[[str], str]) -> str:
    for at in range(0, column - 1, BLOCK):
        if text.readline(min(BLOCK, column - 1 - at))[-1:] in ("", "\n"):
            raise ToolError(f"Line {first} ends before column {column}.")
    shown: list[str] = []
    while line := text.readline(room + MARGIN):
        number = first + len(shown)
        line = line.removesuffix("\n").removesuffix("\r")
        if shown and (len(shown) == limit or len(line) >= room):
            return "\n".join([*shown, f"[More follows: read on with line={number}.]"])
        if len(line) > room:
            # Step back from a cut that would show the halves of a secret on two pages.
            near = range(room, max(0, room - MARGIN), -1)
            cut = next((at for at in near if _can_cut(line[max(0, at - MARGIN) : at], line[at:], mask)), room)
            return f"{number}\t{line[:cut]}\n[The line goes on: read on with line={number}, column={column + cut}.]"
        shown.append(f"{number}\t{line}")
        room = max(0, room - len(shown[-1]) - 1)
    return "\n".join(shown)


def _can_cut(left: str, right: str, mask: Callable[[str], str]) -> bool:
    return mask(left) + mask(right) == mask(left + right)
