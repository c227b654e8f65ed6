import asyncio

import pytest
from agents_scripts import ROSTER, once, reports, start, tree

from harness_core import CallFinished, Completion, Decision, Harness, ModelError, Reply, Text, Usage, tool
from harness_core.testing import call
from harness_plugin_handoff import Handoffs, Specialist


@pytest.fixture
def make(make_harness):
    def make(root, child, *, only=(), settings=None, tools=(), approver=None, **limits):
        settings = {"agents": {"roster": ROSTER, **limits}, **(settings or {})}
        model = tree(root, child)
        return make_harness(model=model, only=["agents", *only], settings=settings, tools=tools, approver=approver)

    return make


@pytest.fixture
def deploy():
    @tool(approval=True)
    async def deploy(what: str) -> str:
        """Deploy."""
        deploy.done.append(what)
        return "deployed"

    deploy.done = []
    return deploy


DEPLOYS = once(lambda task: call("deploy", what=task))


def manage(action, *ids, **more):
    return call("agent_tasks", action=action, ids=list(ids), **more)


async def until(condition):
    async with asyncio.timeout(20):
        while not (await value if asyncio.iscoroutine(value := condition()) else value):
            await asyncio.sleep(0.01)


async def results(harness, session="s"):
    return [entry.text for entry in (await harness.log(session)).entries(CallFinished)]


async def forever(*_):
    await asyncio.Event().wait()


async def test_a_run_is_not_done_until_it_has_seen_every_report(make):
    async def child(task, request):
        await asyncio.sleep(0.05)
        return f"result of {task}"

    async with make([start("a", "b"), "Too early.", "All in."], child) as harness:
        events = [event async for event in harness.stream("Go.", session="s")]
        result = events[-1].result
        assert (result.stop, result.text, result.usage.requests) == ("done", "All in.", 5)
        assert sorted(text.splitlines()[-1] for text in reports(await harness.log("s"))) == [
            "result of a",
            "result of b",
        ]
        children = {info.id for info in await harness.store.sessions(parent="s")}
        assert len(children) == 2
        assert {event.session for event in events if isinstance(event, Reply)} == children | {"s"}


async def test_wait_first_read_follow_up_and_cancel(make):
    def child(task, request):
        return forever() if task == "slow" else f"{'x' * 300} answer {len(request.messages)}"

    root = [start("slow", "quick"), manage("wait_first"), manage("read", "worker-2")]
    root += [manage("send", "worker-2", text="More."), manage("wait", "worker-2"), manage("read", "worker-2")]
    async with make([*root, manage("cancel"), "Done."], child, report_chars=200) as harness:
        assert (await harness.run("Go.", session="s")).stop == "done"
        first, read, _, waited, again, cancelled = (await results(harness))[2:]
        assert set(first.splitlines()) == {"worker-1: running", "worker-2: done"}
        assert (read[-8:], waited, again[-8:]) == ("answer 1", "worker-2: done", "answer 3")
        assert cancelled == "worker-1: cancelled"
        assert "Cut" in reports(await harness.log("s"))[0]
        assert not harness.running


async def test_a_follow_up_reaches_a_running_child(make):
    begun, sent = asyncio.Event(), asyncio.Event()

    async def child(task, request):
        begun.set()
        await sent.wait()
        return f"Last told: {request.messages[-1].text}"

    async def send(request):
        await begun.wait()
        return manage("send", "worker-1", text="Also this.")

    async with make([start("a"), send, lambda _: sent.set() or "Waiting.", "Done."], child) as harness:
        await harness.run("Go.", session="s")
        [report] = reports(await harness.log("s"))
        assert report.endswith("Last told: Also this.")


async def test_mistakes_and_limits_are_explained_to_the_model(make):
    calls = [*start("a", agent="workr"), *start(" ", "a", "b"), manage("read", "worker-9"), manage("send")]
    async with make([calls, manage("cancel"), "Done."], forever, max_tasks=1) as harness:
        await harness.run("Go.", session="s")
        expected = ["mean 'worker'", "empty", "Started", "the limit", "no task 'worker-9'", "one id", "cancelled"]
        for words, text in zip(expected, await results(harness), strict=True):
            assert words in text


async def test_a_failed_child_is_reported_as_failed(make):
    async with make([start("a"), "Done."], lambda *_: ModelError("No such model.", "not_found")) as harness:
        await harness.run("Go.", session="s")
        [report] = reports(await harness.log("s"))
        assert "ended: error" in report and "No such model." in report


