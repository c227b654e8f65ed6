import asyncio
import gc
import random
import weakref
from collections import Counter

import pytest
from openai_mock import RESET, Mock, chat, chat_call, deltas, error, messages, piece, recorder

from harness_core import Compacted, Image, UsageError
from harness_core.testing import ScriptedModel

ONLY = ["openai", "anthropic", "retry"]


def quick(**settings):
    return {"only": ONLY, "settings": {"retry": {"first_delay": 0.0005, **settings}}}


def of_kind(mock, kind):
    return [event for event in mock.events if event.kind == kind]


@pytest.mark.parametrize("seed", range(3))
async def test_a_hundred_steps_survive_a_third_of_requests_failing(seed):
    (note, calls), chance, met = recorder(), random.Random(seed), Counter()

    def reply(body):
        step = sum(message["role"] == "tool" for message in body["messages"])
        unfinished = deltas("Half", piece("note", f'{{"n": {step}}}', index=0, id="a"))
        faults = {"429": error(429), "500": error(500), "reset": RESET, "cut": unfinished, "empty": chat()}
        if chance.random() < 1 / 3:
            met[fault := chance.choice(list(faults))] += 1
            return faults[fault]
        return chat_call("note", n=step) if step < 100 else chat("Done.")

    async with Mock(then=reply) as mock:
        result = await mock.run(tools=[note], only=None, settings=quick()["settings"])
    assert (result.stop, result.text, calls) == ("done", "Done.", list(range(100)))
    assert (len(met), len(of_kind(mock, "retry.waiting"))) == (5, met.total())


async def test_text_of_a_cut_or_silent_stream_is_withdrawn_before_the_retry():
    async with Mock(deltas("Half"), [deltas("Half"), 30.0], chat("Whole.")) as mock:
        settings = quick()["settings"] | {"openai": {"idle_timeout": 0.3}}
        assert (await mock.run(only=ONLY, settings=settings)).text == "Whole."
    kinds = [event.kind for event in mock.events if event.kind.startswith(("text", "retry"))]
    assert kinds == ["text", "text_withdrawn", "retry.waiting"] * 2 + ["text"]


async def test_delays_double_with_jitter_up_to_their_cap():
    async with Mock(then=error(503, "busy")) as mock:
        result = await mock.run(**quick(attempts=6, first_delay=0.001, max_delay=0.008))
    delays = [event.delay for event in of_kind(mock, "retry.waiting")]
    assert all(cap / 2 <= delay * 1000 <= cap for delay, cap in zip(delays, [1, 2, 4, 8, 8], strict=True))
    assert result.detail.endswith("answered 503: busy. Gave up after 6 attempts.")


async def test_retry_after_is_waited_for():
    async with Mock(error(429, retry_after="0.05"), chat("Done.")) as mock:
        assert (await mock.run(**quick())).stop == "done"
    assert of_kind(mock, "retry.waiting")[0].delay >= 0.05


async def test_a_wait_of_days_stops_the_run_resumably():
    async with Mock(error(429, retry_after="1382400"), chat("Done.")) as mock, mock.harness(**quick()) as harness:
        result = await harness.run("Go.")
        assert (result.stop, "a wait of 1,382,400 s" in result.detail) == ("error", True)
        assert (await harness.resume(result.session)).text == "Done."


async def test_a_cancel_cuts_the_wait():
    async with Mock(error(429, retry_after="100")) as mock, mock.harness(**quick()) as harness, asyncio.timeout(30):
        async for event in harness.stream("Go.", session="s"):
            if event.kind == "retry.waiting":
                await harness.cancel("s")
    assert event.result.stop == "cancelled"


@pytest.mark.parametrize("reply", [error(401), error(429, {"code": "insufficient_quota"}), error(400), error(404)])
async def test_what_cannot_pass_is_not_retried(reply):
    async with Mock(then=reply) as mock:
        assert ((await mock.run(**quick())).stop, len(mock.requests)) == ("error", 1)


