from email.utils import formatdate
from time import time

import pytest
from openai_mock import Mock, error, sse
from real_parts import free_port

from harness_core import Harness, Message, ModelError, ModelRequest, UsageError


def said(message="", **fields):
    return {"error": {"message": message, **fields}}


async def failure(model, reply):
    async with Mock(reply) as mock, mock.harness(model) as harness:
        connected = await harness.models.connect()
        with pytest.raises(ModelError) as caught:
            async for _ in connected.stream(ModelRequest(connected, "", [Message.user("Go.")])):
                pass
    assert len(mock.requests) == 1
    return caught.value


@pytest.mark.parametrize(
    ("model", "status", "body", "window"),
    [
        ("gpt-4o", 400, said("This model's maximum context length is 128000 tokens."), 128_000),
        ("gpt-5.6", 200, {"type": "error", "code": "context_length_exceeded", "message": "Too long."}, None),
        ("qwen-plus", 400, said("Range of input length should be [1, 129024]"), 129_024),
        ("kimi-k3", 400, said("Your request exceeded model token limit: 262144 (requested: 300000)"), 262_144),
        ("glm-5.3", 400, said("Prompt 超长", code="1261"), None),
        ("MiniMax-M3", 400, said("invalid params, context window exceeds limit (2013)"), None),
        ("gemini-3.8-flash", 400, [said("count (9) exceeds the maximum number of tokens allowed (1048576)")], 1048576),
        ("mistral-large", 400, {"object": "error", "type": "invalid_request_prompt_too_long", "message": {}}, None),
        ("openrouter:a/b", 200, said("No.", code=400, metadata={"error_type": "context_length_exceeded"}), None),
        ("sglang:m", 400, {"message": "Input (9 tokens) is longer than the model's context length (8192 t"}, 8192),
        ("llamacpp:m", 500, said(type="exceed_context_size_error", n_prompt_tokens=9000, n_ctx=4096), 4096),
        ("lmstudio:m", 200, {"error": "Trying to keep the first 9000 tokens: a context length of only 4096"}, 4096),
        ("claude-opus-5", 400, said("prompt is too long: 250000 tokens > 200000 maximum"), 200_000),
        ("claude-opus-4", 400, said("input length and `max_tokens` exceed context limit: 9 + 8 > 200000"), 200_000),
        ("claude-opus-5", 400, {"message": "Input is too long for requested model."}, None),
        ("grok-4.7", 400, {"error": "This model's maximum prompt length is 131072 but the request has more."}, 131_072),
        ("groq:m", 400, said("Please reduce the length of the messages or completion."), None),
        (
            "groq:m",
            413,
            said("Request too large for m on tokens per minute (TPM): Limit 8000", code="rate_limit"),
            8000,
        ),
        ("together:m", 422, said("`inputs` tokens + `max_new_tokens` must be <= 32768. Given: 40000"), 32_768),
        (
            "vllm:m",
            400,
            said("The decoder prompt (length 5951) is longer than the maximum model length of 4096."),
            4096,
        ),
        ("llamacpp:m", 500, said("Context size has been exceeded."), None),
        (
            "m",
            400,
            said("prompt token count of 9 exceeds the limit of 64000", code="max_prompt_tokens_exceeded"),
            64_000,
        ),
    ],
)
async def test_an_overflow_is_recognised_with_its_window(model, status, body, window):
    found = await failure(model, sse(body) if status == 200 else error(status, body))
    assert (found.kind, found.window) == ("overflow", window)


