"""`/context`: what fills the model's window."""

import json
from collections import Counter

from harness_core import Briefed, Message, Run, SlashContext, SlashReply


async def context(typed: SlashContext) -> SlashReply:
    """`/context`."""
    harness, session = typed.harness, typed.session
    is_new = not (await typed.log()).all
    if (running := harness.running.get(session)) and (briefed := running.log.last(Briefed)):
        return SlashReply(await _report(running, briefed))
    # Asking must not leave an empty session for --continue to find.
    session = harness.new_session_id() if is_new else session
    try:
        async with harness.open(session, create=is_new, connect=True) as run:
            return SlashReply(await _report(run, await run.prefix()))
    finally:
        if is_new:
            await harness.store.delete(session)


async def _report(run: Run, briefed: Briefed) -> str:
    fixed: Counter[str] = Counter()
    for owner, text in briefed.instructions.items():
        fixed[owner] += run.tokens([Message.user(text)])
    for tool in briefed.tools:
        described = json.dumps([tool.name, tool.description, tool.parameters], separators=(",", ":"))
        fixed[tool.owner or "agent"] += run.tokens([Message.user(described)])

    owners = {tool.name: tool.owner or "agent" for tool in briefed.tools}
    said: Counter[str] = Counter()
    for message in run.view:
        if message.role == "assistant":
            owner = "the model's replies"
        elif message.role == "tool":
            owner = owners.get(message.source, message.source)
        else:
            owner = "your messages" if message.source in ("", "user") else message.source
        said[owner] += run.tokens([message])

    total, window = fixed.total() + said.total(), await run.context_window()
    share = f" of {window:,} ({total / window:.0%})" if window else ". The model's window is not known"
    rows = [("From", "Instructions, tools", "Conversation")]
    for owner, _ in (fixed + said).most_common():
        rows.append((owner, f"{fixed[owner]:,}" if fixed[owner] else "", f"{said[owner]:,}" if said[owner] else ""))
    width = max(len(row[0]) for row in rows)
    table = [f"{owner:{width}}  {first:>19}  {second:>12}".rstrip() for owner, first, second in rows]
    return "\n".join([f"About {total:,} tokens{share}.", "", *table])
