"""Puts a search's candidates in a better order, by a model that reads the question and each text together."""

import asyncio
import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from harness_core import UsageError, explain, in_thread
from harness_plugin_memory.endpoint import Endpoint
from harness_plugin_memory.indexer import REST_SECONDS
from harness_plugin_memory.settings import Settings
from harness_plugin_memory.storage import Hit, MemoryFault

if TYPE_CHECKING:
    from harness_plugin_memory.cross_encoder import CrossEncoder

MS_MARCO = "cross-encoder/ms-marco-MiniLM-L6-v2"


class Reranker(ABC):
    """Scores texts as answers to a query."""

    @abstractmethod
    async def score(self, query: str, texts: Sequence[str]) -> Sequence[float]:
        """A number for each text, in order. Higher is better."""

    async def aclose(self) -> None:  # noqa: B027
        """Called when the harness is left."""


def choose(settings: Settings) -> Reranker:
    """The reranker that the settings name."""
    if not settings.reranker:
        raise UsageError("memory.rerank_url is set, so memory.reranker must name the model that is served there.")
    name, _, model = settings.reranker.partition(":")
    if name == "local":
        return Local(model or MS_MARCO)
    if not settings.rerank_url:
        raise UsageError(f"memory.reranker is {settings.reranker!r}: start it with local, or set memory.rerank_url.")
    key = settings.rerank_api_key.get_secret_value() if settings.rerank_api_key else ""
    return Remote(settings.reranker, settings.rerank_url, key)


class Remote(Reranker):
    """A server with Cohere's form of `/rerank`."""

    def __init__(self, model: str, url: str, key: str) -> None:
        self._model = model
        self._endpoint = Endpoint(url, "/rerank", key, role="reranker", key_setting="memory.rerank_api_key")

    async def score(self, query: str, texts: Sequence[str]) -> Sequence[float]:
        body = {"model": self._model, "query": query, "documents": list(texts), "top_n": len(texts)}
        response = await self._endpoint.post(body)
        if response.status_code != 200:
            raise MemoryFault(self._endpoint.refusal(response))
        scores = {item["index"]: item["relevance_score"] for item in response.json()["results"]}
        return [scores.get(index, math.nan) for index in range(len(texts))]

    async def aclose(self) -> None:
        await self._endpoint.aclose()


class Local(Reranker):
    """A cross-encoder on this machine's CPU, which is loaded at its first use."""

    def __init__(self, model: str) -> None:
        if not all(map(find_spec, ["huggingface_hub", "numpy", "safetensors", "tokenizers"])):
            raise UsageError("The local reranker needs the memory plugin's `local` extra: install it.")
        self._model, self._loading = model, threading.Lock()
        self._loaded: CrossEncoder | None = None

    async def score(self, query: str, texts: Sequence[str]) -> Sequence[float]:
        encoder = self._loaded or await in_thread(self._load)
        # One text at a time, so that a search that has timed out leaves little work behind.
        return [await asyncio.to_thread(encoder.score, query, text) for text in texts]

    def _load(self) -> "CrossEncoder":
        from harness_plugin_memory.cross_encoder import CrossEncoder  # It imports numpy.

        with self._loading:
            self._loaded = self._loaded or CrossEncoder(self._model)
            return self._loaded


class Reranking:
    """A reranker that never fails a search: while it is down or slow, the order stays as it was."""

    def __init__(self, reranker: Reranker, timeout: float) -> None:
        self.reranker, self._timeout = reranker, timeout
        self._resting_until, self._failure = 0.0, ""

    async def sorted(self, query: str, hits: list[Hit]) -> list[Hit]:
        """Best first."""
        if len(hits) < 2 or time.monotonic() < self._resting_until:
            return hits
        try:
            scores = await asyncio.wait_for(self.reranker.score(query, [hit.text for hit in hits]), self._timeout)
            if not all(map(math.isfinite, scores)):
                raise MemoryFault("it did not give a score for each text")
            return [hit for _, hit in sorted(zip(scores, hits, strict=True), key=lambda pair: -pair[0])]
        except TimeoutError:
            self._failure = f"The reranker did not answer in {self._timeout:g} s."
        except Exception as error:
            self._failure = f"The reranker failed: {explain(error).rstrip('.')}."
        self._resting_until = time.monotonic() + REST_SECONDS
        return hits

    def take_warning(self) -> str:
        """What has gone wrong since this was last called, if anything."""
        failure, self._failure = self._failure, ""
        return failure and f"{failure} Memory is searched without it for now."
