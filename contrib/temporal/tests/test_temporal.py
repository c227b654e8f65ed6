"""Real workers and a real Temporal server. They share the default store, which is enough on one machine."""

import asyncio
import os
import subprocess
import sys

import pytest
import services_agent
import services_fixtures
import temporalio.client
from real_parts import free_port
from services_agent import effects
from services_fixtures import new_client, until

from harness_core import (
    File,
    HarnessError,
    Image,
    Log,
    Prompt,
    SessionBusy,
    Stopped,
    Text,
    UnknownSession,
    UsageError,
    result_of,
    tool,
)
from harness_core.testing import call
from harness_plugin_temporal import Attempted, Client, Requested, Withdrawn
from harness_plugin_temporal.progress import progress_of
from harness_plugin_temporal.workflow import Order

temporal, workers = services_fixtures.temporal, services_fixtures.workers
APP = "--app", "services_agent:make"


@pytest.fixture
async def client(workers, workspace):
    async with new_client(workspace) as client:
        yield client


async def histories(temporal):
    server = await temporalio.client.Client.connect(temporal)
    query = f"TaskQueue = '{os.environ['HARNESS_TEMPORAL__QUEUE']}'"
    return [history async for history in server.list_workflows(query).map_histories()]


async def test_a_client_runs_streams_and_resumes_and_temporal_sees_none_of_it(client, workers, workspace, temporal):
    workers.start(*APP)
    events = [event async for event in client.stream("pay deploy zebra", session="s")]
    waiting = events[-1].result
    assert (waiting.stop, waiting.pending[0].tool) == ("needs_approval", "deploy")
    kinds = [event.kind for event in events if event.kind.startswith(("prompt", "call", "approval"))]
    assert kinds == ["prompt", "call_requested", "call_started", "call_finished", "call_requested", "approval_asked"]
    assert not (await client.harness.store.info("s")).running

    events = [event async for event in client.stream_resume("s", deny={waiting.pending[0].id: "not on a zebra day"})]
    done = events[-1].result
    assert (done.stop, done.text, done.denied[0].tool) == ("done", "Done: pay deploy zebra", "deploy")
    assert [event.text for event in events if event.kind == "text"] == [done.text]
    assert [row[2] for row in effects(workspace)] == ["pay"]
    assert (await result_of(client.follow("s"))).text == done.text

    assert (await client.run(["zebra", Image(b"12345")], session="s")).text.endswith("| zebra | [5 bytes]")
    failed = await client.run("fail zebra")
    assert (failed.stop, "failed on zebra" in failed.detail) == ("error", True)
    with pytest.raises(UsageError, match="No model adapter"):
        await client.run("zebra", model="absent:model")
    with pytest.raises(UnknownSession):
        await client.resume("nobody")

    while len(found := await histories(temporal)) < 5:  # Listing lags.
        await asyncio.sleep(0.1)
    for history in found:
        assert history.events[-1].HasField("workflow_execution_completed_event_attributes")
        recorded = b"".join(event.SerializeToString() for event in history.events)
        assert (b"heartbeat_seconds" in recorded, b"zebra" in recorded, b"deploy" in recorded) == (True, False, False)


async def test_steering_and_cancels_reach_a_run_that_is_queued_or_going(client, workers, workspace):
    queued = await client.start("pay")
    with pytest.raises(SessionBusy):
        await client.start("pay pay", session=queued)
    await client.cancel(queued)
    assert (await result_of(client.follow(queued))).stop == "cancelled"

    workers.start(*APP)
    runs = [asyncio.create_task(client.run("hold", session=name)) for name in ("steered", "cancelled", "dropped")]
    await until(lambda: len(effects(workspace)) == 3)
    await client.steer("steered", "P.S. Hurry.")
    await client.cancel("cancelled")
    assert ((cut := await runs[1]).stop, cut.unknown[0].tool) == ("cancelled", "hold")
    runs[2].cancel()
    await asyncio.wait([runs[2]])
    assert (await client.harness.store.info("dropped")).stop == "cancelled"
    (workspace / "go").touch()
    assert (await runs[0]).text == "Done: hold | P.S. Hurry."
    assert (await client.resume("cancelled")).stop == "done"
    assert (await client.run("Hello", session=queued)).text == "Done: Hello"
    assert len(effects(workspace)) == 3


