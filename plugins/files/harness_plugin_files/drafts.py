"""Works out a file's new content, in the file's own encoding and format, and the words that report it."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness_core import ToolError, is_pdf
from harness_plugin_files import charsets
from harness_plugin_files.diffs import in_brief, unified_diff
from harness_plugin_files.editing import NotFound, replace_near_match, replace_text, rewrite_text
from harness_plugin_files.notebooks import Notebook, is_cells
from harness_plugin_files.patches import Hunk, apply_hunks
from harness_plugin_files.syntax import newly_broken

NEARLY = "The text matched but for spacing or look-alike characters, and the change was fitted to the file."


@dataclass
class Draft:
    """A change to one file, not yet made. `before` or `after` is None where there is no file."""

    path: str
    before: bytes | None
    after: bytes | None
    diff: str
    report: str
    notes: list[str] = field(default_factory=list)
    changed_lines: str = ""
    """The changed lines in brief. They are shown only if the session may read the file."""
    mode: int | None = None
    known: bool = False
    """Whether the session will have seen the result: it had seen the file, or wrote all of it."""


class Editor:
    """One file's text, as `read_file` shows it, and the changes to that."""

    def __init__(self, path: str, name: str, data: bytes) -> None:
        if is_pdf(data):
            raise ToolError(f"{name} is a PDF, which can be read but not edited.")
        self._path, self._name, self._data = path, name, data
        self._notebook = Notebook.parse(path, data)
        self._encoding = charsets.encoding_of(data)
        self._original = self._notebook.text if self._notebook else charsets.to_utf8(data, self._encoding)
        self._text = self._original
        self._notes: list[str] = []

    def edit(self, edits: Sequence[dict[str, Any]]) -> Draft:
        """Make the edits in order, each in the result of those before it."""
        count = 0
        for number, edit in enumerate(edits, 1):
            try:
                count += self._replace(edit["old"], edit["new"], everywhere=bool(edit.get("replace_all")))
            except ToolError as error:
                if len(edits) > 1:
                    error.args = (f"Edit {number} of {len(edits)} failed, so none was made. {error}",)
                raise
        return self._draft(f"Edited {self._name}" + (f" in {count} places." if count > 1 else "."), in_brief)

    def _replace(self, old: str, new: str, *, everywhere: bool) -> int:
        if charsets.may_split_a_character(self._data, self._encoding, old):
            raise ToolError("The file is not UTF-8, and `old` may match half of a character. Start `old` earlier.")
        try:
            self._text, count = replace_text(self._text, old, new, replace_all=everywhere)
        except NotFound:
            if (near := replace_near_match(self._text, old, new)) is not None:
                self._text, self._notes = near, [NEARLY]
                return 1
            if old == new or not self._notebook or self._text is not self._original or old.encode() not in self._data:
                raise
            self._as_plain_text()  # It is in the notebook's JSON, where a search finds it.
            return self._replace(old, new, everywhere=everywhere)
        return count

    def _as_plain_text(self) -> None:
        self._notebook, self._original, self._text = None, self._data, self._data

    def patch(self, hunks: list[Hunk]) -> Draft:
        """Apply the hunks of a patch."""
        try:
            self._text, nearly = apply_hunks(self._text, hunks)
        except ToolError as error:
            error.args = (f"No file was changed, because of {self._name}: {error}",)
            raise
        self._notes = [NEARLY] * nearly
        return self._draft(f"Edited {self._name}.", in_brief if nearly else None)

    def rewrite(self, content: str) -> Draft:
        """Replace all of the text."""
        if self._notebook and not is_cells(content):
            self._as_plain_text()
        self._text = rewrite_text(self._original, content)
        return self._draft(f"Wrote {self._name}.")

    def _draft(self, report: str, show: Callable[[str], str] | None = None) -> Draft:
        if self._notebook:
            after = self._notebook.with_text(self._text)
        else:
            after = charsets.from_utf8(self._text, self._data, self._encoding)
        notes = [*self._notes, newly_broken(self._path, self._data, after)]
        if os.stat(self._path).st_nlink > 1:
            # Writing in place could change a file outside the workspace, as package managers link from their caches.
            notes.append("It had other hard links. They keep the old content, and are no longer the same file.")
        diff = unified_diff(self._name, self._original, self._text)
        return Draft(self._path, self._data, after, diff, report, [*filter(None, notes)], show(diff) if show else "")
