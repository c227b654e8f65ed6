"""The standard plugins together."""

import subprocess
import sys
from pathlib import Path

import pytest

from harness_core import CallFinished, Harness
from harness_core.testing import call

GIVEN_IN_CODE = {"guardrails", "handoff"}
STANDARD = sorted({path.name for path in (Path(__file__).parents[1] / "plugins").iterdir()} - GIVEN_IN_CODE)


def test_the_command_completes_a_task_with_a_real_model(cli, workspace, llama):
    (workspace / "shopping.txt").write_text("oat milk\n")
    flags = "--model", "smol", "--base-url", llama, "--session", "s", "--set", "max_output_tokens=60"
    done = cli("run", "Read the file shopping.txt", *flags, "--set", "only=cli,openai,files")
    assert (done.returncode, bool(done.stdout.strip())) == (0, True), done.stderr
    assert "oat milk" in cli("show", "s").stdout


async def test_the_api_completes_tasks_with_a_real_model_and_no_retries(llama):
    async def get_weather(city: str) -> str:
        """Current weather in a city."""
        return "Sunny, 21 C"

    async with Harness("smol", base_url=llama, tools=[get_weather], only=["openai"], max_steps=3) as harness:
        for _ in range(2):
            result = await harness.run("What is the weather in Paris?")
            assert result.stop == "done", result.detail
            assert (await harness.log(result.session)).last(CallFinished).text == "Sunny, 21 C"


@pytest.mark.parametrize("name", STANDARD)
async def test_any_standard_plugin_can_be_switched_off_alone(make_harness, name):
    def ping():
        return "pong"

    async with make_harness(call("ping"), "Done.", tools=[ping], only=STANDARD, disable=[name]) as harness:
        events = [event async for event in harness.stream("Go")]
    assert (events[-1].result.stop, [event for event in events if event.kind == "alert"]) == ("done", [])
    assert name not in {spec.owner for spec in harness.agent.model.requests[0].tools}
    assert not any(plugin.broken for plugin in harness.plugins.all.values())


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "harness_core", "--help"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in report.splitlines()}
    heavy = """openai anthropic httpx2 aiohttp mcp rich prompt_toolkit genai_prices PIL trafilatura ddgs apsw numpy yaml
        tree_sitter opentelemetry docker playwright psycopg temporalio xllamacpp acp huggingface_hub"""
    assert "pluggy" in imported
    assert imported & set(heavy.split()) == set()
