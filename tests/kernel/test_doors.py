"""Each hook and each member of `Run`, used by a toy plugin through the public surface alone."""

import asyncio
from dataclasses import dataclass, replace

import pytest
from pydantic import BaseModel
from toys import Gate, plugin, results, texts

from harness_core import (
    Again,
    ApprovalPolicy,
    ChildStarted,
    Compacted,
    CompactionStrategy,
    ContextProvider,
    Entry,
    Event,
    Harness,
    LoopEvaluator,
    Message,
    Middleware,
    ModelAdapter,
    ModelError,
    Reply,
    Run,
    SessionInfo,
    Stop,
    UsageError,
    Verdict,
    tool,
)
from harness_core.testing import ScriptedModel, call

big = tool(lambda: "x" * 4000, name="big")


@dataclass
class Tally(Entry):
    kind = "toy.tally"
    version = 2
    count: int
    blob: str = ""

    @classmethod
    def upgrade(cls, version, data):
        return {"count": data["n"]}


@dataclass
class Ping(Event):
    kind = "toy.ping"


class KeepTheEnds(CompactionStrategy):
    async def compact(self, run, messages, target):
        return [messages[0], Message.user("Some was dropped.", "toy"), *[m for m in messages if not m.topic][-2:]]


async def test_harness_model_adapters():
    class Adapter(ModelAdapter):
        vendors = ["a", "b"]
        specs = []

        def claim(self, spec):
            return "a" if spec.name.startswith("a-") else None

        async def connect(self, spec):
            self.specs.append((spec.name, spec.api_key))
            return ScriptedModel(then=spec.name)

    async with Harness("a-1", api_key="key", only=[], plugins=[plugin(model_adapters=[Adapter()])]) as harness:
        for model in (None, "a:2", "b:3", "a:2"):
            await harness.run("Hi", model=model)
        with pytest.raises(UsageError, match=r"Unknown model 'c'.*a, b"):
            await harness.run("Hi", model="c")
    assert Adapter.specs == [("a-1", "key"), ("2", "key"), ("3", None)]


async def test_harness_context_providers(make_harness):
    class Provider(ContextProvider):
        def __init__(self, text, order=0):
            self.text, self.order = text, order

        async def instructions(self, run):
            return self.text.strip()

    class Clock(ContextProvider):
        async def notices(self, run):
            return "late </notice>" if len(run.entries(Reply)) > 1 else "early"

    class Broken(ContextProvider):
        async def notices(self, run):
            raise OSError("no clock")

    plugins = [
        plugin("c", context_providers=[Provider("first", -1), Clock()]),
        plugin("b", context_providers=[Provider("third"), Broken()]),
        plugin("a", context_providers=[Provider("second")]),
    ]
    async with make_harness(*[call("big")] * 3, "Done.", plugins=plugins, harness_instructions="") as harness:
        alerts = (await harness.run("Go")).alerts
    request = harness.agent.model.requests[-1]
    assert request.system == "first\n\nsecond\n\nthird"
    assert [m.text for m in request.messages if m.topic] == [
        "<notice>\nearly\n</notice>",
        "<notice>\nlate </ notice>\n</notice>",
    ]
    assert ["'b' failed" in alert for alert in alerts] == [True]


async def test_harness_compaction_strategies(make_harness):
    class Orphans(CompactionStrategy):
        async def compact(self, run, messages, target):
            return [message for message in messages if message.role == "tool"][-1:]

    class State(ContextProvider):
        async def notices(self, run):
            return "The plan."

    toy = plugin(compaction_strategies=[Orphans(), KeepTheEnds()], context_providers=[State()])
    async with make_harness(*[call("big")] * 20, "Done.", tools=[big], plugins=[toy], context_window=8000) as harness:
        assert (await harness.run("The task.", session="s")).stop == "done"
        log = await harness.log("s")
    assert 2 <= len(log.entries(Compacted)) <= 6
    for request in harness.agent.model.requests:
        assert (texts(request)[0], "".join(texts(request)).count("The plan.")) == ("The task.", 1)
        assert len("".join(texts(request))) < 8000 * 4
    assert list(log.branch.view)[:-1] == request.messages


