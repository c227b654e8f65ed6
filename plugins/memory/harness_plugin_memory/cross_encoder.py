"""Runs a BERT cross-encoder from its published safetensors weights. numpy is enough for that, and spares PyTorch."""

import json
import os
from pathlib import Path
from typing import Any

import numpy
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from platformdirs import user_cache_path
from safetensors.numpy import load_file
from tokenizers import Tokenizer, Truncation

from harness_core import UsageError

Array = Any
SUPPORTED = {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute"}


def _file(model: str, name: str) -> str:
    """From a folder, or from Hugging Face once."""
    if os.path.isabs(folder := os.path.expanduser(model)):
        return os.path.join(folder, name)
    cache = user_cache_path("harness-memory", False)
    known = try_to_load_from_cache(model, name, cache_dir=cache)
    return known if isinstance(known, str) else hf_hub_download(model, name, cache_dir=cache)


class CrossEncoder:
    """`BertForSequenceClassification` with one label. Making and using it both block."""

    def __init__(self, model: str) -> None:
        config = self._config = json.loads(Path(_file(model, "config.json")).read_bytes())
        if any(config.get(key, value) != value for key, value in SUPPORTED.items()) or len(config["id2label"]) != 1:
            raise UsageError(f"{model} is not a BERT cross-encoder with one label. Serve it at memory.rerank_url.")
        weights = load_file(_file(model, "model.safetensors"))
        self._weights = {name.removeprefix("bert."): each.astype(numpy.float32) for name, each in weights.items()}
        tokenizer = Tokenizer.from_file(_file(model, "tokenizer.json"))
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=config["max_position_embeddings"])
        self._tokenizer = tokenizer.compile()

    def score(self, query: str, text: str) -> float:
        """The logit that the text answers the query."""
        tokens = self._tokenizer.encode((query, text))
        looked_up = {"word": tokens.ids, "token_type": tokens.type_ids, "position": list(range(len(tokens.ids)))}
        states = sum(self._weights[f"embeddings.{name}_embeddings.weight"][ids] for name, ids in looked_up.items())
        states = self._normalised("embeddings", states)
        for number in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            attended = self._linear(f"{layer}.attention.output.dense", self._attention(layer, states))
            states = self._normalised(f"{layer}.attention.output", states + attended)
            widened = _gelu(self._linear(f"{layer}.intermediate.dense", states))
            states = self._normalised(f"{layer}.output", states + self._linear(f"{layer}.output.dense", widened))
        return float(self._linear("classifier", numpy.tanh(self._linear("pooler.dense", states[0])))[0])

    def _attention(self, layer: str, states: Array) -> Array:
        by_head = len(states), self._config["num_attention_heads"], -1
        queries, keys, values = (
            self._linear(f"{layer}.attention.self.{name}", states).reshape(by_head).swapaxes(0, 1)
            for name in ("query", "key", "value")
        )
        scores = queries @ keys.swapaxes(1, 2) * queries.shape[-1] ** -0.5
        shares = numpy.exp(scores - scores.max(-1, keepdims=True))
        return (shares @ values / shares.sum(-1, keepdims=True)).swapaxes(0, 1).reshape(states.shape)

    def _linear(self, name: str, states: Array) -> Array:
        return states @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _normalised(self, name: str, states: Array) -> Array:
        spread = numpy.sqrt(states.var(-1, keepdims=True) + self._config["layer_norm_eps"])
        states = (states - states.mean(-1, keepdims=True)) / spread
        return states * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]


def _gelu(x: Array) -> Array:
    """The usual approximation by tanh, since numpy has no erf."""
    return 0.5 * x * (1 + numpy.tanh(0.7978845608 * x * (1 + 0.044715 * x * x)))
