"""Turns the tools that a roster lists into those that a run has."""

import re
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from typing import Any

START, MANAGE = "start_agent", "agent_tasks"

CLAUDE_CODE = {
    "read": ["read_file"],
    "notebookread": ["read_file"],
    "grep": ["search_files"],
    "glob": ["list_files"],
    "ls": ["list_files"],
    "write": ["write_file"],
    "edit": ["edit_file", "apply_patch"],
    "multiedit": ["edit_file", "apply_patch"],
    "notebookedit": ["edit_file", "apply_patch"],
    "edit_file": ["edit_file", "apply_patch"],  # A run has one of the two.
    "bash": ["run_shell"],
    "webfetch": ["fetch_url"],
    "websearch": ["web_search"],
    "todoread": ["todo"],
    "todowrite": ["todo"],
    "skill": ["load_skill"],
    "askuserquestion": ["ask_user"],
    "task": [START, MANAGE],
    "agent": [START, MANAGE],
    # What these do is part of another of our tools, or is the root's alone.
    **{name: [] for name in ("bashoutput", "killshell", "killbash", "taskoutput", "slashcommand", "exitplanmode")},
}


def split(text: str) -> list[str]:
    """The names in `Read, Bash(git log:*)`, or in a YAML list of either style."""
    return re.findall(r"[\w*][\w*.:-]*(?:\([^)]*\))?", text)


def matching(name: str, available: Collection[str]) -> list[str] | None:
    """The tools that a name stands for; None if it is unknown. Claude Code's are known even if their plugin is off."""
    if name == START:
        return matching("agent", available)
    if name in available:
        return [name]
    if name.lower() in CLAUDE_CODE:
        return [ours for ours in CLAUDE_CODE[name.lower()] if ours in available]
    pattern = f"{name}__*" if name.startswith("mcp__") and name.count("__") == 1 else name
    return [tool for tool in available if fnmatchcase(tool, pattern)] or None


def granted(wanted: list[Any] | None, withheld: list[str], available: Collection[str]) -> list[Any]:
    """The tools that an agent gets. One that is listed with a restriction, as `Bash(git:*)`, is never granted whole."""
    barred = {tool for name in withheld for tool in matching(name.partition("(")[0], available) or ()}
    barred |= {"delete_file"} if "write_file" in barred else set()
    barred |= {"apply_patch"} if "delete_file" in barred else set()

    def each() -> Iterator[object]:
        for item in available if wanted is None else wanted:
            yield from matching(item, available) or () if isinstance(item, str) else [item]

    return [item for item in each() if not isinstance(item, str) or item not in barred]
