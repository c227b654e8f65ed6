"""Keeps a long conversation inside the context window."""

from itertools import takewhile
from typing import Annotated, Literal

from pydantic import Field

from harness_core import (
    CallFinished,
    CompactionStrategy,
    ContextProvider,
    PluginSettings,
    Reply,
    Run,
    SlashCommand,
    SlashContext,
    SlashReply,
    Tool,
    ToolResult,
    UnknownSession,
    hookimpl,
    tool,
)
from harness_plugin_compaction.strategies import FOCUS, Clear, Drop, Summarise, SummaryFailed, Truncate, Window

__all__ = ["Clear", "Drop", "Settings", "Summarise", "SummaryFailed", "Truncate", "Window"]


class Settings(PluginSettings):
    """The table `compaction` of the settings."""

    strategies: list[Literal["clear", "summarise", "window", "drop", "truncate"]] = Field(
        ["clear", "summarise", "drop", "truncate"], description="What to try, in order, until the conversation fits."
    )
    model: str | None = Field(None, description="The model that writes summaries, if not the run's own.")
    summary_tokens: int = Field(2000, ge=100, description="The longest summary. A small window lowers it.")
    window_steps: int = Field(10, gt=0, description="The steps that the `window` strategy keeps.")
    tool: bool = Field(False, description="Whether the model gets a tool with which it asks for compaction.")


async def recall(
    run: Run, id: Annotated[str, Field(coerce_numbers_to_str=True)] | None = None, query: str = "", offset: int = 0
) -> ToolResult:
    """Read by id, or search, earlier text that was cut or cleared."""
    from harness_plugin_compaction.history import look_up  # Few runs ever need it.

    return await look_up(run, (id or "").strip(), query, max(offset, 0))


async def compact_context(run: Run) -> str:
    """Shrink the older part of this conversation. Use it when a stage of the work is over and its details are spent."""
    await run.compact()  # This call is still open, so the kernel does it before the next step.
    return "Older steps are shrunk before your next one, if there are enough of them. recall gets their details back."


class RecallHint(ContextProvider):
    """Says where the rest is, once a result has been cut."""

    async def notices(self, run: Run) -> str | None:
        reply = run.last(Reply)
        latest = takewhile(lambda result: reply and result.id > reply.id, reversed(run.entries(CallFinished)))
        if "recall" in run.tools and any(result.blob for result in latest):
            return "A result that was cut is kept whole. recall(id=...) reads it, and recall(query=...) searches it."
        return None


async def _compact(context: SlashContext) -> SlashReply:
    try:
        async with context.harness.open(context.session, connect=True) as run:
            if run.log.branch.batch:
                return SlashReply("Calls are waiting. Approve or deny them first.")
            run.state[FOCUS] = context.argument.strip()
            before = run.tokens(run.view)
            if await run.compact():
                return SlashReply(f"Compacted the conversation from {before:,} to {run.tokens(run.view):,} tokens.")
            if (failure := run.last(SummaryFailed)) and failure is run.log.all[-1]:
                return SlashReply(failure.summary())
    except UnknownSession:
        pass
    return SlashReply("There is nothing to compact yet.")


@hookimpl
def harness_compaction_strategies(settings: Settings) -> list[CompactionStrategy]:
    named = {
        "clear": Clear(),
        "summarise": Summarise(settings.model, settings.summary_tokens),
        "window": Window(settings.window_steps),
        "drop": Drop(),
        "truncate": Truncate(),
    }
    return [named[name] for name in settings.strategies]


@hookimpl
def harness_context_providers() -> list[ContextProvider]:
    return [RecallHint()]


@hookimpl
def harness_tools(settings: Settings) -> list[Tool]:
    on_request = [tool(compact_context, effect="session", idempotent=True)] if settings.tool else []
    return [tool(recall, effect="read"), *on_request]


@hookimpl
def harness_commands() -> list[SlashCommand]:
    return [SlashCommand("compact", "Shrink the conversation now. Add what the summary should keep.", _compact)]
