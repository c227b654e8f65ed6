"""What is particular to Gemini. tests/test_adapters.py has what every adapter must do."""

import pytest
from google import genai
from google.oauth2.credentials import Credentials
from openai_mock import Mock, error, recorder, sse
from sdk_types import as_sse, gemini_events, sdk_reply

from harness_core import File, Harness, Usage, UsageError
from harness_plugin_gemini import GeminiModel

MODEL = "google:gemini-3.8-flash"
SETUP = {"only": ["gemini", "retry"], "api_key": "key", "settings": {"retry": {"first_delay": 0, "attempts": 2}}}


def pieces(*parts):
    events = [{"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
    return sse(*events, {"candidates": [{"finishReason": "STOP"}]})


@pytest.mark.parametrize(
    "options",
    [
        {"api_key": "key"},
        {"vertexai": True, "api_key": "key"},
        {
            "vertexai": True,
            "project": "p",
            "location": "us-east5",
            "credentials": Credentials("t", quota_project_id="q"),
        },
    ],
)
async def test_a_request_goes_where_the_sdk_sends_its_own_and_is_signed_alike(options):
    async with Mock(then=sdk_reply()) as mock:
        client = genai.Client(**options, http_options={"base_url": mock.root})
        model = GeminiModel("gemini-3.8-flash", client)
        result = await mock.run(model)
        await model.aclose()
        stream = await client.aio.models.generate_content_stream(model=model.name, contents="Go.")
        assert "".join([chunk.text or "" async for chunk in stream]) == result.text == "Done."
        await client.aio.aclose()
    ours, theirs = mock.requests
    assert (ours.url, ours.body["contents"]) == (theirs.url, theirs.body["contents"])
    for header in ("Authorization", "x-goog-api-key", "x-goog-user-project", "Content-Type"):
        assert ours.headers.get(header) == theirs.headers.get(header)
    assert result.usage == Usage(100, 10, reasoning_tokens=4, requests=1)


async def test_signatures_and_ids_go_back_in_place_after_a_reload():
    call = {"functionCall": {"name": "note", "id": "c1", "args": {"n": 1}}, "thoughtSignature": "AAAA"}
    thought = {"text": "Hmm.", "thought": True}
    answer = pieces({"text": "Do"}, {"text": "ne."}, {"text": "", "thoughtSignature": "BBBB"})
    async with Mock(pieces(thought, call), answer, answer) as mock:
        for _ in range(2):
            async with mock.harness(MODEL, tools=[recorder()[0]], store=None, **SETUP) as harness:
                assert (await harness.run("Go.", session="s")).text == "Done."
    assert [turn["parts"] for turn in mock.bodies[2]["contents"][1:4]] == [
        [call],
        [{"functionResponse": {"name": "note", "id": "c1", "response": {"output": "noted 1"}}}],
        [{"text": "Done.", "thoughtSignature": "BBBB"}],
    ]


@pytest.mark.parametrize("reason", [reason.value for reason in genai.types.FinishReason if reason != "STOP"])
async def test_no_finish_reason_but_stop_is_done(reason):
    async with Mock(then=as_sse(gemini_events("Half", [], reason))) as mock:
        result = await mock.run(MODEL, **SETUP)
    assert result.stop in ("error", "unfinished")
    if reason in ("RECITATION", "SAFETY"):
        assert (f"refused to answer ({reason})" in result.detail, len(mock.requests)) == (True, 1)


async def test_a_blocked_prompt_is_final():
    async with Mock(then=sse({"promptFeedback": {"blockReason": "OTHER"}})) as mock:
        assert "refused to answer (OTHER)" in (await mock.run(MODEL, **SETUP)).detail
    assert len(mock.requests) == 1


@pytest.mark.parametrize(
    ("name", "thinking", "sent"),
    [
        ("gemini-3.8-flash", "off", {"thinkingLevel": "LOW"}),
        ("gemini-3.5-flash", "off", {"thinkingLevel": "MINIMAL"}),
        ("gemini-3-pro-preview", "on", {"includeThoughts": True, "thinkingLevel": "HIGH"}),
        ("gemini-2.5-flash", "off", {"thinkingBudget": 0}),
        ("gemini-2.5-pro", "off", {"thinkingBudget": 512}),
        ("gemini-2.0-flash", "high", None),
    ],
)
async def test_thinking_is_spelt_for_the_models_generation(name, thinking, sent):
    async with Mock(sdk_reply()) as mock:
        await mock.run(f"google:{name}", thinking=thinking, extra_body={"generationConfig": {"topK": 5}}, **SETUP)
    config = mock.bodies[0]["generationConfig"]
    assert (config.get("thinkingConfig"), config["topK"]) == (sent, 5)


async def test_search_is_offered_beside_the_tools():
    async with Mock(sdk_reply()) as mock:
        await mock.run(MODEL, tools=[recorder()[0]], **SETUP | {"settings": {"gemini": {"hosted_search": True}}})
    assert [[*tool] for tool in mock.bodies[0]["tools"]] == [["functionDeclarations"], ["googleSearch"]]


async def test_the_wait_in_an_errors_body_is_kept_and_the_window_is_asked_for():
    busy = error(
        429, {"error": {"status": "RESOURCE_EXHAUSTED", "message": "Wait.", "details": [{"retryDelay": "900s"}]}}
    )
    pages = {"/v1/models/gemini-3.8-flash": {"inputTokenLimit": 12345}}
    async with Mock(busy, pages=pages) as mock, mock.harness(MODEL, base_url=mock.root, **SETUP) as harness:
        assert "a wait of 900 s" in (await harness.run("Go.")).detail
        assert await (await harness.models.connect()).context_window() == 12345


async def test_without_a_key_it_names_the_variable():
    with pytest.raises(UsageError, match="Set GEMINI_API_KEY"):
        async with Harness(MODEL, only=["gemini"]):
            pass


async def test_source_code_that_is_labelled_as_video_goes_as_text():
    code, film = File(b"let a = 1", "video/mp2t", "app.ts"), File(b"\0\0\0\x18ftypmp42", "video/mp4", "a.mp4")
    async with Mock(sdk_reply()) as mock, mock.harness(MODEL, **SETUP) as harness:
        await harness.run(["Read.", code, film])
    _, first, second = mock.bodies[0]["contents"][0]["parts"]
    assert ("let a = 1" in first.get("text", ""), second["inlineData"]["mimeType"]) == (True, "video/mp4")
