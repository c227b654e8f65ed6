import asyncio
import gc
import itertools
import weakref

import pytest
from openai_mock import Mock, chat, chat_call, deltas, messages, recorder

from harness_core import Harness, Model, ModelError, Run, TextDelta, UsageError
from harness_core.testing import ScriptedModel

ONLY = ["openai", "anthropic", "retry", "budget"]
PRICES = {"m": {"input": 1000, "output": 10_000, "cache_read": 100}}  # Which makes a mock's request $0.20.


def limited(**limits):
    return {"only": ONLY, "settings": {"budget": limits, "retry": {"first_delay": 0}}}


def endless():
    numbers = itertools.count()
    return lambda body: chat_call("note", n=next(numbers))


def notices(body):
    return [message["content"] for message in body["messages"] if str(message["content"]).startswith("<notice>")]


@pytest.mark.parametrize("limits", [{"max_tokens": 1100}, {"max_cost": 1.99, "prices": PRICES}])
async def test_the_model_is_warned_once_and_then_stopped(limits):
    async with Mock(then=endless()) as mock:
        result = await mock.run(tools=[recorder()[0]], **limited(**limits))
    assert (result.stop, f"budget.{next(iter(limits))}" in result.detail) == ("budget", True)
    assert [len(notices(body)) for body in mock.bodies] == [0] * 8 + [1] * 2
    assert "nearly spent" in notices(mock.bodies[-1])[0]


async def test_totals_survive_a_resume_and_a_higher_limit_lets_it_go_on(tmp_path):
    (note, _), requests = recorder(), []
    async with Mock(then=endless()) as mock:
        for limit in (300, 300, 2200):
            async with mock.harness(tools=[note], store=tmp_path / "log.db", **limited(max_tokens=limit)) as harness:
                result = await (harness.resume("s") if requests else harness.run("Go.", session="s"))
            assert result.stop == "budget"
            requests.append(len(mock.requests))
    assert requests == [3, 3, 20]
    assert "room in the budget again" in notices(mock.bodies[3])[-1]


async def test_a_child_spends_from_the_same_budget():
    async def delegate(run: Run) -> str:
        return (await run.child(tools=["note"]).run("Count.")).stop

    async with Mock(chat_call("delegate"), then=endless()) as mock:
        result = await mock.run(tools=[delegate, recorder()[0]], **limited(max_cost=0.99, prices=PRICES))
    assert (result.stop, len(mock.requests), result.usage.cost) == ("budget", 5, pytest.approx(1))


@pytest.mark.parametrize(("cache", "write_price"), [("5m", 3.75), ("1h", 6)])
async def test_each_kind_of_token_has_its_listed_price_with_no_limit_set(cache, write_price):
    usage = {"input_tokens": 100, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 50_000}
    async with Mock(messages("Done.", usage=usage)) as mock:
        result = await mock.run("claude-sonnet-4-5", only=ONLY, settings={"anthropic": {"cache": cache}})
    assert result.usage.cost == pytest.approx((100 * 3 + 1000 * 0.3 + 50_000 * write_price + 10 * 15) / 1e6)


async def test_the_users_price_wins_and_failed_attempts_are_paid_for():
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 50}}
    async with Mock(chat(), chat("Done.", usage=usage)) as mock:
        result = await mock.run("gpt-4o", **limited(prices={"gpt-4o": PRICES["m"]}))
    assert result.usage.cost == pytest.approx(0.2 + 0.155)


async def test_usage_that_the_server_does_not_send_is_estimated_priced_and_marked():
    async with Mock(chat("Done.", usage={})) as mock:
        usage = (await mock.run(**limited(prices=PRICES))).usage
    assert usage.estimated
    assert usage.cost == pytest.approx(usage.input_tokens / 1000 + usage.output_tokens / 100) != 0


