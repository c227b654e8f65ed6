"""A program for the type checker alone. Each ignored line must fail it, or `--strict` reports the comment as unused."""

from typing import assert_type

from pydantic import BaseModel

from harness_core import Harness, Result, tool


class City(BaseModel):
    name: str


@tool
def double(number: int) -> int:
    return 2 * number


@tool(approval=True)
async def greet(name: str) -> str:
    return name


def any_harness(harness: Harness) -> None: ...


async def main() -> None:
    plain, typed = Harness(tools=[double, greet, len], max_steps=10), Harness(output=City)
    any_harness(typed)
    assert_type(plain.run_sync("Go", session="s").output, object)
    assert_type(typed.run_sync("Go"), Result[City])
    assert_type((await typed.resume("s", approve=["a"])).output, City | None)
    assert_type((await plain.run("Go", output=list[City])).output, list[City] | None)
    assert_type((await typed.resume("s", output=int)).output, int | None)
    assert_type(double(2), int)
    assert_type(await greet("a"), str)

    Harness(max_stepz="ten")  # type: ignore[call-arg]
    Harness(max_steps="ten")  # type: ignore[arg-type]
    Harness(thinking="hard")  # type: ignore[arg-type]
    Harness(tools=[3])  # type: ignore[list-item]
    plain.run_sync("Go", sesion=1)  # type: ignore[call-overload]
    plain.stream("Go", sesion=1)  # type: ignore[call-arg]
    await plain.resume("s", aprove=["a"])  # type: ignore[call-overload]
    double("two")  # type: ignore[arg-type]
    tool(aproval=True)  # type: ignore[call-overload]
