"""A model's mistake is accepted where its meaning is clear, and otherwise answered with what to do."""

import pytest
from toys import plugin

from harness_core import ApprovalPolicy, CallFinished, Pause, Reply, ToolResult, Verdict, tool
from harness_core.testing import call


@tool(effect="read", aliases=["cat"], argument_aliases={"file_path": "path", "description": None})
def read(path: str) -> str:
    return f"read {path}"


@tool(approval=True)
def pay() -> str:
    return "paid"


@tool
def write() -> str:
    return "written"


class Rule(ApprovalPolicy):
    def __init__(self, verdict):
        self.verdict = verdict

    async def judge(self, run, call):
        return self.verdict if call.arguments.get("path") == "private" else None

    def offer_similar(self, run, call):
        return "read ..."


async def run(harness):
    async with harness:
        result = await harness.run("Go")
        return result, await harness.log(result.session)


@pytest.mark.parametrize("name", ["read", "Read", "cat", "CAT"])
async def test_an_alias_is_logged_and_judged_as_the_real_call(make_harness, name):
    calls = [call(name, file_path="a", description="Look"), call(name, file_path="private")]
    rule = plugin(approval_policies=Rule(Verdict("deny", "It is private.")))
    result, log = await run(make_harness(calls, "Done.", tools=[read], plugins=[rule]))
    assert (log.entries(Reply)[0].parts[0].name, log.entries(Reply)[0].parts[0].arguments) == ("read", '{"path":"a"}')
    assert sorted((r.tool, r.status) for r in log.entries(CallFinished)) == [("read", "denied"), ("read", "ok")]
    assert [(note.arguments, note.reason) for note in result.denied] == [({"path": "private"}, "It is private.")]


async def test_a_wrong_name_gets_the_valid_ones(make_harness):
    calls = [call("open"), call("read", file="a"), call("read", path="a", file_path="b")]
    _, log = await run(make_harness(calls, "Done.", tools=[read, write]))
    unknown, misnamed, ambiguous = (result.text for result in log.entries(CallFinished))
    assert unknown.endswith("The tools are: read, write.")
    assert misnamed.endswith("Its arguments are: path.")
    assert "file_path" in ambiguous


@pytest.mark.parametrize("kind", ["deny", "ask"])
async def test_a_denied_read_leaves_the_other_calls_to_run(make_harness, kind):
    rule = plugin(approval_policies=Rule(Verdict(kind, "No such folder.", advice="Try `public`.")))
    asked = []
    calls = [call("read", path="private"), call("write")]
    harness = make_harness(
        calls, "Done.", tools=[read, write], plugins=[rule], approver=lambda r: bool(asked.append(r))
    )
    _, log = await run(harness)
    denied, written = log.entries(CallFinished)
    assert (denied.status, written.text) == ("denied", "written")
    assert denied.text.endswith("Try `public`.") == (kind == "deny")
    assert [request.similar_offer for request in asked] == ["read ..."] * (kind == "ask")


@pytest.mark.parametrize("approver", [None, lambda request: None])
async def test_an_unattended_run_refuses_what_would_ask_and_goes_on(make_harness, approver):
    ask = tool(lambda: Pause("Which one?"), name="ask", effect="session")
    replies = call("pay"), call("ask"), call("write"), "Done."
    result, log = await run(make_harness(*replies, tools=[pay, ask, write], unattended=True, approver=approver))
    assert (result.stop, result.pending) == ("done", [])
    assert [(note.tool, note.reason) for note in result.denied] == [
        ("pay", "The tool asks before every call."),
        ("ask", "Which one?"),
    ]
    assert "Nobody is there" in log.entries(CallFinished)[0].text


@pytest.mark.parametrize("calls", [1, 8])
async def test_results_are_cut_on_lines_to_fit_the_window(make_harness, calls):
    lines = [f"line {number} of the report" for number in range(1000)]
    report = tool(lambda: "\n".join(lines), name="report", effect="read")
    async with make_harness([call("report")] * calls, "Done.", tools=[report], context_window=8000) as harness:
        log = await harness.log((await harness.run("Go")).session)
        assert (await harness.store.get_blob(log.last(CallFinished).blob)).decode() == "\n".join(lines)
    assert sum(len(result.text) for result in log.entries(CallFinished)) < 2 * 7000
    *shown, note = log.last(CallFinished).text.splitlines()
    assert set(shown) - set(lines) == {"[...]"}
    assert f"after line {shown.index('[...]')}." in note


async def test_a_tool_that_cuts_its_own_result_can_keep_the_whole(make_harness):
    brief = tool(lambda: ToolResult("short", full_text="the whole"), name="brief")
    async with make_harness(call("brief"), "Done.", tools=[brief]) as harness:
        result = (await harness.log((await harness.run("Go")).session)).last(CallFinished)
        assert (result.text, await harness.store.get_blob(result.blob)) == ("short", b"the whole")
