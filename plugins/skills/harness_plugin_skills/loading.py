"""Loading a skill into a session, and reading its other files."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from harness_core import Alert, Compacted, Entry, Message, Run, ToolError, in_thread
from harness_plugin_skills.skill_file import Skill
from harness_plugin_skills.templates import INLINE_SHELL, Template

FILES_LISTED = 50
MOST_TOKENS = 25_000
RUN_THEM = "\nIts commands in the form !`...` have not been run. Run those whose output you need."


@dataclass
class SkillLoaded(Entry):
    """A skill applies from here on."""

    kind = "skills.loaded"
    name: str
    text: str
    """What the model is told, kept here so that it stays the same whatever happens to the file."""

    def summary(self) -> str:
        return f"Skill {self.name} loaded."


@dataclass
class SkillUnloaded(Entry):
    """A skill no longer applies."""

    kind = "skills.unloaded"
    name: str

    def summary(self) -> str:
        return f"Skill {self.name} unloaded."


def latest(run: Run) -> dict[str, SkillLoaded | SkillUnloaded]:
    """What last happened to each skill."""
    changes: list[SkillLoaded | SkillUnloaded] = [*run.entries(SkillLoaded), *run.entries(SkillUnloaded)]
    return {change.name: change for change in sorted(changes, key=lambda change: change.id)}


def loaded(run: Run) -> dict[str, str]:
    """The text of each skill that applies."""
    return {name: change.text for name, change in latest(run).items() if isinstance(change, SkillLoaded)}


def notices(run: Run) -> dict[str, str]:
    """What the model must know of each skill."""
    state = [len(run.entries(kind)) for kind in (SkillLoaded, SkillUnloaded, Compacted)]
    if run.state.get(SkillLoaded, (None,))[0] != state:
        compacted = run.last(Compacted)
        texts = {
            name: change.text if isinstance(change, SkillLoaded) else f"The skill {name} no longer applies."
            for name, change in latest(run).items()
            if isinstance(change, SkillLoaded) or not compacted or compacted.id < change.id
        }
        run.state[SkillLoaded] = state, texts
    known: dict[str, str] = run.state[SkillLoaded][1]
    return known


def make_readable(run: Run, skill: Skill) -> None:
    """Let the file tools and the sandbox read its folder."""
    if not skill.folder.is_relative_to(run.workspace) and skill.folder not in run.readable_roots:
        run.readable_roots.append(skill.folder)


def session_variables(run: Run, folder: Path, more: Mapping[str, str]) -> dict[str, str]:
    """What the text of a skill or a command in this folder may refer to as `${NAME}`."""
    known = {"CLAUDE_SKILL_DIR": str(folder), "CLAUDE_PROJECT_DIR": str(run.workspace)}
    return {**known, "CLAUDE_SESSION_ID": run.session, **more}


async def load(run: Run, skill: Skill, arguments: str = "") -> None:
    """Make a skill apply. Skills are restated after each compaction, so together they may take half of the room."""
    files = await in_thread(partial(_files, skill.folder))
    listing = f"\nIts files, to read with load_skill's `file` or run with the shell: {files}" if files else ""
    inline = RUN_THEM if INLINE_SHELL.search(skill.body) else ""
    start = f"The skill {skill.name} is loaded. Its folder is {skill.folder}.{listing}{inline}\n\n"
    variables = session_variables(run, skill.folder, skill.variables)
    body = Template(skill.body, arguments or None, variables, skill.argument_names).text(skill.body)
    space = min((await run.context_room() or 2 * MOST_TOKENS) // 2, 4 * MOST_TOKENS)
    most, size = min(space * 2 // 3, MOST_TOKENS), run.tokens([Message.user(body)])
    if size > most:
        body = f"{body[: len(body) * most // size]}\n[Cut to fit. Read the whole with file=SKILL.md.]"
    others = loaded(run)
    before = others.pop(skill.name, None)
    if others and run.tokens([Message.user(text) for text in (*others.values(), start + body)]) > space:
        raise ToolError(f"There is no space for another skill. Unload one of: {', '.join(others)}.")
    if before != start + body:
        run.append(SkillLoaded(skill.name, start + body))
    make_readable(run, skill)
    if not run.held and (note := news_of(run, skill)):
        run.emit(Alert(note))


def news_of(run: Run, skill: Skill) -> str:
    """What of its front matter has no effect, unless the user has been told before."""
    note = f"In the skill {skill.folder}, these have no effect here: {', '.join(skill.ignored_keys)}."
    return note if skill.ignored_keys and run.harness.config.is_news(note) else ""


def _files(folder: Path) -> str:
    found: list[str] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in ("__pycache__", "node_modules"))
        shown = (name for name in sorted(names) if name[0] != "." and name.lower() != "skill.md")
        found += [os.path.relpath(os.path.join(parent, name), folder) for name in shown]
        if len(found) > FILES_LISTED:
            return ", ".join(found[:FILES_LISTED]) + ", and more"
    return ", ".join(found)


def resource(skill: Skill, name: str) -> Path:
    """One of its files, or `ToolError`."""
    path = (skill.folder / name).resolve()
    if not path.is_relative_to(skill.folder) or any(part[0] == "." for part in path.relative_to(skill.folder).parts):
        raise ToolError(f"{name} is not one of the skill's own files.")
    if not path.is_file():
        raise ToolError(f"The skill {skill.name} has no file {name}.")
    return path
