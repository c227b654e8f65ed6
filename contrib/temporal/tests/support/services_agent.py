"""An agent for workers. Its prompt is a script, such as "pay hold deploy": the model calls those tools in turn.

The model keeps no state, so any worker can carry a session on. Tools note each time that they run in `effects`.
"""

import asyncio
import os
from pathlib import Path

from harness_core import Call, Harness, Image, tool
from harness_core.testing import ScriptedModel, call
from harness_plugin_guardrails import Guardrails


def effects(folder):
    """Rows of the session, the step, the tool, the call's id and the process."""
    path = Path(folder, "effects")
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


def note(step, made):
    with open("effects", "a") as file:
        file.write(f"{made.run.session} {step} {made.tool.name} {made.id} {os.getpid()}\n")


async def pay(step: int, call: Call) -> str:
    """Has a side effect."""
    await asyncio.sleep(0.05)
    note(step, call)
    await asyncio.sleep(0.05)
    return "paid"


async def hold(step: int, call: Call) -> str:
    """Has a side effect, and then waits for the file `go`."""
    note(step, call)
    while not Path("go").exists():
        await asyncio.sleep(0.05)
    return "held"


@tool(approval=True)
async def deploy(step: int, call: Call) -> str:
    """Asks first."""
    note(step, call)
    return "deployed"


def reply(request):
    said = [message for message in request.messages if message.role == message.source == "user"]
    scripts = [message for message in said if not message.text.startswith("P.S.")]
    step = sum(message.role == "tool" and message.entry > scripts[-1].entry for message in request.messages)
    word, *rest = [*scripts[-1].text.split()[step:], ""]
    if word == "fail":
        return RuntimeError(f"The model failed on {rest[0]}")
    if word in ("pay", "hold", "deploy"):
        return call(word, step=step)
    images = [f"[{len(part.data)} bytes]" for part in scripts[-1].parts if isinstance(part, Image)]
    return "Done: " + " | ".join([message.text for message in said] + images)


def make():
    return Harness(ScriptedModel(then=reply), tools=[pay, hold, deploy], only=["postgres", "temporal"])


def make_for_tenants():
    def repeat(request):
        return " ".join([*request.system.split("\n\n")[1:], *(message.text for message in request.messages)])

    return Harness(
        ScriptedModel(then=repeat),
        instructions=lambda run: f"Serve {run.deps}.",
        make_deps=lambda run: run.tags["tenant"].upper(),
        plugins=[Guardrails(input=[lambda text: "forbidden" not in text and text.replace("swordfish", "[word]")])],
        only=["postgres", "temporal"],
    )


def make_quoting():
    model = ScriptedModel(then=lambda request: request.messages[-1].text)
    return Harness(model, plugins=[Guardrails(input=[lambda text: f"> {text}"])], only=["postgres", "temporal"])
