"""The `core_tools` plugin: in a small window, it leaves out the optional tools, with or without a workspace."""

from collections.abc import Collection, Sequence

from pydantic import Field

from harness_core import CallFinished, Compacted, PluginSettings, Run, Tool, Toolset, hookimpl

OPTIONAL = "ask_user fetch_url notes recall remember search_memory set_mode todo web_search"


class Settings(PluginSettings):
    """The `[core_tools]` table."""

    optional: list[str] = Field(OPTIONAL.split(), description="The tools that a small window does without.")


class CoreToolsOnly(Toolset):
    """Offers no tool of its own, and hides the optional ones."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    async def tools(self, run: Run) -> Sequence[Tool]:
        """This toolset only hides tools."""
        return ()

    async def hides(self, run: Run) -> Collection[str]:
        """The optional tools if the window is small, but for those that the session has come to need."""
        key = CoreToolsOnly, run.agent.name  # A hand-off brings an agent with tools and a model of its own.
        if key not in run.state:
            run.state[key] = await self._optional(run)
        hidden: set[str] = run.state[key]
        if hidden and run.last(Compacted):
            hidden.discard("recall")  # Compaction tells the model to use it.
        return hidden

    async def _optional(self, run: Run) -> set[str]:
        if run.agent.only_tools is not None or not await run.has_small_window():
            return set()
        modes = run.harness.plugins.get("modes")
        starts_in = getattr(modes and modes.settings, "mode", "execute")
        uses_modes = starts_in != "execute" or run.log.branch.by_kind.get("modes.changed")
        needed = {"set_mode", "ask_user"} if uses_modes else set()
        used = {result.tool for result in run.entries(CallFinished) if result.status == "ok"}
        # A program's own tool stays, also if it has one of these names.
        own = {getattr(each.item, "name", "") for each in run.agent.tools}
        return set(self._settings.optional) - needed - used - own


@hookimpl
def harness_tools(settings: Settings) -> list[Toolset]:
    return [CoreToolsOnly(settings)]
