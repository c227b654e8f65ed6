import subprocess
import sys
from dataclasses import replace

import openai
import pytest
from openai_mock import Mock, chat, chat_call, error, messages, output_text, piece, recorder, responses

from harness_core import Discovered, Harness, Message, ModelRequest, hookimpl
from harness_plugin_openai import VENDORS, ChatModel


@pytest.fixture
def ambient(monkeypatch):
    for name, value in {
        "OPENAI_API_KEY": "ambient-key",
        "OPENAI_ORG_ID": "ambient-org",
        "OPENAI_PROJECT_ID": "ambient-project",
        "OPENAI_CUSTOM_HEADERS": "X-Team: ambient-team",
        "DEEPSEEK_API_KEY": "deep-key",
        "OPENROUTER_API_KEY": "router-key",
        "AZURE_OPENAI_API_KEY": "azure-key",
    }.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    ("name", "url", "vendor", "variable"),
    [
        ("gpt-4o", None, "openai", "OPENAI_API_KEY"),
        ("deepseek-flash", None, "deepseek", "DEEPSEEK_API_KEY"),
        ("deepseek-flash", "https://gateway.example/v1", "deepseek", "DEEPSEEK_API_KEY"),
        ("gpt-4o", "https://mine.openai.azure.com", "openai", "AZURE_OPENAI_API_KEY"),
        ("openai/gpt-4o", "https://openrouter.ai/api/v1", "openrouter", "OPENROUTER_API_KEY"),
        ("m", "https://api.openai.com.example/v1", "compatible", None),
        ("deepseek-r1:8b", "http://box.example:11434/v1", "ollama", None),
        ("mistral:7b", "http://box.example:11434/v1", "ollama", None),
        ("gpt-oss-20b", "http://box.example/v1", "compatible", None),
    ],
)
async def test_the_name_tells_the_vendor_and_the_url_tells_whose_key_may_go(ambient, name, url, vendor, variable):
    async with Harness(name, base_url=url, only=["openai"]) as harness:  # Connecting sends nothing.
        model = await harness.models.connect()
    assert (model.name, model.vendor, model.key_variable) == (name, vendor, variable)


@pytest.mark.parametrize(("model", "authorization"), [("m", None), ("deepseek-flash", "Bearer deep-key")])
async def test_nothing_of_openais_goes_to_another_vendor(ambient, model, authorization):
    async with Mock(chat("Done.")) as mock:
        await mock.run(model)
    assert mock.requests[0].headers.get("Authorization") == authorization
    assert "ambient" not in str(mock.requests[0].headers)
    assert "stainless" not in str(mock.requests[0].headers).lower()


@pytest.mark.parametrize("model", ["m", "gpt-4o"])
async def test_the_openai_variables_go_to_the_url_that_is_set_beside_them(ambient, monkeypatch, model):
    async with Mock(chat("Done.")) as mock:
        monkeypatch.setenv("OPENAI_BASE_URL", mock.url)
        await mock.run(model, base_url=None)
    sent = [mock.requests[0].headers[name] for name in ("Authorization", "OpenAI-Organization", "X-Team")]
    assert sent == ["Bearer ambient-key", "ambient-org", "ambient-team"]


async def test_a_password_and_a_query_in_the_url_are_sent():
    async with Mock(chat("Done.")) as mock:
        await mock.run(base_url=mock.url.replace("//", "//me:pw@") + "/?api-version=1")
    assert mock.requests[0].url.path_qs == "/v1/chat/completions?api-version=1"
    assert mock.requests[0].headers["Authorization"] == "Basic bWU6cHc="


@pytest.mark.parametrize(("model", "reply"), [("m", chat), ("claude-opus-5", messages)])
async def test_proxy_variables_are_honoured(monkeypatch, model, reply):
    async with Mock(reply("Direct.")) as mock, Mock(reply("By proxy.")) as proxy:
        for name in ("no_proxy", "NO_PROXY", "http_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HTTP_PROXY", proxy.root)
        assert (await mock.run(model)).text == "By proxy."
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert (await mock.run(model)).text == "Direct."


