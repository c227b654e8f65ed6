"""Asks a server for the context window that is in force."""

import asyncio
from typing import Any

from pydantic_core import to_json

from harness_core.wire import Endpoint

OLLAMA_SMALLEST = 4096
LOAD_SECONDS = 120


def _at(data: Any, *path: str) -> Any:
    for step in path:
        data = data.get(step) if isinstance(data, dict) else None
    return data


def _entry(entries: Any, key: str, *names: str) -> Any:
    return next((e for e in entries if _at(e, key) in names), None) if isinstance(entries, list) else None


def _size(*candidates: Any) -> int | None:
    return next((size for size in candidates if isinstance(size, int) and size > 0), None)


async def served_window(endpoint: Endpoint, name: str, *, may_be_local: bool) -> int | None:
    """The window in tokens, from `/models` or from the status pages of llama.cpp, Ollama or LM Studio."""
    root = endpoint.url.removesuffix("/v1")
    paths = ["/models", f"{root}/props", f"{root}/api/ps", f"{root}/api/v1/models"]
    answers = await asyncio.gather(*map(endpoint.lookup, paths if may_be_local else paths[:1]))
    models, llamacpp, ollama, lmstudio = [*answers, {}, {}, {}][:4]
    if "models" in ollama:
        return await _ollama_window(endpoint, root, name, ollama)
    listed = _entry(models.get("data"), "id", name)
    loaded = _at(_entry(lmstudio.get("models"), "key", name), "loaded_instances") or [None]
    return _size(
        _at(llamacpp, "default_generation_settings", "n_ctx"),
        _at(loaded[0], "config", "context_length"),
        *(_at(listed, key) for key in ("max_model_len", "context_length", "max_context_length", "context_window")),
    )


async def _ollama_window(endpoint: Endpoint, root: str, name: str, running: dict[str, Any]) -> int | None:
    """Ollama drops old messages without a word, so here a guess that is too low beats none."""
    if name.endswith("cloud"):  # These do report an overflow.
        return None
    names = name, f"{name}:latest"
    if not _entry(running["models"], "name", *names):  # Only a loaded model has a window. This loads it.
        await endpoint.lookup(f"{root}/api/generate", to_json({"model": name}), LOAD_SECONDS)
        running = await endpoint.lookup(f"{root}/api/ps")
    return _size(_at(_entry(running.get("models"), "name", *names), "context_length"), OLLAMA_SMALLEST)
