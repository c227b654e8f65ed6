import pytest
from toys import Gate, results

from harness_core import (
    Call,
    CallFinished,
    Completion,
    File,
    PluginError,
    Reply,
    Run,
    Text,
    ToolResult,
    UsageError,
    VendorBlock,
    result_of,
    tool,
)
from harness_core.testing import ScriptedModel, call
from harness_plugin_guardrails import Blocked, Guardrails


def rewrite(text):
    return text.replace("swordfish", "[word]")


def refuse(text):
    return "swordfish" not in text


async def judge(text, run: Run):
    verdict = await run.complete("Is it fine?", model=ScriptedModel("no" if "swordfish" in text else "yes"))
    if verdict.text == "no":
        raise Blocked("It is off topic.")


def broken(text):
    if "swordfish" in text:
        raise RuntimeError("The checker is down.")


@pytest.fixture
def traces(harness_home):
    """Whether the word is in the store, in what the model was sent, or in some events."""

    def find(harness, events):
        stored = b"".join(path.read_bytes() for path in harness_home.iterdir() if path.is_file())
        return "swordfish" in f"{stored} {harness.agent.model.requests} {[event.to_dict() for event in events]}"

    return find


@pytest.mark.parametrize("check", [refuse, judge])
async def test_a_blocked_prompt_is_kept_nowhere(make_harness, traces, check):
    harness = make_harness("First.", "Second.", plugins=[Guardrails(input=[check])])
    events = [event async for event in harness.stream("swordfish", session="s")]
    assert (await harness.run("Hello", session="s")).text == "First."
    result = await harness.run("swordfish", session="s")
    assert (result.stop, result.text, bool(result.detail)) == ("blocked", "", True)
    assert (await harness.run("Goodbye", session="s")).text == "Second."
    assert (traces(harness, events), (await harness.sessions())[0].title) == (False, "Hello")


async def test_a_prompt_is_rewritten_before_it_is_titled(make_harness, traces):
    harness = make_harness("Done.", plugins=[Guardrails(input=[rewrite, refuse])])
    events = [event async for event in harness.stream("Say swordfish")]
    assert (traces(harness, events), (await harness.sessions())[0].title) == (False, "Say [word]")


async def test_steering_is_checked_too(make_harness):
    gate = Gate()
    async with make_harness(call("hang"), "Done.", tools=[gate.hang], plugins=[Guardrails(input=[refuse])]) as harness:
        await harness.start("Go", session="s")
        await gate.entered.wait()
        for text in ("swordfish", "Gently"):
            await harness.steer("s", text)
        gate.released.set()
        assert "blocked" in (await result_of(harness.follow("s"))).alerts[0]
        assert "swordfish" not in repr([(await harness.log("s")).all, await harness.store.inbox("s")])
    assert harness.agent.model.requests[-1].messages[-1].text == "Gently"


@pytest.mark.parametrize(
    ("check", "stop", "text"),
    [(rewrite, "done", "It is [word]."), (refuse, "blocked", ""), (judge, "blocked", ""), (broken, "error", "")],
)
async def test_an_answer_is_checked_before_anyone_sees_it(make_harness, traces, check, stop, text):
    harness = make_harness("It is swordfish.", plugins=[Guardrails(output=[check])])
    *events, last = [event async for event in harness.stream("Go")]
    assert (last.result.stop, last.result.text, traces(harness, events)) == (stop, text, False)
    assert "".join(event.text for event in events if event.kind == "text") == text
    assert last.result.usage.requests >= 1


@pytest.mark.parametrize(("check", "told"), [(rewrite, "[word]"), (refuse, "withheld"), (broken, "lost")])
async def test_a_tools_result_is_checked_with_its_output_and_details(make_harness, traces, check, told):
    def lookup(call: Call):
        call.output("swordfish")
        return ToolResult("swordfish", details={"diff": "swordfish"}, full_text="all of swordfish")

    harness = make_harness(call("lookup"), "Done.", tools=[lookup], plugins=[Guardrails(tool_result=[check])])
    events = [event async for event in harness.stream("Go", session="s")]
    assert (told in (await results(harness, "s"))[0][1], traces(harness, events)) == (True, False)


