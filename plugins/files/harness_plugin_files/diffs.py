"""Unified diffs, in a time and a memory that do not explode with the size of the file."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import accumulate, pairwise
from typing import NamedTuple
from zlib import crc32

from harness_plugin_files.excerpts import excerpt
from harness_plugin_files.paths import on_one_line

__all__ = ["unified_diff"]

CONTEXT = 3
WINDOW = 500
"""Lines that are compared at once: `difflib` takes quadratic time or worse."""
MAX_CHANGED_LINES = 4000
MAX_CHARACTERS = 200_000
CUT = "\\ The rest of the diff is left out\n"
LINES_IN_BRIEF = 12


class _Change(NamedTuple):
    """Whole lines that differ, as offsets in the data before and after."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def unified_diff(name: str, before: bytes | None, after: bytes | None) -> str:
    """The diff of one file, with None for the side where it does not exist. A very long one is cut, and says so."""
    name, old, new = on_one_line(name), before or b"", after or b""
    changes, is_cut = _changes(old, new)
    body = bytearray()
    for line in _hunks(old, new, changes):
        if len(body) + len(line) > MAX_CHARACTERS:
            is_cut = True
            break
        body += line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
    source, target = "/dev/null" if before is None else f"a/{name}", "/dev/null" if after is None else f"b/{name}"
    return f"--- {source}\n+++ {target}\n{body.decode(errors='replace')}{CUT * is_cut}"


def in_brief(diff: str) -> str:
    """The first lines that a diff adds, with their numbers, and the places where it only removes."""
    shown, number = [], 0
    for block in re.findall(r"(?m)^@@.*\n|^ .*\n|(?:^[-+\\].*\n)+", diff.split("\n", 2)[2]):
        if start := re.match(r"@@ \S+ \+(\d+)", block):
            number = int(start[1])
        elif block.startswith(" "):
            number += 1
        elif added := re.findall(r"(?m)^\+(.*?)\r?$", block):
            shown += [f"{number + at}\t{excerpt(line)}" for at, line in enumerate(added)]
            number += len(added)
        elif removed := len(re.findall(r"(?m)^-", block)):
            shown.append(f"[Removed {removed} line{'s' * (removed > 1)} at line {max(number, 1)}.]")
    if len(shown) > LINES_IN_BRIEF:
        shown[LINES_IN_BRIEF:] = ["[More lines changed.]"]
    return "\n".join(shown)


def _changes(old: bytes, new: bytes) -> tuple[list[_Change], bool]:
    """The changes in order, and whether there were too many to find them all."""
    changes: list[_Change] = []
    i = j = changed = 0
    while changed < MAX_CHANGED_LINES:
        same = _shared_lines(old, i, new, j)
        i, j = i + same, j + same
        if i == len(old) and j == len(new):
            return changes, False
        old_at, new_at = _line_starts(old, i, len(old), WINDOW), _line_starts(new, j, len(new), WINDOW)
        found = SequenceMatcher(None, _keys(old, old_at), _keys(new, new_at)).get_opcodes()
        if len(found) > 1 and found[-1][0] != "equal":
            found.pop()  # It may only be where the window ends.
        for tag, i1, i2, j1, j2 in found:
            if tag != "equal":
                changes.append(_Change(old_at[i1], old_at[i2], new_at[j1], new_at[j2]))
                changed += i2 - i1 + j2 - j1
        i, j = old_at[found[-1][2]], new_at[found[-1][4]]
    return changes, True


def _shared_lines(old: bytes, i: int, new: bytes, j: int) -> int:
    """The length in bytes of the whole lines that are the same from two offsets on."""
    same = 0
    for step in 2**16, 2**8, 1:
        while (piece := old[i + same : i + same + step]) and piece == new[j + same : j + same + step]:
            same += len(piece)
    if i + same == len(old) and j + same == len(new):
        return same
    return max(0, old.rfind(b"\n", i, i + same) + 1 - i)


def _line_starts(data: bytes, start: int, end: int, most: int) -> list[int]:
    """Where some lines start, and then where the last of them ends."""
    starts = [start]
    while starts[-1] < end and len(starts) <= most:
        starts.append(data.find(b"\n", starts[-1], end) + 1 or end)
    return starts


def _keys(data: bytes, starts: list[int]) -> list[bytes | int]:
    """The lines to compare. A huge one is not copied."""
    return [data[a:b] if b - a <= MAX_CHARACTERS else crc32(memoryview(data)[a:b]) for a, b in pairwise(starts)]


def _hunks(old: bytes, new: bytes, changes: list[_Change]) -> Iterator[bytes]:
    groups: list[list[_Change]] = []
    for change in changes:
        if not groups or old.count(b"\n", groups[-1][-1].old_end, change.old_start) > 2 * CONTEXT:
            groups.append([])
        groups[-1].append(change)
    counted = old_number = new_number = 0
    for group in groups:
        starts = accumulate(range(CONTEXT), lambda at, _: old.rfind(b"\n", 0, max(at - 1, 0)) + 1, initial=group[0][0])
        at = min(starts)
        passed = old.count(b"\n", counted, at)
        lines: list[bytes] = []
        for change in group:
            lines += _marked(b" ", old, at, change.old_start) + _marked(b"-", old, change.old_start, change.old_end)
            lines += _marked(b"+", new, change.new_start, change.new_end)
            at = change.old_end
        counted = _line_starts(old, at, len(old), CONTEXT)[-1]
        lines += _marked(b" ", old, at, counted)
        old_size, new_size = (sum(not line.startswith(other) for line in lines) for other in (b"+", b"-"))
        yield b"@@ -%b +%b @@\n" % (_range(old_number + passed, old_size), _range(new_number + passed, new_size))
        yield from lines
        old_number, new_number = old_number + passed + old_size, new_number + passed + new_size


def _marked(mark: bytes, data: bytes, start: int, end: int) -> list[bytes]:
    starts = _line_starts(data, start, end, end - start)
    return [mark + data[a : min(b, a + MAX_CHARACTERS)] for a, b in pairwise(starts)]


def _range(lines_before: int, size: int) -> bytes:
    return b"%d" % (lines_before + 1) if size == 1 else b"%d,%d" % (lines_before + (size > 0), size)
