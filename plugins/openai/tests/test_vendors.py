"""Each vendor's mock rejects what the vendor is documented to reject, and answers in its dialect.

The rules are written here by themselves, and read nothing from the profiles that they test.
"""

import json
import re
from dataclasses import dataclass, field
from itertools import pairwise

import pytest
from openai_mock import Mock, chat, error, messages, output_text, piece, responses
from pydantic import BaseModel

from harness_core import ContextProvider, hookimpl

BASICS = {"model", "stream", "messages", "tools", "tool_choice", "temperature", "top_p", "max_tokens"}


def replies(body):
    return [message for message in body["messages"] if message["role"] == "assistant"]


def without(*names):
    return lambda body: not body.keys() & set(names)


def takes_back(name):
    return lambda body: all(name in reply for reply in replies(body))


def bare_replies(body):
    return all(reply.keys() <= {"role", "content", "tool_calls"} for reply in replies(body))


def no_refs(body):
    return "$ref" not in json.dumps(body["tools"])


def valid_chat(body):
    roles = [message["role"] for message in body["messages"]]
    made = [call["id"] for reply in replies(body) for call in reply["tool_calls"]]
    answered = [message["tool_call_id"] for message in body["messages"] if message["role"] == "tool"]
    return roles[0] == "system" and "system" not in roles[1:] and made == answered and len(set(made)) == len(made)


def no_sampling_while_reasoning(body):
    effort = body.get("reasoning_effort") or body.get("reasoning", {}).get("effort")
    return effort == "none" or without("temperature", "top_p")(body)


def mistral_ids(body):
    return all(re.fullmatch("[A-Za-z0-9]{9}", call["id"]) for reply in replies(body) for call in reply["tool_calls"])


def no_user_after_tool(body):
    return "tool user" not in " ".join(message["role"] for message in body["messages"])


def signed_calls(body):
    signatures = [reply["tool_calls"][0].get("extra_content") for reply in replies(body)]
    return signatures == [{"google": {"thought_signature": f"sig{n}"}} for n in range(len(signatures))]


def whole_details(body):
    expected = [{"type": "reasoning.text", "index": 0, "text": "Hmm.", "signature": "sig"}]
    return not switch("reasoning", "effort")(body) or all(r["reasoning_details"] == expected for r in replies(body))


def reasoning_items_return(body):
    kinds = [(item.get("type"), item.get("encrypted_content")) for item in body["input"]]
    before_calls = [kinds[at - 1] for at, (kind, _) in enumerate(kinds) if kind == "function_call"]
    return body["reasoning"]["effort"] == "none" or all(item == ("reasoning", "sealed") for item in before_calls)


def valid_messages(body):
    turns = body["messages"]
    for reply, after in zip(turns[1::2], turns[2::2], strict=True):
        if after["content"][0].get("tool_use_id") != reply["content"][-1]["id"]:
            return False
        if body["thinking"]["type"] in ("enabled", "adaptive") and reply["content"][0] != THINKING_BLOCK:
            return False
    alternates = all(turn["role"] == ("user", "assistant")[at % 2] for at, turn in enumerate(turns))
    return alternates and json.dumps(body).count("cache_control") <= 4 and without("temperature", "top_p")(body)


def switch(*path, off=(False, "none", "disabled")):
    """Whether a request turns thinking on, for a vendor that reads this field and thinks by default."""

    def is_on(body):
        for step in path:
            body = body.get(step, {})
        return body not in off

    return is_on


def always(body):
    return True


def field_named(name):
    return [{name: "Hm"}, {name: "m."}]


