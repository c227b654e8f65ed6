"""The built-in vendor profiles. A model name with a slash or a colon belongs to a gateway or a local server."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from harness_plugin_openai.profile import Profile

SAMPLING = ("temperature", "top_p")
EFFORT = {"reasoning_effort": "$effort"}
BY_EFFORT: Any = {"off": {"reasoning_effort": "none"}, "effort": EFFORT}
ALWAYS: Any = {"effort": EFFORT}
ENABLED, DISABLED = {"thinking": {"type": "enabled"}}, {"thinking": {"type": "disabled"}}
GLM_ENABLED = {"thinking": {"type": "enabled", "clear_thinking": False}}
# Chat templates disagree on the switch's name, and ignore the one that they do not know.
TEMPLATE_ON = {"chat_template_kwargs": {"enable_thinking": True, "thinking": True}}
TEMPLATE_OFF = {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}}
ALTERNATING: dict[str, Any] = {"user_after_tool": False, "user_after_user": False}
MISTRAL_TEMPLATE: dict[str, Any] = {"id_pattern": "[A-Za-z0-9]{9}", "id_length": 9, **ALTERNATING}
LOW_HIGH_MAX: dict[str, Any] = {"thinking": ALWAYS, "efforts": ("low", "high", "max")}
ROUTED_EFFORT: Any = {"on": {"reasoning": {"enabled": True}}, "effort": {"reasoning": {"effort": "$effort"}}}
ROUTES_THAT_MUST_THINK = (
    r"claude-(opus-5[.-][6-9]|sonnet-5[.-][5-9]|(fable|opus|sonnet)-latest)|gemini-(3\.[5-9]-flash|[4-9]|flash-latest)"
    r"|gpt-oss|glm-(5\.[3-9]|latest)|minimax-m2\.[57]|kimi-k2\.7-code|-thinking|mistral-large-4|grok-(build|latest)"
)
"""OpenRouter's models that cannot stop thinking. One that is missing here is recognised by the error it sends."""

COMPATIBLE = Profile(
    "compatible",
    self_hosted=True,
    thinking=BY_EFFORT,
    variants={
        "(mi[sx]|mini|magi|dev|code)s?tral": MISTRAL_TEMPLATE,
        "gemma": ALTERNATING,
        "gemini": {"openapi_schemas": True},
        "claude": {"plain_parameters": True},
        "qwen|glm|minimax": {"inline_schemas": True},
        r"deepseek-r1|r1-distill|qwq|-thinking": {"opens_think": True},
    },
)
LOCAL = replace(COMPATIBLE, structured_output="without_tools")
BY_TEMPLATE = replace(LOCAL, thinking={"off": TEMPLATE_OFF, "on": TEMPLATE_ON, "effort": TEMPLATE_ON | EFFORT})

OPENAI = Profile(
    "openai",
    "https://api.openai.com/v1",
    url_variable="OPENAI_BASE_URL",
    key_variables=("OPENAI_API_KEY",),
    models=r"(gpt-(?!oss)|chatgpt-|codex-|o\d)[\w.-]*|ft:(gpt-|o\d).*",
    urls=r"([\w-]+\.)?api\.openai\.com",
    default_model="gpt-6.2-sol",
    listed_as="openai",
    rename={"max_tokens": "max_completion_tokens"},
    thinking=BY_EFFORT,
    reasoning_back="never",
    search="responses",
    structured_output="always",
    takes_pdf=True,
    cache_key="prompt_cache_key",
    max_request_bytes=50_000_000,
    variants={
        r"gpt-[34]|-chat": {"thinking": {}},
        r"gpt-(3|4(?![o.]))": {"structured_output": "never", "takes_pdf": False},
        r"o[13]-mini": {"takes_pdf": False},
        r"^(ft:)?o\d|gpt-5(?![.\d]|-chat)|codex": {"thinking": ALWAYS, "drop": SAMPLING},
        r"gpt-5(-mini|-nano)?(-20|$)": {"efforts": ("minimal", "low", "medium", "high")},
        r"gpt-(5\.|[6-9])": {"drop_when_thinking": SAMPLING},
        r"gpt-5\.[2-9]": {"efforts": ("low", "medium", "high", "xhigh")},
        r"gpt-(5\.[6-9]|[6-9])": {"efforts": ("low", "medium", "high", "xhigh", "max")},
        r"gpt-6(-astra|\.1-sol|\.[2-9])": {"thinking": ALWAYS},
        # On Chat Completions these refuse tools while they reason, or do not exist.
        r"gpt-(5\.[4-9]|[6-9])|codex|-pro\b|deep-research": {"protocol": "responses"},
        r"-pro\b": {"thinking": ALWAYS, "efforts": ("high",)},
        r"gpt-5\.[2-9]-pro\b": {"efforts": ("medium", "high", "xhigh")},
        r"gpt-(6\.[2-9]|[7-9])": {"system_in_input": True},
        r"-search-": {"search": {"web_search_options": {}}, "drop": SAMPLING},
    },
)