@pytest.mark.parametrize("model", ["m", "gpt-unheard-of", "ollama:deepseek-r1"])
async def test_a_money_cap_on_a_model_with_no_price_is_an_error(model):
    async with Mock(chat("Done.")) as mock:
        result = await mock.run(model, **limited(max_cost=1))
        assert (result.stop, "budget.prices" in result.detail, mock.requests) == ("error", True, [])
        assert (await mock.run(model, **limited())).usage.cost is None


@pytest.mark.parametrize("reply", [[deltas("Half"), 100.0], chat_call("hang")], ids=["stream", "tool"])
async def test_time_cuts_what_is_running_and_stays_spent(reply):
    async def hang() -> None:
        await asyncio.sleep(100)

    async with Mock(reply, chat("Done.")) as mock, mock.harness(tools=[hang], **limited(max_seconds=1)) as harness:
        async with asyncio.timeout(50):
            result = await harness.run("Go.")
        assert (result.stop, len(result.unknown)) == ("budget", isinstance(reply, bytes))
        assert ((await harness.resume(result.session)).stop, len(mock.requests)) == ("budget", 1)


async def test_the_model_is_warned_of_the_time():
    async def slow() -> None:
        await asyncio.sleep(0.1)

    async with Mock(chat_call("slow"), chat("Done.")) as mock:
        assert (await mock.run(tools=[slow], **limited(max_seconds=100, warn_at=0.001))).stop == "done"
    assert "100 seconds is nearly spent" in notices(mock.bodies[1])[0]


@pytest.mark.parametrize("limits", [{"max_cost": 0}, {"max_seconds": "nan"}, {"prices": {"m": {"input": 1}}}])
def test_a_limit_that_means_nothing_is_refused(make_harness, limits):
    with pytest.raises(UsageError, match="Bad setting 'budget"):
        make_harness(**limited(**limits))


class Unending(Model):
    name = "m"

    def __init__(self, *, breaks):
        self._breaks = breaks

    async def stream(self, request):
        yield TextDelta("word" * 500)
        if self._breaks:
            raise ModelError("The connection broke.", "stream")
        await asyncio.Event().wait()


async def test_streams_that_are_cut_count_towards_the_budget():
    async with Harness(Unending(breaks=True), **limited(max_cost=12, prices=PRICES)) as harness:
        first = await harness.run("Go.")
        second = await harness.resume(first.session)
    assert first.usage.estimated and first.usage.output_tokens == 500 * first.usage.requests
    assert (first.stop, first.usage.requests, second.stop, second.usage.requests) == ("budget", 3, "budget", 0)


async def test_a_stream_that_is_cancelled_is_paid_for():
    async with Harness(Unending(breaks=False), **limited(prices=PRICES)) as harness:
        async for event in harness.stream("Go.", session="s"):
            if isinstance(event, TextDelta):
                await harness.cancel("s")
    usage = event.result.usage
    assert (event.result.stop, usage.output_tokens) == ("cancelled", 500)
    assert usage.cost == pytest.approx(5 + usage.input_tokens / 1000)


async def test_a_route_that_is_priced_only_afterwards_keeps_to_its_budget():
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "cost": 0.6}
    async with Mock(then=chat("Done.", usage=usage)) as mock:
        setup = {"only": ["openai", "budget"], "settings": {"budget": {"max_cost": 1}}}
        async with mock.harness("openrouter:openrouter/auto", **setup) as harness:
            assert [(await harness.run("Go.", session="s")).stop for _ in range(3)] == ["done", "done", "budget"]


async def test_a_model_that_no_run_uses_is_not_kept(make_harness):
    """A service connects a model for each tenant's key, and closes those that are idle."""
    async with make_harness("Done.", only=["budget"]) as harness:
        model = ScriptedModel("Done.")
        await harness.run("Go", session="s", model=model)
        await harness.run("Go", session="s")
        kept = weakref.ref(model)
        del model
        gc.collect()
        assert kept() is None
