#!/usr/bin/env bash
# Installs the real chat clients that the server's tests use, under ~/.cache/harness-chat.
set -euo pipefail
example=$(dirname "$(readlink -f "$0")")/../../docs/examples/chat
cache=${XDG_CACHE_HOME:-$HOME/.cache}/harness-chat
mkdir -p "$cache" && cd "$cache"
cp "$example/package.json" .
npm install --silent --no-audit --no-fund @ag-ui/client@1
