"""Decides when the view must shrink, and lets the strategies shrink it. The log itself never does."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from harness_core.engine.context import load_images, restate
from harness_core.entries import Compacted
from harness_core.errors import HarnessError
from harness_core.events import CompactionStarted
from harness_core.messages import Message
from harness_core.model import ModelError
from harness_core.view import check_pairing

if TYPE_CHECKING:
    from harness_core.run import Run

FITS_ANY_MODEL = 1500
"""Below this many tokens, the window is not looked up."""


class Fitter:
    def __init__(self, run: "Run") -> None:
        self.wanted = False
        """Whether a compaction was asked for while calls were open."""
        self._run = run
        self._ceiling: int | None = None
        """What an overflow has shown to be too much, in our own count."""
        self._stuck_at = 0
        """The size that the last compaction could not get under the threshold."""

    async def window(self) -> int | None:
        run = self._run
        known = await run.harness.models.window(run.model)
        return min(filter(None, (known, self._ceiling)), default=None)

    async def room(self) -> int | None:
        run, window = self._run, await self.window()
        if window is None:
            return None
        reply = min(run.harness.config.core.max_output_tokens or min(window // 8, 32_000), window // 2)
        fixed = round(run.inner.briefing.tokens * run.log.branch.scale)
        if window - reply <= fixed:
            raise HarnessError(
                f"The instructions and tools alone take about {fixed:,} tokens, which leaves no room in a context "
                f"window of {window:,}. Disable some plugins, or use a model with a larger window."
            )
        return window - reply - fixed

    async def before_step(self) -> None:
        """Compact if it is time."""
        run, core = self._run, self._run.harness.config.core
        if self.wanted:
            await self.compact()
        if not run.inner.assembly.strategies or (run.context_tokens < FITS_ANY_MODEL and not core.context_window):
            return
        room, tokens = await self.room(), run.tokens(run.view)
        # What could not be made small is not tried again at every step, but only once the room is full.
        if room is None or tokens <= (room if self._stuck_at else room * core.compact_at):
            return
        await self._shrink(int(room * core.compact_to))
        tokens = run.tokens(run.view)
        if tokens > room:
            raise HarnessError(f"Compaction cannot get the conversation ({tokens:,} tokens) into its room ({room:,}).")
        self._stuck_at = tokens if tokens > room * core.compact_at else 0

    async def after_overflow(self, error: ModelError) -> bool:
        run, sent = self._run, self._run.context_tokens
        if error.window:
            run.harness.models.learn_window(run.model, error.window)
        elif run.tokens(run.view) < sent // 4:
            return False  # It is not the messages that are too long.
        self._ceiling = min(error.window or sent, sent)
        return await self.compact()

    async def compact(self) -> bool:
        """Compact now, to at most half the present size."""
        run = self._run
        self.wanted = bool(run.log.branch.batch)
        if self.wanted or not run.inner.assembly.strategies:
            return False
        half, room = run.tokens(run.view) // 2, await self.room()
        return await self._shrink(half if room is None else min(half, int(room * run.harness.config.core.compact_to)))

    async def _shrink(self, target: int) -> bool:
        run = self._run
        await load_images(run)
        run.emit(CompactionStarted(run.context_tokens))
        messages, owners = list(run.view), []
        with run.inner.holding_notices():
            for owner, strategy in run.inner.assembly.strategies:
                if run.tokens(messages) <= target:
                    break
                with run.inner.isolating(owner):
                    smaller = await strategy.compact(run, messages[:], target)
                    if smaller and run.tokens(smaller) < run.tokens(messages):
                        check_pairing(smaller)
                        messages = list(smaller)
                        owners.append(owner)
            if owners:
                self.replace(messages, ", ".join(dict.fromkeys(owners)))
        await restate(run)
        return bool(owners)

    def replace(self, messages: Sequence[Message], source: str) -> None:
        run = self._run
        if run.log.branch.batch:
            raise HarnessError("The view cannot be replaced while calls are open.")
        check_pairing(messages)
        kept = {message.entry: message for message in run.view}
        items: list[int | Message] = [m.entry if m.entry and kept.get(m.entry) is m else m for m in messages]
        before = run.context_tokens
        run.append(Compacted(items, before, before - run.tokens(run.view) + run.tokens(messages), source))
