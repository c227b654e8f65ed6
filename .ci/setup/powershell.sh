#!/usr/bin/env bash
# Installs PowerShell under ~/.cache/harness-powershell.
set -euo pipefail
cache=${XDG_CACHE_HOME:-$HOME/.cache}/harness-powershell
[ -x "$cache/bin/pwsh" ] || micromamba create -q -y -p "$cache" -c conda-forge powershell
