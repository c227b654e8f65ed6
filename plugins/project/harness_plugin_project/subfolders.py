"""The instructions of subfolders and the rules for some files, which the model is told when it first works there."""

import os
from dataclasses import dataclass
from pathlib import Path

from harness_core import Compacted, Entry, Run
from harness_plugin_project.files import Document, Reader, Reading

NOT_THE_PROJECTS = {".git", ".venv", "node_modules", "site-packages"}


@dataclass
class FolderInstructions(Entry):
    """What the model is told of a folder, or of a rule for some files."""

    kind = "project.instructions"
    folder: str
    """For a rule, its file."""
    text: str

    def summary(self) -> str:
        is_rule = self.folder.endswith(".md")
        return f"Read the rule {self.folder}." if is_rule else f"Read the instructions for {self.folder}/."


class Subfolders:
    """The subfolder instructions of one run. Each folder is read once a run, so that a later run notices an edit."""

    def __init__(self, run: Run, reader: Reader, reading: Reading) -> None:
        self.notices: dict[str, str] = {}
        self._run, self._reader, self._reading = run, reader, reading
        self._texts: dict[str, str] = {}
        self._told: set[tuple[str, int]] = set()
        """Folders, each with the number of compactions before it was told. Until the next, it is still in view."""

    async def _space(self) -> int:
        """The characters that these instructions may take. One for each token of the room is about a quarter of it."""
        return min(self._reader.max_chars, await self._run.context_room() or self._reader.max_chars)

    async def choose(self) -> None:
        """Set `notices` to the instructions of the folders that were entered last, as many as fit."""
        entries = self._run.entries(FolderInstructions)
        left, chosen = await self._space() if entries else 0, {}
        for entry in reversed(entries):
            if entry.folder not in chosen and left > 0:
                chosen[entry.folder] = entry.text
                left -= len(entry.text)
        self.notices = dict(reversed(chosen.items()))

    async def enter(self, path: str) -> None:
        """Tell the model what applies to a path that a call names."""
        inside = path.removeprefix(os.path.join(self._run.workspace, ""))
        if inside == path:
            return
        folder = ""
        for name in inside.split(os.sep):  # The last may be a file, in which nothing is found.
            if name in NOT_THE_PROJECTS:
                break
            folder = os.path.join(folder, name)
            if folder not in self._texts:
                documents = self._reader.in_folder(self._run.workspace / folder)
                self._texts[folder] = await self._text(folder, f"work in {folder}/", documents)
            await self._tell(folder)
        for rule in self._reading.scoped_rules:
            if any(globs.covers(Path(path).relative_to(rule.base).as_posix()) for globs in rule.only_for):
                if (key := os.path.relpath(rule.path, self._run.workspace)) not in self._texts:
                    patterns = ", ".join(line for globs in rule.only_for for line in globs.lines)
                    self._texts[key] = await self._text(key, f"files that match {patterns}", [rule])
                await self._tell(key)

    async def _tell(self, key: str) -> None:
        text, telling = self._texts[key], (key, len(self._run.entries(Compacted)))
        if text != self.notices.get(key, "") and telling not in self._told:
            self._told.add(telling)
            self._run.append(FolderInstructions(key, text))
            await self.choose()

    async def _text(self, key: str, scope: str, documents: list[Document]) -> str:
        if not (documents := await self._reader.with_imports(documents, set(self._reading.paths))):
            return f"The instructions for {key}/ no longer apply." if key in self.notices else ""
        sections = "\n\n".join(self._reader.sections(documents, await self._space()))
        # Masked as the log will mask it, or it would look changed at every call.
        return self._run.mask(f"For {scope}, the project has instructions. {sections}")