THINKING_BLOCK = {"type": "thinking", "thinking": "Hmm.", "signature": "sig"}
THINKING_CHUNK = {"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]}
DETAILS = [
    {"reasoning": "Hm", "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "Hm"}]},
    {"reasoning": "m.", "reasoning_details": [{"type": "reasoning.text", "index": 0, "text": "m."}]},
    {"reasoning_details": [{"type": "reasoning.text", "index": 0, "signature": "sig"}]},
]
EFFORT, TYPE = switch("reasoning_effort"), switch("thinking", "type")
TEMPLATE = switch("chat_template_kwargs", "enable_thinking")


@dataclass
class Vendor:
    model: str
    thinks: object
    rules: list = field(default_factory=list)
    reasoning: list = field(default_factory=lambda: field_named("reasoning_content"))
    cap: str = "max_tokens"
    path: str = "/v1/chat/completions"
    signs_calls: bool = False


OPENAI = [without("max_tokens", "thinking"), no_sampling_while_reasoning]
RESPONSES = [*OPENAI, without("seed", "stream_options"), reasoning_items_return, lambda body: body["store"] is False]
BY_RESPONSES = {"cap": "max_output_tokens", "path": "/v1/responses"}
KIMI = [without("temperature", "top_p", "reasoning_effort"), takes_back("reasoning_content"), no_refs]
GLM = [no_refs, lambda body: 0 < body["temperature"] < 1, lambda body: body.get("tool_choice", "auto") == "auto"]
MINIMAX = [no_refs, lambda body: body["temperature"] > 0]
VENDORS = [
    Vendor("gpt-5.2", EFFORT, OPENAI, [], "max_completion_tokens"),
    Vendor("gpt-4.1", always, [*OPENAI[:1], without("reasoning_effort")], [], "max_completion_tokens"),
    Vendor("o3", always, [*OPENAI, EFFORT], [], "max_completion_tokens"),
    Vendor("gpt-5.6", switch("reasoning", "effort"), RESPONSES, **BY_RESPONSES),
    Vendor("gpt-6.2-sol", always, [*RESPONSES, switch("reasoning", "effort")], **BY_RESPONSES),
    Vendor("azure:gpt-5.2", EFFORT, OPENAI, [], "max_completion_tokens", "/openai/v1/chat/completions"),
    Vendor("deepseek-flash", TYPE, [takes_back("reasoning_content")]),
    Vendor("qwen3-max", switch("enable_thinking"), [no_refs]),
    Vendor("kimi-k2.6", TYPE, KIMI, cap="max_completion_tokens"),
    Vendor(
        "kimi-k3", always, [without("temperature", "top_p", "thinking"), *KIMI[1:], EFFORT], cap="max_completion_tokens"
    ),
    Vendor("glm-4.7", TYPE, [*GLM, without("reasoning_effort")]),
    Vendor(
        "glm-5.3",
        always,
        [*GLM, TYPE, takes_back("reasoning_content"), lambda b: b.get("reasoning_effort") in (None, "low", "high")],
    ),
    Vendor("MiniMax-M3", TYPE, MINIMAX, ["<thi", "nk>Hmm.</th", "ink>\n\n"]),
    Vendor(
        "MiniMax-M2.7",
        always,
        [*MINIMAX, without("thinking"), takes_back("reasoning_details")],
        [{"reasoning_details": [{"type": "reasoning.text", "text": text}]} for text in ("Hm", "Hmm.")],
    ),
    Vendor("gemini-3.8-flash", always, [EFFORT, without("store"), signed_calls], [], signs_calls=True),
    Vendor("gemini-2.5-flash", EFFORT, [], ["<thought>Hmm.</thought>"], signs_calls=True),
    Vendor(
        "mistral-medium-latest",
        EFFORT,
        [
            lambda body: body.keys() <= BASICS | {"random_seed", "reasoning_effort", "prompt_cache_key"},
            lambda body: body["reasoning_effort"] in ("high", "none"),
            bare_replies,
            lambda body: not EFFORT(body) or all(reply["content"] == [THINKING_CHUNK] for reply in replies(body)),
            mistral_ids,
            no_user_after_tool,
        ],
        [{"content": [THINKING_CHUNK]}],
    ),
    Vendor("openrouter:anthropic/claude-opus-5", switch("reasoning", "effort"), [whole_details], DETAILS),
    Vendor("grok-4.3", EFFORT),
    Vendor("grok-4.7", always, [EFFORT]),
    Vendor(
        "groq:openai/gpt-oss-120b", always, [EFFORT, bare_replies], field_named("reasoning"), "max_completion_tokens"
    ),
    Vendor(
        "groq:qwen/qwen3-32b",
        EFFORT,
        [bare_replies, lambda body: body["reasoning_effort"] in ("none", "default")],
        ["<think>Hmm.</think>"],
        "max_completion_tokens",
    ),
    Vendor("together:zai-org/GLM-5.2", switch("reasoning", "enabled"), [no_refs], field_named("reasoning")),
    Vendor("accounts/fireworks/models/qwen3p8-max", EFFORT, [no_refs]),
    Vendor("cerebras:gpt-oss-120b", always, [EFFORT], field_named("reasoning"), "max_completion_tokens"),
    Vendor("cerebras:zai-glm-4.7", EFFORT, [bare_replies], field_named("reasoning"), "max_completion_tokens"),
    Vendor("vllm:Qwen/Qwen3-8B", TEMPLATE, [no_refs], field_named("reasoning")),
    Vendor("vllm:mistralai/Devstral-Small", TEMPLATE, [mistral_ids, no_user_after_tool], []),
    Vendor("sglang:deepseek-ai/DeepSeek-V3.2", switch("chat_template_kwargs", "thinking")),
    Vendor("ollama:qwen3:8b", EFFORT, [], field_named("reasoning")),
    Vendor("llamacpp:local", TEMPLATE),
    Vendor("lmstudio:openai/gpt-oss-20b", EFFORT, [], field_named("reasoning")),
    Vendor("claude-sonnet-4-5", TYPE, [lambda b: b["thinking"].get("budget_tokens", 1024) in range(1024, 4000)]),
    Vendor("claude-opus-4-7", TYPE, [lambda body: "budget_tokens" not in body["thinking"]]),
    Vendor(
        "claude-sonnet-5-5",
        switch("thinking", "type", off=["between_tools"]),
        [lambda body: body["thinking"]["type"] != "disabled"],
    ),
    Vendor("claude-opus-5-6", always, [TYPE, lambda body: "block_binding" in body["thinking"]]),
]


def answer(vendor, step, thinks):
    arguments = {"place": {"city": f"city {step}"}}
    if vendor.model.startswith("claude"):
        call = {"type": "tool_use", "id": f"toolu_{step}", "name": "visit", "input": arguments}
        return messages(*[THINKING_BLOCK] * thinks, call if step < 3 else "Done.")
    if vendor.path == "/v1/responses":
        thought = {
            "type": "reasoning",
            "id": "rs",
            "summary": [{"type": "summary_text", "text": "Hmm."}],
            "encrypted_content": "sealed",
        }
        call = {"type": "function_call", "call_id": f"call_{step}", "name": "visit", "arguments": json.dumps(arguments)}
        return responses(*[thought] * thinks, call if step < 3 else output_text("Done."))
    text = json.dumps(arguments)
    call = [piece("visit", text[:5], index=0, id="call_0"), piece("", text[5:], index=0, id="")]
    if vendor.signs_calls:
        signature = {"extra_content": {"google": {"thought_signature": f"sig{step}"}}}
        call = [piece("visit", text, id="call_0"), {"tool_calls": [signature]}]
    return chat(*vendor.reasoning * thinks, *(call if step < 3 else ["Done."]))


class Place(BaseModel):
    city: str


class Counting(ContextProvider):
    """Puts a notice after each result, as plugins do."""

    @hookimpl
    def harness_context_providers(self):
        return [self]

    async def notices(self, run):
        return f"Step {run.log.branch.steps}."


@pytest.mark.parametrize("thinking", ["on", "off"])
@pytest.mark.parametrize("vendor", VENDORS, ids=lambda vendor: vendor.model)
async def test_a_three_step_tool_task_is_accepted(vendor, thinking):
    visited, is_claude = [], vendor.model.startswith("claude")

    async def visit(place: Place, note: str = "") -> str:
        visited.append(place.city)
        return "visited"

    def reply(body):
        if "messages" in body and not is_claude:  # A bridge between a result and a notice is no reply.
            body["messages"] = [m | {"role": "bridge"} if m["content"] == "OK." else m for m in body["messages"]]
        rules = vendor.rules + ([valid_messages] if is_claude else [valid_chat] if "messages" in body else [])
        if broken := [index for index, rule in enumerate(rules) if not rule(body)]:
            return error(400, f"rules {broken} reject this")
        return answer(vendor, len(visited), vendor.thinks(body))

    async with Mock(then=reply) as mock:
        options = {"temperature": 0, "top_p": 0.9, "seed": 1, "max_output_tokens": 4000, "thinking": thinking}
        url = mock.root if vendor.model.startswith("azure") else mock.url
        result = await mock.run(vendor.model, base_url=url, tools=[visit], plugins=[Counting()], **options)

    assert (result.stop, result.detail, result.text) == ("done", "", "Done.")
    assert visited == ["city 0", "city 1", "city 2"]
    thinks = thinking == "on" or vendor.thinks is always
    assert [vendor.thinks(body) for body in mock.bodies] == [thinks] * 4
    assert mock.shown("reasoning") == "Hmm." * 4 * (thinks and bool(vendor.reasoning))
    assert mock.shown("text") == "Done."
    assert mock.bodies[0][vendor.cap] == 4000
    assert mock.requests[0].url.path == ("/v1/messages" if is_claude else vendor.path)
    sent = [request.raw.replace(b',"cache_control":{"type":"ephemeral"}', b"") for request in mock.requests]
    assert all(later.startswith(earlier.rstrip(b"]}")) for earlier, later in pairwise(sent))
