#!/usr/bin/env bash
# Installs llama.cpp and converts two models for it, under ~/.cache/harness-llama.
# SmolLM2 is enough to prove a protocol, and Granite to choose a tool by itself.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")/../../tests/support/llama
cache=${XDG_CACHE_HOME:-$HOME/.cache}/harness-llama
mkdir -p "$cache" && cd "$cache"
[ -x llama/bin/llama-server ] || micromamba create -q -y -p "$cache/llama" -c conda-forge 'llama.cpp=*=cpu*'
convert() {
  [ ! -f "$1.gguf" ] || return 0
  HF_HUB_DISABLE_TELEMETRY=1 uv run -q --no-project --with huggingface_hub python -c "
from huggingface_hub import snapshot_download
snapshot_download('$2', local_dir='$1', allow_patterns=['config.json', 'tokenizer*', '*.jinja', 'model.safetensors'])"
  uv run -q --no-project --with gguf python "$here/to_gguf.py" "$1" "$1-f16.gguf"
  llama/bin/llama-quantize "$1-f16.gguf" "$1.part" Q8_0 2 >/dev/null 2>&1
  mv "$1.part" "$1.gguf"
}
convert smol HuggingFaceTB/SmolLM2-135M-Instruct
convert granite ibm-granite/granite-4.0-350m
