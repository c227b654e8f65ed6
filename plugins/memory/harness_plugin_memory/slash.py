"""`/memory`: the upkeep that needs a model, which is billed to the session where it is typed."""

from functools import partial

from harness_core import SlashContext, SlashReply, UsageError
from harness_plugin_memory import changes
from harness_plugin_memory.consolidation import consolidate
from harness_plugin_memory.extraction import extract
from harness_plugin_memory.memories import Memories

USAGE = "Type /memory extract, /memory consolidate, or /memory undo with or without facts' ids."


async def from_chat(memories: Memories, context: SlashContext) -> SlashReply:
    """Do what the user has typed, and show every fact that it changes."""
    action, *ids = context.argument.split() or [""]
    if action not in ("extract", "consolidate", "undo") or (ids and action != "undo"):
        raise UsageError(USAGE)
    async with context.harness.open(context.session, create=True, connect=action != "undo") as run:
        if not (name := memories.name(run)):
            raise UsageError("This session has no memory, because it has no owner.")
        if action == "extract":
            facts = await extract(run, memories.open(name), memories.settings.model)
            return SlashReply("\n".join(f"Fact {fact.id}: {fact.text}" for fact in facts) or "There is no new fact.")
        if not (memory := await memories.existing(name)):
            return SlashReply("This memory is empty.")
        if action == "undo":
            return SlashReply(await memory.database.write(partial(changes.undo, ids=ids)))
        lines = []
        for fact in await consolidate(run, memory, memories.settings.model):
            lines += [f"Fact {fact.id}: {fact.text}", *(f"  replaces: {old.text}" for old in changes.originals(fact))]
    return SlashReply("\n".join([*lines, "/memory undo brings them back."]) if lines else "There is nothing to merge.")
