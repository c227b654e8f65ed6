"""Finds and reads instruction files. They come with a cloned repository, so they get no more reach than it has."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

SAFE_SUFFIXES = (".md", ".markdown", ".mdc", ".txt")


@dataclass
class Reader:
    """Reads the instruction files with these `names`, and warns of those that it must ignore."""

    workspace: Path
    names: Sequence[str]
    max_chars: int
    warn: Callable[[str], None]

    def read(self, folder: Path) -> tuple[Path, str] | None:
        """The folder's first file that has any text, at its real path. Past `max_chars` it is cut unmarked."""
        for name in self.names:
            if not os.path.isfile(path := os.path.join(folder, name)):
                continue
            try:
                real = self._checked(Path(path))
                with real.open(encoding="utf-8-sig") as file:
                    if text := file.read(self.max_chars + 1000).strip():
                        return real, text
            except UnicodeDecodeError:
                self.warn(f"{path} is ignored: it is not UTF-8. Save it as UTF-8.")
            except OSError as error:
                self.warn(f"{path} is ignored: {error.strerror or error}.")
        return None

    def _checked(self, path: Path) -> Path:
        real = path.resolve()
        if real != path:
            boundary = self.workspace if path.is_relative_to(self.workspace) else path.parent
            if not real.is_relative_to(boundary):
                raise OSError(f"it is a link that leads out of {boundary}")
            if real.suffix.lower() not in SAFE_SUFFIXES:  # Such as .env, or .git/config.
                raise OSError(f"it is a link to {real.name}, which is not a document")
        return real

    def section(self, path: Path, text: str, chars: int) -> str:
        shown = os.path.relpath(path, self.workspace)
        if len(text) > chars:
            self.warn(f"{path} is too long, so the model is given only its first {chars:,} characters.")
            text = f"{text[:chars]}\n[The rest of {shown} is left out.]"
        return f"From {shown}:\n{text}"

    def from_the_root_down(self) -> tuple[set[Path], list[str]]:
        """The files from the repository's root to the workspace. The nearest have the first claim on the space."""
        chain = [self.workspace, *self.workspace.parents]
        top = next((place for place, folder in enumerate(chain) if os.path.exists(os.path.join(folder, ".git"))), 0)
        found = dict(filter(None, (self.read(folder) for folder in chain[: top + 1])))
        sections, left = [], self.max_chars
        for path, text in found.items():
            sections.append(self.section(path, text, left))
            left = max(left - len(text), 0)
        return set(found), sections[::-1]
