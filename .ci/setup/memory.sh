#!/usr/bin/env bash
# Downloads MiniLM for the local embedder and reranker, to ~/.cache/harness-memory.
set -euo pipefail
HF_HUB_DISABLE_TELEMETRY=1 .venv/bin/python -c "
import asyncio
from harness_plugin_memory.embedders import MINILM, Local
from harness_plugin_memory import rerankers
asyncio.run(rerankers.Local(rerankers.MS_MARCO).score('ready', ['ready']))
asyncio.run(Local().embed(MINILM, ['ready'], query=True))"
