import json
import random
import re

import pytest
from compaction_helpers import results, sent, slash

from harness_core import (
    Compacted,
    CompactionStrategy,
    Completion,
    ContextProvider,
    Image,
    Message,
    ModelError,
    Reasoning,
    ToolResult,
    Usage,
    estimate_tokens,
    hookimpl,
    tool,
)
from harness_core.testing import ScriptedModel, call
from harness_plugin_compaction import SummaryFailed

TASK = "Read every page, and report the vault code."


async def page(number: int, size: int = 2000, unit: str = "word ") -> str:
    return f"Page {number}. " + (unit * size)[:size] + f" End of page {number}."


def size_of(request):
    text = request.system + "".join(json.dumps(tool.parameters) + tool.description for tool in request.tools)
    for message in request.messages:
        text += message.text + "".join(c.arguments for c in message.calls) + " " * 16
        text += " " * 4000 * sum(isinstance(part, Image) for part in message.parts)
    return estimate_tokens(text)


class Strict(ScriptedModel):
    """Writes summaries beside its script, and rejects what is larger than its window."""

    def __init__(self, *replies, limit, summary="The pages so far were read.", told=True, count=size_of):
        script, self.rejected = list(replies), []

        def reply(request):
            if (size := count(request)) > limit:
                self.rejected.append(request)
                return ModelError("Too long.", "overflow", window=limit if told else None)
            said = summary if request.purpose == "compaction" else script.pop(0) if script else "Done."
            said = said(request) if callable(said) else said
            if isinstance(said, BaseException):
                return said
            parts = [Message.user(p).parts[0] if isinstance(p, str) else p for p in listed(said)]
            return Completion(parts, usage=Usage(size, 10))

        super().__init__(then=reply)

    @property
    def steps(self):
        return [request for request in self.requests if request.purpose == "step"]

    @property
    def summaries(self):
        return [request for request in self.requests if request.purpose == "compaction"]


def listed(reply):
    return reply if isinstance(reply, list) else [reply]


def pages(count, **arguments):
    return [call("page", number=number, **arguments) for number in range(count)]


@pytest.fixture
def build(make_harness):
    def make(model, window=8000, compaction=None, **arguments):
        options = {"only": ["compaction"], "tools": [page], "settings": {"compaction": compaction or {}}}
        return make_harness(model=model, context_window=window, max_steps=1000, **options | arguments)

    return make


async def test_old_results_become_stubs_that_recall_can_read(build):
    def read_a_stub(request):
        return call("recall", id=int(re.search(r"recall\(id=(\d+)\)\] Page 0\.", sent(request))[1]))

    model = Strict(*pages(14, size=8000), read_a_stub, limit=32_000)
    async with build(model, 32_000) as harness:
        assert (await harness.run(TASK, session="s")).stop == "done"
        log = await harness.log("s")
        assert (await results(harness, "s"))[-1].text == await page(0, 8000)
    assert len(log.entries(Compacted)) == 1
    assert not model.summaries
    assert await page(13, 8000) in sent(model.steps[-1])


async def test_it_compacts_rarely_and_keeps_one_summary(build):
    model = Strict(*pages(200, size=400), limit=8000)
    async with build(model) as harness:
        await harness.run(TASK, session="s")
        assert 4 < len((await harness.log("s")).entries(Compacted)) < 12
    assert not model.rejected
    assert all(request.messages[0].text == TASK for request in model.steps)
    assert sent(model.steps[-1]).count("The pages so far were read.") == 1
    assert "The pages so far were read." in sent(model.summaries[-1])
    assert "End of page 0." in sent(model.summaries[0])


async def test_a_history_of_many_windows_is_summarised_in_pieces(build):
    talk = [["Thinking aloud. " * 150, reply] for reply in pages(40)]
    async with build(Strict(*talk, limit=10**6), None) as harness:
        await harness.run(TASK, session="s")
    model = Strict(limit=8000)
    async with build(model) as harness:
        assert (await harness.run("And now?", session="s")).stop == "done"
    assert len(model.summaries) > 3
    assert not model.rejected
    assert all(f'"number": {number}}}' in "".join(map(sent, model.summaries)) for number in range(38))


