"""Finds and reads instruction files. They may come with a cloned repository, so they cannot read outside it."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from harness_core import Alert, Run, ToolError
from harness_plugin_files.globs import Globs
from harness_plugin_project.imports import imports_in, why_not_read
from harness_plugin_project.settings import Settings
from harness_plugin_skills.front_matter import optional_front_matter

SAFE_SUFFIXES = (".md", ".markdown", ".mdc", ".txt")
CLAUDE_FILE = "CLAUDE.md"
CLAUDE_EXTRAS = (".claude/CLAUDE.md", "CLAUDE.local.md")
MAX_HOPS, MAX_IMPORTS, MAX_RULES = 4, 50, 200
PATH_PATTERN = re.compile(r"""(?:[^\s,"'{}]|\{[^{}\n]*\})+""")


@dataclass
class Document:
    """An instruction file."""

    path: Path
    """With links resolved."""
    text: str
    """Only a little more than `max_chars` is read. `Reader.sections` cuts it and says so."""
    personal: bool = False
    """Whether it is the user's own, and so may link to and import files anywhere."""
    only_for: list[Globs] = field(default_factory=list)
    """If it is a rule for some files: their patterns, from `base`."""
    base: Path = Path()


@dataclass
class Reading:
    """What is read at the start of a run."""

    sections: list[str] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)
    """The files that are in `sections`."""
    scoped_rules: list[Document] = field(default_factory=list)


