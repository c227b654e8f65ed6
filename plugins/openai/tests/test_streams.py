import json
import random

import pytest
from openai_mock import (
    DONE,
    RESET,
    Mock,
    chat,
    chat_call,
    deltas,
    messages,
    output_text,
    piece,
    recorder,
    responses,
    sse,
)

from harness_core import Usage
from harness_core.wire import EventParser

FRAGMENTS = {
    "both at index 0": [
        piece("note", '{"n"', index=0, id="a"),
        piece(None, ":1}", index=0),
        piece("note", '{"n"', index=0, id="b"),
        piece(None, ":2}", index=0),
    ],
    "interleaved by index": [
        piece("note", '{"n"', index=0, id="a"),
        piece("note", '{"n"', index=1, id="b"),
        piece("", ":1}", index=0, id=""),
        piece("", ":2}", index=1, id=""),
    ],
    "interleaved by id at index 0": [
        piece("note", '{"n"', index=0, id="a"),
        piece("note", '{"n"', index=0, id="b"),
        piece(None, ":1}", index=0, id="a"),
        piece(None, ":2}", index=0, id="b"),
    ],
    "no index and no id": [piece("note", '{"n":1}'), piece("note", ""), piece(None, '{"n":2}')],
    "one id twice": [piece("note", '{"n":1}', index=0, id="a"), piece("note", '{"n":2}', index=1, id="a")],
    "one id twice at index 0": [piece("note", '{"n":1}', index=0, id="a"), piece("note", '{"n":2}', index=0, id="a")],
    "arguments as objects": [piece("note", {"n": 1}, index=0, id="a"), piece("note", {"n": 2}, index=1, id="b")],
    "stated again at the end": [
        piece("note", '{"n"', index=0, id="a"),
        piece("note", ":1}", index=0, id="a"),
        piece("note", '{"n":1}', index=0, id="a"),
        piece("note", '{"n":2}', index=1, id="b"),
        piece("note", "", index=1),
    ],
}


@pytest.mark.parametrize("pieces", FRAGMENTS.values(), ids=FRAGMENTS)
async def test_two_fragmented_calls_stay_apart(pieces):
    note, calls = recorder()
    async with Mock(chat(*pieces), chat("Done.")) as mock:
        assert (await mock.run(tools=[note])).stop == "done"
    *_, reply, first, second = mock.bodies[1]["messages"]
    assert calls == [1, 2]
    assert [call["id"] for call in reply["tool_calls"]] == [first["tool_call_id"], second["tool_call_id"]]
    assert first["tool_call_id"] != second["tool_call_id"]


