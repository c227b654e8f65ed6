"""Runs a script in Monty, a Python interpreter that can reach nothing but the functions that it is given."""

import asyncio
from datetime import UTC, datetime
from typing import Any

from pydantic_monty import (
    AsyncFunctionSnapshot,
    AsyncFutureSnapshot,
    AsyncMonty,
    AsyncNameLookupSnapshot,
    AsyncSnapshot,
    CollectString,
    ExternalResult,
    ExternalSettledResult,
    MontyComplete,
    MontyError,
    MontyRuntimeError,
    MontySyntaxError,
    OSPolicy,
    ResourceLimits,
)

from harness_core import Call, Reply, Tool, ToolResult, suggest
from harness_plugin_code.calls import Aborted, ScriptCalls
from harness_plugin_code.settings import Settings
from harness_plugin_code.signatures import functions

SOME_MODULES = "asyncio, base64, collections, csv, datetime, decimal, itertools, json, math, random, re, statistics"
NO_SYSTEM = "A script has no files, network or environment. Call a tool for that."


class Script:
    """One run of a script, from its start."""

    def __init__(self, call: Call, settings: Settings) -> None:
        self._call, self._settings = call, settings
        self._tools = functions(call.run)
        self._calls = ScriptCalls(call, settings.max_calls)
        self._unawaited: dict[int, tuple[Tool, dict[str, Any]]] = {}

    async def run(self, code: str) -> ToolResult:
        """What it printed and returned, or the error and what it had done by then."""
        printed = CollectString()
        try:
            async with AsyncMonty() as pool, pool.checkout(limits=self._limits(), os_policy=self._policy()) as session:
                step = await session.feed_start(code, print_callback=printed)
                while not isinstance(step, MontyComplete):
                    step = await self._answer(step)
                value = step.output
        except (MontyError, Aborted) as error:
            done = ", ".join(f"{tool} x{count}" for tool, count in self._calls.effects.items())
            warning = f"These calls had run, so do not repeat them: {done}." if done else ""
            return ToolResult(_lines(printed.output, _explain(error), warning, *self._calls.notes), is_error=True)
        forgotten = ", ".join(dict.fromkeys(tool.name for tool, _ in self._unawaited.values()))
        warning = f"Not run, for lack of `await`: {forgotten}." if forgotten else ""
        returned = "" if value is None else value if isinstance(value, str) else repr(value)
        return ToolResult(_lines(printed.output, returned, warning, *self._calls.notes))

    def _limits(self) -> ResourceLimits:
        settings = self._settings
        return {
            "max_feed_duration_secs": settings.max_seconds,
            "max_total_sleep_secs": settings.max_seconds,
            "max_memory": settings.max_memory_mb * 10**6,
            "max_suspensions": 4 * settings.max_calls + 1000,  # A call takes up to three.
        }

    def _policy(self) -> OSPolicy:
        """The clock stands still and random numbers are seeded, so that a resumed script does the same."""
        reply = self._call.run.last(Reply)
        now = datetime.fromtimestamp(reply.time if reply else 0, UTC)
        return {
            "datetime": now,
            "random_start": {"seed": self._call.id},
            "sleep_system_max": self._settings.max_seconds,
        }

    async def _answer(
        self, step: AsyncFunctionSnapshot | AsyncFutureSnapshot | AsyncNameLookupSnapshot
    ) -> AsyncSnapshot:
        if isinstance(step, AsyncNameLookupSnapshot):  # A tool that is passed around as a value.
            name = step.variable_name
            return await (step.resume(value=_stand_in(name)) if name in self._tools else step.resume())
        if isinstance(step, AsyncFutureSnapshot):
            # One at a time, in the order in which they were made, so that every run of the script has the same order.
            return await step.resume({each: await self._settle(each) for each in sorted(step.pending_call_ids)})
        if step.is_os_function and step.function_name.endswith("sleep"):
            await asyncio.sleep(step.args[0])  # Monty has checked it against the limit.
            return await step.resume({"future": ...} if "async" in step.function_name else {"return_value": None})
        if step.is_os_function and "import" in step.function_name:
            return await step.resume_not_handled()
        return await step.resume(self._accept(step))

    async def _settle(self, future: int) -> ExternalSettledResult:
        call = self._unawaited.pop(future, None)
        return await self._calls.make(*call) if call else {"return_value": None}  # The end of a sleep.

    def _accept(self, step: AsyncFunctionSnapshot) -> ExternalResult:
        name = step.function_name
        if step.is_os_function:
            return {"exception": PermissionError(NO_SYSTEM)}
        if not (tool := self._tools.get(name)):
            return {"exception": NameError(f"name {name!r} is not defined.{suggest(name, self._tools)}")}
        positional = dict(zip(tool.parameters.get("properties", {}), step.args, strict=False))
        if len(positional) < len(step.args) or positional.keys() & step.kwargs.keys():
            return {"exception": TypeError(f"{name}() takes keyword arguments.")}
        self._unawaited[step.call_id] = tool, positional | step.kwargs
        return {"future": ...}


def _stand_in(name: str) -> object:
    """A function that Monty calls by this name. It is never run."""

    async def function() -> None: ...

    function.__name__ = name
    return function


def _explain(error: Exception) -> str:
    if not isinstance(error, MontyRuntimeError | MontySyntaxError):
        return str(error)
    cause, advice = error.exception(), ""
    if isinstance(cause, ImportError):
        advice = f"This interpreter has only some modules, such as {SOME_MODULES}. Tools need no import."
    elif isinstance(cause, NotImplementedError):
        advice = "This interpreter lacks that. Write it more plainly, for example with a list in place of `yield`."
    return _lines(error.display(), advice)


def _lines(*texts: str) -> str:
    return "\n".join(text.rstrip("\n") for text in texts if text)
