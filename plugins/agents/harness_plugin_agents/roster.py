"""Gathers the roster. A fault in what the user named is an error; in what was merely found, a warning."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness_core import Model, Plugins, UsageError, hookspec, shorten, suggest
from harness_plugin_agents.settings import Agent, Settings
from harness_plugin_agents.tool_names import matching

if TYPE_CHECKING:
    from harness_plugin_agents.limited_yaml import Budget

USUAL = (".harness/agents", ".claude/agents")
INHERITING = re.compile(r"(inherit|default|best|sonnet|opus|opusplan|haiku|fable|mythos)(\[\w+\])?")
"""Claude Code's short names. They choose no vendor here, unless `agents.models` says what they stand for."""
MAX_FOLDERS, MAX_FILES = 200, 500


class Specs:
    """The hook that this plugin adds."""

    @hookspec
    def harness_agent_folders(self) -> Iterable[dict[str, Any]]:
        """More agents. Each item has a `path`, and may have a `prefix` for the names and `variables` for the texts."""
        return ()


@dataclass
class Member:
    """An agent, and where it is from."""

    agent: Agent
    origin: str
    named: bool
    """Whether the user's settings name it, or its file."""
    model: str | Model | None
    ignored_keys: list[str] = field(default_factory=list)


class Roster:
    """The agents by name, once `load` has read them."""

    def __init__(self, settings: Settings, plugins: Plugins) -> None:
        self._settings, self._plugins, self._config = settings, plugins, plugins.config
        self._warned: set[str] = set()
        self.members: dict[str, Member] = {}

    @cached_property
    def _from_plugins(self) -> dict[Path, dict[str, Any]]:
        return {Path(item["path"]): item for _, item in self._plugins.collect("harness_agent_folders")}

    @cached_property
    def _sources(self) -> list[tuple[Path, bool]]:
        """In order of precedence, and whether the user named each."""
        config, paths = self._config, self._settings.paths
        named = [Path(os.path.normpath(config.workspace / os.path.expanduser(path))) for path in paths]
        looks_around = self._settings.usual_folders and config.may_use_workspace("agents")
        usual = [config.workspace / name for name in USUAL] + self._users if looks_around else []
        return [(path, path in named) for path in dict.fromkeys([*named, *usual, *self._from_plugins])]

    @cached_property
    def may_have_members(self) -> bool:
        """Whether it is worth loading."""
        return bool(self._settings.roster) or any(os.path.exists(source) for source, _ in self._sources)

    @property
    def _users(self) -> list[Path]:
        return [self._config.user_file.parent / "agents", Path.home() / USUAL[1]]

    def _is_the_workspaces(self, source: Path, named: bool) -> bool:
        """A path in a flag or an argument is the user's word for that file. One in a settings file is not."""
        by_hand = named and "paths" in self._config.remembered.get("agents", {})
        return source.is_relative_to(self._config.workspace) and source not in self._users and not by_hand

    def workspace_files(self) -> list[str]:
        """For `harness trust`."""
        ours = [source for source, named in self._sources if self._is_the_workspaces(source, named)]
        return [str(file.relative_to(self._config.workspace)) for source in ours for file in _files(source)][:MAX_FILES]

    def load(self) -> None:
        """Read all the sources."""
        self.members = {}
        for agent in self._settings.roster:
            self._add(Member(agent, "agents.roster", True, self._model(agent)), rivals=self.members)
        for source, named in self._sources:
            if named and not source.exists():
                raise UsageError(f"agents.paths names {source}, which does not exist.")
            files = list(islice(_files(source), MAX_FILES + 1))
            if len(files) > MAX_FILES:
                self._fault(f"{source} holds more than {MAX_FILES} files, so no agent is read from it.", named)
                continue
            if any(islice(_folders(source), MAX_FOLDERS, None)):
                self._config.warnings.append(f"Agents are read only from the first {MAX_FOLDERS} folders of {source}.")
            if files:
                self._read_source(source, files, named)

    def _read_source(self, source: Path, files: list[Path], named: bool) -> None:
        from harness_plugin_agents.limited_yaml import Budget

        here: dict[str, Member] = {}
        budget = Budget()
        for file in files:
            for member in self._read(file, named, self._is_the_workspaces(source, named), budget):
                if bundled := self._from_plugins.get(source):
                    member.agent = _as_a_plugins(member.agent, bundled)
                self._add(member, rivals=self.members if named else here)
            if budget.is_spent:  # That has been reported, and each further file would only repeat it.
                break

    def _add(self, member: Member, rivals: dict[str, Member]) -> None:
        name = member.agent.name
        if (rival := rivals.setdefault(name, member)) is not member:
            self._fault(f"Two agents are called {name!r}: in {rival.origin} and in {member.origin}.", member.named)
        self.members.setdefault(name, member)

    def _read(self, file: Path, named: bool, from_workspace: bool, budget: "Budget") -> list[Member]:
        from harness_plugin_agents.roster_files import BadRoster, read_agents

        try:
            if not os.path.isfile(file):
                raise BadRoster("it is not a file, or is a broken link")
            if from_workspace and not file.resolve().is_relative_to(self._config.workspace):
                raise BadRoster("it is a link that leads out of the workspace")
            agents, content, ignored = read_agents(file, budget)
        except BadRoster as error:
            self._fault(f"No agent can be read from {file}: {error}{'' if str(error).endswith('?') else '.'}", named)
            return []
        members = [Member(agent, str(file), named, self._model(agent), ignored) for agent in agents]
        # Only the choice of a model needs trust: its tools are its parent's, and its calls are judged like them.
        choosing = [member for member in members if member.model and member.model == member.agent.model]
        if from_workspace and choosing and not self._config.trust.covers(file, content):
            self._config.warnings.append(
                f"{file} chooses a model: ignored until you review it and run `harness trust`."
            )
            for member in choosing:
                member.model = None
        return members

    def _model(self, agent: Agent) -> str | Model | None:
        if not isinstance(agent.model, str):
            return agent.model
        short = agent.model.lower()
        return self._settings.models.get(short) or (None if INHERITING.fullmatch(short) else agent.model or None)

    def _fault(self, message: str, named: bool) -> None:
        if named:
            raise UsageError(message)
        self._config.warnings.append(message)

    def without_effect(self) -> list[str]:
        """For each key that is not honoured, a sentence on the agents that have it."""
        by_key: dict[str, list[str]] = {}
        for name, member in self.members.items():
            for key in member.ignored_keys:
                by_key.setdefault(key, []).append(name)
        return [
            f"The key {key} has no effect here. These agents have it: {shorten(', '.join(names), 300)}"
            for key, names in by_key.items()
        ]

    def check_tools(self, available: Collection[str]) -> Iterator[str]:
        """Raises for an unknown tool, or yields a warning of it, once."""
        for name, member in self.members.items():
            listed = [item for item in member.agent.tools or () if isinstance(item, str)]
            # A slip in what a named agent must not have would hand it that tool.
            listed += [item.partition("(")[0] for item in member.agent.disallowed_tools] if member.named else []
            if not (unknown := [item for item in listed if matching(item, available) is None]):
                continue
            fault = f"The agent {name!r} ({member.origin}) lists an unknown tool: {', '.join(unknown)}."
            fault += suggest(unknown[0], available)
            if member.named:
                raise UsageError(fault)
            if fault not in self._warned:
                self._warned.add(fault)
                yield f"{fault} It goes without."


def _as_a_plugins(agent: Agent, folder: dict[str, Any]) -> Agent:
    instructions = agent.instructions
    for name, value in folder.get("variables", {}).items():
        instructions = instructions.replace(f"${{{name}}}", value)
    return agent.model_copy(update={"name": folder.get("prefix", "") + agent.name, "instructions": instructions})


def _folders(source: Path) -> Iterator[tuple[str, list[str]]]:
    """Each folder that is not hidden, with the names of its files."""
    for folder, folders, names in os.walk(source):
        folders[:] = sorted(name for name in folders if name[0] != ".")
        yield folder, names


def _files(source: Path) -> Iterator[Path]:
    if os.path.isfile(source):
        yield source
    for folder, names in islice(_folders(source), MAX_FOLDERS):
        for name in sorted(names):
            if name.lower().endswith((".md", ".yaml", ".yml")) and name[0] != "." and name.lower() != "readme.md":
                yield Path(folder, name)
