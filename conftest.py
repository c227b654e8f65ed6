"""What every test shares: a clean environment, the `harness` command, and the real model server."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from real_parts import free_port, serving

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
# A plugin's test helpers live with it. The tests of plugins that build on it may import them too.
sys.path += map(str, sorted(Path(__file__).parent.glob("*/*/tests/support")))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"A skip fails in CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def clean_environment(harness_home, tmp_path_factory, monkeypatch):
    """No test sees the developer's keys, skills or configuration. Download caches stay where they are."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(CACHE))
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # Or each process that a test starts compiles an SDK.
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    for name in [
        name
        for name in os.environ
        if name.endswith("_API_KEY") or name.startswith(("OPENAI_", "ANTHROPIC_", "CLAUDE_", "OLLAMA_"))
    ]:
        monkeypatch.delenv(name)


@pytest.fixture
def cli(workspace):
    """Runs the real `harness` command in the workspace."""

    def run(*arguments, input="", cwd=workspace, env=None):
        command = [sys.executable, "-m", "harness_core", *map(str, arguments)]
        return subprocess.run(
            command, cwd=cwd, env=os.environ | (env or {}), input=input, capture_output=True, text=True
        )

    return run


@pytest.fixture(scope="session")
def smol_gguf():
    if not (model := CACHE / "harness-llama/smol.gguf").exists():
        pytest.skip("The test model is missing: run ./dev bash .ci/setup/llama.sh")
    return model


@pytest.fixture(scope="session")
def llama(smol_gguf):
    """The base URL of llama.cpp, serving SmolLM2-135M as "smol" with a window of 4,096 tokens."""
    port, template = free_port(), Path(__file__).parent / "tests/support/llama/tools.jinja"
    flags = "-a smol --jinja --reasoning off --embeddings --pooling mean --temp 0 -c 4096 -np 1 -t 1 -tb 2 --offline"
    command = [smol_gguf.parent / "llama/bin/llama-server", "-m", smol_gguf, "--chat-template-file", template]
    with serving([*command, *flags.split(), "--host", "127.0.0.1", "--port", port], f"http://127.0.0.1:{port}/health"):
        yield f"http://127.0.0.1:{port}/v1"
