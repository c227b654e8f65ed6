"""The instructions of subfolders, which the model is told when it first works there."""

import os
from dataclasses import dataclass
from pathlib import Path

from harness_core import Compacted, Entry, Run
from harness_plugin_project.files import Reader

NOT_THE_PROJECTS = {".git", ".venv", "node_modules", "site-packages"}


@dataclass
class FolderInstructions(Entry):
    """A subfolder's instructions, as the model was told them."""

    kind = "project.instructions"
    folder: str
    text: str

    def summary(self) -> str:
        return f"Read the instructions for {self.folder}/."


class Subfolders:
    """One run's. Each folder is read once a run, so that a later run notices an edit."""

    def __init__(self, run: Run, reader: Reader, in_system_text: set[Path]) -> None:
        self.notices: dict[str, str] = {}
        self._run, self._reader, self._in_system_text = run, reader, in_system_text
        self._texts: dict[str, str] = {}
        self._told: set[tuple[str, int]] = set()
        """Folders, each with the number of compactions before it was told. Until the next, it is still in view."""

    async def _space(self) -> int:
        """In characters: at one for each token of the room, about a quarter of it."""
        return min(self._reader.max_chars, await self._run.context_room() or self._reader.max_chars)

    async def choose(self) -> None:
        """Keep in force those that were entered last, as far as there is space."""
        entries = self._run.entries(FolderInstructions)
        left, chosen = await self._space() if entries else 0, {}
        for entry in reversed(entries):
            if entry.folder not in chosen and left > 0:
                chosen[entry.folder] = entry.text
                left -= len(entry.text)
        self.notices = dict(reversed(chosen.items()))

    async def enter(self, path: str) -> None:
        inside = path.removeprefix(os.path.join(self._run.workspace, ""))
        if inside == path:
            return
        folder = ""
        for name in inside.split(os.sep):  # The last may be a file, in which nothing is found.
            if name in NOT_THE_PROJECTS:
                break
            folder = os.path.join(folder, name)
            if folder not in self._texts:
                self._texts[folder] = await self._text(folder)
            text, telling = self._texts[folder], (folder, len(self._run.entries(Compacted)))
            if text != self.notices.get(folder, "") and telling not in self._told:
                self._told.add(telling)
                self._run.append(FolderInstructions(folder, text))
                await self.choose()

    async def _text(self, folder: str) -> str:
        found = self._reader.read(self._run.workspace / folder)
        if not found or found[0] in self._in_system_text:
            return f"The instructions for {folder}/ no longer apply." if folder in self.notices else ""
        section = self._reader.section(*found, await self._space())
        # Masked as the log will mask it, or it would look changed at every call.
        return self._run.mask(f"For work in {folder}/, the project has instructions. {section}")