@pytest.mark.parametrize(
    ("model", "reply", "kind"),
    [
        ("gpt-4o", error(429, said(code="rate_limit_exceeded")), "rate_limit"),
        ("gpt-4o", error(429, said(code="insufficient_quota")), "quota"),
        ("qwen-plus", error(429, said(code="insufficient_quota")), "rate_limit"),
        ("qwen-plus", error(400, said(code="Arrearage")), "quota"),
        ("deepseek-flash", error(402, said("Insufficient Balance")), "quota"),
        ("kimi-k3", error(429, said(type="exceeded_current_quota_error")), "quota"),
        ("glm-5.3", error(429, said(code="1302")), "rate_limit"),
        ("glm-5.3", error(429, said(code="1113")), "quota"),
        ("MiniMax-M3", b'{"base_resp": {"status_code": 1008, "status_msg": "no balance"}}', "quota"),
        ("gemini-3.8-flash", error(429, [said(details=[{"quotaId": "RequestsPerDayPerProject"}])]), "quota"),
        ("gemini-3.8-flash", error(400, [said("API key not valid.")]), "auth"),
        ("openrouter:a/b", sse(said("Down.", code=502)), "server"),
        ("openrouter:a/b", sse(said("No credits.", code=402)), "quota"),
        ("azure:gpt-4o", error(400, said(innererror={"content_filter_result": {}})), "refused"),
        ("m", error(502, "<html>Bad gateway</html>"), "server"),
        ("m", error(413, ""), "too_large"),
        ("m", error(404, said("no such model")), "not_found"),
        ("claude-opus-5", error(529, said(type="overloaded_error")), "server"),
        ("claude-opus-5", sse({"type": "error", **said(type="overloaded_error")}), "server"),
        ("claude-opus-5", error(400, said("Your credit balance is too low")), "quota"),
        ("claude-opus-5", error(429, said(type="rate_limit_error", code="enforced_spend_limit_reached")), "quota"),
    ],
)
async def test_an_error_is_told_by_its_vendors_words(model, reply, kind):
    assert (await failure(model, reply)).kind == kind


@pytest.mark.parametrize("model", ["m", "claude-opus-5"])
async def test_retry_after_is_read_in_each_form(model):
    for header in ({"retry_after": "90"}, {"retry_after_ms": "90000"}, {"retry_after": formatdate(time() + 90)}):
        assert (await failure(model, error(429, **header))).retry_after == pytest.approx(90, abs=20)
    assert (await failure(model, error(429, retry_after="soon"))).retry_after is None


@pytest.mark.parametrize(("model", "variable"), [("gpt-4o", "OPENAI_API_KEY"), ("claude-opus-5", "ANTHROPIC_API_KEY")])
async def test_a_wrong_key_is_named_but_not_shown(model, variable, monkeypatch):
    monkeypatch.setenv(variable, "sk-bad1")
    async with Mock(error(401, said("Incorrect key: sk-bad1 \x1b[2J"))) as mock:
        detail = (await mock.run(model)).detail
    assert variable in detail
    assert "sk-bad1" not in detail
    assert "\x1b" not in detail


@pytest.mark.parametrize("model", ["m", "claude-opus-5"])
async def test_an_unreachable_server_is_named_without_its_password(model):
    host = f"127.0.0.1:{free_port()}"
    async with Harness(model, base_url=f"http://me:pw1@{host}/v1", only=["openai", "anthropic"]) as harness:
        detail = (await harness.run("Go.")).detail
    assert detail.startswith(f"Cannot reach http://{host}")
    assert "pw1" not in detail


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "deepseek-flash"}, "Set DEEPSEEK_API_KEY"),
        ({"model": "claude-opus-5"}, "Set ANTHROPIC_API_KEY"),
        ({"model": "azure:mine"}, "set AZURE_OPENAI_ENDPOINT"),
        ({"model": "nonsense"}, "Unknown model"),
        ({"base_url": "localhost:8080"}, "base URL is not valid"),
        ({"base_url": "http://local host/v1"}, "base URL is not valid"),
        ({"base_url": "http://localhost:port"}, "base URL is not valid"),
        ({"model": "gpt-4o", "api_key": "sk-\u200b1"}, "Copy it again"),
        ({"settings": {"openai": {"vendors": {"glm": {"base_ulr": ""}}}}}, "Did you mean 'base_url'"),
        ({"settings": {"openai": {"vendors": {"glm": {"drop": 1}}}}}, "Bad setting 'openai.vendors.glm.drop'"),
        ({"settings": {"openai": {"vendors": {"glm": {"models": "("}}}}}, "Bad pattern"),
    ],
)
async def test_a_bad_setup_is_refused_before_any_request(arguments, message):
    with pytest.raises(UsageError, match=message):
        async with Harness(**{"model": "m", "only": ["openai", "anthropic"], **arguments}):
            pass
