"""The changes that are made to a memory, whichever store keeps it. Each takes place in one transaction."""

import json
import os
import time
from collections.abc import Sequence

from harness_core import UsageError
from harness_plugin_files.paths import inside
from harness_plugin_memory import words
from harness_plugin_memory.storage import Hit, Passage, Records


def remember(records: Records, text: str, replaces: int, call: str, outcome: str = "") -> str:
    """Add a fact, drop one, or both, and say what happened. The same `call` again changes nothing."""
    if answer := records.answer_to(call):
        return answer
    said = []
    if replaces:
        forget_fact(records, replaces)
        said.append(f"Forgot fact {replaces}.")
    fact = Hit("fact", 0, text, time.time(), outcome=outcome)
    if text and (known := records.fact_with(_sameness(fact))):
        records.renew_fact(known, text, fact.saved)
        said.append(f"Already known, as fact {known}.")
    elif text:
        said.append(f"Remembered as fact {add_if_new(records, fact)}.")
    records.keep_answer(call, answer := " ".join(said))
    return answer


def _sameness(fact: Hit) -> str:
    return words.sameness(fact.text) + (f"\n{fact.outcome}" if fact.outcome else "")


def add_if_new(records: Records, fact: Hit) -> int | None:
    """The fact's new id, or None if the memory has it already."""
    if records.fact_with(_sameness(fact)):
        return None
    return records.add_fact(fact, _sameness(fact), words.indexed(fact.text))


def forget_fact(records: Records, id: int) -> None:
    """Erase it, and what it has replaced."""
    if not records.get("fact", id):
        raise UsageError(f"There is no fact {id}, so nothing was changed.")
    records.delete_fact(id)


def merge(records: Records, old: Sequence[Hit], text: str, at: float) -> Hit | None:
    """Replace facts with one that keeps them inside it. `at` is the time of the consolidation that this is part of.

    Nothing happens if one of them has changed since it was read, or another fact has that text.
    """
    kept = [{"text": fact.text, "saved": fact.saved, "origins": fact.origins} for fact in old]
    new = Hit("fact", 0, text, max(fact.saved for fact in old), origins=json.dumps({"at": at, "facts": kept}))
    if any(records.get("fact", fact.id) != fact for fact in old):
        return None
    if records.fact_with(_sameness(new)) not in (None, *(fact.id for fact in old)):
        return None
    for fact in old:
        records.delete_fact(fact.id)
    return records.get("fact", add_if_new(records, new) or 0)


def originals(fact: Hit) -> list[Hit]:
    """The facts that consolidation has replaced with this one."""
    return [Hit("fact", 0, **each) for each in json.loads(fact.origins)["facts"]] if fact.origins else []


def undo(records: Records, ids: Sequence[str]) -> str:
    """Bring back what these facts have replaced, or with none, all that the latest consolidation did."""
    merged = {str(fact.id): fact for fact in records.facts() if fact.origins}
    if unknown := [id for id in ids if id not in merged]:
        raise UsageError(f"{unknown[0]} is not the id of a consolidated fact, so nothing was changed.")
    if not merged:
        raise UsageError("There is no consolidation to undo.")
    times = {id: json.loads(fact.origins)["at"] for id, fact in merged.items()}
    latest = max(times.values())
    chosen = [merged[id] for id in dict.fromkeys(ids or (id for id in merged if times[id] == latest))]
    for fact in chosen:
        records.delete_fact(fact.id)
    restored = [add_if_new(records, original) for fact in chosen for original in originals(fact)]
    return f"Consolidated facts removed: {len(chosen)}. Facts restored: {sum(map(bool, restored))}."


def put_file(records: Records, path: str, digest: str, passages: Sequence[Passage]) -> None:
    """Store a file in place of its earlier version. Its name counts among the words of each passage."""
    records.drop_files([path])
    name = os.path.basename(path)
    records.add_file(path, digest, [(line, text, words.indexed(f"{name} {text}")) for line, text in passages])


def forget_path(records: Records, top: str) -> int | None:
    """Drop a file or all under a folder. Returns how many files that was; None if nothing is known there."""
    files, added = ([path for path in paths if inside(path, top)] for paths in (records.digests(), records.sources()))
    records.drop_files(files)
    records.drop_sources(added)
    return len(files) if files or added else None