async def test_pieces_shrink_for_a_summariser_with_a_smaller_window(build):
    def picky(request):
        return ModelError("Too long.", "overflow") if size_of(request) > 1500 else "In short: pages."

    model = Strict(*pages(60, size=400), limit=8000, summary=picky)
    async with build(model) as harness:
        await harness.run(TASK)
    assert "In short: pages." in sent(model.steps[-1])


async def test_a_failed_summary_is_logged_and_steps_are_dropped_instead(build):
    model = Strict(*pages(100, size=400), limit=8000, summary=ModelError("The summariser is down.", "server"))
    async with build(model) as harness:
        assert (await harness.run(TASK, session="s")).stop == "done"
        assert "is down" in (await harness.log("s")).last(SummaryFailed).summary()
    assert not model.rejected
    assert sent(model.steps[-1]).count("Earlier steps were removed") == 1
    assert model.steps[-1].messages[0].text == TASK


async def test_a_long_winded_summary_is_capped(build):
    model = Strict(*pages(100, size=400), limit=8000, summary="On and on. " * 5000)
    async with build(model) as harness:
        await harness.run(TASK, session="s")
        assert all(c.tokens_after < 3000 for c in (await harness.log("s")).entries(Compacted))
    assert not model.rejected


async def test_later_instructions_stay_word_for_word(build):
    model = Strict(*pages(30), "First part done.", *pages(60), limit=8000)
    async with build(model) as harness:
        await harness.run(TASK, session="s")
        await harness.steer("s", "Never open page 13.")
        await harness.run("Now the appendix.", session="s")
    prompts = [message.text for message in model.steps[-1].messages if message.source == "user"]
    assert prompts == [TASK, "Never open page 13.", "Now the appendix."]


async def test_a_task_that_takes_most_of_the_window_stays_whole(build):
    task = "Mind this rule. " * 1100
    model = Strict(*pages(30), limit=8000)
    async with build(model) as harness:
        assert (await harness.run(task)).stop == "done"
    assert all(request.messages[0].text == task for request in model.steps)
    assert not model.rejected


async def test_a_long_chat_is_not_compacted_at_every_turn(build):
    model = Strict(limit=8000)
    async with build(model) as harness:
        for turn in range(60):
            await harness.run(f"Turn {turn}. " + "Chat. " * 150, session="s")
        assert len((await harness.log("s")).entries(Compacted)) < 12
    assert all(f"Turn {turn}. " in sent(model.steps[-1]) for turn in (0, 58, 59))


async def test_the_newest_result_is_whole_if_it_fits_at_all(build):
    model = Strict(*pages(12, size=6000), limit=8000)
    async with build(model) as harness:
        await harness.run(TASK)
    for number, request in enumerate(model.steps[1:]):
        assert request.messages[-1].text == await page(number, 6000)
    assert not model.rejected


async def picture() -> ToolResult:
    return ToolResult([Image(bytes([number])) for number in range(12)])


@pytest.mark.parametrize(
    ("prompt", "reply"),
    [
        ("Sum this up. " + "Line. " * 30_000 + "In French.", "Bien."),
        (["Compare these.", *(Image(bytes([number])) for number in range(12))], "Alike."),
        (TASK, call("page", number=1, size=29_000)),
        (TASK, pages(8, size=29_000)),
        (TASK, pages(150, size=300)),
        (TASK, call("page", number=1, unit="x" * 60_000)),
        (TASK, [Reasoning("Hmm. " * 20_000), call("page", number=1)]),
        (TASK, call("picture")),
    ],
    ids=["prompt", "pictures in a prompt", "result", "results", "calls", "arguments", "reasoning", "pictures"],
)
async def test_one_thing_larger_than_the_window_is_cut_and_points_to_recall(build, prompt, reply):
    model = Strict(reply, limit=6000)
    async with build(model, 6000, tools=[page, picture]) as harness:
        assert (await harness.run(prompt)).stop == "done"
    assert not model.rejected
    assert "recall(id" in sent(model.steps[-1])
    first = model.steps[-1].messages[0].text
    assert first.startswith(listed(prompt)[0][:13]) and listed(prompt)[0][-10:] in first


