"""Agent Skills, loaded on demand."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial

from pydantic import Field

from harness_core import (
    Action,
    Call,
    Config,
    ContextProvider,
    Plugins,
    PluginSettings,
    Run,
    SlashCommand,
    SlashContext,
    SlashReply,
    Tool,
    ToolError,
    Toolset,
    UsageError,
    hookimpl,
    in_thread,
    suggest,
    tool,
)
from harness_plugin_skills import loading
from harness_plugin_skills.front_matter import BadFile, read_text
from harness_plugin_skills.library import Library, sources
from harness_plugin_skills.loading import SkillLoaded, SkillUnloaded
from harness_plugin_skills.skill_file import Skill

__all__ = ["Plugin", "Settings", "SkillLoaded", "SkillUnloaded"]


class Settings(PluginSettings):
    paths: list[str] = Field([], description="More folders to find skills in.")
    usual_folders: bool = Field(True, description="Whether to look in the workspace's and the user's skill folders.")
    index_chars: int = Field(8000, ge=100, description="The longest index. Past it, descriptions are shortened.")


class Plugin(Toolset, ContextProvider):
    def __init__(self, settings: Settings, config: Config, plugins: Plugins) -> None:
        self._plugins = plugins
        self._library = Library(sources(config, settings.paths, usual=settings.usual_folders), settings.index_chars)

    @hookimpl
    def harness_tools(self) -> list[Toolset]:
        return [self]

    @hookimpl
    def harness_context_providers(self) -> list[ContextProvider]:
        return [self]

    @hookimpl
    def harness_commands(self) -> list[SlashCommand]:
        return [SlashCommand("skills", "List the skills. /NAME uses one.", self._slash, self._slash_names)]

    async def tools(self, run: Run) -> Sequence[Tool]:
        return (self._tool,) if (await self._library.of(run)).skills else ()

    async def instructions(self, run: Run) -> str | None:
        catalogue = await self._library.of(run)
        for name in loading.loaded(run).keys() & catalogue.skills.keys():  # From before a resume.
            loading.make_readable(run, catalogue.skills[name])
        offered = run.agent.only_tools  # A child may have been given only some tools.
        return catalogue.index if offered is None or "load_skill" in offered else None

    async def notices(self, run: Run) -> Mapping[str, str] | None:
        return loading.notices(run) if run.last(SkillLoaded) else None

    @cached_property
    def _tool(self) -> Tool:
        return tool(self.load_skill, describe=self._describe, idempotent=True)

    async def load_skill(self, call: Call, name: str, file: str | None = None, unload: bool = False) -> str:
        """Load a skill's instructions, read one of its files, or unload it when you are done with it."""
        run = call.run
        if unload:
            if (name := name.strip().lower()) not in loading.loaded(run):
                return f"The skill {name} is not loaded."
            run.append(SkillUnloaded(name))
            return "Unloaded."
        if not file:
            await loading.load(run, await self._named(run, name))
            return "Loaded. Its instructions are in a notice."
        try:
            text: str = await in_thread(partial(read_text, loading.resource(await self._named(run, name), file)))
        except BadFile as error:
            raise ToolError(f"{file} cannot be shown: {error}.") from error
        return text

    async def _describe(self, call: Call) -> Action:
        if not call.parsed["file"] or call.parsed["unload"]:
            return Action("session")
        skill = await self._named(call.run, call.parsed["name"])
        if skill.name not in loading.loaded(call.run):
            raise ToolError(f"Load the skill {skill.name} first.")
        return Action("read", [str(loading.resource(skill, call.parsed["file"]))])

    async def _named(self, run: Run, name: str) -> Skill:
        loaded, name = loading.loaded(run), name.strip().lower()[:200]
        skills = {n: s for n, s in (await self._library.of(run)).skills.items() if s.for_model or n in loaded}
        if name in skills:
            return skills[name]
        near = [f"\n- {s.name}: {s.description[:300]}" for s in loading.nearest(list(skills.values()), name)]
        hint = f" These come nearest:{''.join(near)}" if near else suggest(name, skills)
        raise ToolError(f"There is no skill {name!r}.{hint}")

    def _slash_names(self) -> dict[str, str]:
        # A repository must not be able to take over a command such as /mode.
        taken = {item.name for _, item in self._plugins.collect("harness_commands") if isinstance(item, SlashCommand)}
        skills = self._library.recent().skills.values()
        return {skill.name: skill.description for skill in skills if skill.for_user and skill.name not in taken}

    async def _slash(self, context: SlashContext) -> SlashReply:
        catalogue = await in_thread(self._library.scan)
        if context.name == "skills":
            lines = [f"{skill.name}: {skill.description[:200]}" for skill in catalogue.skills.values()]
            return SlashReply("\n".join([*(lines or ["No skills were found."]), *catalogue.faults]))
        if context.name not in catalogue.skills:
            raise UsageError(f"There is no skill {context.name!r}.{suggest(context.name, catalogue.skills)}")
        # Loaded as the model would load it. In the prompt, a repository's text would pass for the user's own.
        argument = context.argument.strip()
        async with context.harness.open(context.session, create=True, connect=True) as run:
            try:
                await loading.load(run, catalogue.skills[context.name], argument)
            except ToolError as error:
                raise UsageError(str(error)) from error
        return SlashReply(prompt=f"Use the skill {context.name}{': ' + argument if argument else '.'}")

    Settings = Settings
