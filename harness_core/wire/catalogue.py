"""What is published about a model: its prices, its window and its levels of effort."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from harness_core.contracts.models import Model


def listed(model: Model) -> tuple[Any, Any] | None:
    """The provider and the model in genai-prices, by the URL or else the vendor. Slow at first: use a thread."""
    from genai_prices.data_snapshot import get_snapshot

    for provider, url in ((None, model.base_url), (getattr(model, "listed_as", model.vendor), None)):
        with suppress(LookupError):
            if provider or url:
                return get_snapshot().find_provider_model(model.name, None, provider, url)
    return None


def may_be_listed(model: Model) -> bool:
    """False for a model on the user's own server, which spares loading the list."""
    vendor = getattr(model, "listed_as", model.vendor)
    return vendor not in (None, "custom", "scripted") or (model.base_url or "").startswith("https:")


EFFORTS = ("minimal", "low", "medium", "high", "xhigh", "max")


def nearest_effort(wanted: str, offered: Sequence[str]) -> str:
    """The effort that a model has which is closest to the one wanted; of two, the higher. `on` is medium."""
    rank = EFFORTS.index({"on": "medium", "off": "minimal"}.get(wanted, wanted))
    return min(offered, key=lambda effort: abs(EFFORTS.index(effort) - rank - 0.1))
