#!/usr/bin/env bash
# What the tests of the sandbox and of the shell classifier run.
set -euo pipefail
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends bubblewrap curl git procps ripgrep util-linux
