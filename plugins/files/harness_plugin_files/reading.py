"""Reads one page of a file of any size."""

import io
import os
from collections.abc import Callable
from typing import BinaryIO, TextIO

from harness_core import Image, Run, ToolError, ToolResult, is_pdf, pdf_text
from harness_plugin_files.charsets import SAMPLE, UNDECODED, UTF8, encoding_of, to_utf8
from harness_plugin_files.editing import MAX_BYTES, regular_file
from harness_plugin_files.failures import explained
from harness_plugin_files.notebooks import HOW_TO_EDIT, Notebook
from harness_plugin_files.paths import open_resolved
from harness_plugin_files.rules import Rules
from harness_plugin_files.seen import fingerprint

BLOCK = 2**20
MARGIN = 4096
"""Characters read on both sides of a cut, so that a secret is masked before it can be cut in two."""


def read(path: str, room: int, line: int, limit: int | None, column: int, run: Run) -> ToolResult:
    """An image, or at most `room` characters of text from a line and a column on."""
    with explained(path, Rules.of(run)):
        size = regular_file(path).st_size
        details = {"path": path, "fingerprint": fingerprint(path)}
        with open(path, "rb", opener=open_resolved) as file:
            start = file.read(SAMPLE)
            file.seek(0)
            if Image.type_of(start):
                return ToolResult(Image.from_bytes(file.read(Image.MAX_BYTES + 1), path), details=details)
            source, note = _as_utf8(path, file, start, details["fingerprint"], run)
            _go_to_line(source, line)
            text = io.TextIOWrapper(source, "utf-8-sig", "replace", newline="\n")
            page = _page(text, room, line, limit, column, run.mask)
    if not page and size and (line > 1 or column > 1):
        raise ToolError(f"The file ends before line {line}, column {column}.")
    if UNDECODED in page:
        note = f"[{UNDECODED} may stand for bytes that are not UTF-8.]"
    return ToolResult("\n".join(filter(None, [page or "(The file is empty.)", note])), details=details)


def _as_utf8(path: str, file: BinaryIO, start: bytes, version: str, run: Run) -> tuple[BinaryIO, str]:
    """The file's text, and a note for the model if that is not simply its content."""
    if is_pdf(start):
        # The text is slow to make, so the last PDF's is kept for its next page. A parallel read may replace it.
        kept_version, text = run.state.get(pdf_text, ("", b""))
        if kept_version != version:
            text = pdf_text(_whole(file)).encode(errors="replace")
            run.state[pdf_text] = version, text
        return io.BytesIO(text), ""
    if path.endswith(".ipynb") and (notebook := Notebook.parse(path, _whole(file))):
        return io.BytesIO(notebook.text), HOW_TO_EDIT
    file.seek(0)
    if (encoding := encoding_of(start)) == UTF8:
        return file, ""
    return io.BytesIO(to_utf8(_whole(file), encoding)), f"[The file is not UTF-8. It is read as {encoding.upper()}.]"


def _whole(file: BinaryIO) -> bytes:
    if os.fstat(file.fileno()).st_size > MAX_BYTES:
        raise ToolError(f"A file over {MAX_BYTES >> 20} MB can be read only if it is plain UTF-8. Use a command.")
    return file.read()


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
            return "\n".join([*shown, f"[More follows: read on with offset={number}.]"])
        if len(line) > room:
            # Step back from a cut that would show the halves of a secret on two pages.
            near = range(room, max(0, room - MARGIN), -1)
            cut = next((at for at in near if _can_cut(line[max(0, at - MARGIN) : at], line[at:], mask)), room)
            return f"{number}\t{line[:cut]}\n[The line goes on: read on with offset={number}, column={column + cut}.]"
        shown.append(f"{number}\t{line}")
        room = max(0, room - len(shown[-1]) - 1)
    return "\n".join(shown)


def _can_cut(left: str, right: str, mask: Callable[[str], str]) -> bool:
    return mask(left) + mask(right) == mask(left + right)
