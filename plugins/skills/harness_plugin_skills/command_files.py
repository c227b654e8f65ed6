"""Finds and reads the Markdown files that are slash commands."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from harness_core import shorten
from harness_plugin_skills.catalogue import MAX_DEPTH, MAX_FOLDERS, Source
from harness_plugin_skills.front_matter import BadFile, field_value, optional_front_matter

MAX_COMMANDS = 1000
HEAD_CHARS = 16_384
"""A listing reads no more of each file."""


class CommandFile(NamedTuple):
    """A command as it is listed. Its text is read when it is used."""

    name: str
    help: str
    path: Path
    source: Source


@dataclass
class Commands:
    """The commands by name, and the files that are none."""

    found: dict[str, CommandFile] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)


def find_commands(sources: Sequence[Source]) -> Commands:
    """`git/commit.md` is `/git:commit`. Of two with one name, the first wins. This blocks."""
    commands = Commands()
    for source in sources:
        for count, (path, steps) in enumerate(_files(source, commands.faults)):
            if count == MAX_COMMANDS:
                commands.faults.append(f"Only the first {MAX_COMMANDS:,} commands of {source.folder} are used.")
                break
            name = source.prefix + ":".join(re.sub(r"[^\w:-]+", "-", step) for step in steps)
            try:
                commands.found.setdefault(name, CommandFile(name, _help(path, source), path, source))
            except BadFile as error:
                commands.faults.append(f"The command {path} is skipped: {error}.")
    return commands


def _files(source: Source, faults: list[str]) -> Iterator[tuple[Path, tuple[str, ...]]]:
    if os.path.isfile(source.folder):  # A plugin may name its commands one by one.
        yield source.folder, (source.folder.stem,)
    for count, (parent, folders, names) in enumerate(os.walk(source.folder, followlinks=True)):
        if count == MAX_FOLDERS:
            faults.append(f"Only the first {MAX_FOLDERS:,} folders of {source.folder} were searched for commands.")
            return
        steps = Path(parent).relative_to(source.folder).parts
        folders[:] = sorted(name for name in folders if name[0] != "." and len(steps) < MAX_DEPTH)
        if source.boundary and not Path(os.path.realpath(parent)).is_relative_to(source.boundary):
            faults.append(f"{parent} is skipped: it is a link that leads out of the workspace.")
            folders.clear()
            continue
        for name in sorted(names):
            if name.lower().endswith(".md") and name[0] != "." and name != "README.md":
                yield Path(parent, name), (*steps, name[:-3])


def _help(path: Path, source: Source) -> str:
    source.check(path)
    try:
        with path.open(encoding="utf-8-sig") as file:
            fields, body = optional_front_matter(file.read(HEAD_CHARS))
    except UnicodeDecodeError as error:
        raise BadFile("it is not UTF-8 text") from error
    except OSError as error:
        raise BadFile(error.strerror) from error
    about = field_value(fields.get("description", "")) or body.partition("\n")[0].lstrip("# ")
    if not about and not body:
        raise BadFile("it is empty")
    return f"{shorten(about, 200)} {shorten(field_value(fields.get('argument-hint', '')))}".strip()
