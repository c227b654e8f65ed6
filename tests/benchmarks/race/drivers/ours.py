"""This project through its public API. Full: every installed plugin. Bare: the kernel and the adapter."""

from common import FULL, JOB, MAX_OUTPUT, MAX_STEPS, MODEL, TASK, URL, WINDOW, lookup, main

from harness_core import Harness, TextDelta


async def build():
    limits = {"context_window": WINDOW, "max_output_tokens": MAX_OUTPUT} if WINDOW else {}
    harness = Harness(
        MODEL,
        base_url=URL,
        api_key="x",
        tools=[lookup],
        workspace="." if JOB.get("workspace", True) else None,
        max_steps=MAX_STEPS,
        only=None if FULL else ["openai"],
        **limits,
    )
    await harness.__aenter__()

    async def session(i):
        return sum([isinstance(event, TextDelta) async for event in harness.stream(TASK)])

    return session


main(build)
