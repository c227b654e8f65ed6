"""Approval by someone other than the user: edited arguments, and requests that wait while the conversation goes on."""

import asyncio
import copy

import pytest
from toys import Gate, plugin, results

from harness_core import ApprovalAnswered, ApprovalPolicy, Decision, UsageError, Verdict, result_of, tool
from harness_core.testing import call


@pytest.fixture
def paid():
    return []


@pytest.fixture
def shop(make_harness, paid):
    @tool(approval=lambda amount: amount > 50)
    def refund(amount: int, items: list[str] = ()) -> str:
        paid.append(amount)
        return f"Refunded {amount}."

    class Ceiling(ApprovalPolicy):
        async def judge(self, run, call):
            return Verdict("deny", "too much") if call.arguments.get("amount") == 9000 else None

    def make(*replies, tools=(), **arguments):
        return make_harness(
            *replies, tools=[refund, *tools], plugins=[plugin(approval_policies=[Ceiling()])], **arguments
        )

    return make


async def test_approval_may_depend_on_the_arguments(shop, paid):
    result = await shop(call("refund", amount="50"), call("refund", amount=51)).run("Go")
    assert (paid, [request.arguments for request in result.pending]) == ([50], [{"amount": 51}])


@pytest.mark.parametrize(
    ("amount", "status", "told"),
    [
        (80, "ok", "It ran with amount=80. The approver's note: Half."),
        ("lots", "error", "valid integer"),
        (9000, "denied", "too much"),
    ],
)
async def test_edited_arguments_are_checked_again_and_the_model_is_told(shop, paid, amount, status, told):
    [request] = (await shop(call("refund", amount=160, items=["hat"])).run("Go", session="s")).pending
    manager, decision = shop("Done."), Decision(True, "Half.", arguments={"amount": amount}, by="a manager")
    assert (await manager.resume("s", approve={request.id: decision})).stop == "done"
    [(got, text)] = await results(manager, "s")
    assert (got, told in text, paid) == (status, True, [80] * (status == "ok"))
    log = await manager.log("s")
    assert (log.last(ApprovalAnswered).decision, log.last(ApprovalAnswered).request.arguments["amount"]) == (
        decision,
        160,
    )
    assert "a manager" not in repr(manager.agent.model.requests)


async def test_an_edit_in_place_is_an_error_and_pays_nothing(shop, paid):
    def approve(request):
        request.arguments["amount"] = 1
        return True

    harness = shop(call("refund", amount=160, items=["hat"]), approver=approve)
    result = await harness.run("Go")
    assert (result.stop, "Decision(True, arguments=" in result.detail, paid) == ("error", True, [])
    [request] = await harness.pending()
    for edit in (lambda: request.arguments["items"].pop(), lambda: setattr(request, "arguments", {})):
        with pytest.raises(TypeError, match="read-only"):
            edit()
    copy.deepcopy(request.arguments)["items"].append("a copy may change")
    with pytest.raises(UsageError, match="scope"):
        Decision(True, scope="session", arguments={"amount": 1})


@pytest.mark.parametrize("approved", [True, False])
async def test_a_request_can_wait_while_the_conversation_goes_on(shop, paid, approved):
    first = shop([call("refund", amount=160), call("refund", amount=1)], "Not yet.", "Still not.", keep_pending=True)
    [request] = (await first.run("Refund me", session="s")).pending
    for prompt in ("Any news?", "And now?"):
        result = await first.run(prompt, session="s")
        assert (result.stop, result.pending, paid) == ("done", [request], [])
    assert "waiting for approval" in first.agent.model.requests[-1].messages[2].text

    manager = shop(lambda request: request.messages[-1].text, keep_pending=True)
    assert await manager.pending() == [request]
    result = await manager.resume("s", **{"approve" if approved else "deny": [request.id]})
    assert ("Refunded 160." if approved else "denied") in result.text
    assert (paid, result.pending, await manager.pending()) == ([160] * approved, [], [])
    await manager.resume("s")
    assert paid == [160] * approved


async def test_a_decision_reaches_a_run_that_is_going(shop, paid):
    gate = Gate()
    async with shop(call("refund", amount=160), call("hang"), "Paid.", tools=[gate.hang], keep_pending=True) as harness:
        [request] = (await harness.run("Refund me", session="s")).pending
        await harness.start("Any news?", session="s")
        await gate.entered.wait()
        async with shop() as manager:
            await manager.start_resume("s", approve=[request.id])
            gate.released.set()
            assert (await result_of(manager.follow("s"))).text == "Paid."
    assert paid == [160]


async def test_a_decision_that_a_holder_leaves_unread_is_still_acted_on(shop, paid):
    async with shop(call("refund", amount=160), "Paid.") as harness:
        [request] = (await harness.run("Refund me", session="s")).pending
        async with harness.open("s"):
            await harness.start_resume("s", approve=[request.id])
        async with asyncio.timeout(30):
            while (await harness.log("s")).answer != "Paid.":
                await asyncio.sleep(0.02)
    assert paid == [160]


async def test_only_an_explicit_cancel_drops_a_kept_request(shop):
    gate = Gate()
    async with shop(call("refund", amount=160), call("hang"), tools=[gate.hang], keep_pending=True) as harness:
        [request] = (await harness.run("Refund me", session="s")).pending
        await harness.start("Any news?", session="s")
        await gate.entered.wait()
        await harness.cancel("s")
        assert (await result_of(harness.follow("s"))).pending == [request]
        await harness.cancel("s")
        assert await harness.pending() == []
