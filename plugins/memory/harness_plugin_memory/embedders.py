"""The two embedders that are built in, and the choice among all."""

import asyncio
import os
import threading
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from harness_core import UsageError, in_thread, suggest
from harness_plugin_memory.endpoint import Endpoint
from harness_plugin_memory.extensions import Embedder
from harness_plugin_memory.indexer import EmbedderFault
from harness_plugin_memory.settings import Settings

if TYPE_CHECKING:
    from fastembed import TextEmbedding

MINILM = "Xenova/all-MiniLM-L6-v2"
TOO_LONG = (400, 413, 422, 500)
"""How servers refuse a text or a batch that is too large for them. The last is llama.cpp's."""
SHORTEST_CUT = 100


def choose(settings: Settings, added: Sequence[Embedder]) -> tuple[Embedder, str]:
    """The embedder and the model that the settings name."""
    if not settings.embedder:
        raise UsageError("memory.base_url is set, so memory.embedder must name the model that is served there.")
    name, _, model = settings.embedder.partition(":")
    known = {embedder.name: embedder for embedder in added}
    embedder: Embedder
    if name in known:
        embedder = known[name]
    elif name == Local.name:
        embedder = Local()
    elif name == OpenAICompatible.name:
        embedder = OpenAICompatible(settings)
    elif settings.base_url:
        embedder, model = OpenAICompatible(settings), settings.embedder
    else:
        names = [Local.name, OpenAICompatible.name, *known]
        raise UsageError(
            f"memory.embedder is {settings.embedder!r}: start it with one of {', '.join(names)}, "
            f"or set memory.base_url.{suggest(name, names)}"
        )
    return embedder, model or embedder.default_model


class OpenAICompatible(Embedder):
    """A server with OpenAI's form of `/embeddings`."""

    name = "openai"
    default_model = "text-embedding-3-small"

    def __init__(self, settings: Settings) -> None:
        url, key = settings.base_url, settings.api_key.get_secret_value() if settings.api_key else ""
        if not url:  # OpenAI's two variables belong together, and its key goes to no other URL.
            url = os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"
            key = key or os.environ.get("OPENAI_API_KEY", "")
        self._endpoint = Endpoint(url, "/embeddings", key, role="embedder", key_setting="memory.api_key")

    def identity(self, model: str) -> str:
        return f"{model} at {self._endpoint.place}"

    async def embed(self, model: str, texts: Sequence[str], *, query: bool) -> Sequence[Sequence[float]]:
        response = await self._endpoint.post({"model": model, "input": list(texts)})
        if response.status_code in TOO_LONG and len(texts) > 1:
            return [vector for text in texts for vector in await self.embed(model, [text], query=query)]
        if response.status_code in TOO_LONG and len(texts[0]) > SHORTEST_CUT:
            return await self.embed(model, [texts[0][: len(texts[0]) // 2]], query=query)
        if response.status_code != 200:
            raise EmbedderFault(self._endpoint.refusal(response))
        return await in_thread(lambda: _vectors_in(response.json()))

    async def aclose(self) -> None:
        await self._endpoint.aclose()


def _vectors_in(body: Any) -> list[list[float]]:
    return [item["embedding"] for item in sorted(body["data"], key=lambda item: item.get("index", 0))]


class Local(Embedder):
    """A model that fastembed runs on this machine's CPU."""

    name = "local"
    default_model = MINILM
    _loading = threading.Lock()
    """For the whole process, as fastembed's list of models is."""

    def __init__(self) -> None:
        if not find_spec("fastembed"):
            raise UsageError("The local embedder needs fastembed, the memory plugin's `local` extra: install it.")
        self._loaded: TextEmbedding | None = None

    async def embed(self, model: str, texts: Sequence[str], *, query: bool) -> Sequence[Sequence[float]]:
        def work() -> list[list[float]]:
            with self._loading:
                loaded = self._loaded = self._loaded or _load(model)
            return [vector.tolist() for vector in (loaded.query_embed if query else loaded.passage_embed)(texts)]

        # Not on a daemon thread: the process aborts if it exits while onnxruntime is at work.
        return await asyncio.to_thread(work)


def _load(model: str) -> "TextEmbedding":
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType
    from platformdirs import user_cache_path

    if model == MINILM and all(known["model"] != model for known in TextEmbedding.list_supported_models()):
        TextEmbedding.add_custom_model(model, PoolingType.MEAN, True, ModelSource(hf=model), dim=384)
    # Its default is a folder in /tmp, which other users can write to.
    cache = os.environ.get("FASTEMBED_CACHE_PATH") or str(user_cache_path("harness-memory", False))
    return TextEmbedding(model, cache_dir=cache)