PROFILES = [
    OPENAI,
    replace(
        OPENAI,
        name="azure",
        base_url=None,
        url_variable="AZURE_OPENAI_ENDPOINT",
        key_variables=("AZURE_OPENAI_API_KEY",),
        models=None,
        urls=r".+\.(openai|cognitiveservices|services\.ai)\.azure\.com",
        default_model=None,
        listed_as="azure",
    ),
    Profile(
        "deepseek",
        "https://api.deepseek.com",
        key_variables=("DEEPSEEK_API_KEY",),
        models=r"deepseek-(?!.*distill)[\w.-]+",
        urls=r"api\.deepseek\.com",
        default_model="deepseek-flash",
        listed_as="deepseek",
        thinking={"off": DISABLED, "on": ENABLED, "effort": ENABLED | EFFORT},
        efforts=("low", "high", "max"),
        reasoning_back="reasoning_content",
        reasoning_required=True,
        search_beside_tools=False,
        variants={"flash": {"search": {"tools": [{"type": "deepseek_web_search"}]}}},
    ),
    Profile(
        "qwen",
        "https://dashscope.aliyuncs.com/compatible-mode/v1",
        key_variables=("DASHSCOPE_API_KEY",),
        models=r"(qwen|qwq)[\w.-]*",
        urls=r"([\w-]+\.)?dashscope(-\w+)?\.aliyuncs\.com",
        default_model="qwen-plus",
        body={"preserve_thinking": True},
        temperature_range=(0, 1.99),
        thinking={"off": {"enable_thinking": False}, "on": {"enable_thinking": True}},
        reasoning_back="reasoning_content",
        search={"enable_search": True},
        inline_schemas=True,
        # Here `insufficient_quota` is a limit per minute.
        errors={"quota": r"Arrearage|(hour|week|month) allocated quota exceeded", "rate_limit": "insufficient_quota"},
    ),
    Profile(
        "kimi",
        "https://api.moonshot.ai/v1",
        key_variables=("MOONSHOT_API_KEY", "MOONSHOTAI_API_KEY"),
        models=r"(kimi|moonshot)-[\w.-]+",
        urls=r"api\.(moonshot\.(ai|cn)|kimi\.com)",
        default_model="kimi-k3",
        listed_as="moonshotai",
        rename={"max_tokens": "max_completion_tokens"},
        drop=SAMPLING,
        reasoning_back="reasoning_content",
        reasoning_required=True,
        id_pattern=r"[\w.:-]{1,100}",
        inline_schemas=True,
        variants={r"k2\.[56]": {"thinking": {"off": DISABLED, "on": ENABLED}}, r"kimi-k[3-9]": LOW_HIGH_MAX},
    ),
    Profile(
        "glm",
        "https://api.z.ai/api/paas/v4",
        key_variables=("ZAI_API_KEY",),
        models=r"glm-[\w.-]+",
        urls=r"api\.z\.ai|open\.bigmodel\.cn",
        default_model="glm-5.3",
        listed_as="zai",
        body={"tool_stream": True},
        temperature_range=(0.01, 0.99),
        thinking={"default": GLM_ENABLED, "off": DISABLED, "on": GLM_ENABLED},
        efforts=("low", "high", "max"),
        reasoning_back="reasoning_content",
        drop=("tool_choice",),
        search={"tools": [{"type": "web_search", "web_search": {"enable": True, "search_result": True}}]},
        inline_schemas=True,
        errors={"quota": r'"code":"?(1113|130[89]|131[013-9]|132[01])\b', "overflow": r'"code":"?1261\b'},
        variants={
            r"glm-5\.2": {"thinking": {"default": GLM_ENABLED, "off": DISABLED, "effort": GLM_ENABLED | EFFORT}},
            r"glm-(5\.[3-9]|[6-9])": {
                "thinking": {"default": GLM_ENABLED, "on": GLM_ENABLED, "effort": GLM_ENABLED | EFFORT}
            },
        },
    ),
    Profile(
        "minimax",
        "https://api.minimax.io/v1",
        key_variables=("MINIMAX_API_KEY",),
        models=r"minimax-[\w.-]+",
        urls=r"api\.(minimax\.io|minimaxi\.com)",
        default_model="MiniMax-M3",
        listed_as="minimax",
        temperature_range=(0.01, 1),
        reasoning_back="inline",
        reasoning_snapshots=True,
        inline_schemas=True,
        errors={
            "quota": r'(\(|_code":)1008\b',
            "auth": r'(\(|_code":)1004\b',
            "rate_limit": r'(\(|_code":)10(02|39)\b',
            "refused": r'(\(|_code":)102[67]\b',
            "overflow": "context window exceeds limit",
            "invalid": r'(\(|_code":)2013\b',
        },
        variants={r"m3(?!\.1-flash)": {"thinking": {"off": DISABLED, "on": {"thinking": {"type": "adaptive"}}}}},
    ),
    Profile(
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        key_variables=("GEMINI_API_KEY",),
        models=r"gemini-[\w.-]+",
        urls=r"generativelanguage\.googleapis\.com",
        default_model="gemini-flash-latest",
        listed_as="google",
        drop=("seed",),
        thinking=ALWAYS,
        reasoning_back="never",
        unsigned_call={"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}},
        openapi_schemas=True,
        plain_parameters=True,
        structured_output="without_tools",
        errors={"quota": "PerDay"},
        variants={r"2\.5-flash": {"thinking": BY_EFFORT}},
    ),
    Profile(
        "mistral",
        "https://api.mistral.ai/v1",
        key_variables=("MISTRAL_API_KEY",),
        models=r"(mis|minis|magis|devs|codes|pix)tral-[\w.-]+",
        urls=r"(api|codestral)\.mistral\.ai",
        default_model="mistral-medium-latest",
        listed_as="mistral",
        rename={"seed": "random_seed"},
        drop=("stream_options",),
        temperature_range=(0, 1.5),
        efforts=("high",),
        structured_output="without_tools",
        cache_key="prompt_cache_key",
        variants={
            r"mistral-(small|medium)(?!-2[3-5]\d\d)|magistral-\w+-latest": {"thinking": BY_EFFORT},
            r"mistral-large-([4-9]|latest)": {"thinking": ALWAYS, "efforts": ("low", "medium", "high")},
        },
        **MISTRAL_TEMPLATE,
    ),
    Profile(
        "openrouter",
        "https://openrouter.ai/api/v1",
        key_variables=("OPENROUTER_API_KEY",),
        urls=r"([\w-]+\.)?openrouter\.ai",
        default_model="openrouter/auto",
        listed_as="openrouter",
        thinking={"off": {"reasoning": {"effort": "none"}}, **ROUTED_EFFORT},
        efforts=("minimal", "low", "medium", "high", "xhigh"),
        search={"tools": [{"type": "openrouter:web_search"}]},
        inline_schemas=True,
        structured_output="without_tools",
        variants={
            "^~?mistralai/": MISTRAL_TEMPLATE,
            # For other models OpenRouter would read the PDF itself, at a fee.
            r"^~?(anthropic/|google/gemini|openai/gpt-(4[o.]|[5-9]))": {"takes_pdf": True},
            "^~?anthropic/": {"body": {"cache_control": {"type": "ephemeral"}}, "plain_parameters": True},
            ROUTES_THAT_MUST_THINK: {"thinking": ROUTED_EFFORT},
            r"claude-\w+-5[.-][6-9]": {"efforts": ("low", "medium", "high", "xhigh")},
        },
    ),
    Profile(
        "xai",
        "https://api.x.ai/v1",
        key_variables=("XAI_API_KEY",),
        models=r"grok-[\w.-]+",
        urls=r"([\w-]+\.)?api\.x\.ai",
        default_model="grok-4.7",
        listed_as="x-ai",
        reasoning_back="never",
        structured_output="without_tools",
        errors={"auth": "incorrect api key"},
        variants={
            r"grok-(4\.3|latest)": {"thinking": BY_EFFORT},
            r"grok-3-mini": {"thinking": BY_EFFORT, "efforts": ("low", "high")},
            r"grok-(4\.[5-9]|[5-9]|build-latest)": {"thinking": ALWAYS},
        },
    ),
    Profile(
        "groq",
        "https://api.groq.com/openai/v1",
        key_variables=("GROQ_API_KEY",),
        urls=r"api\.groq\.com",
        default_model="openai/gpt-oss-120b",
        listed_as="groq",
        rename={"max_tokens": "max_completion_tokens"},
        reasoning_back="never",
        variants={
            "gpt-oss": {"thinking": ALWAYS, "structured_output": "without_tools"},
            "qwen3": {"thinking": {"off": {"reasoning_effort": "none"}, "on": {"reasoning_effort": "default"}}},
            "qwen|minimax": {"inline_schemas": True},
        },
    ),
    Profile(
        "together",
        "https://api.together.xyz/v1",
        key_variables=("TOGETHER_API_KEY",),
        urls=r"api\.together\.(xyz|ai)",
        default_model="zai-org/GLM-5.3",
        listed_as="together",
        thinking={"off": {"reasoning": {"enabled": False}}, "on": {"reasoning": {"enabled": True}}},
        structured_output="without_tools",
        variants=COMPATIBLE.variants | {"gpt-oss": {"thinking": ALWAYS}},
    ),
    Profile(
        "fireworks",
        "https://api.fireworks.ai/inference/v1",
        key_variables=("FIREWORKS_API_KEY",),
        models=r"accounts/fireworks/(models|routers)/.+",
        urls=r"api\.fireworks\.ai",
        default_model="accounts/fireworks/models/kimi-k3",
        listed_as="fireworks",
        thinking=BY_EFFORT,
        structured_output="without_tools",
        variants=COMPATIBLE.variants | {"gpt-oss|minimax-m2": {"thinking": ALWAYS}},
    ),
    Profile(
        "cerebras",
        "https://api.cerebras.ai/v1",
        key_variables=("CEREBRAS_API_KEY",),
        urls=r"api\.cerebras\.ai",
        default_model="gpt-oss-120b",
        listed_as="cerebras",
        rename={"max_tokens": "max_completion_tokens"},
        inline_schemas=True,
        structured_output="without_tools",
        variants={
            "gpt-oss": {"thinking": ALWAYS},
            r"zai-glm|qwen-3\.8": {"thinking": BY_EFFORT},
            "zai-glm": {"reasoning_back": "tags"},
            r"kimi-k3|zai-glm-5\.[3-9]": LOW_HIGH_MAX,
        },
    ),
    replace(
        LOCAL,
        name="ollama",
        base_url="http://127.0.0.1:11434/v1",
        url_variable="OLLAMA_HOST",
        key_variables=("OLLAMA_API_KEY",),
        urls=r".+:11434|ollama\.com",
        reasoning_back="reasoning",
    ),
    replace(
        LOCAL,
        name="lmstudio",
        base_url="http://127.0.0.1:1234/v1",
        key_variables=("LM_API_TOKEN",),
        urls=".+:1234",
    ),
    replace(BY_TEMPLATE, name="llamacpp", base_url="http://127.0.0.1:8080/v1", urls=".+:9931"),
    replace(BY_TEMPLATE, name="vllm", base_url="http://127.0.0.1:8000/v1", key_variables=("VLLM_API_KEY",)),
    replace(BY_TEMPLATE, name="sglang", base_url="http://127.0.0.1:30000/v1", urls=".+:30000"),
    COMPATIBLE,
]
VENDORS = {profile.name: profile for profile in PROFILES}


def url_of(profile: Profile) -> str | None:
    """Where a vendor serves, unless the user gives a URL."""
    given = os.environ.get(profile.url_variable or "", "").strip()
    if not given or profile.url_variable != "OLLAMA_HOST":
        return given or profile.base_url
    # It is also the address that Ollama listens on, so it may lack the scheme, the host or the port.
    if "://" not in given:
        host, slash, path = given.partition("/")
        given = "http://" + (host if re.search(r":\d+$", host) else f"{host}:11434") + slash + path
    given = re.sub(r"//(0\.0\.0\.0|\[::\])?(?=:|/|$)", "//127.0.0.1", given, count=1)
    return f"{given.rstrip('/').removesuffix('/v1')}/v1"


def vendor_by_name(profiles: Iterable[Profile], name: str) -> Profile | None:
    """The vendor whose models have such names."""
    return next((p for p in profiles if p.models and re.fullmatch(p.models, name, re.IGNORECASE)), None)


def vendor_by_url(profiles: Iterable[Profile], url: str) -> Profile | None:
    """The vendor that serves at this URL."""
    with suppress(ValueError):
        host = urlsplit(url).netloc.rpartition("@")[2].removesuffix(":443")
        for profile in profiles:
            at_home = profile.base_url and not profile.self_hosted and url.rstrip("/") == profile.base_url.rstrip("/")
            if at_home or (profile.urls and re.fullmatch(profile.urls, host, re.IGNORECASE)):
                return profile
    return None
