"""Keyword search, and the fusion of its ranking with that of the vectors."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence

from harness_plugin_memory.storage import Hit, Kind, Records

POOL = 20
"""How many candidates each kind of search puts forward."""
MATCH_BUDGET = 10_000
"""BM25 scores every row that matches, so the commonest words of a question are left out beyond this many matches."""
RANK_OFFSET = 60
RECENCY_BONUS, HALF_LIFE = 0.05, 30 * 86_400
"""A new fact gains about three places on a very old one."""


def by_keyword(records: Records, kind: Kind, terms: Sequence[str], *, strict: bool) -> list[int]:
    """Ids, best first. Any one term makes a match; with `strict`, a passage needs half of them, and at least two."""
    counts = {term: count for term in terms if (count := records.count_matches(kind, term, MATCH_BUDGET))}
    chosen, matches = {}, 0
    for term in sorted(counts, key=counts.__getitem__):
        if (matches := matches + counts[term]) > MATCH_BUDGET:
            break
        chosen[term] = counts[term]
    ids = records.best_matches(kind, chosen, POOL) if chosen else []
    if not strict or kind == "fact":
        return ids
    needed = max(2, math.ceil(len(terms) / 2))
    return [each for each in ids if records.terms_held(kind, each, list(counts)) >= needed]


def fuse(records: Records, kind: Kind, rankings: Iterable[Iterable[int]], limit: int) -> list[Hit]:
    """Reciprocal rank fusion."""
    scores: dict[int, float] = defaultdict(float)
    for ranking in rankings:
        for place, each in enumerate(ranking, 1):
            scores[each] += 1 / (RANK_OFFSET + place)
    hits = [hit for each in scores if (hit := records.get(kind, each))]
    return sorted(hits, key=lambda hit: -scores[hit.id] * (1 + RECENCY_BONUS * _freshness(hit)))[:limit]


def _freshness(hit: Hit) -> float:
    """The day on which a file was indexed says nothing about it, so only facts age."""
    return math.pow(0.5, max(0, time.time() - hit.saved) / HALF_LIFE) if hit.kind == "fact" else 0
