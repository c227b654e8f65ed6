"""Python's own kinds of function work as tools."""

import datetime
import threading
from typing import TYPE_CHECKING, Annotated, NotRequired, TypedDict

import pytest
from pydantic import BaseModel
from toys import results

from harness_core import Run, ToolError, Toolset, tool
from harness_core.testing import ScriptedModel, call

if TYPE_CHECKING:
    from decimal import Decimal


class Shelf:
    def __init__(self, stock):
        self.stock = stock

    @tool(effect="read")
    def count(self, item: str) -> int:
        return self.stock


class Stay(BaseModel, strict=True):
    night: datetime.date


class Line(TypedDict):
    """One line of an order."""

    item: str
    count: NotRequired[int]


async def news(topic: str):
    yield f"on {topic}"
    yield 2


def progress():
    yield "half way"
    return "finished"


def broken():
    yield 1
    raise RuntimeError("no connection")


def subtract(a: int, /, b: int = 1) -> "Decimal":
    return a - b


def book(stay: Stay) -> str:
    return stay.night.strftime("%A")


def order(lines: list[Line] | None, note: Annotated[str, "For the courier."] = "") -> int:
    return sum(line.get("count", 1) for line in lines)


@pytest.mark.parametrize(
    ("function", "made", "result", "shown"),
    [
        (Shelf(3).count, call("count", item="bolt"), ("ok", "3"), []),
        (news, call("news", topic="tides"), ("ok", "on tides\n2"), ["on tides\n", "2\n"]),
        (progress, call("progress"), ("ok", "finished"), ["half way\n"]),
        (broken, call("broken"), ("error", "RuntimeError: no connection"), ["1\n"]),
        (subtract, call("subtract", a=5, b=2), ("ok", "3"), []),
        (book, call("book", night="2027-01-04"), ("ok", "Monday"), []),
        (order, call("order", lines=[{"item": "a", "count": "2"}, {"item": "b"}]), ("ok", "3"), []),
    ],
)
async def test_a_function_runs(make_harness, function, made, result, shown):
    harness = make_harness(made, "Done.", tools=[function])
    events = [event async for event in harness.stream("Go", session="s")]
    assert await results(harness, "s") == [result]
    assert [event.text for event in events if event.kind == "call_output"] == shown


def test_annotations_describe_the_parameters():
    schema = tool(order).parameters
    assert schema["properties"]["note"]["description"] == "For the courier."
    assert (schema["$defs"]["Line"]["required"], schema["$defs"]["Line"]["description"]) == (["item"], Line.__doc__)
    assert (Shelf(1).count("a"), Shelf(2).count("a"), list(Shelf(1).count.parameters["properties"])) == (1, 2, ["item"])


async def test_a_generator_that_times_out_is_not_carried_on(make_harness):
    late, closed, reached = threading.Event(), threading.Event(), []

    @tool(timeout=0.05)
    def slow():
        try:
            late.wait()
            yield "late"
            reached.append("the next effect")
        finally:
            closed.set()

    harness = make_harness(call("slow"), "Done.", tools=[slow])
    await harness.run("Go", session="s")
    late.set()
    assert closed.wait(30) and not reached
    assert (await results(harness, "s"))[0][0] == "unknown"


@pytest.mark.parametrize(
    "parameters",
    [
        "Args:\n    item: Its\n        code.",
        "Parameters\n----------\nitem : str\n    Its code.",
        ":param item: Its\n    code.\n:type item: str",
    ],
)
def test_what_follows_the_parameters_stays_in_the_description(parameters):
    def price(item: str): ...

    rest = "Returns\n-------\nCents." if "---" in parameters else "Returns:\n    Cents.\n\nEach call is billed."
    price.__doc__ = f"Look up a price.\n\n{parameters}\n\n{rest}"
    assert tool(price).description == f"Look up a price.\n\n{rest}"
    assert tool(price).parameters["properties"]["item"]["description"] == "Its code."


async def test_a_child_can_be_given_a_toolset(make_harness):
    class Sums(Toolset):
        async def tools(self, run):
            return offered

    offered, model = [tool(subtract)], ScriptedModel(call("subtract", a=3), lambda request: request.messages[-1].text)

    async def delegate(run: Run) -> str:
        return (await run.child(tools=[Sums()], model=model).run("Go")).text

    harness = make_harness(call("delegate"), "Done.", tools=[delegate])
    await harness.run("Go", session="s")
    assert (await results(harness, "s"), [spec.name for spec in model.requests[0].tools]) == (
        [("ok", "2")],
        ["subtract"],
    )


async def test_a_tools_exception_is_logged_with_its_traceback_and_no_secret(make_harness, caplog):
    key = "sk-0123456789abcdef"

    def crash():
        raise KeyError(key)

    def decline():
        raise ToolError("Ask for less.")

    await make_harness([call("crash"), call("decline")], "Done.", tools=[crash, decline], api_key=key).run("Go")
    [record] = caplog.records
    assert (record.name, record.exc_info[0]) == ("harness.tools", KeyError)
    assert "in crash" in caplog.text and key not in caplog.text
