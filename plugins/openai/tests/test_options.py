"""Options that vendors spell in their own ways, and what happens when one is refused."""

import asyncio
import sys
from types import SimpleNamespace
from typing import Annotated, Literal, get_args

import pytest
from google.genai.types import Schema
from openai.types.responses import ResponseError
from openai_mock import Mock, chat, error, recorder
from pydantic import BaseModel, Field
from sdk_types import as_sse, responses_events, sdk_reply

from harness_core import UsageError
from harness_core.wire import strict_schema
from harness_plugin_openai.vendors import VENDORS, url_of

ONLY = ["openai", "retry"]
QUICK = {"only": ONLY, "settings": {"retry": {"first_delay": 0, "attempts": 2}}}


def invalid(message):
    return error(400, {"error": {"message": message}})


@pytest.mark.parametrize(
    ("model", "thinking", "effort"),
    [
        ("kimi-k3", "off", "low"),
        ("kimi-k3", "max", "max"),
        ("mistral-large-latest", "off", "low"),
        ("magistral-medium-latest", "on", "high"),
        ("mistral-medium-2505", "high", None),
        ("gpt-5.6", "max", "max"),
        ("gpt-5.5-pro", "low", "medium"),
        ("gpt-5-pro", "low", "high"),
        ("openrouter:anthropic/claude-sonnet-5.6", "off", "low"),
        ("openrouter:anthropic/claude-sonnet-5.5", "off", "minimal"),
        ("openrouter:openai/gpt-oss-120b", "off", "minimal"),
        ("openrouter:z-ai/glm-4.7", "off", "none"),
    ],
)
async def test_a_model_gets_the_nearest_effort_that_it_has(model, thinking, effort):
    async with Mock(error(400)) as mock:
        await mock.run(model, thinking=thinking)
    assert (mock.bodies[0].get("reasoning_effort") or mock.bodies[0].get("reasoning", {}).get("effort")) == effort


async def test_claude_through_openrouter_is_cached():
    async with Mock(then=chat("Done.")) as mock:
        for model in ("anthropic/claude-opus-5", "z-ai/glm-5.3"):
            await mock.run(f"openrouter:{model}")
    assert [body.get("cache_control") for body in mock.bodies] == [{"type": "ephemeral"}, None]


async def test_the_system_text_leads_the_input_where_instructions_would_not_be_cached():
    async with Mock(then=sdk_reply()) as mock:
        for model in ("gpt-6.2-sol", "gpt-5.6"):
            await mock.run(model, instructions="Be brief.")
    newer, older = mock.bodies
    assert ("instructions" in newer, newer["input"][0]["role"]) == (False, "developer")
    assert newer["input"][0]["content"] == older["instructions"]


async def test_each_session_has_one_cache_key_which_does_not_show_its_id():
    async with Mock(then=sdk_reply()) as mock, mock.harness("gpt-5.6") as harness:
        for session in ("alice", "alice", "bob"):
            await harness.run("Go.", session=session)
    first, second, third = [body["prompt_cache_key"] for body in mock.bodies]
    assert first == second != third
    assert "alice" not in first


@pytest.mark.parametrize("code", get_args(ResponseError.model_fields["code"].annotation))
async def test_a_failed_response_is_tried_again_only_if_that_can_help(code):
    failure = {"code": code, "message": "Stopped.", "misalignment": {"detailed_explanation": "It read the vault."}}
    settings = {"retry": {"first_delay": 0, "attempts": 1, "fallback": ["gpt-5.2"]}}
    async with Mock(as_sse(responses_events("", [], failure)), sdk_reply()) as mock:
        result = await mock.run("gpt-6.2-sol", only=ONLY, settings=settings)
    if code in ("server_error", "rate_limit_exceeded", "vector_store_timeout"):
        assert result.stop == "done"
    else:
        assert (result.stop, len(mock.requests), "It read the vault." in result.detail) == ("error", 1, True)


@pytest.mark.parametrize(
    "body",
    [
        {"code": "misalignment_policy_violation", "message": "No.", "misalignment": {"detailed_explanation": "Why."}},
        {"code": 403, "message": "No.", "metadata": {"reasons": ["Why."], "flagged_input": "a rate_limit"}},
    ],
)
async def test_a_safety_stop_under_403_is_not_blamed_on_the_key_nor_handed_on(body):
    async with Mock(error(403, {"error": body}), chat("Done.")) as mock:
        result = await mock.run(only=ONLY, settings={"retry": {"fallback": ["other"]}})
    assert (result.stop, len(mock.requests)) == ("error", 1)
    assert "Why." in result.detail
    assert "key" not in result.detail


@pytest.mark.parametrize(
    ("reply", "shown", "requests"),
    [
        (chat("Half", finish="content_filter: RECITATION"), "refused to answer (content_filter: RECITATION)", 1),
        (chat(finish="function_call_filter: MALFORMED_FUNCTION_CALL"), "MALFORMED_FUNCTION_CALL", 2),
        (chat(finish="novel"), "empty reply (finish reason: novel)", 2),
        (error(400, {"error": {"code": "tool_use_failed", "message": "Bad call."}}), "Bad call.", 2),
        (error(500, "Broken.", x_should_retry="false"), "Broken.", 1),
    ],
)
async def test_an_odd_ending_is_reported_in_the_vendors_words(reply, shown, requests):
    async with Mock(then=reply) as mock:
        result = await mock.run("gemini-3.8-flash", **QUICK)
    assert (result.stop, shown in result.detail, len(mock.requests)) == ("error", True, requests)


