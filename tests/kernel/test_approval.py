import asyncio
import itertools

import pytest
from toys import Gate, plugin, results

from harness_core import (
    Action,
    ApprovalPolicy,
    Call,
    Decision,
    Middleware,
    NeedsProgram,
    Pause,
    SessionBusy,
    UsageError,
    Verdict,
    tool,
)
from harness_core.testing import call


class Says(ApprovalPolicy):
    def __init__(self, verdict):
        self.verdict = verdict

    async def judge(self, run, call):
        return self.verdict(call) if callable(self.verdict) else self.verdict


def policies(*verdicts):
    return [plugin(approval_policies=[Says(verdict) for verdict in verdicts])]


@pytest.fixture
def ran():
    return []


@pytest.fixture
def tools(ran):
    async def act(name: str = ""):
        ran.append(name)

    def question(call: Call):
        return call.answer or Pause("Which?", ["red", "blue"])

    gated_read = tool(act, name="peek", approval=True, effect="read")
    return [tool(act, name="free"), tool(act, name="gated", approval=True), gated_read, question]


@pytest.mark.parametrize(
    ("verdicts", "expected"),
    [
        ([], "ask"),
        ([Verdict("allow")], "ran"),
        ([Verdict("allow"), Verdict("ask")], "ask"),
        ([Verdict("ask"), Verdict("grant")], "ran"),
        ([Verdict("grant"), Verdict("confirm")], "confirm"),
        ([Verdict("grant", exact=True), Verdict("confirm")], "ran"),
        ([Verdict("grant", exact=True), Verdict("confirm"), Verdict("confirm", exact=True)], "confirm"),
        ([Verdict("grant", exact=True), Verdict("deny")], "denied"),
        ([Verdict("grant"), lambda call: 1 / 0], "denied"),
        ([lambda call: "allow"], "denied"),
    ],
)
async def test_harness_approval_policies(make_harness, tools, ran, verdicts, expected):
    async with make_harness(call("gated"), "Done.", tools=tools, plugins=policies(*verdicts)) as harness:
        result = await harness.run("Go")
    outcomes = ["ran"] * len(ran) + ["denied"] * len(result.denied) + [request.kind for request in result.pending]
    assert outcomes == [expected]


@pytest.mark.parametrize("order", list(itertools.permutations(["missing", "gated", "free"])))
async def test_a_calls_place_in_the_reply_does_not_change_its_verdict(make_harness, tools, ran, order):
    async with make_harness([call(name, name=name) for name in order], "Done.", tools=tools) as harness:
        result = await harness.run("Go", session="s")
        assert (result.stop, [request.tool for request in result.pending]) == ("needs_approval", ["gated"])
        assert ran == ["free"] * (order.index("free") < order.index("gated"))
        assert (await harness.resume("s", approve=[result.pending[0].id])).stop == "done"
    assert ran == [name for name in order if name != "missing"]


async def test_partial_answers_are_kept_and_reach_the_right_calls(make_harness, tools, ran):
    async with make_harness([call("peek", name=name) for name in "123"], tools=tools) as harness:
        one, two, three = [request.id for request in (await harness.run("Go", session="s")).pending]
        result = await harness.resume("s", approve=[three], deny={one: "Too nosy."})
        assert ([request.id for request in result.pending], ran) == ([two], [])
    async with make_harness("Done.", tools=tools) as harness:
        result = await harness.resume("s", approve=[two])
        assert (ran, [note.id for note in result.denied]) == (["2", "3"], [one])
        assert "Too nosy." in (await results(harness, "s"))[0][1]
        with pytest.raises(UsageError, match="not waiting"):
            await harness.resume("s", approve=[two])


async def test_after_a_denial_later_changes_are_not_run(make_harness, tools, ran):
    look = tool(lambda: "seen", name="look", effect="read")
    reply = [call("gated"), call("free"), call("look")]
    async with make_harness(reply, "Done.", tools=[*tools, look], approver=lambda request: False) as harness:
        await harness.run("Go", session="s")
        assert ([status for status, _ in await results(harness, "s")], ran) == (["denied", "not_run", "ok"], [])


