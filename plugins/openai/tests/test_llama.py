"""All three protocols against the real llama.cpp server."""

import pytest
from pydantic import BaseModel

from harness_core import Harness, Message, ModelError, ModelRequest

PROTOCOLS = {
    "chat": {"model": "smol"},
    "responses": {"model": "smol", "settings": {"openai": {"protocol": "responses"}}},
    "messages": {"model": "anthropic:smol"},
}


@pytest.fixture(params=PROTOCOLS)
def arguments(request, llama):
    only = ["openai", "anthropic", "retry", "budget", "stall"]
    return {**PROTOCOLS[request.param], "base_url": llama, "only": only, "temperature": 0, "max_output_tokens": 60}


async def test_a_tool_loop_completes(arguments):
    cities = []

    def get_weather(city: str) -> str:
        """Get the current weather in a city."""
        cities.append(city)
        return "Sunny, 21 C"

    async with Harness(**arguments, tools=[get_weather], harness_instructions="", max_steps=3) as harness:
        events = [event async for event in harness.stream("What is the weather in Paris?")]
    result = events[-1].result
    assert (result.stop, cities, result.usage.estimated) == ("done", ["Paris"], False)
    assert "".join(event.text for event in events if event.kind == "text").strip() == result.text.strip() != ""


async def test_the_real_overflow_is_recognised(arguments):
    async with Harness(**arguments) as harness:
        model = await harness.models.connect()
        with pytest.raises(ModelError) as caught:
            [item async for item in model.stream(ModelRequest(model, "", [Message.user("word " * 6000)]))]
    assert (caught.value.kind, caught.value.window) == ("overflow", 4096)


async def test_the_window_is_known_without_being_told(llama):
    async with Harness("smol", base_url=llama, only=["openai"]) as harness:
        assert await (await harness.models.connect()).context_window() == 4096


async def test_a_schema_is_enforced_on_a_model_too_small_to_follow_one(llama):
    class Verdict(BaseModel):
        is_a_fruit: bool

    async with Harness("llamacpp:smol", base_url=llama, only=["openai"], max_output_tokens=40) as harness:
        result = await harness.run("Is an apple a fruit? Answer in JSON.", output=Verdict)
    assert (type(result.output), result.usage.requests) == (Verdict, 1)