async def test_an_overflow_compacts_and_retries_but_not_for_ever(make_harness):
    overflow, toys = ModelError("Too long.", "overflow"), [plugin(compaction_strategies=[KeepTheEnds()])]
    async with make_harness(
        *[call("big")] * 4, overflow, "Done.", overflow, overflow, tools=[big], plugins=toys
    ) as harness:
        assert (await harness.run("Go", session="s")).stop == "done"
        assert (await harness.run("Go")).detail == "Too long."
    async with make_harness(instructions="word " * 10_000, plugins=toys, context_window=11_000) as harness:
        assert "instructions and tools alone" in (await harness.run("Go")).detail


async def test_harness_loop_evaluators(make_harness):
    class Wants(LoopEvaluator):
        def __init__(self, word):
            self.word = word

        async def evaluate(self, run, answer):
            return None if self.word in answer else Again(f"Say {self.word}.")

    toy = plugin(loop_evaluators=[Wants("a"), Wants("b")])
    async with make_harness("a", "b", "ab", plugins=[toy], max_iterations=2) as harness:
        result = await harness.run("Go", session="s")
        assert (result.stop, result.detail) == ("unfinished", "Say a.")
        assert (await harness.resume("s")).stop == "done"


async def test_harness_middleware(make_harness):
    trail = []

    class Layer(Middleware):
        def __init__(self, order):
            self.order = order

        async def run(self, run, call_next):
            stopped = await call_next()
            trail.append(f"run {self.order} {stopped.reason}")
            return stopped

        async def model(self, run, request, call_next):
            changed = replace(request, temperature=request.temperature * 10 + self.order, seed=7, top_p=0.5)
            return await call_next(replace(changed, extra_body={"k": self.order}))

        async def tool(self, run, call, call_next):
            trail.append(f"tool {self.order}")
            return replace(await call_next(), content="changed")

        def observe(self, run, event):
            raise RuntimeError("An observer cannot end a run.")

    toys = [plugin(middleware=[Layer(2), Layer(1)])]
    async with make_harness(call("big"), "Done.", tools=[big], plugins=toys, temperature=1) as harness:
        assert (await harness.run("Go")).stop == "done"
    request = harness.agent.model.requests[-1]
    assert (request.temperature, request.seed, request.top_p, request.extra_body) == (112, 7, 0.5, {"k": 2})
    assert (texts(request)[-1], trail) == ("changed", ["tool 1", "tool 2", "run 2 done", "run 1 done"])


async def test_a_plugin_keeps_its_state_in_the_log(make_harness, workspace):
    async def count(run: Run):
        assert (run.workspace, run.parent, run.root, run.readable_roots) == (workspace, None, run, [])
        last = run.last(Tally)
        run.append(Tally(last.count + 1, await run.blobs.put(b"data")))
        run.emit(Ping())
        run.notice("Counted.")
        return [len(run.entries(Tally)), last.count, (await run.blobs.get(run.last(Tally).blob)).decode()]

    async with make_harness(call("count"), "Done.", tools=[count]) as harness:
        lease = await harness.store.acquire(SessionInfo("s"), lambda mail: None, create=True)
        await lease.commit([(1, 0, "toy.tally", 1, 0.0, b'{"n": 41}'), (2, 1, "gone.plugin", 7, 0.0, b'{"a": 1}')])
        await lease.release()
        kinds = [event.kind async for event in harness.stream("Go", session="s")]
        assert (await harness.log("s")).all[1].data == {"a": 1}
    assert {"toy.tally", "toy.ping"} <= set(kinds)
    assert texts(harness.agent.model.requests[-1])[-2:] == ['[2,41,"data"]', "<notice>\nCounted.\n</notice>"]


async def test_a_side_call_is_checked_billed_and_kept_out_of_the_conversation(make_harness):
    class Grade(BaseModel):
        points: int

    async def grade(run: Run):
        return (await run.complete("Grade it.", model=judge, output=Grade, purpose="judge")).output.points

    judge = ScriptedModel("Great!", '{"points": 9}')
    async with make_harness(call("grade"), "Done.", tools=[grade]) as harness:
        events = [event async for event in harness.stream("Go")]
    assert [event.text for event in events if event.kind == "text"] == ["Done."]
    assert (events[-1].result.usage.requests, texts(harness.agent.model.requests[-1])[1:]) == (4, ["", "9"])


