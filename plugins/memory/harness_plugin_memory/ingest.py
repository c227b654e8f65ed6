"""Brings the memory's copy of some files and folders up to date."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from harness_core import Run, UsageError, in_thread
from harness_plugin_files.paths import inside
from harness_plugin_files.rules import Rules
from harness_plugin_files.walk import walk
from harness_plugin_memory import changes
from harness_plugin_memory.access import is_restricted
from harness_plugin_memory.documents import Unfit, text_of
from harness_plugin_memory.splitting import split
from harness_plugin_memory.storage import Database


@dataclass
class Report:
    """What an `add` has done."""

    indexed: int = 0
    passages: int = 0
    unchanged: int = 0
    removed: int = 0
    skipped: dict[str, str] = field(default_factory=dict)
    """Paths, with the reason."""


class Ingestion:
    """Indexes files that the run may read."""

    def __init__(self, run: Run, database: Database, max_bytes: int) -> None:
        self._run, self._rules, self._redactor = run, Rules.of(run), run.harness.redactor
        self._database, self._max_bytes = database, max_bytes

    async def add(self, given: Sequence[str], track: Callable[[list[str]], Iterable[str]] = iter) -> Report:
        """Index the given paths, or with none, all that were ever added. `track` can show progress over the files."""
        exists = await self._database.exists()
        added = await self._database.read(lambda records: records.sources()) if exists else []
        tops = [os.path.realpath(os.path.expanduser(path)) for path in given] or added
        if not tops:
            raise UsageError("Name a file or a folder to add.")
        for top in tops:
            if not os.path.exists(top) and top not in added:
                raise UsageError(f"{top} does not exist.")
            if not _is_text(top):
                raise UsageError(f"The name of {top} is not UTF-8.")
        # One that was added by name stays in, even if a folder around it ignores it.
        tops = list(dict.fromkeys([*tops, *(path for path in added if any(inside(path, top) for top in tops))]))
        await self._database.write(lambda records: records.add_sources(tops))
        known, report = await self._database.read(lambda records: records.digests()), Report()
        paths = await in_thread(lambda: list(dict.fromkeys(path for top in tops for path in self._files(top))))
        for path in track(paths):
            try:
                await self._index(path, known.get(path), report)
            except (Unfit, OSError) as error:
                report.skipped[path] = getattr(error, "strerror", None) or str(error)
        kept = set(paths) - report.skipped.keys()
        stale = [path for path in known if path not in kept and any(inside(path, top) for top in tops)]
        await self._database.write(lambda records: records.drop_files(stale))
        report.removed = len(stale)
        return report

    def _files(self, top: str) -> Iterator[str]:
        if os.path.isdir(top):
            found = walk(top, root=self._rules.workspace)
            yield from (each.entry.path for each in found if not each.is_folder and not each.ignored)
        elif os.path.lexists(top):
            yield top

    async def _index(self, path: str, known_digest: str | None, report: Report) -> None:
        if await is_restricted(self._run, path):
            raise Unfit("a rule restricts reading it")
        text = await in_thread(lambda: self._read(path))
        digest = hashlib.sha256(text.encode()).hexdigest()
        if digest == known_digest:
            report.unchanged += 1
            return
        passages = await in_thread(lambda: split(path, text))
        await self._database.write(lambda records: changes.put_file(records, path, digest, passages))
        report.indexed += 1
        report.passages += len(passages)

    def _read(self, path: str) -> str:
        if os.path.islink(path) or not os.path.isfile(path):
            raise Unfit("a link, or not a regular file")
        if not _is_text(path):
            raise Unfit("its name is not UTF-8")
        if self._rules.is_hidden(path):
            raise Unfit("usually holds secrets")
        if os.path.getsize(path) > self._max_bytes:
            raise Unfit(f"larger than memory.max_file_bytes ({self._max_bytes:,})")
        return self._redactor.text(text_of(path))


def _is_text(path: str) -> bool:
    return path.encode(errors="replace").decode() == path
