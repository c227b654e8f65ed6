"""Code mode: the model writes a script that calls its tools, and only what that prints enters the context."""

import math

from harness_core import Call, Config, ContextProvider, Run, Tool, ToolResult, hookimpl, tool
from harness_plugin_code.settings import Settings
from harness_plugin_code.signatures import RUN_CODE, functions, signature

__all__ = ["Settings"]

ABOUT = (
    "Run a Python script that calls your other tools as async functions: `x = await tool(name=value)`. Use it for many "
    "calls, or to filter large results. You get only what it prints, and its last expression. JSON results come as "
    "Python data, and others as text. A failed call raises. It has no files, network or `yield`, and few modules."
)


class Signatures(ContextProvider):
    """Tells the model what a script can call. It is a notice, because the tools may change during a run."""

    async def notices(self, run: Run) -> str | None:
        if RUN_CODE not in run.tools:
            return None
        tools, (known, text) = functions(run), run.state.get(Signatures, (None, ""))
        if tools != known:
            text = "\n".join([f"A script for {RUN_CODE} can call:", *(signature(*each) for each in tools.items())])
            run.state[Signatures] = tools, text
        return str(text)


def _is_wanted(settings: Settings, config: Config) -> bool:
    return settings.enabled or "code" in (*config.core.require, *(config.core.only or ()))


@hookimpl
def harness_tools(settings: Settings, config: Config) -> list[Tool]:
    """`run_code`, if it was asked for."""

    async def run_code(code: str, call: Call) -> ToolResult:
        from harness_plugin_code.script import Script

        return await Script(call, settings).run(code)

    # The script itself touches nothing: each call in it is judged, and has its own time limit.
    offered = tool(run_code, description=ABOUT, effect="session", idempotent=True, timeout=math.inf)
    return [offered] if _is_wanted(settings, config) else []


@hookimpl
def harness_context_providers(settings: Settings, config: Config) -> list[ContextProvider]:
    """What a script can call."""
    return [Signatures()] if _is_wanted(settings, config) else []
