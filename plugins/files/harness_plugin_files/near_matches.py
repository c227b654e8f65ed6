"""Text that a model copied nearly right: with other indentation, trailing space or look-alike characters."""

import re
import unicodedata
from collections.abc import Iterator
from difflib import SequenceMatcher, get_close_matches

from harness_plugin_files.excerpts import excerpt

_SPACES = " \u00a0\u2002\u2003\u2007\u2009\u200a\u202f\u3000"
_LOOK_ALIKES = (_SPACES, "'\u2018\u2019\u02bc", '"\u201c\u201d\u201e', "-\u2010\u2011\u2012\u2013\u2014\u2212")
_BLANK = _SPACES + "\t"
MAX_BYTES_COMPARED = 1_000_000
"""In a larger file, the nearest lines are looked for only by a line that is the same."""
LINES_SHOWN = 12
MAX_INDENT = 1000


def _any_of(spellings: set[str]) -> bytes:
    choices = b"|".join(re.escape(each.encode()) for each in sorted(spellings))
    return b"(?:%b)" % choices if len(spellings) > 1 else choices


def _alike(character: str) -> bytes:
    group = next((group for group in _LOOK_ALIKES if character in group), character)
    return _any_of({*group, unicodedata.normalize("NFD", character)})


_BLANKS = _any_of(set(_BLANK)) + b"*+"
_TO_LINE_END = _BLANKS + rb"(?=\r?\n|\Z)"


def near_matches(data: bytes, lines: list[str], start: int = 0, *, whole_lines: bool = False) -> Iterator[range]:
    """Where the lines nearly occur. A match that begins a line includes its indentation."""
    cores = [unicodedata.normalize("NFC", line.strip(_BLANK)) for line in lines]
    if not any(map(str.strip, cores)):
        return
    pattern = (rb"%b\r?\n%b" % (_BLANKS, _BLANKS)).join(b"".join(map(_alike, core)) for core in cores)
    pattern = pattern.removeprefix(_BLANKS)
    if whole_lines or lines[-1] != lines[-1].rstrip(_BLANK):
        pattern += _TO_LINE_END if cores[-1] else b""
    elif not cores[-1]:
        pattern = pattern.removesuffix(_BLANKS)
    must_begin_a_line = whole_lines or bool(_indent(lines[0]))
    search = re.compile(pattern).search
    while found := search(data, start):
        begin, start = found.start(), found.end() if not cores[0] else found.start() + 1
        line_start = data.rfind(b"\n", max(0, begin - MAX_INDENT), begin) + 1
        if begin - line_start < MAX_INDENT and not data[line_start:begin].decode(errors="replace").strip(
            _BLANK + "\ufeff"
        ):
            yield range(line_start + 3 * data.startswith("\ufeff".encode(), line_start), found.end())
        elif not must_begin_a_line:
            yield range(begin, found.end())


def fitted(found: list[str], old: list[str], new: list[str]) -> list[str]:
    """The lines of `new`, made to differ from those that were `found` as they differ from `old`."""
    indents = [(_indent(given), _indent(real)) for given, real in zip(old, found, strict=True) if given.strip()]
    if len(indents) > 1 and old[0].strip() and not indents[0][0] and all(a == b for a, b in indents[1:]):
        # The model began at the first word of a line, and the rest is exact.
        old, new = [indents[0][1] + old[0], *old[1:]], [indents[0][1] + new[0], *new[1:]]
        indents = indents[1:]
    lines: list[str] = []
    for tag, i1, i2, j1, j2 in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        if tag == "equal":
            lines += found[i1:i2]
            continue
        for offset, line in enumerate(new[j1:j2]):
            place = min(i1 + offset, i2 - 1)
            beside = min((at for at, each in enumerate(old) if each.strip()), key=lambda at: abs(at - place))
            lines.append(_fitted_line(line, old[beside], found[beside], indents) if line.strip() else line)
    return lines


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(_BLANK))]


def _shared_start(one: str, other: str) -> int:
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))


def _fitted_line(line: str, given: str, real: str, indents: list[tuple[str, str]]) -> str:
    """A new line, placed against the nearest old one: as that was `given`, and as it is in the file."""
    indent, text = _indent(line), line.lstrip(_BLANK)
    given_text, real_text = given.strip(_BLANK), real.strip(_BLANK)
    if len(given_text) == len(real_text):  # What the model did not change keeps the file's own characters.
        head = _shared_start(given_text, text)
        tail = _shared_start(given_text[head:][::-1], text[head:][::-1])
        text = real_text[:head] + text[head : len(text) - tail] + real_text[len(real_text) - tail :]
    if indent == _indent(given):
        return _indent(real) + text
    if all(a == b for a, b in indents):
        return indent + text
    known = dict(indents)
    if indent in known:
        return known[indent] + text
    unit = (max(known.values(), key=len) or indent or " ")[0]
    (low, real_low), (high, real_high) = min(known.items()), max(known.items())
    if len(high) != len(low) and len(real_high) != len(real_low):
        scale = (len(real_high) - len(real_low)) / (len(high) - len(low))
    else:
        scale = (4 if "\t" in indent + high else 1) / (4 if unit == "\t" else 1)
    change = (len(indent) - len(_indent(given))) * scale
    steps = max(1, round(abs(change))) * (1 if change > 0 else -1) if change else 0
    return unit * max(0, len(_indent(real)) + steps) + text


def nearest_lines(data: bytes, lines: list[str]) -> str:
    """The numbered lines of the file that are most like these, or nothing if none are."""
    wanted = sorted({line.strip()[:300] for line in lines} - {""}, key=lambda line: (-len(line), line))[:3]
    anchors = [(line, line) for line in wanted if line.encode() in data]
    is_small = data.count(b"\n") <= LINES_SHOWN
    if not anchors and len(data) <= MAX_BYTES_COMPARED:
        present = {line.strip()[:300] for line in data.decode(errors="ignore").split("\n")}
        anchors = [(line, near) for line in wanted for near in get_close_matches(line, present, n=1, cutoff=0.55)]
    if not anchors and not is_small:
        return ""
    start, count = 0, LINES_SHOWN
    if not is_small:
        given, real = anchors[0]
        start, count = max(0, data.find(real.encode())), min(len(lines) + 2, LINES_SHOWN)
        above = next(at for at, line in enumerate(lines) if given in line)
        start = data.rfind(b"\n", 0, start) + 1
        for _ in range(min(above + 1, LINES_SHOWN // 2)):
            start = data.rfind(b"\n", 0, max(start - 1, 0)) + 1
    shown = data[start : start + 100_000].decode(errors="replace").removesuffix("\n").split("\n")[:count]
    numbered = enumerate((excerpt(line.removesuffix("\r")) for line in shown), data.count(b"\n", 0, start) + 1)
    return "\n".join(f"{number}\t{line}{_invisible_in(line)}" for number, line in numbered)


def _invisible_in(line: str) -> str:
    found = {each for each in line.removeprefix("\ufeff") if each != "\t" and not each.isprintable()}
    return f"  [This line has the invisible {', '.join(f'U+{ord(c):04X}' for c in sorted(found))}.]" if found else ""
