import pytest

from harness_core import Decision, File, Run, UsageError, tool
from harness_core.testing import call
from harness_plugin_replay import Recording, assert_replays


def tools(price="4.20"):
    async def delegate(run: Run):
        return (await run.child(tools=["look_up"]).run("Find the price.")).text

    return [tool(lambda: f"price: {price}", name="look_up"), tool(lambda: "paid", name="pay", approval=True), delegate]


@pytest.fixture
async def recording(make_harness, tmp_path):
    async def steered(request):
        await harness.steer("s", "Pay it too.")
        return call("look_up")

    replies = call("delegate"), call("look_up"), "It is 4.20.", steered, call("pay"), "Paid.", "You are welcome."
    async with make_harness(*replies, tools=tools(), approver=lambda request: True) as harness:
        await harness.run("What does it cost?", session="s")
        await harness.run("Thanks.", session="s")
        (await Recording.of(harness.store, "s")).save(tmp_path / "run.json")
    return tmp_path / "run.json"


async def test_an_unchanged_program_replays_with_its_children_steering_and_approvals(make_harness, recording):
    async with make_harness(tools=tools()) as harness:
        assert (await assert_replays(harness, recording)).text == "You are welcome."


async def test_a_call_that_the_approver_changed_is_replayed_as_changed(make_harness, workspace, tmp_path):
    paid = []

    @tool(approval=True)
    def pay(amount: int, receipt: str = "") -> None:
        paid.append((amount, receipt))

    def approver(request):
        return Decision(True, arguments={"amount": 5, "receipt": str(workspace / "r")})

    async with make_harness(call("pay", amount=500), "Paid.", tools=[pay], approver=approver) as harness:
        await harness.run("Pay.", session="s")
        (await Recording.of(harness.store, "s")).save(tmp_path / "run.json")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    async with make_harness(tools=[pay], workspace=elsewhere) as harness:
        await assert_replays(harness, tmp_path / "run.json")
    assert paid == [(5, str(workspace / "r")), (5, str(elsewhere / "r"))]


async def test_an_imported_history_is_not_taken_for_steps(make_harness):
    history = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    async with make_harness("Done.") as harness:
        await harness.run("Go.", session="s", history=history)
        with pytest.raises(UsageError, match="history="):
            await Recording.of(harness.store, "s")


async def test_the_first_difference_is_shown(make_harness, recording):
    async with make_harness(tools=tools("9.99")) as harness:
        with pytest.raises(
            AssertionError, match=r"(?s)before step 7.*-look_up gave: price: 4.20\n\+look_up gave: price: 9"
        ):
            await assert_replays(harness, recording)
        assert (await assert_replays(harness, recording, ignore=[r"\d\.\d\d"])).stop == "done"


async def test_a_lost_tool_and_an_early_end_are_named(make_harness, recording):
    look_up, pay, delegate = tools()
    async with make_harness(tools=[look_up, delegate]) as harness:
        with pytest.raises(AssertionError, match="calls pay, which is no longer offered"):
            await assert_replays(harness, recording)
    unanswered = Recording.load(recording)
    unanswered.answers, unanswered.prompts = [], unanswered.prompts[:2]
    async with make_harness(tools=[look_up, pay, delegate]) as harness:
        with pytest.raises(AssertionError, match=r"ended \(needs_approval\) before step 4"):
            await assert_replays(harness, unanswered)


def test_a_session_is_a_model_for_the_command_in_another_folder(cli, workspace, tmp_path, scripted_server):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    for folder in (workspace, elsewhere):
        (folder / "a.txt").write_text("one\n")
    server = scripted_server(call("read_file", path=str(workspace / "a.txt")), "It says one.")
    cli("run", "Read it", "--session", "s", "--model", "m", "--base-url", server.url)
    assert "2 steps" in cli("record", "s", tmp_path / "run.json").stdout
    assert cli("run", "Read it", "--model", "replay:s", cwd=elsewhere).stdout == "It says one.\n"
    (elsewhere / "a.txt").write_text("two\n")
    differs = cli("run", "Read it", "--model", f"replay:{tmp_path}/run.json", cwd=elsewhere)
    assert (differs.returncode, "before step 2" in differs.stderr, len(server.requests)) == (1, True, 2)


def test_a_missing_recording_is_named():
    with pytest.raises(UsageError, match=r"absent\.json"):
        Recording.load("absent.json")


async def test_a_file_in_a_result_is_compared_by_its_content(make_harness):
    def reporting(content):
        return [tool(lambda: File(content, "text/plain", "report.txt"), name="report")]

    async with make_harness(call("report"), "Read.", tools=reporting(b"up")) as harness:
        await harness.run("Report.", session="s")
        recording = await Recording.of(harness.store, "s")
        assert (await assert_replays(harness, recording)).text == "Read."
    async with make_harness(tools=reporting(b"down")) as harness:
        with pytest.raises(AssertionError, match=r"\+report gave:.*\[file "):
            await assert_replays(harness, recording)
