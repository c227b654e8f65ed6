"""The patch format that OpenAI's models are trained on: reading it, and applying its hunks."""

import re
from dataclasses import dataclass, field

from harness_core import ToolError
from harness_plugin_files.editing import NotFound, ending_at, lines_at, lines_of, spliced
from harness_plugin_files.near_matches import fitted, near_matches

BEGIN, END = "*** Begin Patch", "*** End Patch"
_HEADER = re.compile(r"\*\*\* (Add|Update|Delete) File: *(.+)")
_MOVE = "*** Move to:"


@dataclass
class Hunk:
    """Lines to replace. They are looked for after its `anchors`, which are the texts of its `@@` lines."""

    anchors: list[str] = field(default_factory=list)
    old: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    at_end: bool = False
    bare_lines: int = 0
    """Empty lines at its end that have no mark. They may only set it off from what follows."""


@dataclass
class FilePatch:
    """What a patch does to one file."""

    kind: str
    """Add, Update or Delete."""
    path: str
    move_to: str = ""
    hunks: list[Hunk] = field(default_factory=list)

    @property
    def content(self) -> str:
        """The text of a file that is added."""
        return "".join(f"{line}\n" for hunk in self.hunks for line in hunk.new)


def parse(text: str) -> list[FilePatch]:
    """The files of a patch. Raises `ToolError`, with the line, if it is malformed."""
    lines = lines_of(text)
    marks = [line.rstrip() for line in lines]
    if BEGIN not in marks or END not in marks:
        raise ToolError(f"A patch starts with the line '{BEGIN}' and ends with the line '{END}'.")
    first, last = marks.index(BEGIN) + 1, len(marks) - 1 - marks[::-1].index(END)
    files: list[FilePatch] = []
    for number, line in enumerate(lines[first:last], first + 1):
        if header := _HEADER.fullmatch(line.rstrip()):
            files.append(FilePatch(header[1], header[2]))
        elif line.rstrip() not in (BEGIN, END) and not (_take(files[-1], line) if files else not line.strip()):
            raise ToolError(
                f"Line {number} of the patch is not valid. A file starts with '*** Add File: PATH', '*** Update File: "
                "PATH' or '*** Delete File: PATH'. Its lines start with +, or in an update, also -, a space or @@."
            )
    for file in files:
        for hunk in (hunk for hunk in file.hunks if hunk.bare_lines):
            del hunk.old[-hunk.bare_lines :], hunk.new[-hunk.bare_lines :]
        if file.kind == "Update" and not file.move_to and all(hunk.old == hunk.new for hunk in file.hunks):
            raise ToolError(f"The patch changes nothing in {file.path}. Mark lines with - and +.")
    if not files:
        raise ToolError("The patch names no file.")
    return files


def _take(file: FilePatch, line: str) -> bool:
    """Add a line to a file's part of the patch. False if it cannot stand there."""
    if file.kind == "Delete" or (file.kind == "Add" and line[:1] not in ("+", "")):
        return not line.strip()
    if line.startswith(_MOVE):
        file.move_to = line.removeprefix(_MOVE).strip()
        return bool(file.move_to)
    if not file.hunks or (line.startswith("@@") and (file.hunks[-1].old or file.hunks[-1].new)):
        file.hunks.append(Hunk())
    hunk = file.hunks[-1]
    if line.startswith("@@"):
        anchor = re.sub(r"^@@( -[\d,]+ \+[\d,]+ @@)?", "", line).strip()  # A unified diff's numbers are passed over.
        hunk.anchors += [anchor] if anchor else []
    elif line.rstrip() == "*** End of File":
        hunk.at_end = True
    elif line[:1] in ("", " ", "-", "+"):
        hunk.old += [] if line.startswith("+") else [line[1:]]
        hunk.new += [] if line.startswith("-") else [line[1:]]
        hunk.bare_lines = 0 if line else hunk.bare_lines + 1
    else:
        return line.startswith("\\ No newline")
    return True


def apply_hunks(data: bytes, hunks: list[Hunk]) -> tuple[bytes, bool]:
    """The patched data, and whether a hunk matched only nearly. Each takes the first match after the one before."""
    ending = ending_at(data, len(data)).encode()
    lacks_ending = bool(data) and not data.endswith(b"\n")
    data += ending * lacks_ending
    replacements: list[tuple[range, list[str]]] = []
    position, nearly = 0, False
    for number, hunk in enumerate(hunks, 1):
        anchor_start = position
        for anchor in hunk.anchors:
            line = _find(data, [anchor], position) or next(near_matches(data, [anchor], position), None)
            if line:
                anchor_start, position = max(position, data.rfind(b"\n", 0, line.start) + 1), _after(data, line.stop)
            elif not next(near_matches(data, [anchor]), None):  # An earlier hunk may have passed it.
                raise NotFound(f"The @@ line of hunk {number} is not in the file.", data, [anchor])
        if not hunk.old:
            position = position if hunk.anchors and not hunk.at_end else len(data)
            replacements.append((range(position, position), [*hunk.new, ""]))
            continue
        # Models often repeat the @@ line as the first line of the hunk.
        repeats = hunk.anchors and hunk.anchors[-1] in hunk.old[0]
        place = _find(data, hunk.old, anchor_start if repeats else position, at_end=hunk.at_end)
        if place is None:
            where = " after the hunk before it" if _find(data, hunk.old, 0, at_end=hunk.at_end) else ""
            raise NotFound(f"The lines of hunk {number} are not in the file{where}.", data, hunk.old)
        found, position = lines_at(data, place), _after(data, place.stop)
        nearly = nearly or found != hunk.old
        new = hunk.new if found == hunk.old or not hunk.new else fitted(found, hunk.old, hunk.new)
        replacements.append((range(place.start, position), [*new, ""]))
    patched = spliced(data, replacements)[0]
    return patched.removesuffix(ending) if lacks_ending else patched, nearly


def _after(data: bytes, offset: int) -> int:
    """Where the line after an offset starts."""
    return data.find(b"\n", offset) + 1 or len(data)


def _find(data: bytes, lines: list[str], start: int, *, at_end: bool = False) -> range | None:
    """The first place of these whole lines, without the last one's ending. An exact match goes before a near one."""
    exact = re.compile(rb"(?m)^%b(?=\r?\n)" % rb"\r?\n".join(re.escape(line.encode()) for line in lines))
    if at_end:  # Then they can only be the last lines, but for blank ones.
        last = len(data.rstrip())
        for _ in lines:
            last = max(0, data.rfind(b"\n", 0, last))
        start = max(start, last + (last > 0))
    if found := exact.search(data, start):
        return range(*found.span())
    return next((place for place in near_matches(data, lines, start, whole_lines=True) if place.start >= start), None)
