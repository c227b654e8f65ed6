"""What a request costs: by the user's price, else the server's own figure, else the list in genai-prices."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from pydantic import Field

from harness_core import Model, PluginSettings, Usage

Pricer = Callable[[Usage], float]


class Price(PluginSettings):
    """In US dollars for a million tokens."""

    input: float = Field(ge=0, description="Input tokens.")
    output: float = Field(ge=0, description="Output tokens, reasoning included.")
    cache_read: float | None = Field(None, ge=0, description="Input read from the cache. By default, as input.")
    cache_write: float | None = Field(None, ge=0, description="Input written to the cache. By default, as input.")

    def of(self, usage: Usage) -> float:
        """What this usage costs."""
        read, written = _cached(usage)
        return (
            (usage.input_tokens - read - written) * self.input
            + read * (self.input if self.cache_read is None else self.cache_read)
            + written * (self.input if self.cache_write is None else self.cache_write)
            + usage.output_tokens * self.output
        ) / 1e6


def _cached(usage: Usage) -> tuple[int, int]:
    """The tokens read from the cache and written to it. A server may report more of them than of input."""
    read = min(usage.cache_read_tokens, usage.input_tokens)
    return read, min(usage.cache_write_tokens, usage.input_tokens - read)


def _list_price(provider: Any, listing: Any, long_cache: bool, usage: Usage) -> float:
    from genai_prices import Usage as Counts

    if usage.cost is not None:
        return usage.cost
    read, written = _cached(usage)
    counts = Counts(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=written if long_cache else None,
    )
    return float(listing.calc_price(counts, provider).total_price)


class Prices:
    """Finds each model's price once."""

    def __init__(self, given: Mapping[str, Price]) -> None:
        self._given = given
        # Weak, because a service connects a model for each tenant's key.
        self._pricers: WeakKeyDictionary[Model, Pricer | None] = WeakKeyDictionary()

    async def pricer(self, model: Model) -> Pricer | None:
        """The function from a model's usage to dollars, if its price is known."""
        if model not in self._pricers:
            self._pricers[model] = await self._find(model)
        return self._pricers[model]

    async def _find(self, model: Model) -> Pricer | None:
        if price := self._given.get(f"{model.vendor}:{model.name}") or self._given.get(model.name):
            return price.of
        from harness_core.wire import listed, may_be_listed

        found = await asyncio.to_thread(listed, model) if may_be_listed(model) else None
        if not found and model.vendor == "openrouter":  # A route such as `auto` has a price only afterwards.
            return lambda usage: usage.cost or 0
        return partial(_list_price, *found, getattr(model, "long_cache", False)) if found else None
