"""What SQL stores share in order to list sessions by tag: both read the `tagged` and `usage` entries in place."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from harness_core.contracts.store import SessionInfo, SessionSummary
from harness_core.data.entries import Tagged
from harness_core.data.messages import Usage
from harness_core.data.records import encode

SUMMED = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens", "requests")
"""The counts of a `Usage`."""


def tag_data(key: str, value: str) -> bytes:
    """A tag as its entry is stored. The same tag always has the same bytes, so an index on them finds it."""
    return encode(Tagged(key, value))


def summarise(info: SessionInfo, tags: Iterable[str], sums: Sequence[Any]) -> SessionSummary:
    """A summary from the JSON of each tag's entry, and from the sums of `SUMMED`, of `cost` and of `estimated`."""
    *counts, cost, estimated = sums
    summed = {name: int(count or 0) for name, count in zip(SUMMED, counts, strict=True)}
    usage = Usage(**summed, cost=cost, estimated=bool(estimated))
    found = {tag["key"]: tag["value"] for tag in map(json.loads, tags)}
    return SessionSummary(**vars(info), tags=found, usage=usage)
