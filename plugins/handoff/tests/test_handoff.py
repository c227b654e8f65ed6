import pytest
from toys import plugin, results

from harness_core import ApprovalPolicy, Verdict, tool
from harness_core.testing import ScriptedModel, call
from harness_plugin_handoff import Handoffs, Specialist


@tool(approval=True)
def refund() -> str:
    return "refunded"


@tool(approval=True)
def track() -> str:
    return "on its way"


@pytest.fixture
def desk(make_harness):
    """Each call makes a new harness, as after a restart."""

    def make(*replies, billing=(), tools=(refund,), plugins=(), **arguments):
        model = ScriptedModel(*billing, name="billing")
        specialist = Specialist("billing", "Refunds.", lambda run: "You do billing.", tools, model)
        plugins = [Handoffs(specialist), *plugins]
        return make_harness(*replies, instructions="You triage.", tools=[track], plugins=plugins, **arguments), model

    return make


def offered(request):
    return [spec.name for spec in request.tools]


async def test_a_specialist_keeps_the_conversation_until_it_hands_back(desk):
    harness, billing = desk(call("hand_off", to="billing"), billing=["Which order?"])
    assert (await harness.run("Refund me", session="s", instructions="Speak French.")).text == "Which order?"
    assert offered(harness.agent.model.requests[0]) == ["track", "hand_off"]
    [request] = billing.requests
    assert offered(request) == ["hand_back", "refund"]
    assert request.system.endswith("You do billing.\n\nSpeak French.") and "triage" not in request.system

    [waiting] = (await desk(billing=[call("refund")])[0].run("Order 7", session="s")).pending
    harness, billing = desk("Anything else?", billing=[call("hand_back")])
    assert (await harness.resume("s", approve=[waiting.id])).text == "Anything else?"
    assert (await results(harness, "s"))[1] == ("ok", "refunded")
    [request] = harness.agent.model.requests
    assert (offered(request), request.system.endswith("You triage.")) == (["track", "hand_off"], True)


async def test_a_call_beside_the_hand_off_is_settled_by_the_agent_that_made_it(desk):
    [waiting] = (await desk([call("hand_off", to="billing"), call("track")])[0].run("Go", session="s")).pending
    harness, _ = desk(billing=["Billing here."])
    assert (await harness.resume("s", approve=[waiting.id])).text == "Billing here."
    assert (await results(harness, "s"))[1] == ("ok", "on its way")


async def test_a_hand_off_widens_nothing(desk):
    class Never(ApprovalPolicy):
        async def judge(self, run, call):
            return Verdict("deny", "not here") if call.action.effect == "execute" else None

    replies, extra = [call("refund"), call("track"), call("wipe"), "Sorry."], tool(lambda: "wiped", name="wipe")
    rules = plugin(approval_policies=[Never()], tools=[extra])
    harness, _ = desk(
        call("hand_off", to="billing"), billing=replies, tools=[refund, "wipe"], plugins=[rules], hide_tools=["wipe"]
    )
    await harness.run("Go", session="s")
    assert [status for status, _ in await results(harness, "s")] == ["ok", "denied", "error", "error"]


async def test_a_wrong_name_gets_the_right_ones(desk):
    harness, _ = desk(call("hand_off", to="biling"), "Sorry.")
    await harness.run("Go", session="s")
    assert "Did you mean 'billing'?" in (await results(harness, "s"))[0][1]


async def test_a_specialist_stays_while_its_request_waits(desk):
    replies = [call("refund"), call("hand_back"), "Still waiting.", "Paid."]
    harness, _ = desk(call("hand_off", to="billing"), billing=replies, keep_pending=True)
    [waiting] = (await harness.run("Refund me", session="s")).pending
    assert (await harness.run("Where is my parcel?", session="s")).text == "Still waiting."
    assert (await harness.resume("s", approve=[waiting.id])).text == "Paid."


async def test_an_agent_stays_while_a_request_beside_its_hand_off_may_be_kept_waiting(desk):
    replies = [call("hand_off", to="billing"), call("track")], "Still waiting.", "It is on its way."
    harness, _ = desk(*replies, keep_pending=True)
    [waiting] = (await harness.run("Go", session="s")).pending
    assert (await harness.run("Any news?", session="s")).text == "Still waiting."
    await harness.resume("s", approve=[waiting.id])
    assert (await results(harness, "s"))[-1] == ("ok", "on its way")
