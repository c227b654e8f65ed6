"""Agent Skills, loaded on demand, and slash commands that are Markdown files."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path

from pydantic import Field

from harness_core import (
    Action,
    Alert,
    Call,
    ContextProvider,
    Middleware,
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
from harness_plugin_skills.catalogue import Source
from harness_plugin_skills.command_files import Commands, find_commands
from harness_plugin_skills.command_use import CommandExpansion, CommandGiven, CommandUsed, use_command
from harness_plugin_skills.front_matter import BadFile, read_text
from harness_plugin_skills.library import Library, Specs, command_sources, given_folders, skill_sources
from harness_plugin_skills.loading import SkillLoaded, SkillUnloaded
from harness_plugin_skills.searching import nearest, with_short_names
from harness_plugin_skills.skill_file import Skill
from harness_plugin_skills.skill_use import SkillArguments, SkillUsed, use_skill

__all__ = ["CommandGiven", "CommandUsed", "Plugin", "Settings", "SkillLoaded", "SkillUnloaded", "SkillUsed"]


class Settings(PluginSettings):
    """The `[skills]` table."""

    paths: list[str] = Field([], description="More folders to find skills in.")
    usual_folders: bool = Field(True, description="Whether to look in the usual folders of skills and commands.")
    index_chars: int = Field(8000, ge=100, description="The longest index. Past it, descriptions are shortened.")


class Plugin(Toolset, ContextProvider):
    """Offers the skills to the model, and both skills and commands to the user."""

    def __init__(self, settings: Settings, plugins: Plugins) -> None:
        self._settings, self._plugins = settings, plugins
        self._has_checked_commands = False
        self._given = given_folders(plugins.config, settings.paths)

    @cached_property
    def _library(self) -> Library:
        sources = skill_sources(self._plugins, self._given, usual=self._settings.usual_folders)
        return Library(sources, self._settings.index_chars)

    @cached_property
    def _command_sources(self) -> list[Source]:
        return command_sources(self._plugins, usual=self._settings.usual_folders)

    @hookimpl
    def harness_add_hookspecs(self) -> list[object]:
        return [Specs]

    @hookimpl
    def harness_middleware(self) -> list[Middleware]:
        return [CommandExpansion(), SkillArguments(lambda run: self._library.of(run))]

    @hookimpl(optionalhook=True)
    def harness_doctor_checks(self) -> list[object]:
        return [self._findings]

    @hookimpl
    def harness_tools(self) -> list[Toolset]:
        return [self]

    @hookimpl
    def harness_context_providers(self) -> list[ContextProvider]:
        return [self, CommandExpansion()]

    @hookimpl
    def harness_commands(self) -> list[SlashCommand]:
        return [
            SlashCommand("skills", "List the skills. /NAME uses one.", self._slash, self._slash_names),
            SlashCommand("commands", "List the commands that are Markdown files.", self._list_commands),
        ]

    async def tools(self, run: Run) -> Sequence[Tool]:
        return (self._tool,) if (await self._library.of(run)).skills else ()

    async def instructions(self, run: Run) -> str | None:
        catalogue = await self._library.of(run)
        for name in loading.loaded(run).keys() & catalogue.skills.keys():  # From before a resume.
            loading.make_readable(run, catalogue.skills[name])
        await self._name_skipped_commands(run)
        offered = run.agent.only_tools  # A child may have been given only some tools.
        return catalogue.index if offered is None or "load_skill" in offered else None

    async def _name_skipped_commands(self, run: Run) -> None:
        if not (self._has_checked_commands or run.held):
            self._has_checked_commands = True
            if any(os.path.exists(source.folder) for source in self._command_sources):
                for fault in filter(run.harness.config.is_news, (await in_thread(self._commands)).faults):
                    run.emit(Alert(fault))

    def _commands(self) -> Commands:
        """The commands whose names no other plugin has taken. This blocks."""
        commands = find_commands(self._command_sources)
        for name in commands.found.keys() - self._free(dict.fromkeys(commands.found, "")).keys():
            commands.faults.append(f"The command {commands.found.pop(name).path} is skipped: its name is taken.")
        return commands

    async def notices(self, run: Run) -> Mapping[str, str] | None:
        return loading.notices(run) if run.last(SkillLoaded) else None

    @cached_property
    def _tool(self) -> Tool:
        return tool(self.load_skill, describe=self._describe, idempotent=True)

    async def load_skill(self, call: Call, name: str, file: str | None = None, unload: bool = False) -> str:
        """Load a skill's instructions, read one of its files, or unload it when you are done with it."""
        run = call.run
        if unload:
            name = name.strip().lower()
            if (name := with_short_names(loading.loaded(run)).get(name, name)) not in loading.loaded(run):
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
        if whole := with_short_names(skills).get(name):
            return skills[whole]
        descriptions = {skill.name: skill.description for skill in skills.values()}
        near = [f"\n- {each}: {descriptions[each][:300]}" for each in nearest(descriptions, name)]
        hint = f" These come nearest:{''.join(near)}" if near else suggest(name, skills)
        raise ToolError(f"There is no skill {name!r}.{hint}")

    def _free(self, helps: dict[str, str]) -> dict[str, str]:
        """A repository must not be able to take over a command such as /mode."""
        taken = {item.name for _, item in self._plugins.collect("harness_commands") if isinstance(item, SlashCommand)}
        return {typed: helps[name] for typed, name in with_short_names(helps).items() if typed not in taken}

    def _slash_names(self) -> dict[str, str]:
        helps = {name: command.help for name, command in self._commands().found.items()}
        helps |= {skill.name: skill.description for skill in self._library.recent().skills.values() if skill.for_user}
        return self._free(helps)

    async def _list_commands(self, context: SlashContext) -> SlashReply:
        commands = await in_thread(self._commands)
        lines = [f"/{name}: {each.help} ({each.path})" for name, each in commands.found.items()]
        return SlashReply(
            "\n".join([*(lines or ["There are none. Write .harness/commands/NAME.md."]), *commands.faults])
        )

    async def _slash(self, context: SlashContext) -> SlashReply:
        catalogue = await in_thread(self._library.scan)
        if context.name == "skills":
            lines = [f"{skill.name}: {skill.description[:200]}" for skill in catalogue.skills.values()]
            return SlashReply("\n".join([*(lines or ["No skills were found."]), *catalogue.faults]))
        commands = (await in_thread(self._commands)).found
        skills = {name: skill for name, skill in catalogue.skills.items() if skill.for_user}
        if not (name := with_short_names({*commands, *skills}).get(context.name)):
            raise UsageError(f"There is no skill {context.name!r}.{suggest(context.name, skills)}")
        return await (use_skill(context, skills[name]) if name in skills else use_command(context, commands[name]))

    def _findings(self, run: Run) -> list[dict[str, str]]:
        catalogue, commands = self._library.scan(), self._commands()
        places = [("Skills", skill.folder.parent, name) for name, skill in catalogue.skills.items()]
        places += [("Commands", command.path.parent, name) for name, command in commands.found.items()]
        names: dict[tuple[str, Path], list[str]] = {}
        for kind, folder, name in places:
            names.setdefault((kind, folder), []).append(name)
        found = [{"name": kind, "detail": f"{folder}: {', '.join(each)}"} for (kind, folder), each in names.items()]
        return found + [{"name": "Skipped", "detail": f, "status": "warn"} for f in catalogue.faults + commands.faults]

    Settings = Settings
