import asyncio
import functools
import json
import subprocess
import sys
import threading
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field
from toys import plugin, results

from harness_core import (
    Briefed,
    Call,
    CallFinished,
    Completion,
    Image,
    PluginError,
    Run,
    ToolCall,
    ToolError,
    ToolResult,
    Toolset,
    tool,
)
from harness_core.testing import call


class Order(BaseModel):
    """Order some parts."""

    items: list[int]

    def run(self):
        return sum(self.items)


def echo(text: str = "", items: list[int] | None = None):
    return {"text": text, "items": items}


@pytest.mark.parametrize(
    "doc",
    [
        "Find it.\n\nArgs:\n    city: Where to\n        look.\n    json (bool): Other.",
        "Find it.\n\n:param city: Where to look.\n:param json: Other.",
        "Find it.\n\nParameters\n----------\ncity : str\n    Where to look.\njson : bool\n    Other.",
    ],
)
def test_the_schema_comes_from_the_signature_and_the_docstring(doc):
    def find(
        city: str,
        call: Call,
        json: bool,
        unit: Literal["c", "f"] = "c",
        days: Annotated[int | None, Field(description="How many.")] = None,
    ): ...

    find.__doc__ = doc
    made = tool(find)
    assert (made.name, made.description) == ("find", "Find it.")
    assert made.parameters == {
        "type": "object",
        "required": ["city", "json"],
        "properties": {
            "city": {"type": "string", "description": "Where to look."},
            "json": {"type": "boolean", "description": "Other."},
            "unit": {"type": "string", "enum": ["c", "f"], "default": "c"},
            "days": {"type": "integer", "description": "How many."},
        },
    }


async def test_models_partials_and_injected_parameters(make_harness):
    def place(order: Order, run: Run):
        run.notice("From a thread.")
        return f"{order.items} in {run.session}"

    calls = [call("Order", items=[1, 2]), call("place", items=[3]), call("echo")]
    async with make_harness(calls, "Done.", tools=[Order, place, functools.partial(echo, text="fixed")]) as harness:
        await harness.run("Go", session="s")
        assert [text for _, text in await results(harness, "s")] == ["3", "[3] in s", '{"text":"fixed","items":null}']


def raising(error):
    async def fail():
        raise error

    return fail


@pytest.mark.parametrize(
    ("made", "function", "expected"),
    [
        (ToolCall("t", '{"text": "abc'), echo, "not valid JSON"),
        (ToolCall("t", "[1]"), echo, "must be a JSON object"),
        (ToolCall("t", '{"items": [NaN]}'), echo, "not valid JSON"),
        (Completion([ToolCall("t", "")], "length"), echo, "output limit"),
        (call("t", items=["x"]), echo, "items.0: Input should be a valid integer"),
        (call("t", txet="x"), echo, "txet: Extra inputs"),
        (call("tt"), echo, "Did you mean 't'?"),
        (call("t"), raising(KeyError("k")), "KeyError: 'k'"),
        (call("t"), raising(ToolError("Use another key.")), "Use another key."),
        (call("t"), raising(TimeoutError("their server")), "TimeoutError: their server"),
        (call("t"), raising(asyncio.CancelledError()), "CancelledError"),
        (call("t"), lambda: sys.exit(3), "SystemExit: 3"),
        (call("t"), lambda: next(iter([])), "StopIteration"),
        (call("t"), lambda: ToolResult("ok", details={"x": object()}), "ran, but its result was lost"),
    ],
)
async def test_no_tool_can_end_a_run(make_harness, made, function, expected):
    async with make_harness(made, "Done.", tools=[tool(function, name="t")]) as harness:
        assert (await harness.run("Go", session="s")).stop == "done"
        [(status, text)] = await results(harness, "s")
    assert status == "error"
    assert expected in text
    assert harness.agent.model.requests[-1].messages[1].calls[0].arguments.startswith("{")


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("", '{"text":"","items":null}'),
        ("null", '{"text":"","items":null}'),
        ('{"items": "[1]", "text": "[2]"}', '{"text":"[2]","items":[1]}'),
    ],
)
async def test_arguments_are_decoded_only_where_the_schema_wants_a_container(make_harness, arguments, expected):
    async with make_harness(ToolCall("echo", arguments), "Done.", tools=[echo]) as harness:
        await harness.run("Go", session="s")
        assert await results(harness, "s") == [("ok", expected)]


@pytest.mark.parametrize(
    ("value", "expected"),
    [("", "(no output)"), (" \n", "(no output)"), ("\udcbc.txt", "\ufffd.txt"), ("a\u2028b\x00", "a\u2028b\x00")],
)
async def test_a_result_is_never_blank_and_always_unicode(make_harness, value, expected):
    async with make_harness(call("t"), "Done.", tools=[tool(lambda: value, name="t")]) as harness:
        await harness.run("Go", session="s")
        assert await results(harness, "s") == [("ok", expected)]


