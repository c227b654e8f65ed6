"""Decides when the view must shrink, and lets the strategies shrink it. The log itself never does."""

from collections.abc import Sequence

from harness_core.contracts.models import ModelError
from harness_core.data.entries import Compacted
from harness_core.data.errors import HarnessError
from harness_core.data.events import CompactionStarted
from harness_core.data.messages import Message
from harness_core.engine.context import load_attachments, update_notices
from harness_core.engine.state import RunState
from harness_core.log.view import check_pairing

FITS_ANY_MODEL = 1500
"""Below this many tokens, the window is not looked up."""


async def context_window(run: RunState) -> int | None:
    """The model's window, or less if a smaller request has overflowed it."""
    known = await run.services.models.window(run.model)
    return min(filter(None, (known, run.overflowed_at)), default=None)


async def context_room(run: RunState) -> int | None:
    """The tokens that messages may take, beside the instructions, the tools and the reply."""
    if (window := await context_window(run)) is None:
        return None
    reply = min(run.core.max_output_tokens or min(window // 8, 32_000), window // 2)
    fixed = round(run.prefix.tokens * run.log.branch.scale)
    if window - reply <= fixed:
        raise HarnessError(
            f"The instructions and tools alone take about {fixed:,} tokens, which leaves no room in a context "
            f"window of {window:,}. Disable some plugins, or use a model with a larger window."
        )
    return window - reply - fixed


async def compact_if_due(run: RunState) -> None:
    """Called before each model call."""
    if run.compaction_wanted:
        await compact(run)
    if not run.extensions.strategies or (run.context_tokens < FITS_ANY_MODEL and not run.core.context_window):
        return
    room, tokens = await context_room(run), run.tokens(run.log.branch.view)
    # What could not be made small is not tried again at every step, but only once the room is full.
    if room is None or tokens <= (room if run.compaction_is_stuck else room * run.core.compact_at):
        return
    await _shrink(run, int(room * run.core.compact_to))
    tokens = run.tokens(run.log.branch.view)
    if tokens > room:
        raise HarnessError(f"Compaction cannot get the conversation ({tokens:,} tokens) into its room ({room:,}).")
    run.compaction_is_stuck = tokens > room * run.core.compact_at


async def compact_after_overflow(run: RunState, error: ModelError) -> bool:
    """True if the request has become smaller, and is worth sending again."""
    sent = run.context_tokens
    if error.window:
        run.services.models.learn_window(run.model, error.window)
    elif run.tokens(run.log.branch.view) < sent // 4:
        return False  # It is not the messages that are too long.
    run.overflowed_at = min(error.window or sent, sent)
    return await compact(run)


async def compact(run: RunState) -> bool:
    """Compact to at most half the present size: now, or if calls are open, before the next model call."""
    run.compaction_wanted = bool(run.log.branch.batch)
    if run.compaction_wanted or not run.extensions.strategies:
        return False
    half, room = run.tokens(run.log.branch.view) // 2, await context_room(run)
    return await _shrink(run, half if room is None else min(half, int(room * run.core.compact_to)))


async def _shrink(run: RunState, target: int) -> bool:
    await load_attachments(run)
    run.publish(CompactionStarted(run.context_tokens))
    messages, owners = list(run.log.branch.view), []
    with run.holding_notices():
        for owner, strategy in run.extensions.strategies:
            if run.tokens(messages) <= target:
                break
            try:
                smaller = await strategy.compact(run.public, messages[:], target)
                if smaller and run.tokens(smaller) < run.tokens(messages):
                    check_pairing(smaller)
                    messages = list(smaller)
                    owners.append(owner)
            except Exception as error:
                run.plugin_failed(owner, error)
        if owners:
            replace_view(run, messages, ", ".join(dict.fromkeys(owners)))
    await update_notices(run)
    return bool(owners)


def replace_view(run: RunState, messages: Sequence[Message], source: str) -> None:
    """Log a new view. A message that stays as it was is logged as the number of its entry."""
    if run.log.branch.batch:
        raise HarnessError("The view cannot be replaced while calls are open.")
    check_pairing(messages)
    kept = {message.entry: message for message in run.log.branch.view}
    items: list[int | Message] = [m.entry if m.entry and kept.get(m.entry) is m else m for m in messages]
    before = run.context_tokens
    run.append(Compacted(items, before, before - run.tokens(run.log.branch.view) + run.tokens(messages), source))
