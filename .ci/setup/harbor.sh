#!/usr/bin/env bash
# Installs Harbor, on a Python 3.12 of its own, under ~/.cache/harness-harbor.
set -euo pipefail
cache=${XDG_CACHE_HOME:-$HOME/.cache}/harness-harbor
[ -x "$cache/python/bin/python" ] || micromamba create -q -y -p "$cache/python" -c conda-forge python=3.12
[ -x "$cache/env/bin/python" ] || uv venv -q --no-project --python "$cache/python/bin/python" "$cache/env"
# The tests put the clone itself on the module path. These give it its dependencies and its version.
uv pip install -q --python "$cache/env" 'harbor==0.26.*' "$(dirname "$(readlink -f "$0")")/../.."
