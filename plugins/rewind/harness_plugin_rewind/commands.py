"""`harness rewind` and `harness diff`, and their slash commands."""

import asyncio
import math
import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Iterable
from contextlib import aclosing, suppress
from pathlib import Path

from harness_core import (
    Harness,
    SlashContext,
    SlashReply,
    UnknownSession,
    UsageError,
    in_thread,
    open_store,
    printable,
    shorten,
)
from harness_plugin_files.paths import on_one_line
from harness_plugin_rewind.database import ROOT_FOLDER, bytes_on_disk
from harness_plugin_rewind.diffs import SessionChanges, as_patch, session_changes
from harness_plugin_rewind.entries import unfinished
from harness_plugin_rewind.plan import Choices, Plan
from harness_plugin_rewind.pruning import prune, store_folders
from harness_plugin_rewind.recorder import Recorder
from harness_plugin_rewind.rewinding import Outcome, Request, rewind
from harness_plugin_rewind.routes import turns
from harness_plugin_rewind.settings import MB
from harness_plugin_rewind.states import ABSENT, FOLDER, kind_of

SHOWN = 200
INTERRUPTED = "A rewind was interrupted. Repeat it to finish it, or undo it."
SLASH_USAGE = (
    "Use /rewind, /rewind TURN, /rewind list or /rewind undo. Add dry-run to change nothing, and keep PATH or "
    "force PATH to decide about a path yourself."
)


async def command(args: Namespace) -> int:
    """`harness rewind`."""
    if args.prune is not None:
        if args.session or args.dry_run or not 0 <= args.prune < math.inf:
            raise UsageError("--prune takes a number of days, and neither a session nor --dry-run.")
        return await _prune(args.plugins.config.home / ROOT_FOLDER, args.prune)
    if not args.session:
        raise UsageError("Name a session, as in: harness rewind ID. `harness sessions` lists them.")
    if args.turn is not None and (args.undo or args.list):
        raise UsageError("A turn does not go with --undo or --list.")
    workspace = {"workspace": args.workspace} if args.workspace else {}
    settings = {"require": ["rewind"], **args.settings}  # Also if the session ran without it.
    async with await Harness.restore(args.session, settings=settings, lazy=True, **workspace) as harness:
        text = await (_list(harness, args.session) if args.list else _rewind(harness, args))
        print(printable(text))
    return 0


async def diff_command(args: Namespace) -> int:
    """`harness diff`. Into a pipe it writes the text as it is, so that it can be applied as a patch."""
    async with aclosing(await open_store(args.plugins)) as store:
        patch = as_patch(await session_changes(args.plugins, store, args.session, by_call=False))
    sys.stdout.write(printable(patch) if sys.stdout.isatty() else patch)
    return 0


async def diff_slash(context: SlashContext) -> SlashReply:
    """`/diff`."""
    harness, changes = context.harness, SessionChanges()
    with suppress(UnknownSession):  # It has had no prompt yet.
        changes = await session_changes(harness.plugins, harness.store, context.session, by_call=False)
    return SlashReply(as_patch(changes).rstrip("\n"))


async def _rewind(harness: Harness, args: Namespace) -> str:
    recorder: Recorder = harness.plugins.all["rewind"].instance.recorder
    request = Request(args.turn, args.undo, args.dry_run, Choices(args.keep, args.force))
    try:
        outcome = await rewind(harness, recorder, args.session, request)
    except asyncio.CancelledError:
        if unfinished(await harness.live_log(args.session)):
            print(INTERRUPTED, file=sys.stderr)
        raise
    return describe(outcome, dry_run=args.dry_run, undo_with=f"harness rewind {shlex.quote(args.session)} --undo")


async def _prune(root: Path, days: float) -> int:
    faults = await in_thread(lambda: prune(root, days))
    for fault in faults:
        print(printable(f"Not pruned: {fault}"), file=sys.stderr)
    left = sum(map(bytes_on_disk, store_folders(root)))
    print(f"{'' if faults else 'Pruned. '}The snapshots now take {left / MB:,.1f} MB.")
    return 1 if faults else 0


