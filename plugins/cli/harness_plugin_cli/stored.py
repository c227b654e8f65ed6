"""The subcommands that work on stored sessions, with no model."""

import json
import textwrap
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict

from harness_core import (
    ApprovalAnswered,
    CallFinished,
    CallMade,
    ChildStarted,
    Configured,
    Entry,
    Harness,
    Notice,
    Prompt,
    Reply,
    Stopped,
    ToolCall,
    printable,
    shorten,
)
from harness_core.frontend import STATUS_WORDS, call_line, usage_text
from harness_plugin_cli.attachments import with_attachments
from harness_plugin_cli.progress import note, print_json
from harness_plugin_cli.running import store_flag
from harness_plugin_cli.summaries import decision_text, pending_text, session_rows


def store_harness(args: Namespace) -> Harness:
    """A harness with only the plugins that open stores: no other needs to start, or can stand in the way."""
    stores = [owner for owner, _ in args.plugins.collect("harness_session_stores")]
    return Harness(workspace=args.workspace or ".", settings=args.settings, only=stores, require=[], lazy=True)


async def sessions(args: Namespace) -> int:
    """`harness sessions`."""
    async with store_harness(args) as harness:
        found = await harness.store.sessions(limit=args.limit)
    for info, row in zip(found, session_rows(found), strict=True):
        print(json.dumps({**asdict(info), "state": info.state}) if args.json else printable(row))
    if not found and not args.json:
        note("There are no sessions yet.")
    return 0


def _lines(entry: Entry) -> Iterator[str]:
    match entry:
        case Prompt():
            yield "\n" + textwrap.indent(with_attachments(entry), "> ")
        case Reply():
            yield entry.text.strip()
            for call in (part for part in entry.parts if isinstance(part, ToolCall)):
                yield f"→ {call_line(call.name, json.loads(call.arguments))}"
        case CallMade():
            yield f"→ {call_line(entry.tool, entry.arguments)}"
        case CallFinished():
            yield f"  {entry.tool} {STATUS_WORDS.get(entry.status, 'gave')}: {shorten(entry.text, 160)}"
        case ApprovalAnswered():
            yield f"  {decision_text(entry)}"
        case Notice():
            yield f"({entry.source}: {shorten(entry.text)})"
        case Configured():
            place = f"in {entry.workspace}" if entry.has_workspace else "with no workspace"
            yield f"({entry.model or 'A model given in code'}, {place})"
        case ChildStarted():
            yield f"({entry.name} started as session {entry.child})"
        case Stopped():
            yield f"[{entry.reason}] {entry.detail}".rstrip()
        case _:
            yield entry.summary() or ""


async def show(args: Namespace) -> int:
    """`harness show`."""
    async with store_harness(args) as harness:
        log, info = await harness.log(args.session), await harness.store.info(args.session)
        pending = await harness.pending(log)
    if args.json:
        for entry in log.all:
            print_json(entry)
        return 0
    lines = [line for entry in log.branch.entries for line in _lines(entry) if line]
    lines += ["", f"Session {info.id}: {info.state}, {usage_text(log.usage)}"]
    print(printable("\n".join([*lines, pending_text(info.id, pending, store_flag(args))]).strip()))
    return 0


async def steer(args: Namespace) -> int:
    """`harness steer`."""
    async with store_harness(args) as harness:
        await harness.steer(args.session, args.text)
        running = (await harness.store.info(args.session)).running
    note("Sent." if running else "The session is not running. The message waits until it is resumed.")
    return 0


async def cancel(args: Namespace) -> int:
    """`harness cancel`."""
    async with store_harness(args) as harness:
        await harness.cancel(args.session)
    return 0
