"""`/export`: a conversation as Markdown, for people to read."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from harness_core import (
    ApprovalAnswered,
    CallFinished,
    CallMade,
    Entry,
    Notice,
    Prompt,
    Reply,
    SlashContext,
    SlashReply,
    ToolCall,
    UsageError,
    printable,
)
from harness_core.frontend import STATUS_WORDS, call_line, fenced
from harness_plugin_cli.attachments import with_attachments
from harness_plugin_cli.own_command import SOURCE
from harness_plugin_cli.summaries import decision_text


async def export(context: SlashContext) -> SlashReply:
    """`/export [FILE]`. It never writes over a file."""
    log = await context.log()
    if not (sections := [section for entry in log.branch.entries for section in _sections(entry) if section]):
        raise UsageError("There is nothing to export yet.")
    name = context.argument.strip() or f"harness-{context.session}.md"
    path = Path(context.harness.config.workspace, os.path.expanduser(name))
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(printable("\n\n".join([f"# Session {context.session}", *sections])) + "\n")
    except FileExistsError:
        raise UsageError(f"{path} exists already. Give another name: /export FILE") from None
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from error
    return SlashReply(f"Wrote the conversation to {path}")


def _sections(entry: Entry) -> Iterator[str]:
    match entry:
        case Prompt():
            yield from ("## User", with_attachments(entry), "## Agent")
        case Notice() if entry.source == SOURCE:
            yield fenced(entry.text)
        case Reply():
            yield entry.text.strip()
            for call in (part for part in entry.parts if isinstance(part, ToolCall)):
                yield fenced(f"→ {call_line(call.name, json.loads(call.arguments))}")
        case CallMade():
            yield fenced(f"→ {call_line(entry.tool, entry.arguments)}")
        case ApprovalAnswered() if entry.decision.arguments:  # The call's line above is not what ran.
            yield fenced(decision_text(entry))
        case CallFinished():
            diff = entry.details.get("diff")
            yield f"`{entry.tool}` {STATUS_WORDS.get(entry.status, 'gave')}:"
            yield fenced(diff, "diff") if diff and isinstance(diff, str) else fenced(entry.text)