async def test_no_more_work_at_once_than_the_limit_and_nesting_does_not_deadlock(make):
    at_work, most, offered = set(), 0, set()

    async def child(task, request):
        nonlocal most
        if not task.startswith("leaf"):
            return "Delegated." if len(request.messages) > 1 else start(f"leaf 1 of {task}", f"leaf 2 of {task}")
        offered.update(spec.name for spec in request.tools)
        at_work.add(task)
        most = max(most, len(at_work))
        await asyncio.sleep(0.1)
        at_work.remove(task)
        return "Leaf."

    async with make([start("a", "b", "c"), "Done."], child, max_running=2) as harness:
        assert (await harness.run("Go.")).stop == "done"
        assert len(await harness.store.sessions(parent=None)) == 10
    assert most == 2
    assert "start_agent" not in offered


async def test_cancel_reaches_grandchildren_and_resume_takes_them_up(make):
    reached, release = asyncio.Event(), asyncio.Event()

    async def child(task, request):
        if task == "middle":
            return f"Heard: {request.messages[-1].text}" if len(request.messages) > 1 else start("leaf")
        reached.set()
        await release.wait()
        return "from the leaf"

    async with make([start("middle"), "Done."], child) as harness:
        running = asyncio.create_task(harness.run("Go.", session="s"))
        await reached.wait()
        await harness.cancel("s")
        assert (await running).stop == "cancelled"
        assert [info.stop for info in await harness.store.sessions(parent=None)] == ["cancelled"] * 3
        release.set()
        assert (await harness.resume("s")).stop == "done"
        assert "from the leaf" in reports(await harness.log("s"))[0]


async def test_a_waiting_child_holds_up_no_sibling_and_surfaces_at_the_root(make, deploy):
    def child(task, request):
        return DEPLOYS(task, request) if task == "a" else "No need to ask."

    async with make([start("a", "b"), manage("wait"), "Done."], child, tools=[deploy], max_running=1) as harness:
        result = await harness.run("Go.", session="s")
        [request] = result.pending
        assert (result.stop, request.tool, deploy.done) == ("needs_approval", "deploy", [])
        assert sorted(info.stop for info in await harness.store.sessions(parent="s")) == ["done", "needs_approval"]
        assert (await harness.resume("s")).pending == [request]
        assert (await harness.resume("s", approve=[request.id])).stop == "done"
        assert (deploy.done, len(reports(await harness.log("s")))) == (["a"], 2)


async def test_a_grandchilds_denial_is_reported_whatever_it_says(make, deploy):
    def child(task, request):
        if task == "middle":
            return request.messages[-1].text if len(request.messages) > 1 else start("leaf")
        return "It all worked." if len(request.messages) > 1 else call("deploy", what=task)

    async with make([start("middle"), "Done."], child, tools=[deploy]) as harness:
        [request] = (await harness.run("Go.", session="s")).pending
        assert (await harness.resume("s", deny=[request.id])).stop == "done"
        assert "Denied, and not run: deploy" in reports(await harness.log("s"))[0]
        assert not deploy.done


async def test_a_decision_from_elsewhere_sets_a_child_going_while_the_root_runs(make, deploy, workspace):
    async def child(task, request):
        if task == "a":
            return DEPLOYS(task, request)
        await until(lambda: deploy.done)
        return "Saw it deployed."

    async with make([start("a", "b"), "Done."], child, tools=[deploy]) as harness, Harness(only=[]) as other:
        running = asyncio.create_task(harness.run("Go.", session="s"))
        await until(lambda: len(harness.running) > 1)
        await until(lambda: other.pending("s"))
        await until(lambda: len(harness.running) == 2)
        await other.decide("s", approve=[request.id for request in await other.pending("s")])
        assert ((await running).stop, deploy.done) == ("done", ["a"])


async def test_a_child_that_waits_for_the_approver_gives_up_its_place(make, deploy):
    sibling_ran = asyncio.Event()

    async def approver(request):
        await sibling_ran.wait()
        return Decision(True)

    def child(task, request):
        return DEPLOYS(task, request) if task == "a" else sibling_ran.set() or "Ran."

    async with make([start("a", "b"), "Done."], child, tools=[deploy], approver=approver, max_running=1) as harness:
        assert (await asyncio.wait_for(harness.run("Go."), 20)).stop == "done"


async def test_a_new_prompt_ends_old_tasks_and_their_requests(make, deploy):
    async with make([start("a"), "Done."], DEPLOYS, tools=[deploy]) as harness:
        assert (await harness.run("Go.", session="s")).stop == "needs_approval"
        result = await harness.run("Never mind.", session="s")
        assert (result.stop, result.usage.requests, await harness.pending("s"), deploy.done) == ("done", 1, [], [])
        assert "new prompt" in reports(await harness.log("s"))[0]


async def test_a_fork_leaves_the_originals_children_alone(make, deploy):
    async with make([start("a"), "Done."], DEPLOYS, tools=[deploy]) as harness:
        pending = (await harness.run("Go.", session="s")).pending
        assert (await harness.run("Other.", session=await harness.fork("s"))).stop == "done"
        assert await harness.pending("s") == pending


