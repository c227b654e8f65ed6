"""Finds skills, commands and agents by a part of their name, or by a few words."""

import re
from collections import Counter
from collections.abc import Collection, Mapping

__all__ = ["nearest", "with_short_names"]

MOST_FOUND = 10


def nearest(descriptions: Mapping[str, str], words: str) -> list[str]:
    """The names that, with their descriptions, share the most words with these."""
    wanted = set(re.findall(r"[^\W_]+", words.lower()))
    scores = {name: sum(word in f"{name} {about}".lower() for word in wanted) for name, about in descriptions.items()}
    return sorted(filter(scores.get, scores), key=lambda name: -scores[name])[:MOST_FOUND]


def with_short_names(names: Collection[str]) -> dict[str, str]:
    """Each way to write a name, with the name. `tools:review` is also `review`, if nothing else is."""
    short = {name: name.rpartition(":")[2] for name in names}
    counts = Counter(short.values())
    return {last: name for name, last in short.items() if counts[last] == 1} | {name: name for name in names}
