"""A session's notes: their names are in the log, and their texts in its blobs."""

from dataclasses import dataclass

from harness_core import Blobs, Entry, Log, Run, ToolError, suggest

MAX_NOTES, MAX_NAME, MAX_CHARS = 1000, 100, 200_000
MAX_MATCHES = 50


@dataclass
class NoteChanged(Entry):
    """A note was written or deleted."""

    kind = "notes.changed"
    name: str
    blob: str
    """Empty if the note was deleted."""
    chars: int = 0
    title: str = ""
    """The start of its first line."""
    call: str = ""

    def summary(self) -> str:
        return f"Note {self.name} {'saved' if self.blob else 'deleted'}."


class Notebook:
    """A session's notes, as its log has them."""

    def __init__(self, log: Log, blobs: Blobs) -> None:
        self._log, self._blobs = log, blobs
        self._notes: dict[str, NoteChanged] = {}
        self._changes_read = 0

    @classmethod
    def of(cls, run: Run) -> "Notebook":
        """The run's notebook, which reads each change in the log once."""
        notebook: Notebook = run.state.setdefault(cls, cls(run.log, run.blobs))
        return notebook

    @property
    def notes(self) -> dict[str, NoteChanged]:
        """By name, the oldest first."""
        changes = self._log.entries(NoteChanged)
        for change in changes[self._changes_read :]:
            if change.blob:
                self._notes[change.name] = change
            else:
                self._notes.pop(change.name, None)
        self._changes_read = len(changes)
        return self._notes

    async def read(self, name: str) -> str:
        """A note's text."""
        if name not in self.notes:
            raise ToolError(f"There is no note {name[:MAX_NAME]!r}.{suggest(name[:MAX_NAME], self.notes)}")
        return (await self._blobs.get(self.notes[name].blob)).decode()

    async def change(self, name: str, text: str | None, call: str) -> NoteChanged:
        """The entry that gives a note this text, or with None, deletes it."""
        if text is None:
            return NoteChanged(name, "", call=call)
        if len(name) > MAX_NAME or not name.isprintable():
            raise ToolError(f"A note's name is one line of at most {MAX_NAME} characters.")
        if len(text) > MAX_CHARS:
            raise ToolError(f"A note holds at most {MAX_CHARS:,} characters. Nothing was changed.")
        if name not in self.notes and len(self.notes) >= MAX_NOTES:
            raise ToolError(f"A session holds at most {MAX_NOTES:,} notes. Delete or merge some.")
        title = text.strip().partition("\n")[0][:80].strip()
        return NoteChanged(name, await self._blobs.put(text.encode()), len(text), title, call)

    def listing(self) -> str:
        """A line for each note."""
        lines = [f"{name} ({note.chars:,} characters): {note.title}" for name, note in self.notes.items()]
        return "\n".join(lines) or "There are no notes."

    async def search(self, query: str) -> str:
        """The lines that have all the words, in any case."""
        if not (words := query.lower().split()):
            raise ToolError("search needs `text`.")
        matches = []
        for name in list(self.notes):
            for number, line in enumerate((await self.read(name)).splitlines(), 1):
                if all(word in line.lower() for word in words):
                    start = max(line.lower().find(words[0]) - 100, 0)
                    matches.append(f"{name}:{number}: {line[start : start + 300]}")
        if len(matches) > MAX_MATCHES:
            matches[MAX_MATCHES:] = [f"[{len(matches) - MAX_MATCHES} more. Search with more words.]"]
        return "\n".join(matches) or "No note has that."
