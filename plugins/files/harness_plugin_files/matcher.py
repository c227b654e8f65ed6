"""The program that `search_files` runs. It imports nothing of ours, so that it starts at once.

A regular expression can take for ever, and while it runs no other thread does. Only a process can be stopped.
It reads its request as a line of JSON, then paths that end in NUL, and writes its findings as JSON.
"""

import faulthandler
import json
import os
import re
import sys
import unicodedata
from collections.abc import Iterator

FIRST_BLOCK, BLOCK = 2**16, 4 * 2**20
LONGEST_LINE = 64 * 2**20
SHOWN = 300
"""Characters of a long line."""


def paths() -> Iterator[bytes]:
    rest = b""
    while block := sys.stdin.buffer.read1():  # type: ignore[union-attr]
        *whole, rest = (rest + block).split(b"\0")
        yield from whole


def open_resolved(path: bytes) -> int:
    """Fails if a link has been put in the path since it was judged, as a job in a sandbox could do."""
    folder, name = os.path.split(path)
    if os.getcwdb() != folder:
        os.chdir(folder)
        if spelling(os.getcwdb()) != spelling(folder):
            raise OSError("The path leads through a link.")
    return os.open(name, os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NOFOLLOW", 0))


def spelling(path: bytes) -> str:
    """A Mac gives a folder's name as it is stored, which need not be as it was typed."""
    return unicodedata.normalize("NFD", os.fsdecode(path)).casefold()


def blocks(path: bytes) -> Iterator[str]:
    """A text file in pieces that end where a line does. Most files are small, and `open` would cost more than they."""
    descriptor = open_resolved(path)
    try:
        data = os.read(descriptor, FIRST_BLOCK)
        if data.find(b"\0", 0, 8192) >= 0:
            return
        size = FIRST_BLOCK
        while data:
            more = os.read(descriptor, size)
            end = data.rfind(b"\n") + 1 if more and len(data) < LONGEST_LINE else len(data)
            text = data[:end].decode(errors="replace").removeprefix("\ufeff")
            yield text.replace("\r\n", "\n") if "\r" in text else text
            data, size = data[end:] + more, BLOCK
    finally:
        os.close(descriptor)


def matches(pattern: re.Pattern[str], path: bytes) -> Iterator[tuple[int, str]]:
    number, text, counted = 1, "", 0
    for following in blocks(path):
        number += text.count("\n", counted)
        text, counted, position = following, 0, 0
        while position < len(text) and (found := pattern.search(text, position)):
            start = text.rfind("\n", 0, found.start()) + 1
            if start == len(text):
                break
            end = text.find("\n", found.start())
            end = len(text) if end < 0 else end
            number, counted, position = number + text.count("\n", counted, start), start, end + 1
            yield number, text[start:end] if end - start <= SHOWN else excerpt(text, start, found.start(), end)


def excerpt(text: str, start: int, match: int, end: int) -> str:
    """The part of a long line around the match. It is cut between words, because half a secret is not masked."""
    left = max(start, match - SHOWN // 3)
    right = min(end, left + SHOWN)
    part = text[left:right]
    part = part if left == start else "…" + re.sub(r"^[\w+/=-]{1,90}", "", part)
    return part if right == end else re.sub(r"[\w+/=-]{1,150}$", "", part) + "…"


def main() -> None:
    request = json.loads(sys.stdin.buffer.readline())
    faulthandler.dump_traceback_later(request["seconds"], exit=True)  # It works even if the harness is gone.
    try:
        pattern = re.compile(request["pattern"], re.MULTILINE)
    except (re.error, OverflowError, RecursionError) as error:
        json.dump({"error": str(error)}, sys.stdout)
        return
    json.dump(page(pattern, request["skip"], request["room"], request["workspace"]), sys.stdout)


def page(pattern: re.Pattern[str], skip: int, room: int, workspace: str) -> dict[str, object]:
    lines: list[str] = []
    unreadable = 0
    for path in paths():
        try:
            for number, text in matches(pattern, path):
                if (skip := skip - 1) >= 0:
                    continue
                line = f"{path.decode(errors='replace').removeprefix(workspace)}:{number}:{text}"
                if (room := room - len(line) - 1) < 0 and lines:
                    return {"lines": lines, "more": True, "unreadable": unreadable}
                lines.append(line)
        except OSError:
            unreadable += 1
    return {"lines": lines, "more": False, "unreadable": unreadable}


if __name__ == "__main__":
    main()