async def test_a_task_stays_open_while_its_agent_is_missing(make, deploy):
    async with make([start("a"), "Done."], DEPLOYS, tools=[deploy]) as harness:
        [request] = (await harness.run("Go.", session="s")).pending
    async with make(["Done."], DEPLOYS, roster=[]) as harness:
        result = await harness.resume("s", approve=[request.id])
        assert result.stop == "error" and "not in the roster" in result.detail
    async with make(["Done."], DEPLOYS, tools=[deploy]) as harness:
        assert ((await harness.resume("s")).stop, deploy.done) == ("done", ["a"])


async def test_unfinished_tasks_are_restated_after_a_compaction(make, deploy):
    root = [start("a"), "Waiting.", lambda request: [request.messages[-1].text, manage("cancel")], "Done."]
    async with make(root, DEPLOYS, tools=[deploy]) as harness:
        assert (await harness.run("Go.", session="s")).stop == "needs_approval"
        async with harness.open("s") as run:
            run.replace_view(run.view[:1], "test")
            run.notice("Carry on.")
        assert (await harness.resume("s")).stop == "done"
        assert "worker-1 are unfinished" in (await harness.log("s")).entries(Reply)[2].text
        assert not await harness.pending("s")


async def test_steering_wakes_a_parent_that_waits(make):
    def root(request):
        return manage("cancel") if request.messages[-1].text == "Stop them." else "Waiting."

    async with make([start("a"), root], forever) as harness:
        running = asyncio.create_task(harness.run("Go.", session="s"))
        await until(lambda: len(harness.running) == 2 and harness.running["s"].answer)
        await harness.steer("s", "Stop them.")
        assert (await asyncio.wait_for(running, 20)).stop == "done"


async def test_a_child_of_a_parent_in_plan_mode_cannot_write(make, workspace):
    child = once(call("write_file", path="a.txt", content="a"))
    async with make([start("a"), "Done."], child, only=["files", "modes"], settings={"modes": {"mode": "plan"}}) as h:
        await h.run("Go.", session="s")
        assert "in plan mode" in reports(await h.log("s"))[0]
    assert not (workspace / "a.txt").exists()


async def test_a_tree_stops_at_the_roots_budget_and_goes_on_with_more(make):
    def child(task, request):
        return Completion([Text(task)], usage=Usage(1000, 10, cache_write_tokens=990))

    def limited(root, tokens):
        return make(root, child, only=["budget"], settings={"budget": {"max_tokens": tokens}}, max_running=1)

    async with limited([start(*"abcdefgh"), manage("wait")], 3500) as harness:
        result = await harness.run("Go.", session="s")
        assert result.stop == "budget"
        assert 990 <= result.usage.cache_write_tokens <= 4 * 990
    async with limited(["Done."], 100_000) as harness:
        result = await harness.resume("s")
        assert (result.stop, result.session_usage.cache_write_tokens) == ("done", 8 * 990)
        assert sorted(text[-1] for text in reports(await harness.log("s"))) == list("abcdefgh")


async def test_a_roster_is_not_checked_against_the_tools_of_a_specialist(make_harness, deploy):
    async with make_harness(
        call("hand_off", to="billing"),
        "Which invoice?",
        "Refunded.",
        only=["agents"],
        tools=[deploy],
        plugins=[Handoffs(Specialist("billing", "Invoices."))],
        settings={"agents": {"roster": [{"name": "worker", "tools": ["deploy"]}]}},
    ) as harness:
        await harness.run("Refund me.", session="s")
        result = await harness.run("The last one.", session="s")
    assert (result.detail, result.text) == ("", "Refunded.")


async def test_a_task_started_just_before_a_hand_off_has_the_tools_of_who_gave_it(make_harness, deploy):
    refund = tool(lambda: "Refunded.", name="refund")
    offered = []
    model = tree(
        [[*start("Look"), call("hand_off", to="billing")], "Done."],
        lambda task, request: offered.extend(spec.name for spec in request.tools) or "Seen.",
    )
    billing = Handoffs(Specialist("billing", "Invoices.", tools=[refund]))
    settings = {"agents": {"roster": ROSTER}}
    async with make_harness(
        model=model, only=["agents"], tools=[deploy], plugins=[billing], settings=settings
    ) as harness:
        read = harness.log

        async def slow_read(session):  # As from a store on another machine.
            await until(lambda: harness.running["s"].agent.name == "billing")
            return await read(session)

        harness.log = slow_read
        assert (await harness.run("Go", session="s")).stop == "done"
    assert "deploy" in offered and "refund" not in offered