async def test_the_users_own_client_keeps_its_authentication_and_stays_open():
    tokens, (note, _) = iter(["one", "two", "three"]), recorder()
    async with Mock(chat_call("note"), chat("Done."), error(500)) as mock:
        client = openai.AsyncAzureOpenAI(
            azure_endpoint=mock.root, api_version="2026-01-01", azure_ad_token_provider=lambda: next(tokens)
        )
        async with client:
            assert (await mock.run(ChatModel("mine", client), tools=[note])).text == "Done."
            assert "answered 500" in (await mock.run(ChatModel("mine", client))).detail
    assert [seen.headers["Authorization"] for seen in mock.requests] == ["Bearer one", "Bearer two", "Bearer three"]
    assert mock.requests[0].url.path_qs == "/openai/deployments/mine/chat/completions?api-version=2026-01-01"


async def test_settings_and_plugins_add_and_override_profiles(monkeypatch):
    monkeypatch.setenv("ACME_KEY", "acme-key")
    async with Mock(then=chat("Done.")) as mock:

        class Local:
            @hookimpl
            def harness_openai_vendors(self):
                return [replace(VENDORS["vllm"], name="lab", base_url=mock.url, body={"top_k": 5})]

        acme = {"base_url": mock.url, "models": "acme-.*", "key_variables": ["ACME_KEY"], "drop": ["seed"]}
        vendors = {"acme": acme, "glm": {"base_url": mock.url, "key_variables": ["ACME_KEY"], "body": {"x": 1}}}
        for model in ("acme-1", "glm-5.3", "lab:m"):
            await mock.run(model, base_url=None, seed=1, plugins=[Local()], settings={"openai": {"vendors": vendors}})
    first, second, third = mock.bodies
    assert ("seed" in first, mock.requests[0].headers["Authorization"]) == (False, "Bearer acme-key")
    assert (second["x"], second["tool_stream"], third["top_k"]) == (1, True, 5)


async def test_extra_body_adds_and_removes_fields():
    async with Mock(chat("Done.")) as mock:
        await mock.run(extra_body={"top_k": 3, "stream_options": None})
    assert mock.bodies[0].keys() == {"model", "stream", "top_k", "messages"}


async def test_a_signature_goes_back_after_a_reload_and_to_no_other_model(tmp_path):
    (note, _), signed = recorder(), {"google": {"thought_signature": "SIGNED"}}
    first = chat({"reasoning": "Hmm."}, piece("note", "{}", id="a:1", extra_content=signed))
    done = chat("Done.")
    async with Mock(first, done, done, done, messages("Done."), responses(output_text("Done.")), done, done) as mock:
        same, others = ["gemini-3.8-flash"], ["gemini-4-neon", "claude-opus-5", "gpt-5.6", "deepseek-flash"]
        for model in same * 2 + others + same:
            async with mock.harness(model, tools=[note], store=tmp_path / "log.db") as harness:
                assert (await harness.run("Go.", session="s")).stop == "done"
    assert [b"SIGNED" in seen.raw for seen in mock.requests] == [False, True, True, False, False, False, False, True]
    assert b"skip_thought_signature_validator" in mock.requests[3].raw
    assert mock.bodies[6]["messages"][2]["reasoning_content"] == ""
    assert mock.requests[2].raw.startswith(mock.requests[1].raw[:-2])


@pytest.mark.parametrize(
    ("model", "mark"),
    [("gpt-4.1", b'{"type":"web_search"}'), ("qwen-plus", b'"enable_search":true'), ("glm-5.3", b'"search_result"')],
)
async def test_hosted_search_is_offered_beside_the_tools(model, mark):
    found = responses({"type": "web_search_call", "id": "ws"}, output_text("Done."))
    async with Mock(found if model == "gpt-4.1" else chat("Done.")) as mock:
        result = await mock.run(model, tools=[recorder()[0]], settings={"openai": {"hosted_search": True}})
    assert (result.text, mark in mock.requests[0].raw, b'"note"' in mock.requests[0].raw) == ("Done.", True, True)