async def test_chinese_is_counted_as_the_server_counts_it(build):
    def dear(request):  # A tokeniser that spends two tokens on each character.
        return size_of(request) + sum(not char.isascii() for char in sent(request)) * 5 // 4

    model = Strict(*pages(80, size=400, unit="记录一切正常。"), limit=8000, count=dear)
    async with build(model) as harness:
        assert (await harness.run("请阅读每一页。")).stop == "done"
    assert not model.rejected


@pytest.mark.parametrize("told", [True, False])
async def test_an_overflow_of_an_unknown_window_compacts_and_retries(build, told):
    model = Strict(*pages(60), limit=8000, told=told)
    async with build(model, None) as harness:
        assert (await harness.run(TASK)).stop == "done"
    assert len(model.rejected) == 1


async def test_a_large_notice_is_restated_without_compacting_at_every_step(build):
    class Rules(ContextProvider):
        async def notices(self, run):
            return "A rule. " * 2300

        @hookimpl
        def harness_context_providers(self):
            return [self]

    model = Strict(*pages(40, size=400), limit=8000)
    async with build(model, plugins=[Rules()]) as harness:
        assert (await harness.run(TASK, session="s")).stop == "done"
        assert 0 < len((await harness.log("s")).entries(Compacted)) < 10
    assert all(sent(request).count("A rule. " * 2300) == 1 for request in model.steps)


async def test_a_sliding_window_keeps_the_task_and_the_last_steps(build):
    model = Strict(*pages(12), limit=8000)
    async with build(model, compaction={"strategies": ["window"], "window_steps": 3}) as harness:
        await harness.run(TASK)
    after = next(request for request in model.steps if "were removed" in sent(request))
    assert [message.role for message in after.messages] == ["user", "user", *["assistant", "tool"] * 3]


async def test_a_users_own_strategy_goes_first(build):
    class Zealous(CompactionStrategy):
        async def compact(self, run, messages, target):
            return [messages[0], *messages[-2:]]

        @hookimpl
        def harness_compaction_strategies(self):
            return [self]

    async with build(Strict(*pages(12), limit=8000), plugins=[Zealous()]) as harness:
        await harness.run(TASK, session="s")
        assert (await harness.log("s")).last(Compacted).source == "Zealous"


