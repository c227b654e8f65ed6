"""Runs that outlive their readers, and a harness that nobody has entered."""

import asyncio
import threading
from contextlib import aclosing

import pytest
from pydantic import BaseModel
from toys import Gate, results

from harness_core import (
    CallStarted,
    Completion,
    Model,
    Result,
    SessionBusy,
    Text,
    TextDelta,
    UnknownSession,
    partial_outputs,
    result_of,
)
from harness_core.testing import ScriptedModel, call


class Halting(Model):
    """Streams its pieces, and waits for the gate where one is None."""

    def __init__(self, *pieces):
        self.pieces, self.gate = pieces, Gate()

    async def stream(self, request):
        for piece in self.pieces:
            if piece is None:
                await self.gate.hang()
            else:
                yield TextDelta(piece)
        yield Completion([Text("".join(filter(None, self.pieces)))])


async def test_a_follower_may_join_in_mid_reply_leave_and_come_back(make_harness):
    model = Halting("One ", "two ", None, "three.")
    async with make_harness(model=model) as harness, make_harness() as elsewhere:
        session = await harness.start("Count")
        await model.gate.entered.wait()
        async with aclosing(harness.follow(session)) as events:
            await anext(events)
        with pytest.raises(SessionBusy):
            await harness.start("Again", session=session)

        async def read(follower):
            return [event async for event in follower.follow(session)]

        readers = asyncio.gather(read(harness), read(elsewhere))
        await asyncio.sleep(0.05)
        model.gate.released.set()
        here, there = await readers
        assert [event.text for event in here if event.kind == "text"] == ["One ", "two ", "three."]
        assert [event.text for event in there if event.kind == "text"] == ["One two three."]
        assert here[-1].result == there[-1].result
        rest = [event.kind async for event in harness.follow(session, after=here[-2].id - 1)]
        assert rest == ["stopped", "run_finished"]
        with pytest.raises(UnknownSession):
            await result_of(harness.follow("lost"))


@pytest.mark.parametrize("how", ["close", "cancel the reader", "cancel the run", "outlast the grace"])
async def test_a_side_effect_may_finish_when_the_reader_leaves(make_harness, how):
    gate = Gate()
    grace = 0.01 if how == "outlast the grace" else 60
    async with make_harness(call("hang"), "Never.", tools=[gate.hang], grace_seconds=grace) as harness:

        async def read():
            async with aclosing(harness.stream("Go", session="s")) as events:
                async for event in events:
                    if isinstance(event, CallStarted) and how != "cancel the reader":
                        return

        reader = asyncio.create_task(read())
        await gate.entered.wait()
        if how == "cancel the reader":
            reader.cancel()
        await asyncio.sleep(0.05)
        if how == "cancel the run":
            await harness.cancel("s")
        elif how != "outlast the grace":
            gate.released.set()
        await asyncio.wait([reader])
        assert (await results(harness, "s"))[0][0] == ("ok" if gate.released.is_set() else "unknown")
        assert ((await harness.store.info("s")).state, len(harness.agent.model.requests)) == ("cancelled", 1)


async def test_a_harness_works_without_being_entered(make_harness):
    harness = make_harness(model=ScriptedModel(then="Done. " * 1000), store=":memory:")
    first, second = await asyncio.gather(harness.run("One", session="a"), harness.run("Two"))
    assert harness.run_sync("Three", session="a").stop == "done"  # As in a notebook, with a loop running.
    await harness.start("Four", session="a")
    assert (await result_of(harness.follow("a"))).session_usage.requests == 3
    assert {each.id for each in await harness.sessions()} == {"a", second.session}
    assert len(repr(first)) < 250 and "stop='done'" in repr(first)


def test_a_harness_that_is_not_entered_leaves_nothing_open(make_harness):
    harness, before = make_harness(model=ScriptedModel(then="Done.")), set(threading.enumerate())
    assert [asyncio.run(harness.run("Go", session="s")).session_usage.requests for _ in range(2)] == [1, 2]
    assert set(threading.enumerate()) <= before


class Trip(BaseModel):
    city: str
    stops: list[str] = []


async def test_typed_output_streams_as_valid_objects(make_harness):
    model = Halting("```json\n{", '"city": "Os', 'lo", "stops": ["Ber', 'gen"]}', "\n```")
    *partial, result = [
        item async for item in partial_outputs(make_harness(model=model).stream("Plan", output=Trip), Trip)
    ]
    assert partial == [Trip(city="Os"), Trip(city="Oslo", stops=["Ber"]), Trip(city="Oslo", stops=["Bergen"])]
    assert isinstance(result, Result) and result.output == partial[-1]


@pytest.mark.parametrize(
    "answer",
    [
        '```json\n{"city": "a ``` b"}',
        '```JSON {"city": "a ``` b"}```',
        'Here it is:\r\n```\r\n{"city": "a ``` b"}\r\n```\r\nEnjoy.',
        '{"city": "a ``` b"}',
    ],
)
async def test_loose_fences_are_taken_at_the_first_try(make_harness, answer):
    assert (await make_harness(answer).run("Go", output=Trip)).output == Trip(city="a ``` b")


async def test_str_as_the_output_is_plain_text(make_harness):
    harness = make_harness("Just words.", output=Trip)
    assert (await harness.run("Go", output=str)).output == "Just words."
    assert "JSON" not in harness.agent.model.requests[0].system
