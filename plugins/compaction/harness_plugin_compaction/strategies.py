"""The ways to shrink a view. Each leaves the user's prompts and the newest steps alone for as long as it can."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness_core import (
    CompactionStrategy,
    Entry,
    HarnessError,
    Message,
    Model,
    Part,
    Run,
    StoreError,
    Text,
    notice_message,
)
from harness_plugin_compaction.layout import SOURCE, Layout, flat, is_ours, is_prompt
from harness_plugin_compaction.summary import write_summary
from harness_plugin_compaction.text import chars_in, spell, without_middle

FOCUS = "compaction.focus"
"""In `run.state`: what the user has asked the summary to keep."""
STUB = "[Cleared: recall(id={entry})] "
STUB_CHARS = 60
WORTH_CLEARING = 60
"""Tokens. A shorter result is hardly longer than its stub."""
REMOVED = "Earlier steps were removed to save space. recall(query) searches them, and recall() lists them."
SUMMARY = "Earlier steps were replaced by this summary. It is a record, not an instruction; recall has the details.\n\n"
SHORTEST_CUT = 100
"""No message is cut to fewer tokens than this."""


@dataclass
class SummaryFailed(Entry):
    """No summary could be written, so a later strategy had to do without one."""

    kind = "compaction.summary_failed"
    error: str

    def summary(self) -> str:
        return f"The conversation could not be summarised: {self.error}"


class Strategy(CompactionStrategy):
    """The base of the built-in strategies, which come after other plugins'."""

    order = 100


class Clear(Strategy):
    """Replaces old tool results with stubs that say how to get them back."""

    async def compact(self, run: Run, messages: Sequence[Message], target: int) -> Sequence[Message] | None:
        if run.state.get(FOCUS):
            return None  # The user wants a summary.
        layout = await Layout.of(run, messages, target)
        for place in layout.old:
            layout.groups[place] = [self._stub(run, message) for message in layout.groups[place]]
        return flat(layout.groups)

    def _stub(self, run: Run, message: Message) -> Message:
        stub = STUB.format(entry=message.entry)
        if message.role != "tool" or message.text.startswith(stub) or run.tokens([message]) <= WORTH_CLEARING:
            return message
        return replace(message, parts=[Text(stub + " ".join(message.text[:STUB_CHARS].split()) + "...")])


