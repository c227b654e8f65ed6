import pytest
from compaction_helpers import events_of, results, sent, slash

from harness_core.testing import call

ITEMS = [{"text": "Read", "status": "done"}, {"text": "Write", "status": "in_progress"}]


async def test_a_change_is_one_event_and_one_notice(make_harness):
    async with make_harness(call("todo", items=ITEMS), call("todo", items=ITEMS), "Done.", only=["todo"]) as harness:
        events = await events_of(harness, "Work.")
        assert sent(harness.agent.model.requests[-1]).count("[x] Read\n[>] Write") == 1
    assert [event.to_dict()["items"] for event in events if event.kind == "todo.list"] == [ITEMS]


async def test_the_list_is_kept_in_the_log_and_restated_after_compaction(make_harness):
    async with make_harness(call("todo", items=ITEMS), "Done.", only=["todo"]) as harness:
        assert (await slash(harness, "s", "/todos")).text == "The todo list is empty."
        await harness.run("Work.", session="s")
    async with make_harness("Done.", only=["todo"]) as harness:
        assert (await slash(harness, "s", "/todos")).text == "[x] Read\n[>] Write"
        async with harness.open("s") as run:
            run.replace_view(run.view[:1], "test")
        await harness.run("Go on.", session="s")
        assert "[>] Write" in sent(harness.agent.model.requests[-1])


async def test_other_spellings_are_understood_and_an_empty_list_clears(make_harness):
    loose = call("todo", items=["Plan", {"text": "Read", "status": "Completed", "id": 2}])
    async with make_harness(loose, call("todo", items=[]), "Done.", only=["todo"]) as harness:
        await harness.run("Work.")
        first, second = harness.agent.model.requests[1:]
    assert "[ ] Plan\n[x] Read" in sent(first)
    assert "empty" in second.messages[-1].text


@pytest.mark.parametrize(
    ("items", "fault"),
    [
        (None, "whole list"),
        ([{"status": "done"}], "Item 1 needs a `text`"),
        (["Read", {"text": "Write", "status": "blocked"}], "item 2 must be one of"),
        (["x" * 501], "longer than 500"),
        (["Read"] * 101, "at most 100"),
    ],
)
async def test_a_bad_list_is_refused_and_the_old_one_stays(make_harness, items, fault):
    async with make_harness(call("todo", items=ITEMS), call("todo", items=items), "Done.", only=["todo"]) as harness:
        await harness.run("Work.", session="s")
        assert fault in (await results(harness, "s"))[-1].text
        assert (await slash(harness, "s", "/todos")).text == "[x] Read\n[>] Write"


async def test_another_tools_list_is_taken_when_it_comes_as_json_text(make_harness):
    async with make_harness(call("TodoWrite", todos='[{"content": "Read"}]'), "Done.", only=["todo"]) as harness:
        await harness.run("Go.", session="s")
        assert (await slash(harness, "s", "/todos")).text == "[ ] Read"
