"""Finds, in Linux's /proc, the files that this user's processes could be writing through a memory map."""

import os
import re
from contextlib import suppress

_SHARED_MAP = re.compile(rb"s \w+ \w+:\w+ (\d+) +(/.*)")
_FLAGS, _INODE = re.compile(rb"^flags:\s+(\d+)", re.MULTILINE), re.compile(rb"^ino:\s+(\d+)", re.MULTILINE)

Names = set[str | int]
"""Files by path and by inode number. The number finds a hard link, and the path a file of an overlay."""


class OpenFiles:
    """Remembers what each process had open, because most have done nothing since the last look."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[list[bytes], Names]] = {}

    def mappable(self) -> Names:
        """The files that are in a shared map, or open in the way that a writable one needs."""
        known, user = {}, os.geteuid()
        for process in (f"/proc/{name}" for name in os.listdir("/proc") if name.isdigit()):
            with suppress(OSError):  # It has ended, or may not be inspected.
                if os.stat(process).st_uid == user:
                    # A write through a map sets a file's times only by way of a page fault.
                    faults, before = _page_faults(process), self._known.get(process)
                    known[process] = before if before and before[0] == faults else (faults, _mappable_by(process))
        self._known = known
        return {name for _, names in known.values() for name in names}


def _page_faults(process: str) -> list[bytes]:
    """The counts of minor and major faults, and the start time, since a process id can be used again."""
    fields = _read(f"{process}/stat").rpartition(b")")[2].split()
    return [fields[7], fields[9], fields[19]]


def _mappable_by(process: str) -> Names:
    names: Names = set()
    # Descriptors come first, so that a file which is mapped and then closed meanwhile is seen in one or the other.
    for descriptor in os.listdir(f"{process}/fd"):
        with suppress(OSError):
            if (path := os.readlink(f"{process}/fd/{descriptor}")).startswith("/"):
                details = _read(f"{process}/fdinfo/{descriptor}")  # `stat` would hang on a lost network drive.
                if any(int(flags, 8) & os.O_RDWR for flags in _FLAGS.findall(details)):
                    names.update([path], map(int, _INODE.findall(details)))
    for inode, mapped in _SHARED_MAP.findall(_read(f"{process}/maps")):
        names.update([os.fsdecode(mapped), int(inode)])
    return names


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()
