"""Lifts the questions about changes that can be undone. The plugin called `rewind` says which those are."""

import os
from collections.abc import Collection
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from harness_core import Action, Call, Run
from harness_plugin_approvals.rules import Rule
from harness_plugin_files.paths import fold, inside
from harness_plugin_files.rules import Rules

if TYPE_CHECKING:
    from harness_plugin_approvals.classifier import Classified

NO_REWIND = "it is not in use."


async def reason_to_confirm(call: Call, command: "Classified") -> str:
    """Why the user must confirm the command, or nothing. In a sandbox, that depends on what it would destroy."""
    if command.kind == "dangerous":
        if command.at_stake is None:
            return command.reason
        # The sandbox has a /tmp of its own. What exists on the host may be mounted there, and anything else is unknown.
        rules = Rules.of(call.run)
        if not all(rules.is_writable(path) or path.startswith("/tmp/") for path in command.at_stake):
            return command.reason
        loss = await _why_lost(call.run, command.at_stake, caches=True)
        if loss == NO_REWIND:
            return command.reason
        return f"{command.reason} Rewind could not undo that, because {loss}" if loss else ""
    if call.action.sandboxed and (files := list(filter(os.path.isfile, command.deleted))):
        loss = await _why_lost(call.run, [path for path in files if Rules.of(call.run).is_writable(path)], caches=True)
        if loss and loss != NO_REWIND:
            return f"It deletes a file that rewind could not restore, because {loss}"
    return ""


async def edits_like_a_file_tool(call: Call, command: "Classified", limits: list[Rule]) -> bool:
    """Whether a file tool could make the command's edits unasked, and rewind would record them.

    `limits` are the user's rules that ask or deny.
    """
    run, rules = call.run, Rules.of(call.run)
    outside_scratch = [path for path in command.edited if not inside(path, rules.scratch)]
    if not all(inside(path, rules.workspace) for path in outside_scratch):
        return False
    # A rule about a file tool must not be got round with the shell.
    writers = [tool.name for tool in run.tools.values() if tool.effect == "write"]
    if any(fnmatchcase(fold(name), fold(rule.tool)) for rule in limits for name in writers):
        return False
    as_a_write = replace(call, id=f"{call.id}.edits", action=Action("write", sorted(command.edited)))
    if any(verdict.kind not in ("allow", "grant") for _, verdict in await run.verdicts(as_a_write)):
        return False
    return not outside_scratch or not await _why_lost(run, command.at_stake or ())


async def _why_lost(run: Run, paths: Collection[str], *, caches: bool = False) -> str | None:
    scratch, rewind = Rules.of(run).scratch, run.harness.plugins.get("rewind")
    others = [path for path in paths if not inside(path, scratch)]
    if paths and not others:
        return None
    ask = getattr(rewind.instance, "why_lost", None) if rewind else None
    reason: str | None = await ask(run, others, caches=caches) if ask else NO_REWIND
    return reason
