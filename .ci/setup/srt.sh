#!/usr/bin/env bash
# Installs Anthropic's sandbox runtime and the Node that it needs, under ~/.cache/harness-srt.
set -euo pipefail
cache=${XDG_CACHE_HOME:-$HOME/.cache}/harness-srt
mkdir -p "$cache" && cd "$cache"
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends bubblewrap curl ripgrep socat
[ -x node/bin/node ] || micromamba create -q -y -p "$cache/node" -c conda-forge 'nodejs=22'
if [ ! -x node_modules/.bin/srt ]; then
  npm install --silent --no-audit --no-fund --prefix . @anthropic-ai/sandbox-runtime@0.0.84
fi