async def test_an_empty_reply_is_retried_and_then_reported_with_its_finish_reason():
    async with Mock(then=chat({"reasoning": "Hmm."}, finish="stop")) as mock:
        result = await mock.run(**quick())
    assert "empty reply (finish reason: stop)" in result.detail
    assert (len(mock.requests), result.usage.input_tokens) == (4, 400)


async def test_a_server_that_never_answered_is_given_up_sooner():
    async with Mock(then=RESET) as mock:
        assert "Gave up after 4 attempts" in (await mock.run(**quick())).detail


async def test_fallbacks_are_tried_in_order_and_a_failed_model_rests():
    note, calls = recorder()
    call = {"type": "tool_use", "id": "a", "name": "note", "input": {"n": 1}}
    async with Mock(*[error(500)] * 4, error(429, retry_after="9999"), messages(call), messages("Done.")) as mock:
        result = await mock.run("first", tools=[note], extra_body={"x": 1}, **quick(fallback=["second", "claude-x"]))
    assert (result.text, calls) == ("Done.", [1])
    assert [body["model"] for body in mock.bodies] == ["first"] * 4 + ["second"] + ["claude-x"] * 2
    assert [event.fallback for event in of_kind(mock, "retry.fallback")] == ["second", "claude-x"]
    assert "x" not in mock.bodies[-1]


async def test_a_fallback_that_cannot_work_is_named_before_it_is_needed():
    async with Mock(chat("Done.")) as mock:
        assert "DEEPSEEK_API_KEY" in (await mock.run(**quick(fallback=["deepseek:deepseek-flash"]))).detail
        with pytest.raises(UsageError, match=r"retry\.attempts"):
            await mock.run(**quick(attempts=0))


async def test_sixty_heavy_images_are_thinned_oldest_first_and_stay_so():
    images = [Image(bytes([number]) * 500_000) for number in range(60)]
    async with Mock(error(413), then=chat("Done.")) as mock, mock.harness(**quick()) as harness:
        assert (await harness.run(["Look.", *images], session="s")).stop == "done"
        await harness.run("Again.", session="s")
        assert (await harness.log("s")).last(Compacted).source == "retry"
    assert [seen.raw.count(b"base64,") for seen in mock.requests] == [15, 7, 7]
    assert [part["type"] for part in mock.bodies[-1]["messages"][1]["content"][-8:]] == ["text"] + ["image_url"] * 7
    assert mock.requests[2].raw.startswith(mock.requests[1].raw[:-2])


async def test_a_model_that_takes_no_images_is_told_so_and_so_is_the_user():
    async with Mock(error(400, "unknown variant `image_url`"), chat("I cannot see it.")) as mock:
        assert (await mock.run(prompt=["Look.", Image(b"picture")], **quick())).stop == "done"
    assert "was left out" in mock.bodies[1]["messages"][1]["content"]
    assert "images were taken out" in mock.shown("alert")


async def test_a_rejected_signature_is_taken_out_once():
    thought = {"type": "thinking", "thinking": "Hmm.", "signature": "SIGNED"}
    first = messages(thought, {"type": "tool_use", "id": "a", "name": "note", "input": {}})
    async with Mock(first, then=error(400, "Invalid `signature` in `thinking` block")) as mock:
        assert (await mock.run("claude-opus-5", tools=[recorder()[0]], **quick())).stop == "error"
    assert [b"SIGNED" in seen.raw for seen in mock.requests] == [False, True, False]


async def test_a_model_that_no_run_uses_is_not_kept(make_harness):
    """A service connects a model for each tenant's key, and closes those that are idle."""
    async with make_harness("Done.", only=["retry"]) as harness:
        model = ScriptedModel("Done.")
        await harness.run("Go", session="s", model=model)
        await harness.run("Go", session="s")
        kept = weakref.ref(model)
        del model
        gc.collect()
        assert kept() is None
