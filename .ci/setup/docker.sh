#!/usr/bin/env bash
# A Docker API for the docker plugin's tests, which start the service and build a busybox image themselves.
set -euo pipefail
DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends podman runc busybox-static git python3