@pytest.mark.parametrize("in_time", [True, False])
async def test_a_worker_drains_on_sigterm_and_another_carries_on(client, workers, workspace, in_time):
    [first] = workers.start(*APP, "--set", f"temporal.drain_seconds={60 if in_time else 0.2}")
    running = asyncio.create_task(client.run("hold pay", session="s"))
    await until(lambda: effects(workspace))
    first.terminate()
    [second] = workers.start(*APP)
    if in_time:
        (workspace / "go").touch()
    result = await running
    assert (result.text, [call.tool for call in result.unknown]) == ("Done: hold pay", [] if in_time else ["hold"])
    assert [(row[2], int(row[4])) for row in effects(workspace)] == [("hold", first.pid), ("pay", second.pid)]
    assert first.wait() == 0
    assert [entry.reason for entry in (await client.harness.log("s")).entries(Stopped)] == ["draining", "done"]


async def test_a_worker_takes_its_agent_from_flags_and_the_client_checks_the_output(
    workers, workspace, scripted_server
):
    workers.start("--model", "scripted", "--base-url", scripted_server("[1, 2]", "Hi.").url)
    async with new_client(workspace, output=list[int]) as client:
        assert (await client.run("Count")).output == [1, 2]
    async with new_client(workspace, store=workspace / "another.db") as client:
        with pytest.raises(UsageError, match="worker's store has no session"):
            await client.run("Count")


async def test_a_run_that_gets_nowhere_is_given_up_and_can_be_resumed(client, workers, temporal):
    session = await client.start("Hello")
    server = await temporalio.client.Client.connect(temporal)
    workflow = await server.get_workflow_handle(f"{os.environ['HARNESS_TEMPORAL__QUEUE']}/{session}").describe()
    async with client.harness.open(session) as held:  # As ten workers leave it that die in the first model call.
        for number in range(10):
            held.append(Attempted(f"{workflow.run_id}/1", f"worker {number}"))
        held.append(Prompt([Text("Hello")]))
    workers.start(*APP)
    with pytest.raises(HarnessError, match="10 attempts"):
        await result_of(client.follow(session))
    assert (await client.resume(session)).text == "Done: Hello"


ASKED, GIVEN, OURS = (lambda: Requested([Text("Go")])), (lambda: Prompt([Text("Go")])), (lambda: Attempted("a", "w"))


@pytest.mark.parametrize(
    ("is_prompt", "later", "ended", "prompt_is_due"),
    [
        (True, [OURS()], 0, True),
        (True, [OURS(), GIVEN(), Stopped("draining")], 0, False),
        (True, [OURS(), GIVEN(), Stopped("max_steps"), GIVEN()], 4, False),
        (True, [Attempted("another", "w"), GIVEN(), Stopped("done")], 0, True),
        (True, [Withdrawn()], 2, False),
        (False, [Attempted("another", "w"), Stopped("needs_approval")], 0, False),
        (False, [Attempted("another", "w"), Stopped("cancelled")], 3, False),
    ],
)
def test_the_log_tells_an_attempt_what_is_left(is_prompt, later, ended, prompt_is_due):
    entries = [ASKED(), *later]
    for number, entry in enumerate(entries, 1):
        entry.id = number
    progress = progress_of(Order("s", 1, is_prompt, None, 30), "a", Log("s", entries))
    assert (progress.ended, bool(progress.prompt)) == (ended, prompt_is_due)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--app", "absent:make"], "No module named 'absent'"),
        (["--app", "os:getcwd"], "returns a Harness"),
        ([*APP, "--store", "other.db"], "flags cannot set store"),
        ([], "model"),
        (APP, "Cannot reach Temporal"),
    ],
)
def test_a_worker_that_cannot_work_says_why(cli, arguments, cause):
    env = {
        "HARNESS_TEMPORAL__ADDRESS": f"127.0.0.1:{free_port()}",
        "PYTHONPATH": os.path.dirname(services_agent.__file__),
    }
    done = cli("worker", *arguments, env=env)
    assert done.returncode and cause in done.stderr, done.stderr


