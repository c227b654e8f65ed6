import asyncio

import pytest
from pydantic import BaseModel
from toys import Gate, results, texts

from harness_core import (
    Completion,
    Harness,
    Image,
    ModelError,
    Reasoning,
    Reply,
    SessionBusy,
    Stopped,
    Text,
    ToolCall,
    UnknownSession,
    Usage,
    UsageError,
    VendorBlock,
    result_of,
    tool,
)
from harness_core.testing import ScriptedModel, call

ping = tool(lambda: "pong", name="ping")


async def test_events_tell_the_whole_run(make_harness):
    gated = tool(lambda: "ok", name="gated", approval=True)
    replies = [Reasoning("Hm."), "Trying.", call("gated")], "Done."
    async with make_harness(*replies, tools=[gated], approver=lambda request: True) as harness:
        events = [event async for event in harness.stream("Go", session="s")]
    expected = """configured prompt briefed reasoning text usage reply call_requested approval_asked approval_answered
        call_started call_finished text usage reply stopped run_finished"""
    assert [event.to_dict()["kind"] for event in events] == expected.split()
    assert {event.session for event in events} == {"s"}
    assert events[-1].result.usage.requests == 2
    assert events[-1].result.usage.estimated


async def test_instructions_come_in_two_layers(make_harness):
    async with make_harness("Hi.", instructions="Mine.", harness_instructions="General.") as harness:
        await harness.run("Hello")
    assert harness.agent.model.requests[0].system == "General.\n\nMine."


async def test_at_the_step_limit_the_model_reports_and_no_call_runs(make_harness):
    replies = call("ping"), call("ping"), ["Half way.", call("ping")], "Finished."
    async with make_harness(*replies, tools=[ping], max_steps=2) as harness:
        result = await harness.run("Go", session="s")
        assert (result.stop, result.text) == ("max_steps", "Half way.")
        assert [status for status, _ in await results(harness, "s")] == ["ok", "ok", "not_run"]
        assert (await harness.resume("s")).text == "Finished."
    first, _, last, _ = harness.agent.model.requests
    assert (last.tool_choice, last.tools) == ("none", first.tools)


@pytest.mark.parametrize(
    ("reply", "stop"),
    [
        (ModelError("Down.", "server"), "error"),
        (RuntimeError("A bug."), "error"),
        (" ", "error"),
        (Reasoning("Only thought."), "error"),
        (Completion([Text("No.")], "refused"), "error"),
        (Completion([Text("Half a")], "length"), "unfinished"),
    ],
)
async def test_only_a_whole_answer_is_success_and_the_rest_can_be_resumed(make_harness, reply, stop):
    async with make_harness(reply, "Done.") as harness:
        result = await harness.run("Go", session="s")
        assert (result.stop, bool(result.detail)) == (stop, True)
        assert (await harness.resume("s")).text == "Done."
        assert (await harness.resume("s")).text == "Done."
    assert all(text.strip() for text in texts(harness.agent.model.requests[-1]))


@pytest.mark.parametrize("elsewhere", [False, True])
async def test_cancel_closes_each_call_and_says_whether_it_started(make_harness, elsewhere):
    gate = Gate()
    async with make_harness([call("hang"), call("ping")], "Ok.", tools=[gate.hang, ping]) as harness:
        running = asyncio.create_task(harness.run("Go", session="s"))
        await gate.entered.wait()
        with pytest.raises(SessionBusy):
            await harness.run("Me too", session="s")
        async with make_harness() as other:
            await (other if elsewhere else harness).cancel("s")
        result = await running
        assert (result.stop, [note.tool for note in result.unknown]) == ("cancelled", ["hang"])
        assert [status for status, _ in await results(harness, "s")] == ["unknown", "not_run"]
        assert (await harness.run("Something else", session="s")).stop == "done"


async def test_leaving_a_stream_or_cancelling_its_task_cancels_the_run(make_harness):
    gate = Gate()
    async with make_harness(call("ping"), call("hang"), "Ok.", tools=[gate.hang, ping], grace_seconds=0) as harness:
        async for event in harness.stream("Go", session="s"):
            if event.kind == "call_requested":
                break
        running = asyncio.create_task(harness.run("Again", session="s"))
        await gate.entered.wait()
        running.cancel()
        await asyncio.wait([running])
        assert [status for status, _ in await results(harness, "s")] == ["not_run", "unknown"]
        assert [stop.reason for stop in (await harness.log("s")).entries(Stopped)] == ["cancelled", "cancelled"]