async def test_a_stream_with_no_finish_reason_ends_at_its_done_marker():
    note, calls = recorder()
    async with Mock(deltas(piece("note", '{"n":1}', index=0)) + DONE, deltas("Done.") + DONE) as mock:
        result = await mock.run(tools=[note])
    assert (result.stop, result.text, calls, result.usage.estimated) == ("done", "Done.", [1], True)


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (deltas("Half"), "ended before it was complete"),
        ([deltas("Half"), 0.02, RESET], "broke during the reply"),
        ([deltas("Half"), *[b": ping\n\n", deltas({}), 0.03] * 300], "sent nothing for 0.3 s"),
        ([5.0], "sent nothing for 0.3 s"),
        (deltas("Half") + b"data: {oops\n\n" + chat("rest"), "not JSON"),
        (sse({"choices": "none"}), "does not follow its protocol"),
        (chat("Half", finish="network_error"), "network_error"),
        (b"<html>Sign in</html>", "did not answer with an event stream"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_broken_stream_is_no_answer(reply, why):
    async with Mock(reply) as mock:
        result = await mock.run(settings={"openai": {"idle_timeout": 0.3 if "0.3" in why else 60}})
    assert (result.stop, result.text) == ("error", "")
    assert why in result.detail


@pytest.mark.parametrize("ending", [[0.02, RESET], [30.0]], ids=["reset", "left open"])
async def test_a_whole_reply_survives_what_happens_to_its_connection(ending):
    async with Mock([chat("Done."), *ending]) as mock:
        assert (await mock.run(settings={"openai": {"idle_timeout": 0.3}})).text == "Done."


@pytest.mark.parametrize("finish", ["length", "stop"])
async def test_cut_off_arguments_never_run_and_the_history_stays_json(finish):
    note, calls = recorder()
    async with Mock(chat(piece("note", '{"n": 12', index=0, id="a"), finish=finish), chat("Sorry.")) as mock:
        await mock.run(tools=[note])
    assert not calls
    assert mock.bodies[1]["messages"][-2]["tool_calls"][0]["function"]["arguments"] == "{}"


async def test_a_long_fast_stream_arrives_whole_and_leaves_its_connection_usable():
    words = [f"{number} " for number in range(1500)]
    trickle = [item for word in words for item in (deltas(word), 0)]
    async with Mock([*trickle, chat_call("note")], chat(*words)) as mock:
        assert (await mock.run(tools=[recorder()[0]])).stop == "done"
    assert [event.text for event in mock.events if event.kind == "text"] == words * 2


async def test_blank_text_is_not_sent_back():
    note, calls = recorder()
    async with Mock(chat(" \n", piece("note", "", index=0, id="a")), chat("Done.")) as mock:
        await mock.run(tools=[note])
    assert (calls, mock.bodies[1]["messages"][-2]["content"]) == ([0], None)


async def test_surrogates_in_a_result_and_in_a_reply_do_no_harm():
    async def listing() -> str:
        return "\udcbc.txt"

    async with Mock(chat_call("listing"), chat("Done \ud83d", "\ude00")) as mock:
        result = await mock.run(tools=[listing])
    assert (result.text, mock.bodies[1]["messages"][-1]["content"]) == ("Done 😀", "\ufffd.txt")
    assert all(json.dumps(event.to_dict(), ensure_ascii=False).encode() for event in mock.events)


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_events_are_the_same_however_the_bytes_are_cut(newline):
    events = [{"text": "a\u2028b\n\ndata: [DONE] é"}, {"n": 1}, {"n": 2}, {"n": 3}, None]
    stream = (
        b"data: %b\n\n" % json.dumps(events[0], ensure_ascii=False).encode()
        + b'data:{"n":1}\n\n: ping\n\nevent: x\ndata: {"n":2}\n\ndata: {"n":\ndata: 3}\n\ndata:\n\ndata: [DONE]\n\n'
    ).replace(b"\n", newline)
    for seed in range(300):
        cuts = sorted(random.Random(seed).sample(range(len(stream)), seed % 20))
        parser, chunks = EventParser(), [stream[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
        assert [event for chunk in chunks for event in parser.feed(chunk)] == events


@pytest.mark.parametrize(
    ("content", "reasoning", "text"),
    [
        ("\n<think>a < b</think>\n\nYes.", "a < b", "Yes."),
        ("Use <think> tags.", "", "Use <think> tags."),
        ("<thing>", "", "<thing>"),
        ("<th", "", "<th"),
    ],
)
async def test_only_a_tag_that_opens_the_reply_marks_reasoning(content, reasoning, text):
    async with Mock(chat(*content)) as mock:
        result = await mock.run()
    assert (mock.shown("reasoning"), mock.shown("text"), result.text) == (reasoning, text, text)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 5}}, Usage(100, 10, 60, 5)),
        ({"prompt_cache_hit_tokens": 60, "prompt_tokens_details": None}, Usage(100, 10, 60)),
        ({"total_tokens": 140}, Usage(100, 40, reasoning_tokens=30)),
        ({"cost": 0.5, "reasoning_tokens": 4}, Usage(100, 10, reasoning_tokens=4, cost=0.5)),
    ],
)
async def test_usage_is_read_in_each_dialect(fields, expected):
    async with Mock(chat("Done.", usage={"prompt_tokens": 100, "completion_tokens": 10, **fields})) as mock:
        assert (await mock.run()).usage == expected + Usage(requests=1)


async def test_responses_items_go_back_with_their_phase_but_not_reasoning_that_is_not_sealed():
    note, _ = recorder()
    call = {"type": "function_call", "id": "fc", "call_id": "c", "name": "note", "arguments": "{}", "namespace": "n"}
    items = {"type": "reasoning", "id": "rs", "summary": []}, output_text("On it.", id="msg", phase="commentary"), call
    async with Mock(responses(*items), responses(output_text("Done."))) as mock:
        result = await mock.run("gpt-5.6", tools=[note])
    _, said, called, answered = mock.bodies[1]["input"]
    assert (said["phase"], called["namespace"], answered["call_id"]) == ("commentary", "n", "c")
    assert "id" not in said | called
    assert result.usage.cache_read_tokens == 80


@pytest.mark.parametrize(
    ("ending", "stop"),
    [
        ({"ending": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}, "unfinished"),
        ({"ending": "incomplete", "incomplete_details": {"reason": "content_filter"}}, "error"),
        ({"ending": "failed", "error": {"code": "server_error", "message": "broke"}}, "error"),
    ],
)
async def test_a_response_that_did_not_complete_is_not_done(ending, stop):
    async with Mock(responses(output_text("Half"), **ending)) as mock:
        assert (await mock.run("gpt-5.6")).stop == stop


@pytest.mark.parametrize("system", ["", "Be brief."])
@pytest.mark.parametrize("protocol", ["chat", "responses", "messages"])
async def test_a_history_of_many_blocks_arrives_whole(protocol, system):
    reply = {"chat": chat("Yes."), "responses": responses(output_text("Yes.")), "messages": messages("Yes.")}[protocol]
    model, settings = ("anthropic:m", {}) if protocol == "messages" else ("m", {"openai": {"protocol": protocol}})
    prompts = [f"{number}é" * size for number, size in enumerate([40_000, 10, 25_000, 25_000, 90_000, 10])]
    async with Mock(then=reply) as mock, mock.harness(model, settings=settings, harness_instructions=system) as harness:
        for prompt in prompts:
            assert (await harness.run(prompt, session="s")).stop == "done"
    sent = mock.bodies[-1].get("messages") or mock.bodies[-1]["input"]
    said = [message["content"] for message in sent if message["role"] == "user"]
    assert [text if isinstance(text, str) else text[0]["text"] for text in said] == prompts
