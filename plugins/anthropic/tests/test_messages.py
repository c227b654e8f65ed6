"""What is particular to Messages. The tables of vendors and of errors, which cover it too, are with `openai`."""

import anthropic
import pytest
from openai_mock import Mock, error, messages, recorder, sse
from sdk_types import as_sse, messages_events

from harness_core import Harness, Run, Usage
from harness_plugin_anthropic import MessagesModel
from harness_plugin_anthropic.abilities import abilities_of

MODEL = "claude-opus-5-6"
CALL = {"type": "tool_use", "id": "toolu_1", "name": "note", "input": {"n": 1}}
PAGE = {"url": "https://example.com", "title": "News"}
HIT = {"type": "web_search_result", "encrypted_content": "sealed", **PAGE}
CITATION = {"type": "web_search_result_location", "encrypted_index": "at", "cited_text": "Found", **PAGE}
SEARCH = [
    {"type": "server_tool_use", "id": "srv", "name": "web_search", "input": {"query": "news"}},
    {"type": "web_search_tool_result", "tool_use_id": "srv", "content": [HIT]},
]


async def test_blocks_go_back_untouched_and_in_place_after_a_reload(tmp_path):
    blocks = [
        {"type": "thinking", "thinking": "", "signature": "sig"},
        {"type": "redacted_thinking", "data": "hidden"},
        *SEARCH,
        {"type": "text", "text": "Found.", "citations": [CITATION]},
    ]
    async with Mock(messages(*blocks, " "), messages("Done.")) as mock:
        for _ in range(2):
            async with mock.harness(MODEL, store=tmp_path / "log.db") as harness:
                await harness.run("Go.", session="s")
    assert mock.bodies[1]["messages"][1]["content"] == blocks
    assert mock.requests[1].headers["anthropic-beta"] == "thinking-binding-controls-2026-08-01"


async def test_a_paused_turn_is_carried_on_and_billed_as_one_reply():
    async with Mock(messages("Looking. ", SEARCH[0], stop="pause_turn"), messages(SEARCH[1], "Found.")) as mock:
        result = await mock.run(MODEL, settings={"anthropic": {"hosted_search": True}})
    assert (result.stop, result.text, result.usage.input_tokens) == ("done", "Looking. Found.", 200)
    assert mock.bodies[0]["tools"] == [{"type": "web_search_20250305", "name": "web_search"}]
    paused = {"role": "assistant", "content": [{"type": "text", "text": "Looking. "}, SEARCH[0]]}
    assert mock.bodies[1]["messages"][1:] == [paused]


async def test_a_turn_that_pauses_for_ever_is_given_up_and_still_billed():
    async with Mock(then=messages(SEARCH[0], stop="pause_turn")) as mock:
        result = await mock.run(MODEL)
    assert (result.stop, result.usage.input_tokens) == ("error", 1000)


@pytest.mark.parametrize(("cache", "mark"), [("1h", {"type": "ephemeral", "ttl": "1h"}), ("off", None)])
async def test_cache_marks_stand_on_the_system_text_and_the_last_block(cache, mark):
    async with Mock(messages(CALL, CALL | {"id": "toolu_2"}), messages("Done.")) as mock:
        await mock.run(MODEL, tools=[recorder()[0]], settings={"anthropic": {"cache": cache}})
    body = mock.bodies[1]
    blocks = body["system"] + [block for turn in body["messages"] for block in turn["content"]]
    assert [block.get("cache_control") for block in blocks] == [mark, None, None, None, None, mark]
    assert [block["tool_use_id"] for block in body["messages"][-1]["content"]] == ["toolu_1", "toolu_2"]


async def test_cached_tokens_count_as_input():
    usage = {"input_tokens": 5, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 25}
    async with Mock(messages("Done.", usage=usage)) as mock:
        assert (await mock.run(MODEL)).usage == Usage(100, 10, 70, 25, requests=1)


async def test_pings_do_not_keep_a_silent_stream_alive_and_its_input_is_billed():
    start = sse({"type": "message_start", "message": {"usage": {"input_tokens": 100}}})
    async with Mock([start, *[sse({"type": "ping"}), 0.03] * 300]) as mock:
        result = await mock.run(MODEL, settings={"anthropic": {"idle_timeout": 0.5}})
    assert "sent nothing for 0.5 s" in result.detail
    assert result.usage.input_tokens == 100


@pytest.mark.parametrize(("reason", "stop"), [("refusal", "error"), ("max_tokens", "unfinished")])
async def test_a_refusal_or_a_cut_reply_is_not_done(reason, stop):
    async with Mock(messages("Half", stop=reason)) as mock:
        assert (await mock.run(MODEL)).stop == stop


