#!/usr/bin/env bash
# PostgreSQL with pgvector, which Debian bookworm lacks. It goes in /opt, because the server runs as `nobody`, who cannot
# reach a cache in root's home.
set -euo pipefail
[ -x /opt/harness-pgvector/bin/initdb ] || micromamba create -q -y -p /opt/harness-pgvector -c conda-forge postgresql pgvector
