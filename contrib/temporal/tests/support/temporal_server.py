"""A real Temporal server on loopback, and real `harness worker` processes."""

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from real_parts import free_port, serving, wait_until

TEMPORAL = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "harness-temporal/bin/temporal"


@contextmanager
def running_temporal():
    """Gives its address."""
    if not TEMPORAL.exists():
        pytest.skip("Temporal is missing: run bash .ci/setup/temporal.sh")
    address = f"127.0.0.1:{(port := free_port())}"

    def ready():
        command = [TEMPORAL, "operator", "namespace", "describe", "-n", "default", "--address", address]
        return subprocess.run(command, capture_output=True).returncode == 0

    command = [TEMPORAL, "server", "start-dev", "--ip", "127.0.0.1", "--port", port, "--headless"]
    with serving(command, ready, env=os.environ | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}) as server:
        yield address
        server.kill()  # A graceful stop waits seconds for long polls.


class Workers:
    """Starts workers, with the settings that the environment holds, and ends them."""

    def __init__(self, folder, echo=True):
        self.folder, self.echo, self.started = folder, echo, []

    def start(self, *arguments, count=1, **env):
        command = [sys.executable, "-m", "harness_core", "worker", *arguments]
        env = os.environ | {"PYTHONPATH": str(Path(__file__).parent)} | env
        new = []
        for _ in range(count):
            with tempfile.NamedTemporaryFile(dir=self.folder, suffix=".log", delete=False) as log:
                new.append(subprocess.Popen(command, cwd=self.folder, env=env, stdout=log, stderr=log))
            new[-1].said = Path(log.name).read_text
        self.started += new
        wait_until(lambda: all("Working on" in worker.said() or worker.poll() is not None for worker in new))
        for worker in new:
            assert worker.poll() is None, worker.said()
        return new

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for worker in self.started:
            worker.kill()
            worker.wait()
            if self.echo:  # For pytest to show with a failure.
                print(worker.said()[-3000:])