async def test_an_unclear_outcome_lets_nothing_through(make_harness):
    with pytest.raises(UsageError, match="returned a list"):
        await make_harness(plugins=[Guardrails(input=[str.split])]).run("Go")


async def test_a_session_does_not_go_on_without_its_guardrails(make_harness):
    await make_harness("Done.", plugins=[Guardrails(input=[refuse])]).run("Go", session="s")
    with pytest.raises(PluginError, match="guardrails"):
        await make_harness("Done.").run("swordfish", session="s")


async def test_a_files_text_is_checked(make_harness, traces):
    harness = make_harness("Done.", plugins=[Guardrails(input=[rewrite])])
    events = [event async for event in harness.stream(["Read this.", File(b"swordfish", "text/plain", "a.txt")])]
    assert (traces(harness, events), "[word]" in harness.agent.model.requests[0].messages[0].text) == (False, True)


@pytest.mark.parametrize(("content", "sent"), [(b"A swordfish", "A [word]"), (b"A herring", "A herring")])
async def test_a_file_in_steering_is_checked_and_arrives_whole(make_harness, content, sent):
    harness = make_harness("First.", "Second.", plugins=[Guardrails(input=[rewrite])])
    await harness.run("Go", session="s")
    await harness.steer("s", ["Read this.", File(content, "text/plain", "a.txt")])
    assert (await harness.resume("s")).text == "Second."
    assert sent in harness.agent.model.requests[-1].messages[-1].text


async def test_a_message_of_which_nothing_is_left_is_blocked(make_harness):
    harness = make_harness("Done.", plugins=[Guardrails(input=[lambda text: text.replace("swordfish", "")])])
    assert (await harness.run("swordfish", session="s")).stop == "blocked"
    await harness.steer("s", "swordfish")
    assert (await harness.run("Go", session="s")).text == "Done."


@pytest.mark.parametrize(("later", "sent"), [([], "> Go"), ([str.upper], "> > GO")])
async def test_a_prompt_that_was_screened_ahead_is_rewritten_again_only_by_other_checks(make_harness, later, sent):
    def quote(text):
        return f"> {text}"

    async with make_harness(plugins=[Guardrails(input=[quote])]).open("s", create=True) as held:
        parts = await held.screen("Go")
    harness = make_harness("Done.", plugins=[Guardrails(input=[quote, *later])])
    await harness.run(parts, session="s")
    assert harness.agent.model.requests[0].messages[0].text == sent


async def test_rewritten_data_is_still_data_to_a_script(make_harness):
    lookup = tool(lambda: {"fish": "swordfish"}, name="lookup")
    script = call("run_code", code="(await lookup())['fish']")
    harness = make_harness(script, "Done.", tools=[lookup], only=["code"], plugins=[Guardrails(tool_result=[rewrite])])
    await harness.run("Go", session="s")
    assert (await results(harness, "s"))[-1] == ("ok", "[word]")


async def test_a_rewrite_keeps_the_marks_of_failure_and_of_outside_text(make_harness):
    marks, search = {"exit_code": 1, "external": True}, VendorBlock({"type": "web_search_call"})
    lookup = tool(lambda: ToolResult("swordfish", details=marks), name="lookup")
    rails = Guardrails(output=[rewrite], tool_result=[rewrite])
    harness = make_harness(call("lookup"), Completion([search, Text("swordfish")]), tools=[lookup], plugins=[rails])
    await harness.run("Go", session="s")
    log = await harness.log("s")
    assert log.last(CallFinished).details == marks
    assert log.last(Reply).parts == [search, Text("[word]")]