async def test_a_verdict_is_checked_again_before_the_call_starts(make_harness, tools, ran):
    verdicts = [Verdict("ask")]
    async with make_harness(call("free"), "Done.", tools=tools, plugins=policies(lambda call: verdicts[-1])) as harness:
        [request] = (await harness.run("Go", session="s")).pending
        verdicts.append(Verdict("confirm"))
        [request] = (await harness.resume("s", approve=[request.id])).pending
        assert request.kind == "confirm"
        verdicts.append(Verdict("deny"))
        assert (await harness.resume("s", approve=[request.id])).denied
    assert ran == []


async def test_a_question_is_answered_later_and_its_siblings_run_once(make_harness, tools, ran):
    reply = [call("free", name="email"), call("question")]
    async with make_harness(reply, tools=tools, approver=lambda request: True) as harness:
        [request] = (await harness.run("Go", session="s")).pending
    assert (request.kind, request.reason, request.choices) == ("question", "Which?", ["red", "blue"])
    async with make_harness("Done.", tools=tools) as harness:
        with pytest.raises(UsageError, match="needs an answer"):
            await harness.resume("s", approve=[request.id])
        await harness.resume("s", answers={request.id: "blue"})
        assert ((await results(harness, "s"))[-1], ran) == (("ok", "blue"), ["email"])


async def test_a_new_prompt_denies_what_is_pending(make_harness, tools, ran):
    async with make_harness([call("gated"), call("free")], "Fine.", tools=tools) as harness:
        await harness.run("Go", session="s")
        assert (await harness.run("Never mind", session="s")).stop == "done"
        assert ([status for status, _ in await results(harness, "s")], ran) == (["denied", "not_run"], [])


async def test_simultaneous_resumes_spend_an_approval_once(make_harness, tools, ran):
    async with make_harness(call("gated"), tools=tools) as harness:
        [request] = (await harness.run("Go", session="s")).pending

    async def approve():
        async with make_harness("Done.", tools=tools) as rival:
            return (await rival.resume("s", approve=[request.id])).stop

    outcomes = await asyncio.gather(*(approve() for _ in range(10)), return_exceptions=True)
    assert (outcomes.count("done"), len(ran)) == (1, 1)
    assert all(outcome == "done" or isinstance(outcome, SessionBusy | UsageError) for outcome in outcomes)


async def test_another_process_can_decide_while_the_approver_waits(make_harness, tools, ran):
    gate = Gate()
    async with (
        make_harness(call("gated"), "Done.", tools=tools, approver=lambda request: gate.hang()) as harness,
        make_harness() as other,
    ):
        running = asyncio.create_task(harness.run("Go", session="s"))
        await gate.entered.wait()
        await other.decide("s", approve={request.id: Decision(True) for request in await other.pending("s")})
        assert ((await running).stop, len(ran)) == ("done", 1)


async def test_without_the_programs_tool_the_decision_is_only_recorded(make_harness, tools, ran):
    async with make_harness(call("gated"), tools=tools) as harness:
        [request] = (await harness.run("Go", session="s")).pending
    async with make_harness() as harness:
        with pytest.raises(NeedsProgram):
            await harness.resume("s", approve=[request.id])
    async with make_harness("Done.", tools=tools) as harness:
        assert ((await harness.resume("s")).stop, len(ran)) == ("done", 1)


async def test_middleware_cannot_repeat_a_side_effect(make_harness, tools, ran):
    class Twice(Middleware):
        async def tool(self, run, call, call_next):
            await call_next()
            return await call_next()

    async with make_harness(call("free"), "Done.", tools=tools, plugins=[plugin(middleware=[Twice()])]) as harness:
        await harness.run("Go")
    assert len(ran) == 1


@pytest.mark.parametrize("later", [Action(paths=["/b"], sandboxed=True), Action(paths=["/a"])])
async def test_an_approval_lapses_when_the_call_no_longer_does_what_was_shown(make_harness, ran, later):
    actions = [Action(paths=["/a"], sandboxed=True)]
    act = tool(lambda: ran.append(1), name="act", approval=True, describe=lambda call: actions[-1])
    async with make_harness(call("act"), tools=[act]) as harness:
        [request] = (await harness.run("Go", session="s")).pending
        actions.append(later)
        [request] = (await harness.resume("s", approve=[request.id])).pending
    assert (request.action, ran) == (later, [])
