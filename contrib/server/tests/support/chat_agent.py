"""An agent for the server's tests. Its model keeps no state, and does what the last prompt's first word says."""

import asyncio
from pathlib import Path

from harness_core import (
    Call,
    Completion,
    Harness,
    Image,
    Model,
    ModelError,
    Pause,
    Reasoning,
    ReasoningDelta,
    Run,
    Text,
    TextDelta,
    tool,
)
from harness_core.testing import call


@tool(approval=True)
def pay(amount: int, run: Run) -> str:
    with open("payments", "a") as file:
        file.write(f"{amount}\n")
    return f"paid for {run.deps}"


@tool(effect="session")
def ask(call: Call):
    return f"chose {call.answer}" if call.answer else Pause("Which colour?", ["red", "blue"])


@tool(effect="session", idempotent=True)
async def order(run: Run) -> str:
    """Waits, as a script or a child does, for a call that the model did not make."""
    return (await run.call_tool("pay", {"amount": 7})).text


def crash():
    raise RuntimeError("postgres://internal")


def draw():
    return Image(b"\x89PNG\r\n\x1a\n")


async def released():
    while not Path("go").exists():
        await asyncio.sleep(0.02)


class Puppet(Model):
    def __init__(self):
        self.requests = []

    async def stream(self, request):
        self.requests.append(list(request.messages))
        last = request.messages[-1]
        word = last.text.split()[0] if last.role == "user" and last.text else ""
        if (names := word.split("+"))[0] in ("pay", "ask", "order", "crash", "draw"):
            yield Completion([call(name, amount=5) if name == "pay" else call(name) for name in names])
            return
        if word == "fail" and not Path("go").exists():
            raise ModelError("postgres://internal", "invalid")
        yield ReasoningDelta("Thinking.")
        if word == "stumble" and not Path("stumbled").exists():
            Path("stumbled").touch()
            yield TextDelta("A false start")
            raise ModelError("The stream broke.", "stream", retry_after=0)
        pieces = ["You said: ", last.text + "".join(f" [{part.type}]" for part in last.parts if part.type != "text")]
        yield TextDelta(pieces[0])
        if word == "slow":
            await released()
        yield TextDelta(pieces[1])
        yield Completion([Reasoning("Thinking."), Text("".join(pieces))])


def make(**arguments):
    arguments = {"only": ["retry", "server"], "instructions": "The house rules.", **arguments}
    return Harness(Puppet(), tools=[pay, ask, order, crash, draw], **arguments)


def for_workers():
    return make(only=["server", "temporal"], make_deps=lambda run: run.tags["user"])