async def test_cancelling_an_idle_session_closes_what_waits(make_harness):
    async with make_harness(call("ping"), "Ok.", tools=[tool(ping.function, name="ping", approval=True)]) as harness:
        await harness.run("Go", session="s")
        await harness.cancel("s")
        assert (await harness.pending("s"), (await harness.store.info("s")).stop) == ([], "cancelled")
        assert (await harness.resume("s")).stop == "done"


async def test_steering_lands_after_the_results_and_is_never_lost(make_harness):
    async def steering_tool():
        await other.steer("s", "During a tool.")

    async def last_reply(request):
        await other.steer("s", "During the last reply.")
        return "Done."

    async def before_cancel(request):
        await other.steer("s", "Just before cancel.")
        await harness.cancel("s")
        await asyncio.Event().wait()

    replies = [call("steering_tool"), call("ping")], last_reply, before_cancel, "Really done."
    async with make_harness(*replies, tools=[steering_tool, ping]) as harness, make_harness() as other:
        assert (await harness.run("Go", session="s")).stop == "cancelled"
        assert (await harness.resume("s")).text == "Really done."
    expected = ["pong", "During a tool.", "Done.", "During the last reply.", "Just before cancel."]
    assert texts(harness.agent.model.requests[-1])[3:] == expected


async def test_opaque_fields_go_back_unchanged_and_only_to_their_vendor(make_harness):
    parts = [Reasoning("Hm.", {"sig": "a"}), VendorBlock({"x": [1]}), Text("So.", {"id": 1})]
    async with make_harness([*parts, ToolCall("ping", opaque={"sig": "b"})], "Done.", tools=[ping]) as harness:
        await harness.run("Go", session="s")
    rival = ScriptedModel("Hi.", vendor="rival")
    async with make_harness("Back.", tools=[ping]) as harness:
        await harness.run("Next", session="s", model=rival)
        await harness.run("Last", session="s")
    assert [(part.type, part.opaque) for part in rival.requests[0].messages[1].parts] == [
        ("text", None),
        ("call", None),
    ]
    returned = harness.agent.model.requests[0].messages[1].parts
    assert (returned[:3], returned[3].opaque) == (parts, {"sig": "b"})


async def test_structured_output_is_checked_and_repaired(make_harness):
    class City(BaseModel):
        name: str
        people: int

    replies = '{"name": "Oslo"}', 'Here:\n```json\n{"name": "Oslo", "people": 7}\n```', *["No."] * 3
    async with make_harness(*replies, output=City, max_iterations=3) as harness:
        assert (await harness.run("Go")).output == City(name="Oslo", people=7)
        failed = await harness.run("Go")
    assert (failed.stop, failed.output) == ("unfinished", None)
    assert "people: Field required" in texts(harness.agent.model.requests[1])[-1]


async def test_a_branch_forgets_later_messages_but_not_what_they_cost(make_harness):
    replies = [Completion([Text(text)], usage=Usage(100, 10)) for text in ("One.", "Two.", "Three.", "Four.")]
    async with make_harness(*replies) as harness:
        await harness.run("A", session="s")
        point = (await harness.log("s")).all[-1].id
        await harness.run("B", session="s")
        copy = await harness.fork("s")
        async with harness.open("s") as run:
            run.branch(point)
        assert (await harness.run("C", session="s")).session_usage.input_tokens == 300
        await harness.run("D", session=copy)
        assert len((await harness.log("s")).entries(Reply, every_branch=True)) == 3
    assert [texts(request) for request in harness.agent.model.requests[2:]] == [
        ["A", "One.", "C"],
        ["A", "One.", "B", "Two.", "D"],
    ]


async def test_a_branch_cannot_start_inside_a_step(make_harness):
    async with make_harness(call("ping"), "Done.", tools=[ping]) as harness:
        await harness.run("Go", session="s")
        middle = (await harness.log("s")).entries(Reply)[0].id
        with pytest.raises(UsageError, match="between steps"):
            await harness.fork("s", middle)
        async with harness.open("s") as run:
            with pytest.raises(UsageError, match="between steps"):
                run.branch(middle)


async def test_one_harness_serves_many_sessions_and_counts_each_message_once(workspace):
    counted = []

    def count(text):
        counted.append(text)
        return 1

    def reply(request):
        return call("ping") if len(request.messages) < 20 else request.messages[0].text

    async with Harness(ScriptedModel(then=reply), tools=[ping], only=[], count_tokens=count) as harness:
        done = await asyncio.gather(*(harness.run(f"task {n}") for n in range(30)))
    assert [result.text for result in done] == [f"task {n}" for n in range(30)]
    assert counted.count("pong") == 30 * 10