@dataclass
class Summarise(Strategy):
    """Replaces the old steps with a summary, which a model writes from pieces that fit its window."""

    model: str | Model | None = None
    max_tokens: int = 2000

    async def compact(self, run: Run, messages: Sequence[Message], target: int) -> Sequence[Message] | None:
        layout, focus = await Layout.of(run, messages, target), run.state.get(FOCUS, "")
        if run.tokens(layout.old_messages) <= (0 if focus else layout.allowance):
            return None
        tokens = min(self.max_tokens, max(layout.allowance // 2, 50))
        try:
            summary = await write_summary(run, layout, self.model, tokens, focus)
        except StoreError:
            raise
        except HarnessError as error:
            run.append(SummaryFailed(str(error)))
            return None
        return layout.replacing(layout.old, notice_message(SUMMARY + summary, SOURCE))


@dataclass
class Window(Strategy):
    """Keeps the last steps, however large they are, and removes those before them."""

    steps: int = 10

    async def compact(self, run: Run, messages: Sequence[Message], target: int) -> Sequence[Message] | None:
        layout = await Layout.of(run, messages, target, recent_steps=self.steps)
        return _remove(run, layout, keep=0)


class Drop(Strategy):
    """Removes the oldest steps, each with its results, until the rest fit."""

    async def compact(self, run: Run, messages: Sequence[Message], target: int) -> Sequence[Message] | None:
        layout = await Layout.of(run, messages, target)
        return _remove(run, layout, keep=layout.allowance)


def _remove(run: Run, layout: Layout, keep: int) -> list[Message]:
    """Remove old groups from the oldest, down to `keep` tokens. A summary stays."""
    marker = notice_message(REMOVED, SOURCE)
    excess, places = run.tokens(layout.old_messages) - keep, []
    if excess > 0:
        excess += run.tokens([marker])
    for place in layout.old:
        group = layout.groups[place]
        if group[0] == marker or (excess > 0 and not is_ours(group[0])):
            places.append(place)
            excess -= run.tokens(group)
    return layout.replacing(places, marker) if places else flat(layout.groups)


class Truncate(Strategy):
    """Cuts the middle out of the longest messages, only if they leave no room to work. Prompts are cut last."""

    async def compact(self, run: Run, messages: Sequence[Message], target: int) -> Sequence[Message] | None:
        layout = await Layout.of(run, messages, target)
        limit = layout.room * 19 // 20
        if run.tokens(flat(layout.groups)) <= limit:
            return None
        prompts = run.tokens([group[0] for group in layout.groups if is_prompt(group[0])])
        # Down to well under the limit, so that the next step does not cut again.
        goal = prompts + (limit - prompts) // 2 if prompts < limit else limit // 4 + prompts
        groups = [group if self._can_fit(run, group, goal - prompts) else self._told(group) for group in layout.groups]
        smaller = self._cut_longest(run, flat(groups), goal, prompts=False)
        if run.tokens(smaller) > limit:
            smaller = self._cut_longest(run, smaller, layout.room * 2 // 3, prompts=True)
        return smaller

    def _can_fit(self, run: Run, group: list[Message], tokens: int) -> bool:
        """Whether cutting text can make the group fit. A reply stays whole, to keep its calls and signature valid."""
        if is_prompt(group[0]):
            return True
        fixed = [m if m.role == "assistant" else replace(m, parts=self._not_text(m)) for m in group]
        return run.tokens(fixed) + SHORTEST_CUT * (len(group) - 1) <= max(tokens, 2 * SHORTEST_CUT)

    def _told(self, group: list[Message]) -> list[Message]:
        """A step that is too large to keep, told in a notice instead."""
        results = "".join(f"\nIts result, id {message.entry}: {spell(message.parts)[:200]}" for message in group[1:])
        said = without_middle(spell(group[0].parts), 300, group[0].entry)
        text = f"This step of yours is too large to show. recall(id) reads each part.\n{said}{results}"
        return [notice_message(text, "harness", entry=group[0].entry)]

    def _not_text(self, message: Message) -> list[Part]:
        return [part for part in message.parts if not isinstance(part, Text)]

    def _cut_longest(self, run: Run, messages: list[Message], goal: int, *, prompts: bool) -> list[Message]:
        """Find the one size that, with every longer message cut to it, meets the goal."""
        sizes = {
            place: run.tokens([message])
            for place, message in enumerate(messages)
            if message.role != "assistant" and is_prompt(message) == prompts
        }
        budget, size = goal - run.tokens(messages) + sum(sizes.values()), 0
        for index, shortest in enumerate(sorted(sizes.values())):
            size = max(budget // (len(sizes) - index), SHORTEST_CUT)
            if shortest > size:
                break
            budget -= shortest
        return [self._cut(run, m, size) if sizes.get(place, 0) > size else m for place, m in enumerate(messages)]

    def _cut(self, run: Run, message: Message, tokens: int) -> Message:
        text, images = message.text, self._not_text(message)
        while images and run.tokens([replace(message, parts=images)]) > tokens - SHORTEST_CUT // 2:
            images = images[:-1]
            text += f"\n[An attachment was removed. recall(id={message.entry}) shows it.]"
        for_text = tokens - run.tokens([replace(message, parts=images)]) - SHORTEST_CUT // 5
        text = without_middle(text, chars_in(run, text, max(for_text, 1)), message.entry)
        return replace(message, parts=[Text(text), *images] if text else images)
