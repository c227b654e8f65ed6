"""Edits that change no byte outside themselves, and writes that happen whole or not at all."""

import io
import os
import re
import shutil
import stat
from codecs import BOM_UTF8
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path

from harness_core import ToolError
from harness_plugin_files.charsets import CONVERT, UNDECODED, is_utf8
from harness_plugin_files.near_matches import fitted, near_matches, nearest_lines
from harness_plugin_files.temporary import replacing

__all__ = ["replace_text", "write_atomically"]

MAX_BYTES = 200 * 2**20
"""The largest file that is held in memory."""
NOT_UTF8 = f"The file is not UTF-8, and the bytes shown as {UNDECODED} cannot be written as text."
_LINE_NUMBER = re.compile(r"^ *\d+\t", re.MULTILINE)


class NotFound(ToolError):
    """The text to replace is not in the file. `nearest` is for a caller that may read the file."""

    def __init__(self, message: str, data: bytes, lines: list[str]) -> None:
        super().__init__(message)
        self.nearest = nearest_lines(data, lines)


def replace_text(data: bytes, old: str, new: str, *, replace_all: bool = False) -> tuple[bytes, int]:
    """The data with `old` replaced, and how often it was. Raises `ToolError` with what to fix.

    A line break in `old` matches LF or CRLF, and those in `new` follow the line that is edited.
    """
    if not old:
        raise ToolError("`old` is empty. Give the text to replace, or write the whole file.")
    if old == new:
        raise NotFound("Nothing was changed: `old` must be the text as it is now, and differ from `new`.", data, [old])
    pattern = re.compile(rb"\r?\n".join(re.escape(line.encode()) for line in lines_of(old)))
    if not (first := pattern.search(data)):
        if UNDECODED in old:
            raise ToolError(f"{NOT_UTF8} Choose text beside them.")
        raise NotFound("Nothing was changed: `old` is not in the file.", data, lines_of(old))
    past_first = first.start() + 1 + data.startswith(b"\r\n", first.start())
    if not replace_all and (second := pattern.search(data, past_first)):
        numbers = f"{line_at(data, first.start())} and {line_at(data, second.start())}"
        raise ToolError(f"`old` occurs more than once, first at lines {numbers}. Give more of it, or set replace_all.")
    lines = lines_of(new)
    return spliced(data, ((range(*found.span()), lines) for found in pattern.finditer(data, first.start())))


def replace_near_match(data: bytes, old: str, new: str) -> bytes | None:
    """The data with the one text replaced that is nearly `old`, or None if there is none."""
    if len(_LINE_NUMBER.findall(old)) == len(old.splitlines()):  # They were copied from what read_file shows.
        old, new = _LINE_NUMBER.sub("", old), _LINE_NUMBER.sub("", new)
    if old == new or not (places := list(islice(near_matches(data, lines_of(old)), 2))):
        return None
    if len(places) > 1:
        lines = " and ".join(str(line_at(data, place.start)) for place in places)
        raise ToolError(f"`old` is nearly in the file more than once, first at lines {lines}. Copy it exactly.")
    found = lines_at(data, places[0])
    if found == lines_of(new):
        raise ToolError(f"The file already has `new`, at line {line_at(data, places[0].start)}.")
    return spliced(data, [(places[0], fitted(found, lines_of(old), lines_of(new)))])[0]


def spliced(data: bytes, replacements: Iterable[tuple[range, list[str]]]) -> tuple[bytes, int]:
    """The data with lines put in the place of ranges, which are in order; and how many those were."""
    result, view, done, count = io.BytesIO(), memoryview(data), 0, 0
    has_crlf, is_unicode = b"\r\n" in data, False
    for place, lines in replacements:
        text = (ending_at(data, place.start) if has_crlf and len(lines) > 1 else "\n").join(lines)
        if not text.isascii() and not (is_unicode := is_unicode or is_utf8(data)):
            raise ToolError(f"The file is not UTF-8, so only ASCII can be added without mixing encodings. {CONVERT}")
        result.write(view[done : place.start])
        result.write(text.encode())
        done, count = place.stop, count + 1
    result.write(view[done:])
    return result.getvalue(), count


def rewrite_text(data: bytes, content: str) -> bytes:
    """New content for a file that holds `data`, with its byte order mark and, if it has only those, its CRLFs."""
    if UNDECODED in content and not is_utf8(data):
        raise ToolError(f"{NOT_UTF8} Edit the parts that should change.")
    only_crlf = 0 < data.count(b"\r\n") == data.count(b"\n")
    encoded = ("\r\n".join(lines_of(content)) if only_crlf else content).encode()
    return BOM_UTF8 + encoded.removeprefix(BOM_UTF8) if data.startswith(BOM_UTF8) else encoded


def write_atomically(path: str | Path, data: bytes, mode: int | None = None) -> None:
    """Replace or create a file in one step, keeping its attributes, owner (if permitted) and mode (unless given)."""
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    before = path.stat() if path.exists() else None
    gets_mode_later = before is not None or mode is not None
    with replacing(path, 0o600 if gets_mode_later else 0o666) as (file, temporary):
        file.write(data)
        file.flush()
        if before:
            if hasattr(os, "chown"):
                with suppress(PermissionError):
                    os.chown(temporary, before.st_uid, before.st_gid)
            shutil.copystat(path, temporary)
            os.utime(temporary)
        if mode is not None:
            os.chmod(temporary, mode)


def regular_file(path: str) -> os.stat_result:
    """The status of a path, which must be a plain file: opening a pipe or a device could block for ever."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        what = "a folder. list_files shows what it holds" if stat.S_ISDIR(status.st_mode) else "not a regular file"
        raise ToolError(f"{path} is {what}.")
    return status


def lines_of(text: str) -> list[str]:
    """The text, split at each LF or CRLF."""
    return text.replace("\r\n", "\n").split("\n")


def lines_at(data: bytes, place: range) -> list[str]:
    """The lines in a range of the data."""
    return lines_of(data[place.start : place.stop].decode())


def line_at(data: bytes, offset: int) -> int:
    """The number of the line that holds an offset."""
    return data.count(b"\n", 0, offset) + 1


def ending_at(data: bytes, offset: int) -> str:
    """The ending of the line that holds an offset, or for a last line without one, of the line before."""
    end = data.find(b"\n", offset)
    end = data.rfind(b"\n") if end < 0 else end
    return "\r\n" if end > 0 and data[end - 1 : end] == b"\r" else "\n"
