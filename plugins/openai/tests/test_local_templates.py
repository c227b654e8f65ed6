"""What the chat templates and parsers of self-hosted servers do differently."""

import pytest
from openai_mock import Mock, chat, chat_call, error

from harness_core import ContextProvider, hookimpl
from harness_plugin_openai.unparsed import is_unparsed_call


class Counter(ContextProvider):
    async def notices(self, run):
        return f"Step {run.log.branch.steps}."

    @hookimpl
    def harness_context_providers(self):
        return [self]


def note(n: int) -> str:
    """Take a note."""
    return "Noted."


def strict_template(body):
    turns = [m["role"] for m in body["messages"] if m["role"] in ("user", "assistant") and not m.get("tool_calls")]
    if turns != ["user", "assistant"] * (len(turns) // 2) + ["user"]:
        return error(500, "conversation roles must alternate")
    return chat("Done.") if len(turns) > 1 else chat_call("note", n=1)


@pytest.mark.parametrize(("model", "requests"), [("llamacpp:devstral-small-2", 2), ("llamacpp:my-model", 3)])
async def test_turns_alternate_where_the_template_demands_it(model, requests):
    async with Mock(then=strict_template) as mock:
        result = await mock.run(model, tools=[note], plugins=[Counter])
    assert (result.text, len(mock.requests)) == ("Done.", requests)
    assert mock.bodies[-1]["messages"][1]["content"] == "Go.\n\n<notice>\nStep 0.\n</notice>"


@pytest.mark.parametrize(
    "pieces",
    [["Easy.\n</th", "ink>\n\n", "4"], ["<think>", "Easy.</think>4"], [{"reasoning_content": "Easy."}, "4"], ["4"]],
)
async def test_reasoning_that_the_template_opened_is_never_shown_as_the_answer(pieces):
    async with Mock(chat(*pieces)) as mock:
        result = await mock.run("vllm:DeepSeek-R1-Distill-Qwen-32B")
    assert result.text == "".join(event.text for event in mock.events if event.kind == "text") == "4"


@pytest.mark.parametrize(
    ("said", "answer"), [("Easy.\n</think>\n\n4", "4"), ("End it:\n```\n</think>\n```", "End it:\n```\n</think>\n```")]
)
async def test_a_lone_closing_tag_from_an_unknown_model(said, answer):
    async with Mock(chat(said)) as mock:
        assert (await mock.run("vllm:mine")).text == answer


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Noting.\n<tool_call>\n<function=note>\n</function>\n</tool_call>", True),
        ('[TOOL_CALLS]note[ARGS]{"n": 1}', True),
        ('```json\n{"name": "note", "arguments": {"n": 1}}\n```', True),
        ("<|tool_call_begin|>note<|tool_call_end|><|tool_calls_section_end|>", True),
        ('{"name": "Ada", "parameters": {}}', False),
        ("Qwen writes:\n```\n<tool_call>\n</tool_call>\n```", False),
        ("It ends with `</tool_call>`", False),
    ],
)
def test_what_counts_as_a_call_in_text(answer, expected):
    assert is_unparsed_call(answer, ["note"]) == expected


async def test_a_call_in_text_is_asked_for_again_and_then_stops_the_run():
    as_text = chat('<tool_call>{"name": "note", "arguments": {"n": 1}}</tool_call>')
    async with Mock(as_text, chat_call("note", n=1), chat("Done."), then=as_text) as mock:
        assert (await mock.run(tools=[note])).stop == "done"
        result = await mock.run(tools=[note])
    assert result.stop == "unfinished" and "tool-call parser" in result.detail and len(mock.requests) == 5


async def test_turns_alternate_in_a_history_where_the_assistant_speaks_first_and_twice():
    history = [{"role": "assistant", "content": text} for text in ("Welcome.", "How can I help?")]
    async with Mock(then=strict_template) as mock, mock.harness("llamacpp:devstral-small-2") as harness:
        assert (await harness.run("Go.", history=history)).text == "Done."
