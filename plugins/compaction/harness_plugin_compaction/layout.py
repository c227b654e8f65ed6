"""What every strategy starts from: which messages must stay, and how much of the rest may."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from harness_core import HISTORY, Message, Run

SOURCE = "compaction"
EARLIER_PROMPTS_SHARE = 0.4
"""Of the room. With no bound, a long chat would fill it with prompts and then be compacted at every step."""

Group = list[Message]
"""One message, or a reply with the results of its calls. Nothing may part a group."""


def flat(groups: Iterable[Group]) -> list[Message]:
    """The messages of some groups, in order."""
    return [message for group in groups for message in group]


def is_prompt(message: Message) -> bool:
    """Whether the user wrote it. Notices have the user's role too."""
    return message.role == "user" and message.source == "user"


def is_ours(message: Message) -> bool:
    """Whether it stands for messages that an earlier compaction removed."""
    return message.role == "user" and message.source == SOURCE


@dataclass
class Layout:
    """A view as groups that must stay whole, and which of them may be compacted."""

    groups: list[Group]
    """All but the notices of state, which the kernel gives again."""
    old: list[int]
    """The places of the groups that may be shrunk or removed, oldest first."""
    allowance: int
    """The tokens that those may take afterwards."""
    room: int
    """The most that all the groups can take."""

    @classmethod
    async def of(cls, run: Run, messages: Sequence[Message], target: int, *, recent_steps: int | None = None) -> Self:
        """Lay some messages out for a target size. With `recent_steps`, exactly so many of the last steps stay."""
        groups: list[Group] = []
        for message in messages:
            if message.role == "tool":
                groups[-1].append(message)
            elif not message.topic:
                groups.append([message])
        sizes = [run.tokens(group) for group in groups]
        restated = run.tokens(list({message.topic: message for message in run.view if message.topic}.values()))
        room = await run.context_room() or 4 * target
        room = max(room - restated, room // 4)

        kept = _prompts_that_stay(run, groups, sizes, int(room * EARLIER_PROMPTS_SHARE))
        kept |= _steps_that_wait(run, groups)
        replies = [place for place, group in enumerate(groups) if group[0].role == "assistant"]
        # The last reply always stays, with what follows it: the model has yet to read that.
        start = replies[-(recent_steps or 1) :][0] if replies else max(len(groups) - 1, 0)
        recent = sum(sizes[start:])
        while not recent_steps and start and recent + sizes[start - 1] <= target // 2:
            start -= 1
            recent += sizes[start]
        old = [p for p, group in enumerate(groups) if is_ours(group[0]) or (p < start and p not in kept)]
        staying = sum(sizes) - sum(sizes[place] for place in old)
        allowance = max(target - staying - restated, target // 2, min(room // 8, 500))
        return cls(groups, old, allowance, room)

    @property
    def old_messages(self) -> list[Message]:
        """Those of the groups that may be compacted."""
        return flat(self.groups[place] for place in self.old)

    def replacing(self, places: Sequence[int], stand_in: Message) -> list[Message]:
        """The messages with one in place of these groups, where the last of them stood."""
        gone = set(places)
        return flat(
            [stand_in] if place == places[-1] else [] if place in gone else group
            for place, group in enumerate(self.groups)
        )


def _prompts_that_stay(run: Run, groups: list[Group], sizes: list[int], budget: int) -> set[int]:
    """The present task always. Then, while they fit: the newest prompt, imported system messages, the first prompt, and
    the other prompts from the newest.
    """
    task = run.log.branch.turn
    prompts = [place for place, group in enumerate(groups) if is_prompt(group[0])]
    kept = {place for place in prompts if groups[place][0].entry == task}
    system = [place for place, (first, *_) in enumerate(groups) if first.role == "user" and first.source == HISTORY]
    for place in (*prompts[-1:], *system, *prompts[:1], *reversed(prompts)):
        if place not in kept and sizes[place] <= budget:
            kept.add(place)
            budget -= sizes[place]
    return kept


def _steps_that_wait(run: Run, groups: list[Group]) -> set[int]:
    """The steps with a call that `keep_pending` has left waiting. A model that forgot one would make it again."""
    waiting = {call.id for call in run.log.branch.open_calls}
    return {place for place, group in enumerate(groups) if any(call.id in waiting for call in group[0].calls)}
