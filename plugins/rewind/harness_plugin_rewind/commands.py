"""`harness rewind` and `/rewind`."""

import math
import shlex
from argparse import Namespace
from collections.abc import Iterable

from harness_core import Harness, SlashContext, SlashReply, UsageError, in_thread, printable, shorten
from harness_plugin_rewind import Plugin
from harness_plugin_rewind.recorder import Recorder
from harness_plugin_rewind.rewinding import Outcome, rewind, turns
from harness_plugin_rewind.scan import MB
from harness_plugin_rewind.states import ABSENT, FOLDER, kind_of
from harness_plugin_rewind.store import prune

SHOWN = 200


async def command(args: Namespace) -> int:
    if args.prune is not None:
        if args.session or args.dry_run or not 0 <= args.prune < math.inf:
            raise UsageError("--prune takes a number of days, and neither a session nor --dry-run.")
        left = await in_thread(lambda: prune(args.plugins.config.home, args.prune))
        print(f"Pruned. The snapshots now take {left / MB:,.1f} MB.")
        return 0
    if not args.session:
        raise UsageError("Name a session, as in: harness rewind ID. `harness sessions` lists them.")
    if args.turn is not None and (args.undo or args.list):
        raise UsageError("A turn does not go with --undo or --list.")
    workspace = {"workspace": args.workspace} if args.workspace else {}
    settings = {"require": ["rewind"], **args.settings}  # Also if the session ran without it.
    async with await Harness.restore(args.session, settings=settings, lazy=True, **workspace) as harness:
        plugin: Plugin = harness.plugins.all["rewind"].instance
        if args.list:
            text = await _list(harness, args.session)
        else:
            outcome = await rewind(
                harness, plugin.recorder, args.session, args.turn, undo=args.undo, dry_run=args.dry_run
            )
            text = describe(
                outcome, dry_run=args.dry_run, undo_with=f"harness rewind {shlex.quote(args.session)} --undo"
            )
    print(printable(text))
    return 0


async def slash(recorder: Recorder, context: SlashContext) -> SlashReply:
    words = [word.lstrip("-") if word.startswith("--") else word for word in context.argument.lower().split()]
    dry_run = "dry-run" in words
    match [word for word in words if word != "dry-run"]:
        case ["list"]:
            return SlashReply(await _list(context.harness, context.session))
        case [] | ["undo"] as rest:
            turn, undo = None, bool(rest)
        case [number] if number.isdecimal() and len(number) < 10:
            turn, undo = int(number), False
        case _:
            raise UsageError("Use /rewind, /rewind TURN, /rewind list or /rewind undo. Add dry-run to change nothing.")
    outcome = await rewind(context.harness, recorder, context.session, turn, undo=undo, dry_run=dry_run)
    return SlashReply(describe(outcome, dry_run=dry_run, undo_with="/rewind undo"))


async def _list(harness: Harness, session: str) -> str:
    prompts = enumerate(turns(await harness.live_log(session)), 1)
    return "\n".join(f"{number:3}  {shorten(prompt.text)}" for number, prompt in prompts) or "There are no turns."


def describe(outcome: Outcome, *, dry_run: bool, undo_with: str) -> str:
    files = outcome.files
    where = f"before turn {outcome.turn}: {shorten(outcome.prompt)}" if outcome.turn else "before the last rewind."
    lines = [f"{'This would go' if dry_run else 'Went'} back to {where}"]
    lines += [f"Stopped {outcome.jobs} background job{'s' * (outcome.jobs > 1)}."] if outcome.jobs else []
    lines += _some(_step(path, *states) for path, states in files.steps.items())
    lines += [] if files.steps else ["No file changes."]
    for heading, paths in (("Kept, with changes that are not the agent's:", files.kept), ("Not restored:", files.lost)):
        lines += [heading, *_some(f"  {_name(path)} ({why})" for path, why in paths.items())] if paths else []
    lines += outcome.caveats
    return "\n".join([*lines, f"To undo this: {undo_with}"] if outcome.turn and not dry_run else lines)


def _step(path: str, now: str, wanted: str) -> str:
    verb = "remove" if wanted == ABSENT else "restore" if now == ABSENT else "revert"
    return f"  {verb:8}{_name(path)}{'/' * (kind_of(wanted or now) == FOLDER)}"


def _name(path: str) -> str:
    """A name may hold a line break, or bytes that are not text."""
    return path if path.isprintable() else ascii(path)


def _some(lines: Iterable[str]) -> list[str]:
    every = list(lines)
    return every if len(every) <= SHOWN else [*every[:SHOWN], f"  and {len(every) - SHOWN:,} more"]