def test_the_sdk_is_not_imported_with_the_plugin():
    code = "import sys, harness_plugin_temporal; sys.exit('temporalio' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


async def test_the_folder_that_a_worker_loads_its_app_from_is_guarded(client, workers, workspace):
    (workspace / "writer.py").write_text("""
from harness_core import Harness
from harness_core.testing import ScriptedModel, call

def make():
    writes = [call("write_file", path=path, content="") for path in ("billing.py", "tree_sitter_bash.py")]
    return Harness(ScriptedModel(*writes), workspace=".", only=["files", "temporal"])
""")
    workers.start("--app", "writer:make", PYTHONSAFEPATH="1")  # As under the `harness` command.
    (request,) = (await client.run("Go.", session="s")).pending
    assert (request.kind, request.arguments["path"]) == ("confirm", "tree_sitter_bash.py")


async def test_what_differs_for_each_run_reaches_the_worker(workers, workspace):
    workers.start("--app", "services_agent:make_for_tenants")
    async with Client(services_agent.make_for_tenants()) as client:
        history = [{"role": "user", "content": "Earlier"}, {"role": "assistant", "content": "Yes"}]
        arguments = {"session": "s", "tags": {"tenant": "acme"}, "deps": "ACME"}
        await client.start("Say swordfish", instructions="Be brief.", history=history, **arguments)
        assert (await result_of(client.follow("s", after=None))).text == "Serve ACME. Be brief. Earlier Yes Say [word]"
        assert (await client.run("forbidden", **arguments)).stop == "blocked"
        logged = repr((await client.log("s")).all)
        assert "swordfish" not in logged and "forbidden" not in logged
        assert (await client.usage("tenant"))["acme"].requests == 1
    async with new_client(workspace) as client:
        with pytest.raises(UsageError, match="make_deps"):
            await client.run("Go", deps=object())


async def test_the_worker_gets_a_prompt_as_the_clients_guardrails_left_it(workers):
    workers.start("--app", "services_agent:make_quoting")
    async with Client(services_agent.make_quoting()) as client:
        result = await client.run(["Read this.", File(b"A letter", "text/plain", "a.txt")], instructions=None)
    assert result.text.split("\n")[:3] == ["> Read this.", '<file name="a.txt">', "> A letter"]


async def test_a_history_outlives_a_first_prompt_that_is_blocked(workers):
    workers.start("--app", "services_agent:make_for_tenants")
    async with Client(services_agent.make_for_tenants()) as client:
        history = [{"role": "user", "content": "Earlier"}, {"role": "assistant", "content": "Yes"}]
        assert (await client.run("forbidden", session="s", tags={"tenant": "acme"}, history=history)).stop == "blocked"
        assert (await client.run("Hello", session="s")).text == "Serve ACME. Earlier Yes Hello"


async def test_a_decision_that_a_finished_run_has_missed_is_still_carried_out(make_harness):
    deploy = tool(lambda: "deployed", name="deploy", approval=True)
    harness = make_harness(call("deploy"), "Still waiting.", "Deployed.", tools=[deploy], keep_pending=True)
    [request] = (await harness.run("Deploy", session="s")).pending
    order = Order("s", len((await harness.log("s")).all), False, None, 30)
    await harness.run("Any news?", session="s")
    await harness.decide("s", approve=[request.id])
    assert not progress_of(order, "a", await harness.log("s")).ended
    await harness.resume("s")
    assert progress_of(order, "a", await harness.log("s")).ended
