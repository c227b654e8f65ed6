"""A few cheap requests that show what a model and its server can do."""

import json
import secrets
from collections.abc import AsyncIterator
from dataclasses import replace
from io import BytesIO
from typing import Any

from harness_core import Completion, Image, Message, ModelError, Reasoning, Run, Text, ToolSpec, shorten
from harness_core.wire import listed, may_be_listed
from harness_plugin_doctor.report import Finding

REQUESTS = 9
INPUT_TOKENS = 14_000
"""About what all the requests take together. Most of it is the two that test the cache."""
REPLY_TOKENS = 2048
"""The limit of each reply. A model that cannot stop thinking needs this much room."""
CACHED_TOKENS = 5000
"""Some vendors cache no prompt under 4,096 tokens."""
SMALL_WINDOW = 16_000
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = ToolSpec("get_weather", "Get the weather in a city.", CITY)
ADVICE = {
    "connection": "Check --base-url, that the server is running, and HTTPS_PROXY.",
    "rate_limit": "Try again in a minute.",
    "server": "Try again later, or see the server's log.",
}


class Probes:
    """The checks of one model."""

    def __init__(self, run: Run) -> None:
        self._run, self._model = run, run.model
        self._limit = min(REPLY_TOKENS, run.harness.config.core.max_output_tokens or REPLY_TOKENS)
        self._window: int | None = None
        self._refused: list[Finding] = []

    def identity(self) -> Finding:
        """Which model is tried, and where its key came from."""
        model = self._model
        facts = [f"{model.vendor}:{model.name}", getattr(model, "protocol", ""), model.base_url]
        return Finding(
            "model", ", ".join(filter(None, [*facts, model.key_variable and f"key in {model.key_variable}"]))
        )

    def forecast(self) -> str:
        """What the checks will spend."""
        from genai_prices import Usage

        most = REQUESTS * self._limit
        price = "Its price is not known."
        if may_be_listed(self._model) and (found := listed(self._model)):
            usual, worst = (
                found[1].calc_price(Usage(input_tokens=INPUT_TOKENS, output_tokens=written), found[0]).total_price
                for written in (min(REQUESTS * 100, most), most)
            )
            price = f"That is about ${usual:.3f}, or ${worst:.3f} if every reply runs to its limit."
        tokens = f"about {INPUT_TOKENS:,} tokens in and at most {most:,} out"
        return f"Up to {REQUESTS} requests will go to {self._model.name}, with {tokens}. {price}"

    async def run(self) -> AsyncIterator[Finding]:
        """Each finding, as it is made. If the simplest request fails, the rest are not sent."""
        checks = [
            ("reply", self._reply, ""),
            ("window", self._context_window, ""),
            ("tool call", self._tool_call, "A server of your own needs a parser for the model's tool calls."),
            ("parallel calls", self._parallel_calls, ""),
            ("image", self._image, "Runs go on without images. For screenshots, choose a model with vision."),
            ("thinking", self._thinking, "Leave --thinking unset, or override `thinking` in the vendor's profile."),
            ("cache", self._cache, ""),
        ]
        for name, check, advice in checks:
            try:
                finding = replace(await check(), name=name)
            except ModelError as error:
                is_needed = name in ("reply", "tool call")
                finding = Finding(name, str(error), "fail" if is_needed else "warn", ADVICE.get(error.kind, advice))
            yield finding
            while self._refused:
                yield self._refused.pop(0)
            if name == "reply" and finding.status == "fail":
                return
        used = self._run.usage
        cost = "" if used.cost is None else f", ${used.cost:.4f}"
        yield Finding("spent", f"{used.total_tokens:,} tokens{cost}")

    async def _ask(self, said: str | list[Message], **options: Any) -> Completion:
        while True:
            try:
                return await self._run.complete(said, purpose="doctor", max_output_tokens=self._limit, **options)
            except ModelError as error:
                if not error.remedy:
                    raise
                advice = f"In each run one request fails, and then {error.remedy}. Please report it."
                self._refused.append(Finding("option", str(error), "warn", advice))

    async def _call_and_answer(self, prompt: str, **options: Any) -> list[Completion]:
        """The reply to a prompt and, if it has calls, the reply to their results."""
        first = await self._ask(prompt, tools=[WEATHER], **options)
        if not first.calls:
            return [first]
        for call in first.calls:
            call.id = secrets.token_hex(8)
            call.arguments = call.arguments if _city(call.arguments) else "{}"
        results = [Message("tool", [Text("Sunny, 21 degrees.")], call.id) for call in first.calls]
        said = [Message.user(prompt), Message("assistant", first.parts, source=first.vendor), *results]
        return [first, await self._ask(said, tools=[WEATHER], **options)]

    async def _reply(self) -> Finding:
        reply = await self._ask("Say OK.")
        if reply.usage and reply.usage.estimated:
            return _warn("it answers, but reports no usage", "Budgets and compaction will go by estimates.")
        return _ok("it answers, and reports its usage")

    async def _context_window(self) -> Finding:
        self._window = window = await self._run.context_window()
        if not window:
            return _warn("not known", "Pass --context-window, or nothing is compacted until a request overflows.")
        if window < SMALL_WINDOW:
            return _warn(f"{window:,} tokens", "That is small for an agent. Start the server with a larger one.")
        return _ok(f"{window:,} tokens")

    async def _tool_call(self) -> Finding:
        first, *_ = await self._call_and_answer("What is the weather in Paris? Use the tool.")
        if not first.calls:
            advice = "Start llama.cpp with --jinja, or vLLM with --tool-call-parser; or choose a model that has tools."
            return Finding("", f"it wrote text and made no call: {shorten(first.text)}", "fail", advice)
        if first.calls[0].name != WEATHER.name or not _city(first.calls[0].arguments):
            return Finding("", "its call does not fit the tool", "fail", "Choose a stronger model.")
        return _ok("it made a call, and the server took the result")

    async def _parallel_calls(self) -> Finding:
        reply = await self._ask("Get the weather in Paris and in Tokyo. Make both calls at once.", tools=[WEATHER])
        if len(reply.calls) > 1:
            return _ok(f"{len(reply.calls)} calls in one reply")
        advice = "Runs take more steps. Some servers need --set extra_body.parallel_tool_calls=true."
        return _warn(f"it made {len(reply.calls)} of 2 calls", advice)

    async def _image(self) -> Finding:
        from PIL import Image as pillow

        pillow.new("RGB", (64, 64), "green").save(png := BytesIO(), "PNG")
        question = Text("What colour is this image? Answer in one word.")
        reply = await self._ask([Message("user", [question, Image(png.getvalue())])])
        if "green" in reply.text.lower():
            return _ok("it saw the image")
        return _warn(f"it did not see that the image is green: {shorten(reply.text)}", "Choose a model with vision.")

    async def _thinking(self) -> Finding:
        prompt = "Which is further north, Rome or Madrid? Think, then get the weather there with the tool."
        replies = await self._call_and_answer(prompt, thinking="low")
        first = replies[0]
        if not any(isinstance(p, Reasoning) for p in first.parts) and not (
            first.usage and first.usage.reasoning_tokens
        ):
            return Finding("", "the option was accepted, and the model showed no reasoning")
        if len(replies) == 1:
            return Finding("", "it reasoned but made no call, so reasoning across a turn was not tried")
        return _ok("it reasoned, and the server took the next turn")

    async def _cache(self) -> Finding:
        size = min(CACHED_TOKENS, (self._window or SMALL_WINDOW) // 4)
        # The random start keeps an earlier check's cache out of it. A request with tools is marked for caching.
        system = f"Test {secrets.token_hex(4)}. " + "This line is only here to fill the cache. " * (size // 10)
        for _ in range(2):
            usage = (await self._ask("Say OK.", system=system, tools=[WEATHER])).usage
        if usage and usage.cache_read_tokens:
            return _ok(f"{usage.cache_read_tokens:,} of {usage.input_tokens:,} tokens were read from the cache")
        advice = "Each step may be billed in full. Check that the server or gateway caches prompts and reports it."
        return _warn("a repeated prompt was not read from a cache", advice)


def _city(arguments: str) -> object:
    try:
        return json.loads(arguments)["city"]
    except (ValueError, LookupError, TypeError):
        return None


def _ok(detail: str) -> Finding:
    return Finding("", detail, "ok")


def _warn(detail: str, advice: str) -> Finding:
    return Finding("", detail, "warn", advice)