async def test_a_refused_option_is_left_out_from_then_on_also_for_sessions_that_failed_together():
    def reply(body):
        return invalid("Unsupported parameter: 'temperature'.") if "temperature" in body else chat("Done.")

    async with Mock(then=reply) as mock, mock.harness("azure:mine", temperature=0, **QUICK) as harness:
        results = await asyncio.gather(*(harness.run("Go.") for _ in range(3)))
        sent = len(mock.requests)
        await harness.run("Go.")
    assert {result.stop for result in results} == {"done"}
    assert "`temperature` is left out" in results[0].alerts[0]
    assert len(mock.requests) == sent + 1


@pytest.mark.parametrize(("options", "requests"), [({"seed": 1}, 2), ({"extra_body": {"seed": 1}}, 1), ({}, 1)])
async def test_an_error_that_goes_on_naming_an_option_ends_the_run(options, requests):
    async with Mock(then=invalid("Bad seed.")) as mock:
        assert ((await mock.run(**options, **QUICK)).stop, len(mock.requests)) == ("error", requests)


async def test_a_model_that_turns_out_to_need_thinking_gets_its_lowest_effort():
    async with Mock(invalid("Reasoning is mandatory for this endpoint."), chat("Done.")) as mock:
        assert (await mock.run("openrouter:new/model", thinking="off", **QUICK)).stop == "done"
    assert [body["reasoning"]["effort"] for body in mock.bodies] == ["none", "minimal"]


async def test_a_deployment_that_refuses_tools_on_chat_moves_to_responses():
    async with Mock(invalid("Function tools with reasoning_effort are not supported here."), sdk_reply()) as mock:
        assert (await mock.run("azure:mine", tools=[recorder()[0]], **QUICK)).stop == "done"
    assert mock.requests[1].url.path.endswith("/responses")
    assert [tool["type"] for tool in mock.bodies[1]["tools"]] == ["function"]


class Tree(BaseModel):
    children: list["Tree"]


class Counts(BaseModel):
    counts: dict[str, int]


class Defaults(BaseModel):
    size: int = 3


@pytest.mark.parametrize("output", [Tree, Counts, Defaults])
def test_a_schema_is_not_made_strict_if_that_would_rule_out_a_valid_answer(output):
    assert strict_schema(output.model_json_schema(), all_required=True) is None


async def test_a_server_whose_grammar_would_block_calls_enforces_a_schema_only_without_tools():
    async with Mock(then=chat("{}")) as mock:
        for tools in ([], [recorder()[0]]):
            await mock.run("vllm:m", output=Defaults, tools=tools)
    assert ["response_format" in body for body in mock.bodies] == [True, False]


async def test_azure_without_a_key_signs_in_with_entra_but_only_at_its_own_hosts(monkeypatch):
    tokens = ["second", "first"]
    provider = SimpleNamespace(DefaultAzureCredential=object, get_bearer_token_provider=lambda *_: tokens.pop)
    monkeypatch.setitem(sys.modules, "azure.identity", provider)
    at_azure = {"openai": {"vendors": {"azure": {"urls": r"127\.0\.0\.1:\d+"}}}}
    async with Mock(then=chat("Done.")) as mock:
        await mock.run("azure:mine")
        async with mock.harness("azure:mine", settings=at_azure, context_window=100_000) as harness:
            results = [await harness.run("Go.") for _ in range(3)]
        monkeypatch.setitem(sys.modules, "azure.identity", None)
        with pytest.raises(UsageError, match=r"AZURE_OPENAI_API_KEY.*azure-identity"):
            await mock.run("azure:mine", settings=at_azure)
    assert [seen.headers.get("Authorization") for seen in mock.requests] == [None, "Bearer first", "Bearer second"]
    assert results[2].detail.startswith("Could not sign in to Azure")


async def test_geminis_compatible_endpoint_gets_only_the_keywords_that_its_parser_knows():
    def plot(
        kind: Literal["bar"], size: Literal[1, 2], step: Annotated[int, Field(gt=0)] | None, tree: Tree, by: Counts
    ):
        return "drawn"

    async with Mock(chat("Done.")) as mock:
        await mock.run("gemini-3.8-flash", tools=[plot])
    sent = mock.bodies[0]["tools"][0]["function"]["parameters"]
    Schema.model_validate(sent)
    assert sent["properties"]["kind"] == {"type": "string", "enum": ["bar"]}
    assert sent["properties"]["size"] == {"type": "integer", "description": "One of [1, 2]."}
    assert sent["properties"]["step"] == {"type": "integer", "nullable": True}
    assert b"additionalProperties" not in mock.requests[0].raw


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        (":8000", "http://127.0.0.1:8000/v1"),
        ("gpu.example", "http://gpu.example:11434/v1"),
        ("[::1]:9", "http://[::1]:9/v1"),
        ("https://gpu.example/ollama/", "https://gpu.example/ollama/v1"),
    ],
)
def test_ollama_is_where_its_variable_says(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert url_of(VENDORS["ollama"]) == url
