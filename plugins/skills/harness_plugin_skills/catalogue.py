"""Finds the skills in a list of folders, and words the index of them."""

import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from harness_plugin_skills.front_matter import MAX_BYTES, BadFile, read_text
from harness_plugin_skills.skill_file import MAX_DESCRIPTION, Skill, parse

MAX_DEPTH, MAX_FOLDERS = 4, 2000
MAX_WORKSPACE_BYTES = 20_000_000
"""In one of a repository's folders of skills. Links make many large files cheap to ship."""
HEADING = "Skills: when one fits the task, call load_skill before you begin."
FIND_MORE = "To find a skill, call load_skill with a few words about it."


class Source(NamedTuple):
    """A folder of skills or of commands."""

    folder: Path
    boundary: Path | None
    """For a repository's files, what their links may not lead out of."""
    prefix: str = ""
    """Goes before each name."""
    variables: Mapping[str, str] = MappingProxyType({})

    def check(self, file: str | Path) -> None:
        """Raise `BadFile` unless the file is fit to be opened."""
        if not os.path.isfile(file):
            raise BadFile("it is not a file, or is a broken link")
        if self.boundary and os.path.islink(file):
            real = Path(file).resolve()
            if not real.is_relative_to(self.boundary) or real.suffix.lower() != ".md":
                raise BadFile("it is a link to something other than a Markdown file in the workspace")


@dataclass
class Catalogue:
    """The skills by name, and the files that are none."""

    skills: dict[str, Skill] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)
    index: str = ""
    """Empty if the model may load none."""
    parsed: dict[str, tuple[object, Skill]] = field(default_factory=dict)
    """By file, with its state on disk, so that the next scan reads only what has changed."""


def scan(sources: Sequence[Source], index_chars: int, earlier: Catalogue) -> Catalogue:
    """Look through the sources. This blocks."""
    catalogue = Catalogue()
    for source in sources:
        size = 0
        for file in _skill_files(source, catalogue.faults):
            if source.boundary and size > MAX_WORKSPACE_BYTES:
                limit = f"{MAX_WORKSPACE_BYTES // 10**6} MB"
                catalogue.faults.append(f"{source.folder} holds more than {limit} in all, so the rest are skipped.")
                break
            with suppress(OSError):
                size += min(os.path.getsize(file), MAX_BYTES)
            try:
                skill = _read(file, source, earlier, catalogue)
            except (BadFile, OSError) as error:
                catalogue.faults.append(f"The skill {file} is skipped: {error}.")
                continue
            rival = catalogue.skills.setdefault(skill.name, skill)
            if (rival.description, rival.body) != (skill.description, skill.body):
                catalogue.faults.append(f"The skill {file} is skipped: the one in {rival.folder} has the same name.")
    catalogue.skills = dict(sorted(catalogue.skills.items()))
    catalogue.index = _index([skill for skill in catalogue.skills.values() if skill.for_model], index_chars)
    return catalogue


def _skill_files(source: Source, faults: list[str]) -> Iterator[str]:
    waiting, seen = deque([(str(source.folder), 0, True)]), set[str]()
    while waiting:
        folder, depth, may_be_a_link = waiting.popleft()
        real = os.path.realpath(folder) if may_be_a_link else folder
        if real in seen or not os.path.isdir(real):
            continue
        if may_be_a_link and source.boundary and not Path(real).is_relative_to(source.boundary):
            faults.append(f"{folder} is skipped: it is a link that leads out of the workspace.")
            continue
        seen.add(real)
        if len(seen) > MAX_FOLDERS:
            faults.append(f"Only the first {MAX_FOLDERS:,} folders of {source.folder} were searched for skills.")
            return
        try:
            entries = sorted(os.scandir(real), key=lambda entry: entry.name)
        except OSError as error:
            faults.append(f"{folder} is skipped: {error.strerror}.")
            continue
        if file := next((entry for entry in entries if entry.name.lower() == "skill.md"), None):
            yield file.path
        elif depth < MAX_DEPTH:
            inner = (entry for entry in entries if entry.name[0] != "." and entry.name != "node_modules")
            waiting += [(entry.path, depth + 1, entry.is_symlink()) for entry in inner]


def _read(file: str, source: Source, earlier: Catalogue, catalogue: Catalogue) -> Skill:
    source.check(file)
    stat = os.stat(file)
    state = stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    known = earlier.parsed.get(file)
    if not known or known[0] != state:
        known = state, parse(read_text(Path(file)), Path(file).parent)
    catalogue.parsed[file] = known
    skill = known[1]
    return (
        skill._replace(name=source.prefix + skill.name, variables=source.variables)
        if source.prefix or source.variables
        else skill
    )


def _index(skills: list[Skill], chars: int) -> str:
    """Whole descriptions if they fit, else shorter ones, else as many names as fit."""
    if not skills:
        return ""
    for length in (MAX_DESCRIPTION, 250, 100):
        lines = [f"- {s.name}: {s.description[:length]}{'...' * (len(s.description) > length)}" for s in skills]
        if len(text := "\n".join(lines)) <= chars:
            return f"{HEADING}\n{text}"
    names = ", ".join(skill.name for skill in skills)
    if len(names) > chars:
        names = names[:chars].rpartition(", ")[0] + ", ..."
    return f"{HEADING} There are {len(skills)}. {FIND_MORE}\n{names}"
