"""Shows the model what the memory holds on a prompt, once."""

from harness_core import Alert, Compacted, ContextProvider, Prompt, Reply, Run
from harness_plugin_memory.entries import Offered
from harness_plugin_memory.memories import Memories


class Offers(ContextProvider):
    """Searches the memory for each prompt."""

    def __init__(self, memories: Memories) -> None:
        self._memories = memories

    async def notices(self, run: Run) -> None:
        """Offer through `run.notice`, because a returned text would be repeated after each compaction."""
        prompt = run.last(Prompt)
        if not prompt or run.state.get(Offers) == prompt.id:
            return
        run.state[Offers] = prompt.id
        if any(entry and entry.id > prompt.id for entry in (run.last(Reply), run.last(Offered))):
            return  # A resumed run, which has had its offer.
        name = self._memories.name(run)
        if not name or "search_memory" not in run.tools or not (memory := await self._memories.existing(name)):
            return
        found = await memory.search(prompt.text, facts=5, passages=2, strict=True, reader=run)
        if found.warning:
            run.emit(Alert(found.warning))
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