@pytest.mark.parametrize(("model", "sent"), [(MODEL, 3), ("deepseek-flash", 0)])
async def test_the_anthropic_variables_go_to_no_other_vendor(monkeypatch, model, sent):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "ambient-key")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: ambient-team")
    async with Mock(messages("Done.")) as mock:
        assert (await mock.run(model, base_url=f"{mock.root}/anthropic")).text == "Done."
    assert mock.requests[0].url.path == "/anthropic/v1/messages"
    assert sum("ambient" in value for value in mock.requests[0].headers.values()) == sent


async def test_the_users_own_client_is_used():
    async with Mock(messages("Done.")) as mock, anthropic.AsyncAnthropic(base_url=mock.root, api_key="own") as client:
        assert (await mock.run(MessagesModel(MODEL, client))).text == "Done."
        assert not client.is_closed()
    assert mock.requests[0].headers["Authorization"] == "Bearer own"


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("claude-3-5-haiku-20241022", None),
        ("claude-opus-4-20250514", "enabled"),
        ("claude-haiku-4-5-20251001", "enabled"),
        ("claude-sonnet-4-6", "adaptive"),
        ("claude-fable-5", "adaptive"),
    ],
)
def test_thinking_is_spelt_for_the_models_generation(name, kind):
    assert abilities_of(name).thinking_fields("high", 32_000).get("thinking", {}).get("type") == kind


@pytest.mark.parametrize("interrupts", [True, False])
async def test_a_search_left_open_beside_a_call_is_dropped_once_the_user_speaks(interrupts):
    async def note(run: Run, n: int) -> str:
        if interrupts:
            run.notice("Stop searching.")
        return "noted"

    first, second = ({"type": "thinking", "thinking": word, "signature": "sig"} for word in ("One", "Two"))
    replies = messages(first, SEARCH[0], second, CALL), messages(SEARCH[1], "Found."), messages("Done.")
    async with Mock(*replies) as mock, mock.harness(MODEL, tools=[note]) as harness:
        for _ in range(2):
            await harness.run("Go.", session="s")
    kept = [first, CALL] if interrupts else [first, SEARCH[0], second, CALL]
    assert [body["messages"][1]["content"] for body in mock.bodies[1:]] == [kept, kept]
    assert (SEARCH[1] in mock.bodies[2]["messages"][3]["content"]) != interrupts


async def test_hosted_search_takes_the_place_of_a_tool_with_its_name():
    def web_search(query: str) -> str:
        return "nothing"

    async with Mock(messages("Done.")) as mock:
        await mock.run(MODEL, tools=[web_search], settings={"anthropic": {"hosted_search": True}})
    assert mock.bodies[0]["tools"] == [{"type": "web_search_20250305", "name": "web_search"}]


async def test_arguments_stream_as_they_are_written_unless_a_gateway_refuses_that():
    refusal = error(400, "tools.0.custom.eager_input_streaming: Extra inputs are not permitted")
    async with Mock(refusal, messages("Done.")) as mock:
        assert (await mock.run(MODEL, tools=[recorder()[0]], only=["anthropic", "retry"])).stop == "done"
    assert [body["tools"][0].get("eager_input_streaming") for body in mock.bodies] == [True, None]


async def test_a_refusal_gives_its_reason_and_thinking_is_counted():
    details = {"type": "refusal", "category": "cyber", "explanation": "It is an exploit."}
    async with Mock(as_sse(messages_events("", [], stop_reason="refusal", stop_details=details))) as mock:
        result = await mock.run(MODEL)
    assert result.detail == f"{MODEL} refused to answer (cyber: It is an exploit.)."
    assert result.usage.reasoning_tokens == 4


@pytest.mark.parametrize(("name", "limit", "budget"), [("glm-5.3", 32_000, 16_384), ("unknown", 8192, 4096)])
async def test_another_vendors_model_has_room_to_answer_and_the_version_that_it_knows(name, limit, budget):
    async with Mock(messages("Done.")) as mock:
        await mock.run(f"anthropic:{name}", thinking="high")
    assert (mock.bodies[0]["max_tokens"], mock.bodies[0]["thinking"]["budget_tokens"]) == (limit, budget)
    assert mock.requests[0].headers["anthropic-version"] == "2023-06-01"


@pytest.mark.parametrize(
    ("url", "variable"),
    [
        ("https://api.deepseek.com/anthropic", None),
        ("https://openrouter.ai/api/v1", None),
        ("https://gateway.example", "ANTHROPIC_API_KEY"),
        ("https://api.anthropic.com", "ANTHROPIC_API_KEY"),
    ],
)
async def test_anthropics_key_does_not_follow_claudes_name_to_another_vendors_host(monkeypatch, url, variable):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "ambient-key")
    async with Harness(MODEL, base_url=url, only=["anthropic", "openai"]) as harness:  # Connecting sends nothing.
        model = await harness.models.connect()
        assert (model.key_variable, "ambient" in model.endpoint.client.api_key) == (variable, bool(variable))
