"""Shows the model what the memory holds on a prompt, once."""

from dataclasses import dataclass

from harness_core import Alert, Compacted, ContextProvider, Entry, Prompt, Reply, Run
from harness_plugin_memory.memories import Memories


@dataclass
class Offered(Entry):
    kind = "memory.offered"
    facts: list[int]
    passages: list[int]

    def summary(self) -> str:
        counts = {"fact": len(self.facts), "passage": len(self.passages)}
        return f"Recalled {' and '.join(f'{n} {noun}' + 's' * (n > 1) for noun, n in counts.items() if n)}."


class Offers(ContextProvider):
    def __init__(self, memories: Memories) -> None:
        self._memories = memories

    async def notices(self, run: Run) -> None:
        """It tells by `run.notice`: a returned text would be restated after each compaction."""
        prompt = run.last(Prompt)
        if not prompt or run.state.get(Offers) == prompt.id:
            return
        run.state[Offers] = prompt.id
        if any(entry and entry.id > prompt.id for entry in (run.last(Reply), run.last(Offered))):
            return  # A resumed run, which has had its offer.
        path = self._memories.path(run)
        if not path or not path.exists() or "search_memory" not in run.tools:
            return
        found = await self._memories.open(path).search(prompt.text, facts=5, passages=2, strict=True)
        if found.warning:
            run.emit(Alert(found.warning))
        await found.withhold_restricted(run)
        shown = _still_in_view(run)
        found.hits = [hit for hit in found.hits if (hit.kind, hit.id) not in shown]
        if found.hits:
            run.notice(found.as_data(), "memory")
            run.append(Offered(*([hit.id for hit in found.hits if hit.kind == kind] for kind in ("fact", "passage"))))


def _still_in_view(run: Run) -> set[tuple[str, int]]:
    compacted, shown = run.last(Compacted), set()
    for offer in reversed(run.entries(Offered)):
        if compacted and offer.id < compacted.id:
            break
        shown |= {("fact", each) for each in offer.facts} | {("passage", each) for each in offer.passages}
    return shown