async def test_no_key_reaches_the_log_an_event_or_the_model(make_harness, monkeypatch, harness_home):
    monkeypatch.setenv("SOME_API_KEY", key := "sk-12345678abcdef")
    leak = tool(lambda: f"{key} " * 5000, name="leak")
    async with make_harness(call("leak"), ModelError(f"Bad key {key}", "auth"), tools=[leak]) as harness:
        events = [event.to_dict() async for event in harness.stream(f"Use {key}")]
    stored = b"".join(path.read_bytes() for path in harness_home.iterdir() if path.is_file())
    assert key not in f"{events} {harness.agent.model.requests} {stored}"
    assert events[-1]["result"]["detail"] == "Bad key [secret]"


async def test_mistakes_in_use_are_named(make_harness):
    harness = make_harness()
    with pytest.raises(UsageError, match="async with"):
        await harness.store.sessions()
    async with harness:
        for attempt in (harness.resume("lost"), harness.steer("lost", "Hi"), harness.cancel("lost")):
            with pytest.raises(UnknownSession, match="lost"):
                await attempt
        with pytest.raises(UsageError, match="empty"):
            await harness.run(" ")
        assert await harness.store.sessions() == []


async def test_a_run_can_be_steered_or_cancelled_as_soon_as_its_task_exists(make_harness):
    async with make_harness(model=ScriptedModel(then="Done.")) as harness:
        steered = asyncio.create_task(harness.run("Go", session="a"))
        await harness.steer("a", "Gently.")
        await steered
        cancelled = asyncio.create_task(harness.run("Go", session="b"))
        await harness.cancel("b")
        assert (await cancelled).stop == "cancelled"
        await harness.resume("a")
    assert "Gently." in texts(harness.agent.model.requests[-1])


async def test_another_process_follows_a_log_and_works_out_the_same_result(make_harness):
    async with make_harness("1", "2", output=int) as harness, make_harness(output=int) as other:
        await harness.run("Count", session="s")
        log = await other.log("s")
        before = len(log.all)
        result = await result_of(harness.stream("Again", session="s", expect=before))
        assert await other.result(await other.log("s", log), before) == result
        with pytest.raises(SessionBusy, match="has changed"):
            await result_of(harness.stream("Again", session="s", expect=before))


async def test_the_result_of_a_log_is_that_of_its_last_run(make_harness):
    gate = Gate()
    async with make_harness("One.", call("hang"), "Two.", tools=[gate.hang]) as harness:
        await harness.run("First", session="s")
        running = asyncio.create_task(harness.run("Second", session="s"))
        await gate.entered.wait()
        unfinished = await harness.log("s")
        assert (await harness.result(unfinished)).stop == "running"
        gate.released.set()
        second = await running
        assert await harness.result(await harness.log("s")) == second
        assert (await harness.result(unfinished)).stop == "interrupted"


async def test_a_live_log_is_read_once_and_follows_every_writer(make_harness):
    async with make_harness("One.", "Three.") as harness, make_harness("Two.") as other:
        await harness.run("First", session="s")
        log = await harness.live_log("s")
        await other.run("Second", session="s")
        assert await harness.live_log("s") is log and log.answer == "Two."
        await asyncio.gather(harness.live_log("s"), harness.run("Third", session="s"), harness.live_log("s"))
        assert (await harness.live_log("s")).all == (await harness.log("s")).all
        await other.store.delete("s")
        with pytest.raises(UnknownSession):
            await harness.live_log("s")


def test_an_image_is_known_by_its_content(tmp_path):
    (photo := tmp_path / "photo.png").write_bytes(b"\xff\xd8\xff" + bytes(5_000_000))
    assert Image.from_path(photo).media_type == "image/jpeg"
    for content, cause in (b"<html>Not found", "not a PNG"), (b"GIF89a" + bytes(Image.MAX_BYTES), "larger than 20 MB"):
        photo.write_bytes(content)
        with pytest.raises(UsageError, match=cause):
            Image.from_path(photo)


def test_a_cost_that_lacks_a_price_is_marked_as_an_estimate():
    priced, unpriced = Usage(requests=1, cost=0.5), Usage(requests=1)
    assert [(total.cost, total.estimated) for total in (Usage() + priced, priced + unpriced)] == [
        (0.5, False),
        (0.5, True),
    ]