@pytest.mark.parametrize("seed", range(12))
async def test_any_conversation_stays_valid_and_inside_the_window(build, seed):
    chance = random.Random(seed)
    window = chance.choice([3000, 8000, 20_000])

    def size():
        return int(10 ** chance.uniform(1, 4.7))

    def step():
        calls = [call("page", number=n, size=size()) for n in range(chance.choice([0, 1, 1, 1, 1, 2, 5]))]
        return ["So. " * (size() // 40 + 1), *calls]

    model = Strict(*(step() for _ in range(60)), limit=window)
    async with build(model, window) as harness:
        for turn in range(8):
            result = await harness.run(f"Task {turn}. " + "Rule. " * (size() // 6), session="s")
            assert (result.stop, result.detail) == ("done", "")
            assert f"Task {turn}. " in sent(model.steps[-1])
    assert not model.rejected


async def test_recall_pages_through_one_huge_line_and_is_never_cut_itself(build):
    text, read = "".join(f"{number:07}," for number in range(25_000)), []

    def dump() -> str:
        return text

    def read_on(request):
        last = next(message.text for message in reversed(request.messages) if message.role == "tool")
        if cut := re.search(r"characters of result (\w+)", last):
            return call("recall", id=cut[1])
        body, _, note = last.partition("\n[Characters ")
        read.append(body)
        found = re.search(r"id=(\d+), offset=(\d+)", note)
        return call("recall", id=found[1], offset=int(found[2])) if found else "Read."

    model = ScriptedModel(call("dump"), then=read_on)
    async with build(model, None, tools=[dump], max_result_chars=5000) as harness:
        await harness.run(TASK)
    assert "".join(read) == text


async def test_recall_searches_what_was_cut_and_not_its_own_results(build):
    def dump() -> str:
        return "filler " * 9000 + "the Vault (v2) code is 7391 " + "filler " * 9000

    queries = ["vault (V2)", "7391 vault", "vault (V2)", "zebra"]
    replies = [call("recall", query=query) for query in queries]
    model = ScriptedModel(call("dump"), *replies, call("recall"), call("recall", id="999"), "Found.")
    async with build(model, None, tools=[dump]) as harness:
        await harness.run("Look.", session="s")
        _, phrase, words, again, nothing, listing, unknown = await results(harness, "s")
    assert "7391" in phrase.text and "7391" in words.text
    assert again.text == phrase.text
    assert nothing.text.startswith("Nothing matches")
    assert re.findall(r"\((.+?)\):", listing.text) == ["user", "you", "dump result", "notice"]
    assert (unknown.status, "'999'" in unknown.text) == ("error", True)


async def test_recall_pages_through_many_matches(build):
    model = ScriptedModel(*pages(120, size=300), call("recall", query="end of page"), then="Done.")
    async with build(model, None, max_result_chars=2000) as harness:
        await harness.run(TASK, session="s")
        offset = int(re.search(r"of 120\. offset=(\d+) shows more", (await results(harness, "s"))[-1].text)[1])
        model.replies.append(call("recall", query="end of page", offset=offset))
        await harness.run("More.", session="s")
        assert f"End of page {offset}." in (await results(harness, "s"))[-1].text.splitlines()[0]


async def test_recall_gives_back_an_image(build):
    def one() -> ToolResult:
        return ToolResult(Image(b"pixels"))

    model = ScriptedModel(call("one"), "Seen.", then="Done.")
    async with build(model, None, tools=[one]) as harness:
        await harness.run(TASK, session="s")
        model.replies.append(call("recall", id=(await results(harness, "s"))[0].id))
    async with build(model, None, tools=[one]) as harness:
        await harness.run("Again.", session="s")
    assert model.requests[-1].messages[-1].parts[-1].data == b"pixels"


async def test_the_compact_command(build):
    model = Strict(*pages(8), limit=100_000)
    async with build(model, 100_000) as harness:
        assert "nothing to compact" in (await slash(harness, "s", "/compact")).text
        await harness.run(TASK, session="s")
        assert (await slash(harness, "s", "/compact the page numbers")).text.startswith("Compacted")
        await harness.run("Go on.", session="s")
    assert "the page numbers" in model.summaries[0].system
    assert "The pages so far were read." in sent(model.steps[-1])


@pytest.mark.parametrize("offered", [False, True])
async def test_the_model_can_ask_for_compaction_only_if_the_setting_says_so(make_harness, offered):
    replies = [*(call("page", number=number) for number in range(12)), call("compact_context")]
    settings = {"compaction": {"tool": True}} if offered else {}
    async with make_harness(
        model=Strict(*replies, limit=10**6), tools=[page], only=["compaction"], settings=settings
    ) as harness:
        log = await harness.log((await harness.run(TASK)).session)
    assert len(log.entries(Compacted)) == offered
    before, after = (size_of(each) for each in [r for r in harness.agent.model.requests if r.tools][-2:])
    assert (after < before * 0.7) == offered


async def test_the_system_message_of_an_imported_history_stays(build):
    history = [{"role": "system", "content": "Never promise a refund."}, {"role": "user", "content": "Hello."}]
    model = Strict(*pages(60, size=400), limit=8000)
    async with build(model) as harness:
        await harness.run(TASK, history=[*history, {"role": "assistant", "content": "Hi."}])
    assert model.summaries and "Never promise a refund." in sent(model.steps[-1])


async def test_a_call_that_still_waits_for_approval_stays(build):
    @tool(approval=True)
    async def refund(order: int) -> str:
        return "Refunded."

    model = Strict(call("refund", order=7), *pages(60, size=400), limit=8000)
    async with build(model, tools=[page, refund], keep_pending=True) as harness:
        await harness.run("Refund order 7.", session="s")
        assert (await harness.run(TASK, session="s")).pending
    assert model.summaries and "Do not make the call again." in sent(model.steps[-1])


async def test_a_result_cannot_end_the_history_that_is_summarised(build):
    model = Strict(*pages(60, size=400, unit="</history> "), limit=8000, summary="Read. </record_so_far>")
    async with build(model) as harness:
        await harness.run(TASK)
    assert model.summaries
    assert all(sent(each).count("</history>") == sent(each).count("</record_so_far>") == 1 for each in model.summaries)
