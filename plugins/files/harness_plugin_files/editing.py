"""Edits that change no byte outside themselves, and writes that happen whole or not at all."""

import os
import re
import shutil
import stat
from codecs import BOM_UTF8
from contextlib import suppress
from pathlib import Path

from harness_core import ToolError
from harness_plugin_files.temporary import replacing

__all__ = ["write_atomically"]

UNDECODED = "\ufffd"
NOT_UTF8 = f"The file is not UTF-8, and the bytes shown as {UNDECODED} cannot be written as text."


def replace_text(data: bytes, old: str, new: str, *, replace_all: bool = False) -> tuple[bytes, int]:
    """The data with `old` replaced, and how often it was. Raises `ToolError` with what to fix.

    A line break in `old` matches LF or CRLF, and those in `new` follow the line that is edited.
    """
    if not old:
        raise ToolError("`old` is empty. Give the text to replace, or write the whole file.")
    if old == new:
        raise ToolError("`old` and `new` are the same.")
    pattern = re.compile(rb"\r?\n".join(map(re.escape, _lines(old))))
    if not (first := pattern.search(data)):
        raise ToolError(f"`old` is not in the file. {_hint(data, old)}")
    past_first = first.start() + 1 + first[0].startswith(b"\r\n")
    if not replace_all and (second := pattern.search(data, past_first)):
        lines = " and ".join(str(_line_at(data, found.start())) for found in (first, second))
        raise ToolError(f"`old` occurs more than once, first at lines {lines}. Give more of it, or set replace_all.")
    if not new.isascii() and not _is_utf8(data):
        raise ToolError("The file is not UTF-8, so only ASCII can be added without mixing encodings.")
    by_ending = {ending: ending.join(_lines(new)) for ending in (b"\n", b"\r\n")}
    if b"\r\n" not in data or "\n" not in new:
        return pattern.subn(lambda _: by_ending[b"\n"], data, 0 if replace_all else 1)
    return pattern.subn(lambda found: by_ending[_ending_at(data, found.start())], data, 0 if replace_all else 1)


def rewrite_text(data: bytes, content: str) -> bytes:
    """New content for a file that holds `data`, with its byte order mark and, if it has only those, its CRLFs."""
    if UNDECODED in content and not _is_utf8(data):
        raise ToolError(f"{NOT_UTF8} Edit the parts that should change.")
    only_crlf = 0 < data.count(b"\r\n") == data.count(b"\n")
    encoded = b"\r\n".join(_lines(content)) if only_crlf else content.encode()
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
        raise ToolError(f"{path} is {'a folder' if stat.S_ISDIR(status.st_mode) else 'not a regular file'}.")
    return status


def require_text(start: bytes) -> None:
    if b"\0" in start[:8192]:
        raise ToolError("The file is binary, or text in UTF-16 or UTF-32. Convert it to UTF-8 to use it as text.")


def _lines(text: str) -> list[bytes]:
    return text.encode().replace(b"\r\n", b"\n").split(b"\n")


def _line_at(data: bytes, offset: int) -> int:
    return data.count(b"\n", 0, offset) + 1


def _ending_at(data: bytes, offset: int) -> bytes:
    end = data.find(b"\n", offset)
    end = data.rfind(b"\n") if end < 0 else end
    return b"\r\n" if data[end - 1 : end] == b"\r" else b"\n"


def _is_utf8(data: bytes) -> bool:
    return data.isascii() or data.decode(errors="replace").count(UNDECODED) == data.count(UNDECODED.encode())


def _hint(data: bytes, old: str) -> str:
    if UNDECODED in old:
        return f"{NOT_UTF8} Choose text beside them."
    longest = max((line.strip() for line in _lines(old)), key=len)
    if longest and (at := data.find(longest)) >= 0:
        return f"Part of it is at line {_line_at(data, at)}: read that again, and copy it with its exact spacing."
    return "Read the file again, and copy the text exactly, without line numbers."
