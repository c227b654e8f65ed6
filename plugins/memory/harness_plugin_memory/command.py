"""`harness memory`."""

import json
import os
import sys
import textwrap
from argparse import Namespace
from collections import defaultdict
from functools import partial
from typing import TYPE_CHECKING

from harness_core import Harness, HarnessError, Run, UsageError, printable
from harness_plugin_files.paths import inside
from harness_plugin_memory import changes
from harness_plugin_memory.indexer import EmbedderFault
from harness_plugin_memory.memories import Memories
from harness_plugin_memory.storage import Hit, Records
from harness_plugin_memory.tools import NOTHING, WITHHELD

if TYPE_CHECKING:
    from rich.progress import Progress

NAMED_PER_REASON = 10


async def main(args: Namespace) -> int:
    """Returns the exit status."""
    if args.all and (args.action != "forget" or args.words):
        raise UsageError("--all goes with `forget` alone.")
    if args.words and args.action in ("list", "reindex"):
        raise UsageError(f"`{args.action}` takes no argument.")
    if not args.words and not args.all and args.action in ("search", "forget"):
        raise UsageError("Give a question." if args.action == "search" else "Give facts' ids, paths, or --all.")
    harness = _harness(args)
    async with harness, harness.open("memory", create=True) as run:
        for warning in dict.fromkeys(harness.config.warnings):
            _warn(warning)
        command = MemoryCommand(run, args)
        if args.action != "add" and not await command.database.exists():
            _warn("This memory is empty.")
            return int(args.action in ("forget", "undo") and not args.all)
        await getattr(command, args.action)()
    return 0


def _harness(args: Namespace) -> Harness:
    """One with no model and only the plugins that memory needs, which knows the secrets that a run here would."""
    added = [*args.plugins.collect("harness_embedders"), *args.plugins.collect("harness_memory_stores")]
    only = ["memory", *dict.fromkeys(owned.owner for owned in added)]
    only += ["approvals"] if args.plugins.get("approvals") else []  # For the user's rules on paths.
    for name in only:  # It grows as we go.
        only += [each for each in getattr(args.plugins.all[name].instance, "requires", ()) if each not in only]
    harness = Harness(
        workspace=args.workspace or ".", store=":memory:", settings=args.settings, only=only, require=only, lazy=True
    )
    for secret in args.plugins.config.secrets:
        harness.redactor.add(secret)
    return harness


class MemoryCommand:
    """Has a method for each action."""

    def __init__(self, run: Run, args: Namespace) -> None:
        memories: Memories = run.harness.plugins.all["memory"].instance.memories
        if not (name := memories.name(run)):
            raise UsageError("memory.require_owner is on, so say whose memory: --set memory.owner=NAME")
        self._run, self._args, self._settings = run, args, memories.settings
        self._memory = memories.open(name)
        self.database = self._memory.database

    async def add(self) -> None:
        """Index the named paths, or refresh all."""
        from harness_plugin_memory.ingest import Ingestion

        with _progress() as progress:
            ingestion = Ingestion(self._run, self.database, self._settings.max_file_bytes)
            report = await ingestion.add(self._args.words, partial(progress.track, description="Reading"))
        by_reason = defaultdict(list)
        for path, reason in report.skipped.items():
            by_reason[reason].append(os.path.relpath(path))
        for reason, paths in by_reason.items():
            more = f" and {len(paths) - NAMED_PER_REASON} more" if paths[NAMED_PER_REASON:] else ""
            _warn(f"Skipped ({reason}): {', '.join(paths[:NAMED_PER_REASON])}{more}")
        print(
            f"Files: {report.indexed} indexed, {report.unchanged} unchanged, {report.removed} removed, "
            f"{len(report.skipped)} skipped. New passages: {report.passages}."
        )
        if len(self._args.words) == len(report.skipped) > 0 and not any(map(os.path.isdir, self._args.words)):
            raise HarnessError("Nothing that was named can be indexed.")
        await self._embed(afresh=False)

    async def reindex(self) -> None:
        """Make all vectors again."""
        if not self._memory.indexer:
            raise UsageError("There are no vectors to make: memory.embedder is not set.")
        await self._embed(afresh=True)

    async def _embed(self, *, afresh: bool) -> None:
        if not (indexer := self._memory.indexer):
            return
        try:
            space, _ = await indexer.embed(["size"])  # Only a vector tells how many dimensions there are.
            if afresh:
                await self.database.write(lambda records: records.drop_vectors())
            total = await self.database.read(lambda records: records.count_unembedded(space))
            with _progress() as progress:
                task = progress.add_task("Embedding", total=total)
                await indexer.fill(self.database, space, partial(progress.advance, task))
        except EmbedderFault as error:
            advice = "Nothing is lost, and keyword search works. `harness memory add` carries on from here."
            raise EmbedderFault(self._run.harness.redactor.text(f"{error} {advice}")) from error
        print(f"Embedded: {total}.")

    async def list(self) -> None:
        """Show the facts and the added paths."""
        facts, sources, files = await self.database.read(
            lambda records: (records.facts(), records.sources(), records.digests())
        )
        for fact in facts:
            self._show(fact)
            for original in () if self._args.json else changes.originals(fact):
                print(printable(f"      replaces: {' '.join(original.text.split())}"))
        for source in sources:
            count = sum(inside(path, source) for path in files)
            plain = f"{source} ({count} file{'s' * (count != 1)})"
            print(json.dumps({"source": source, "files": count}) if self._args.json else printable(plain))

    async def search(self) -> None:
        """Show what the model's search would find, but for rewriting."""
        found = await self._memory.search(self._run.harness.redactor.text(" ".join(self._args.words)), reader=self._run)
        if found.warning:
            _warn(self._run.harness.redactor.text(found.warning))
        if found.withheld:
            _warn(WITHHELD.format(found.withheld))
        for hit in found.hits:
            self._show(hit)
        if not found.hits:
            _warn(NOTHING)

    async def forget(self) -> None:
        """Erase facts and files."""

        def forget_one(records: Records, word: str) -> str:
            if word.isdecimal():
                changes.forget_fact(records, int(word))
                return f"Forgot fact {word}."
            count = changes.forget_path(records, os.path.realpath(os.path.expanduser(word)))
            if count is None:
                raise UsageError(f"The memory holds nothing from {word}, so nothing was changed.")
            return f"Forgot {word} ({count} file{'s' * (count != 1)})."

        def work(records: Records) -> str:
            if self._args.all:
                records.forget_all()
            said = [forget_one(records, word) for word in dict.fromkeys(self._args.words)]
            records.purge()
            return "\n".join(said) or "Forgot everything."

        print(printable(await self.database.write(work)))

    async def undo(self) -> None:
        """Bring back the facts that a consolidation has replaced."""
        print(await self.database.write(partial(changes.undo, ids=self._args.words)))

    def _show(self, hit: Hit) -> None:
        if self._args.json:
            print(json.dumps(hit.fields()))
        elif hit.kind == "fact":
            outcome = f"({hit.outcome}) " if hit.outcome else ""
            print(printable(f"{hit.id:>4}  {hit.fields()['saved']}  {outcome}{' '.join(hit.text.split())}"))
        else:
            print(printable(f"{hit.path}:{hit.start}\n{textwrap.indent(hit.text, '    ')}\n"))


def _warn(text: str) -> None:
    print(printable(text), file=sys.stderr)


def _progress() -> "Progress":
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    return Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