async def test_an_oversized_result_is_cut_and_kept_whole(make_harness):
    text = "start" + "x" * 200_000 + "end"
    async with make_harness(call("t"), "Done.", tools=[tool(lambda: text, name="t")]) as harness:
        await harness.run("Go", session="s")
        finished = (await harness.log("s")).last(CallFinished)
        assert finished.text.startswith("start") and "end\n[Cut: " in finished.text and len(finished.text) <= 30_000
        assert await harness.store.get_blob(finished.blob) == text.encode()


def test_a_stuck_tool_times_out_as_unknown_and_does_not_hold_up_exit():
    program = """
import time
from harness_core import Harness, tool
from harness_core.testing import ScriptedModel, call
stuck = tool(lambda: time.sleep(3000), name="stuck", timeout=0.1)
result = Harness(ScriptedModel(call("stuck"), "Done."), tools=[stuck], only=[]).run_sync("Go")
print(result.stop, result.unknown[0].tool)"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "done stuck\n"


async def test_adjacent_reads_run_together_and_writes_in_order(make_harness):
    both, order = threading.Barrier(2, timeout=30), []

    @tool(effect="read")
    def read(name: str):
        both.wait()
        order.append("read")
        return name

    async def write(name: str, pause: float):
        await asyncio.sleep(pause)
        order.append(name)

    calls = [call("write", name="a", pause=0.02), call("read", name="1"), call("read", name="2")]
    async with make_harness([*calls, call("write", name="b", pause=0)], "Done.", tools=[read, write]) as harness:
        await harness.run("Go")
    assert order == ["a", "read", "read", "b"]
    assert [message.text for message in harness.agent.model.requests[-1].messages[3:5]] == ["1", "2"]


async def test_a_vendors_repeated_ids_are_replaced(make_harness):
    same = ToolCall("whoami", wire_id="call_0")

    def whoami(call: Call):
        return call.id

    async with make_harness([same, same], same, "Done.", tools=[whoami]) as harness:
        await harness.run("Go", session="s")
        assert len(set(await results(harness, "s"))) == 3


async def test_images_in_prompts_and_results_survive_a_new_process(make_harness):
    async with make_harness(call("t"), "Seen.", tools=[tool(lambda: Image(b"result"), name="t")]) as harness:
        await harness.run(["Look", Image(b"prompt")], session="s")
    async with make_harness("Still.") as harness:
        await harness.run("Again", session="s")
    parts = [part for message in harness.agent.model.requests[0].messages for part in message.parts]
    assert [part.data for part in parts if isinstance(part, Image)] == [b"prompt", b"result"]


async def test_harness_tools(make_harness):
    class Growing(Toolset):
        extra = [tool(lambda: "new", name="extra")]

        async def tools(self, run):
            return self.extra if run.last(CallFinished) else []

    toy = plugin(tools=[echo, Growing()])
    async with make_harness(call("echo"), call("extra"), "Done.", plugins=[toy]) as harness:
        await harness.run("Go", session="s")
        briefings = (await harness.log("s")).entries(Briefed)
    assert [[spec.name for spec in briefed.tools] for briefed in briefings] == [["echo"], ["echo", "extra"]]
    with pytest.raises(PluginError, match="'echo': from the program and from plugin 'toy'"):
        make_harness(tools=[echo], plugins=[toy])


async def test_one_tool_can_be_hidden_or_replaced_on_purpose(make_harness):
    def named(name, **options):
        return tool(lambda: "ok", name=name, **options)

    class NoWaving(Toolset):
        async def tools(self, run):
            return []

        async def hides(self, run):
            return ["wave"]

    plugins = [
        plugin("a", tools=[named(name) for name in ("nod", "wave", "bow", "wink")]),
        plugin("b", tools=[NoWaving()]),
    ]
    mine = named("bow", replaces=True, description="Mine.")
    async with make_harness("Hi.", plugins=plugins, tools=[mine], hide_tools=["nod", "winks"]) as harness:
        assert (await harness.run("Go")).alerts == ["There is no tool 'winks' to hide. Did you mean 'wink'?"]
    offered = harness.agent.model.requests[0].tools
    assert [(spec.name, spec.description) for spec in offered] == [("bow", "Mine."), ("wink", "")]
    with pytest.raises(PluginError, match="replaces=True"):
        make_harness(plugins=plugins, tools=[named("bow")])


@pytest.mark.parametrize("depth", [70, 199, 5000])
async def test_arguments_that_are_nested_too_deeply_leave_the_session_readable(make_harness, depth):
    deep = ToolCall("take", '{"value": ' + "[" * depth + "]" * depth + "}")
    async with make_harness(deep, "Done.", tools=[tool(lambda value: 1, name="take", approval=True)]) as harness:
        assert (await harness.run("Go", session="s")).stop == "done"
        assert [status for status, _ in await results(harness, "s")] == ["error"]


async def test_whatever_depth_can_be_logged_can_be_read(make_harness):
    details = {"tree": json.loads("[" * 220 + "]" * 220)}
    async with make_harness(
        call("deep"), "Done.", tools=[tool(lambda: ToolResult("ok", details=details), name="deep")]
    ) as harness:
        await harness.run("Go", session="s")
        assert (await harness.log("s")).last(CallFinished).details == details
