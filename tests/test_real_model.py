"""A real model, with every standard plugin on, chooses its tool by itself."""

import pytest
from real_parts import free_port, serving

from harness_core import CallFinished


@pytest.fixture
def granite(smol_gguf):
    """The base URL of llama.cpp, serving Granite 4.0 350M with its own chat template."""
    if not (model := smol_gguf.with_name("granite.gguf")).exists():
        pytest.skip("The test model is missing: run ./dev bash .ci/setup/llama.sh")
    port, flags = free_port(), "--jinja --reasoning off --temp 0 -c 8192 -np 1 -t 1 --offline --host 127.0.0.1"
    command = [model.parent / "llama/bin/llama-server", "-m", model, *flags.split(), "--port", port]
    with serving(command, f"http://127.0.0.1:{port}/health"):
        yield f"http://127.0.0.1:{port}/v1"


async def test_the_model_edits_a_file_unaided(make_harness, workspace, granite):
    (workspace / "greeting.txt").write_text("Dear Ada,\nWelcome.\n")
    options = {"model": "granite", "base_url": granite, "max_steps": 4, "max_output_tokens": 80}
    async with make_harness(only=None, disable=["web"], **options) as harness:
        events = [event async for event in harness.stream("Replace Ada with Grace in greeting.txt.")]
    assert ("edit_file", "ok") in [(event.tool, event.status) for event in events if isinstance(event, CallFinished)]
    assert (workspace / "greeting.txt").read_text() == "Dear Grace,\nWelcome.\n"