class Reader:
    """Reads instruction files for one run. Runs share `warned`, so that a harness gives each warning once."""

    def __init__(self, run: Run, settings: Settings, warned: set[str]) -> None:
        self._run, self._settings, self._warned = run, settings, warned
        self.max_chars = settings.max_chars

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._run.emit(Alert(text))

    def _document(self, path: Path, folder: Path | None, *, personal: bool = False) -> Document | None:
        """Read a file; None if it is absent or blank. With a `folder`, a link must stay in it, or in the workspace."""
        if not os.path.isfile(path):
            return None
        try:
            real = self._checked(path, folder) if folder else path.resolve()
            with real.open(encoding="utf-8-sig") as file:
                text = file.read(self.max_chars + 1000).strip()
            return Document(real, text, personal) if text else None
        except UnicodeDecodeError:
            self._warn(f"{path} is ignored: it is not UTF-8. Save it as UTF-8.")
        except OSError as error:
            self._warn(f"{path} is ignored: {error.strerror or error}.")
        return None

    def _checked(self, path: Path, folder: Path) -> Path:
        real = path.resolve()
        if real != path:
            boundary = self._run.workspace if path.is_relative_to(self._run.workspace) else folder
            if not real.is_relative_to(boundary):
                raise OSError(f"it is a link that leads out of {boundary}")
            if real.suffix.lower() not in SAFE_SUFFIXES:  # Such as .env, or .git/config.
                raise OSError(f"it is a link to {real.name}, which is not a document")
        return real

    def in_folder(self, folder: Path) -> list[Document]:
        """The first of `files` that has any text, and what Claude Code reads beside its own file."""
        names = self._settings.files
        present = list(filter(None, (self._document(folder / name, folder) for name in names)))
        found = present[:1]
        for other in present[1:]:
            if found[0].path in [path for _, path in imports_in(other.text, other.path.parent)]:
                found.append(other)  # It is written as an addition to the first.
            elif other.text != found[0].text and other.path.name == CLAUDE_FILE:
                first = found[0].path.name
                note = f"{other.path} is not read, because {first} is. To have both read, write @{first} in it."
                if self._run.held or self._run.harness.config.is_news(note):
                    self._warn(note)
        extras = CLAUDE_EXTRAS if CLAUDE_FILE in names else ()
        return found + list(filter(None, (self._document(folder / name, folder) for name in extras)))

    def _rules(self, folder: Path, *, personal: bool = False) -> Iterator[Document]:
        """The rule files in the folder's `.claude/rules`."""
        top = folder / ".claude/rules"
        walk = os.walk(top, followlinks=personal) if CLAUDE_FILE in self._settings.files else ()
        files = [Path(parent, name) for parent, _, names in islice(walk, MAX_RULES) for name in names]
        files = sorted(file for file in files if file.suffix == ".md")
        if len(files) > MAX_RULES:
            self._warn(f"Only the first {MAX_RULES} files of {top} are read.")
        for file in files[:MAX_RULES]:
            if rule := self._document(file, None if personal else folder, personal=personal):
                fields, rule.text = optional_front_matter(rule.text)
                rule.base = self._run.workspace if personal else folder
                try:
                    rule.only_for = [Globs.typed(pattern) for pattern in _patterns(fields.get("paths", ""))]
                except ToolError as error:
                    self._warn(f"{file} is read for all files. {error}")
                yield rule

    def _personal(self) -> list[Document]:
        if not (self._settings.personal and self._settings.files):
            return []
        own = self._run.harness.config.user_file.with_name("AGENTS.md")
        choices = own, Path.home() / CLAUDE_EXTRAS[0], Path.home() / ".codex/AGENTS.md"
        first = next(filter(None, (self._document(path, None, personal=True) for path in choices)), None)
        return [*([first] if first else []), *self._rules(Path.home(), personal=True)]

    async def with_imports(self, documents: list[Document], seen: set[Path]) -> list[Document]:
        """Each document not yet `seen`, followed by the files that it imports with `@`. All are added to `seen`."""
        found: list[Document] = []
        imports = 0

        async def add(document: Document, hops: int) -> None:
            nonlocal imports
            seen.add(document.path)
            found.append(document)
            for written, path in imports_in(document.text, document.path.parent):
                if path in seen or imports > MAX_IMPORTS:
                    continue
                if (imports := imports + 1) > MAX_IMPORTS:
                    self._warn(f"Only the first {MAX_IMPORTS} imports are read, so not @{written} in {document.path}.")
                elif hops == MAX_HOPS:
                    self._warn(f"@{written} in {document.path} is not read: imports go {MAX_HOPS} files deep.")
                elif reason := await why_not_read(self._run, path, anywhere=document.personal):
                    self._warn(f"@{written} in {document.path} is not read: {reason}")
                elif imported := self._document(path, None, personal=document.personal):
                    await add(imported, hops + 1)

        for document in documents:
            if document.path not in seen:
                await add(document, 0)
        return found

    def sections(self, documents: list[Document], chars: int) -> list[str]:
        """The documents as text for the model, within `chars` in all. Later documents are cut first."""
        sections = []
        for document in documents:
            path, text = document.path, document.text
            shown = f"the user's own {path.name}" if document.personal else os.path.relpath(path, self._run.workspace)
            if len(text) > chars:
                self._warn(f"{path} is too long, so the model is given only its first {chars:,} characters.")
                text = f"{text[:chars]}\n[The rest of {shown} is left out.]"
            sections.append(f"From {shown}:\n{text}")
            chars = max(chars - len(document.text), 0)
        return sections

    async def from_the_root_down(self) -> Reading:
        """The user's files, then those from the repository's root to the workspace.

        The user's files get `max_chars`, and the others share as much again. The farthest folder's are cut first.
        """
        chain = [self._run.workspace, *self._run.workspace.parents]
        top = next((place for place, folder in enumerate(chain) if os.path.exists(os.path.join(folder, ".git"))), 0)
        reading, seen = Reading(), set[Path]()

        async def read(documents: list[Document], chars: int) -> list[str]:
            reading.scoped_rules += [each for each in documents if each.only_for and each.path not in seen]
            always = await self.with_imports([each for each in documents if not each.only_for], seen)
            reading.paths += [each.path for each in always]
            return self.sections(always, max(chars, 0))

        personal = await read(self._personal(), self.max_chars)
        for folder in chain[: top + 1]:
            left = self.max_chars - sum(map(len, reading.sections))
            reading.sections[:0] = await read([*self.in_folder(folder), *self._rules(folder)], left)
        reading.sections[:0] = personal
        return reading


def _patterns(raw: str) -> list[str]:
    """The globs in a rule's `paths` field, which is a YAML list in either style, or text with commas."""
    raw = re.sub(r"(?m)(^|\s)#.*$", "", raw).strip()
    return [word for word in PATH_PATTERN.findall(raw[1:-1] if raw.startswith("[") else raw) if word != "-"][:100]