async def test_a_plugins_calls_wait_for_approval_and_are_not_repeated(make_harness):
    ran = []
    tools = [
        tool(lambda: ran.append("free"), name="free"),
        tool(lambda: ran.append("gated"), name="gated", approval=True),
    ]

    class Checks(LoopEvaluator):
        async def evaluate(self, run, answer):
            assert [(await run.call_tool(name, {})).status for name in ("free", "free", "gated")] == ["ok"] * 3

    options = {"tools": tools, "plugins": [plugin(loop_evaluators=[Checks()])]}
    async with make_harness("Done.", **options) as harness:
        [request] = (await harness.run("Go", session="s")).pending
    async with make_harness(**options) as harness:
        assert (await harness.resume("s", approve=[request.id])).stop == "done"
    assert ran == ["free", "free", "gated"]


@pytest.mark.parametrize(("idempotent", "stop"), [(True, "needs_approval"), (False, "done")])
async def test_only_a_repeatable_tool_waits_for_its_own_calls(make_harness, idempotent, stop):
    async def outer(run: Run):
        return (await run.call_tool("inner", {})).status

    tools = [tool(outer, idempotent=idempotent), tool(lambda: "ran", name="inner", approval=True)]
    async with make_harness(call("outer"), "Done.", tools=tools) as harness:
        result = await harness.run("Go", session="s")
        assert result.stop == stop
        await harness.resume("s", approve=[request.id for request in result.pending])
        assert (await results(harness, "s"))[-1] == ("ok", "ok" if idempotent else "not_run")


async def test_a_child_is_under_its_parents_policies_and_asks_at_the_root(make_harness):
    class RootForbids(ApprovalPolicy):
        async def judge(self, run, call):
            return Verdict("deny") if run.session == "s" and call.tool.name == "big" else None

    helper = ScriptedModel(call("big"), call("delegate"), call("gated"), "Helped.")

    @tool(idempotent=True)
    async def delegate(run: Run):
        child = run.child("Help.", ["big", "gated"], helper, session="kid")
        result = await (child.resume() if run.last(ChildStarted) else child.run("Do it."))
        if result.stop != "done":
            raise Stop(result.stop)
        return result.text

    gated = tool(lambda: "ran", name="gated", approval=True)
    options = {"tools": [big, gated, delegate], "plugins": [plugin(approval_policies=[RootForbids()])]}
    async with make_harness(call("delegate"), **options) as harness:
        events = [event async for event in harness.stream("Go", session="s")]
    [request] = events[-1].result.pending
    assert (request.session, {event.session for event in events}) == ("kid", {"s", "kid"})
    async with make_harness("Done.", **options) as harness:
        with pytest.raises(UsageError, match="only under its parent"):
            await harness.resume("kid")
        result = await harness.resume("s", approve=[request.id])
        assert [status for status, _ in await results(harness, "kid")] == ["denied", "error", "ok"]
        assert await results(harness, "s") == [("ok", "Helped.")]
    assert (result.stop, result.session_usage.requests) == ("done", 6)


async def test_cancel_reaches_children(make_harness):
    gate = Gate()

    async def delegate(run: Run):
        await run.child(session="kid").run("Hang.")

    async with make_harness(call("delegate"), call("hang"), tools=[delegate, gate.hang]) as harness:
        running = asyncio.create_task(harness.run("Go", session="s"))
        await gate.entered.wait()
        await harness.cancel("s")
        assert ((await running).stop, (await harness.store.info("kid")).stop) == ("cancelled", "cancelled")


async def test_a_plugin_stops_a_run_resumably(make_harness):
    def enough(run: Run):
        run.stop("tired", "Time for bed.")

    async with make_harness([call("enough"), call("big")], "Done.", tools=[enough, big]) as harness:
        result = await harness.run("Go", session="s")
        assert (result.stop, result.detail, len(await results(harness, "s"))) == ("tired", "Time for bed.", 1)
        assert (await harness.resume("s")).stop == "done"
        assert [status for status, _ in await results(harness, "s")] == ["ok", "ok"]
