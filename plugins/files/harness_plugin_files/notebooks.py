"""Jupyter notebooks as text: each cell's source under a heading. Editing that text edits the cells."""

import json
import re
from codecs import BOM_UTF8
from hashlib import sha256
from typing import Any

from harness_core import ToolError

OUTPUT = "<output> "
OUTPUT_LINES = 20
HOW_TO_EDIT = "[A notebook, shown as cells. Edit this text to change them. The line <cell: code> starts a new one.]"
_HEADING = re.compile(r"^<cell(?: (\d+))?: (code|markdown|raw)>\r?$\n?", re.MULTILINE)
_OUTPUT_LINE = re.compile(rf"^{OUTPUT}.*\n?", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class Notebook:
    """A notebook of format 4, and the `text` that stands for it."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._document: dict[str, Any] = json.loads(data)
        self._cells: list[dict[str, Any]] = self._document["cells"]
        self.text = "".join(_shown(number, cell) for number, cell in enumerate(self._cells, 1)).encode()

    @classmethod
    def parse(cls, path: str, data: bytes) -> "Notebook | None":
        """None unless the file is a well-formed notebook. A broken one is plain text, so that it can be mended."""
        try:
            return cls(data) if path.endswith(".ipynb") else None
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return None

    @classmethod
    def empty(cls) -> "Notebook":
        """One without cells, laid out as Jupyter saves it."""
        document = {"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": 5}
        return cls(json.dumps(document, indent=1).encode() + b"\n")

    def with_text(self, text: bytes) -> bytes:
        """The file, with the cells that an edited `text` describes."""
        if [source for _, _, source in _sections(self.text)] != [_joined(cell["source"]) for cell in self._cells]:
            raise ToolError("A cell has a line that looks like a heading or an output. Edit the notebook by a script.")
        unused = {str(number): cell for number, cell in enumerate(self._cells, 1)}
        cells = []
        for place, (number, kind, source) in enumerate(_sections(text)):
            cell = unused.pop(number, None) or self._new_cell(place)
            cells.append(_changed(cell, kind, source))
        if cells == self._cells:
            raise ToolError("That changes no cell. Outputs and the numbers of cells cannot be edited.")
        indent = re.match(rb"\{\r?\n([ \t]+)", self._data.removeprefix(BOM_UTF8))
        escaped = self._data.isascii() and b"\\u" in self._data
        document = {**self._document, "cells": cells}
        written = json.dumps(document, indent=indent[1].decode() if indent else None, ensure_ascii=escaped)
        written += "\n" * self._data.endswith(b"\n")
        mark = BOM_UTF8 if self._data.startswith(BOM_UTF8) else b""
        return mark + written.encode().replace(b"\n", b"\r\n" if b"\r\n" in self._data else b"\n")

    def _new_cell(self, place: int) -> dict[str, Any]:
        cell: dict[str, Any] = {"cell_type": "", "metadata": {}, "source": []}
        if self._document.get("nbformat_minor", 0) >= 5:  # Earlier versions forbid an id.
            cell["id"] = sha256(b"%d" % place + self._data).hexdigest()[:8]
        return cell


def is_cells(text: str) -> bool:
    """Whether text for a notebook is in the form that `read_file` shows, and not JSON."""
    return text.lstrip().startswith("<cell")


def _joined(lines: str | list[str]) -> str:
    return "".join(lines)


def _shown(number: int, cell: dict[str, Any]) -> str:
    lines = [line for output in cell.get("outputs", ()) for line in _output_text(output).splitlines()]
    if len(lines) > OUTPUT_LINES:
        half = OUTPUT_LINES // 2
        lines[half:-half] = [f"[{len(lines) - OUTPUT_LINES} lines are left out.]"]
    outputs = "".join(f"{OUTPUT}{line}\n" for line in lines)
    return f"<cell {number}: {cell['cell_type']}>\n{_joined(cell['source'])}\n{outputs}"


def _output_text(output: dict[str, Any]) -> str:
    if "traceback" in output:
        return _COLOUR.sub("", "\n".join(output["traceback"]))
    data = output.get("data", {})
    others = [f"[{kind} is left out.]" for kind in data if kind != "text/plain"]
    return "\n".join(filter(None, [_joined(output.get("text") or data.get("text/plain", "")), *others]))


def _sections(text: bytes) -> list[tuple[str, str, str]]:
    """Each cell's number (empty for a new one), kind and source."""
    before, *pieces = _HEADING.split(_OUTPUT_LINE.sub("", text.decode()))
    if before.strip():
        raise ToolError("A notebook's text must start with a heading, such as <cell: code>.")
    cells = zip(pieces[::3], pieces[1::3], pieces[2::3], strict=True)
    return [(number or "", kind, re.sub(r"\r?\n\Z", "", source)) for number, kind, source in cells]


def _changed(cell: dict[str, Any], kind: str, source: str) -> dict[str, Any]:
    """A cell that changes loses its outputs, which would no longer be true."""
    if (cell["cell_type"], _joined(cell["source"])) == (kind, source):
        return cell
    dropped = ("attachments",) if kind == "code" else ("outputs", "execution_count")
    fields = {name: value for name, value in cell.items() if name not in dropped}
    fields |= {"cell_type": kind, "source": source.splitlines(keepends=True)}
    return fields | {"outputs": [], "execution_count": None} if kind == "code" else fields