async def test_a_side_call_can_ask_for_hosted_search():
    async with Mock(chat("Found.")) as mock, mock.harness("deepseek-flash") as harness:
        model = await harness.models.connect()
        [item async for item in model.stream(ModelRequest(model, "", [Message.user("News?")], hosted_search=True))]
    assert mock.bodies[0]["tools"] == [{"type": "deepseek_web_search"}]


LOADED = {"models": [{"key": "m", "loaded_instances": [{"config": {"context_length": 6000}}]}]}


@pytest.mark.parametrize(
    ("model", "pages", "window"),
    [
        ("m", {"/v1/models": {"data": [{"id": "other", "max_model_len": 1}, {"id": "m", "max_model_len": 9}]}}, 9),
        ("m", {"/api/v1/models": LOADED}, 6000),
        ("m", {"/api/ps": {"models": [{"name": "m:latest", "context_length": 32768}]}}, 32768),
        ("m", {"/api/ps": {"models": []}, "/api/generate": {}}, 4096),
        ("m", {"/v1/models": {"data": "odd"}, "/props": []}, None),
        ("kimi-k3", {}, 1_048_576),
        ("claude-haiku-4-5", {}, 200_000),
        ("claude-haiku-4-5", {"/v1/models/claude-haiku-4-5": {"max_input_tokens": 5000}}, 5000),
    ],
)
async def test_the_window_comes_from_the_server_or_else_the_list(model, pages, window):
    async with Mock(pages=pages) as mock, mock.harness(model) as harness:
        assert await (await harness.models.connect()).context_window() == window


async def test_ollama_is_made_to_load_the_model_so_that_it_has_a_window():
    running = []
    pages = {"/api/ps": {"models": running}}
    pages["/api/generate"] = lambda: running.append({"name": "m", "context_length": 32768}) or {}
    async with Mock(pages=pages) as mock, mock.harness("ollama:m") as harness:
        assert await (await harness.models.connect()).context_window() == 32768


async def test_models_are_discovered_by_key_and_by_local_server(monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "key")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "key")
    listing = {"data": [{"id": "nomic-embed-text"}, {"id": "qwen3:8b"}]}
    async with Mock(pages={"/v1/models": listing}) as mock:
        vendors = {name: {"base_url": f"{mock.root}/absent"} for name, vendor in VENDORS.items() if vendor.self_hosted}
        vendors["ollama"] = {"base_url": mock.url}
        harness = Harness(only=["openai", "anthropic"], settings={"openai": {"vendors": vendors}})
        found = [
            m for _, adapter in harness.plugins.collect("harness_model_adapters") for m in await adapter.discover()
        ]
    assert found == [
        Discovered("anthropic:claude-sonnet-5-6", "ANTHROPIC_API_KEY is set"),
        Discovered("deepseek:deepseek-flash", "DEEPSEEK_API_KEY is set"),
        Discovered("ollama:qwen3:8b", f"a server answers at {mock.url}"),
    ]


def test_nothing_heavy_is_imported_before_it_is_needed(scripted_server):
    script = f"""
import asyncio, sys
from harness_core import Harness
harness = Harness("m", base_url={scripted_server("Done.").url!r}, only="openai anthropic retry budget stall".split())
import harness_plugin_openai.discovery
assert not sys.modules.keys() & {{"openai", "aiohttp"}}
assert harness.run_sync("Go.").stop == "done"
assert not sys.modules.keys() & {{"anthropic", "genai_prices", "PIL"}}
"""
    subprocess.run([sys.executable, "-c", script], check=True)