async def slash(recorder: Recorder, context: SlashContext) -> SlashReply:
    """`/rewind`."""
    words, paths = _parse(context.argument)
    request = Request(dry_run="dry-run" in words, choices=Choices(paths["keep"], paths["force"]))
    match [word for word in words if word != "dry-run"]:
        case ["list"]:
            return SlashReply(await _list(context.harness, context.session))
        case [] | ["undo"] as rest:
            request.undo = bool(rest)
        case [number] if number.isdecimal() and len(number) < 10:
            request.turn = int(number)
        case _:
            raise UsageError(SLASH_USAGE)
    outcome = await rewind(context.harness, recorder, context.session, request)
    return SlashReply(describe(outcome, dry_run=request.dry_run, undo_with="/rewind undo"))


def _parse(argument: str) -> tuple[list[str], dict[str, list[str]]]:
    """The plain words in lower case, and the paths after each `keep` and `force`."""
    words: list[str] = []
    paths: dict[str, list[str]] = {"keep": [], "force": []}
    try:
        given = iter(shlex.split(argument))
        for word in (word.lower().removeprefix("--") for word in given):
            if word in paths:
                paths[word].append(next(given))
            else:
                words.append(word)
    except (ValueError, StopIteration) as error:  # An open quote, or no path.
        raise UsageError(SLASH_USAGE) from error
    return words, paths


async def _list(harness: Harness, session: str) -> str:
    log = await harness.live_log(session)
    lines = [f"{number:3}  {shorten(prompt.text)}" for number, prompt in enumerate(turns(log), 1)]
    return "\n".join((lines or ["There are no turns."]) + ([INTERRUPTED] if unfinished(log) else []))


def describe(outcome: Outcome, *, dry_run: bool, undo_with: str) -> str:
    """The report that the user reads."""
    files, route = outcome.files, outcome.route
    where = f"before turn {route.turn}: {shorten(route.prompt)}" if route.turn else "before the last rewind."
    lines = [f"{'This would go' if dry_run else 'Went'} back to {where}"]
    lines += [f"Stopped {outcome.jobs} background job{'s' * (outcome.jobs > 1)}."] if outcome.jobs else []
    lines += _steps(files) or ["No file changes."]
    if not files.unsure.isdisjoint(files.steps):
        remedy = "rewind" if dry_run else "undo this, and rewind again"
        lines.append(f"* Taken for a command's work. If the change was yours, {remedy} with --keep PATH.")
    for heading, paths in (("Kept, with changes that are not the agent's:", files.kept), ("Not restored:", files.lost)):
        if paths:
            lines += [heading, *_some(f"  {on_one_line(path)} ({on_one_line(why)})" for path, why in paths.items())]
    lines += outcome.caveats
    return "\n".join([*lines, f"To undo this: {undo_with}"] if route.turn and not dry_run else lines)


def _steps(files: Plan) -> list[str]:
    """A line for each step. Any of them may take back the user's own edit, so a long report leaves out only the
    content of folders that are removed or restored whole.
    """
    whole = {path for path, states in files.steps.items() if ABSENT in states and FOLDER in map(kind_of, states)}
    is_long = len(files.steps) > SHOWN
    shown = sorted(path for path in files.steps if not (is_long and os.path.dirname(path) in whole))
    lines = [_step(path, *files.steps[path]) + " *" * (path in files.unsure) for path in shown]
    hidden = len(files.steps) - len(shown)
    return [*lines, f"  and {hidden:,} more in these folders"] if hidden else lines


def _step(path: str, now: str, wanted: str) -> str:
    verb = "remove" if wanted == ABSENT else "restore" if now == ABSENT else "revert"
    return f"  {verb:8}{on_one_line(path)}{'/' * (kind_of(wanted or now) == FOLDER)}"


def _some(lines: Iterable[str]) -> list[str]:
    every = list(lines)
    return every if len(every) <= SHOWN else [*every[:SHOWN], f"  and {len(every) - SHOWN:,} more"]
