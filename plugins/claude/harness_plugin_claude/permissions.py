"""Turns Claude Code's permission rules into the conditions of the `approvals` plugin's rules."""

import os
import re
from fnmatch import fnmatchcase
from pathlib import Path

Conditions = dict[str, str]

RULE = re.compile(r"([\w*.-]+)(?:\((.*)\))?", re.DOTALL)
MAX_RULE_CHARS = 2000
READING = {"Read": "", "NotebookRead": "", "Grep": "search_files", "Glob": "list_files", "LS": "list_files"}
WRITING = ("Edit", "Write", "MultiEdit", "NotebookEdit")
NEVER_ASKING = {
    "Task": "start_agent",
    "Agent": "start_agent",
    "Skill": "load_skill",
    "TodoWrite": "todo",
    "AskUserQuestion": "ask_user",
    "WebSearch": "web_search",
}


class NoCounterpart(Exception):
    """A rule that cannot be honoured. The message says why."""


def translate(rule: object, workspace: Path, *, allows: bool) -> list[Conditions]:
    """The rules that together mean the same. There are none for allowing what runs unasked anyway."""
    if not isinstance(rule, str) or len(rule) > MAX_RULE_CHARS or not (found := RULE.fullmatch(rule.strip())):
        raise NoCounterpart("not in the form Tool or Tool(...)")
    tool, detail = found[1], (found[2] or "").strip()
    detail = "" if detail == "*" else detail
    if tool == "Bash":
        return _commands(detail, allows=allows) if detail else [{"tool": "run_shell"}]
    if tool in READING or tool in WRITING:
        return _allowed_path(detail, workspace) if allows else _restricted_path(tool, detail, workspace)
    if tool == "WebFetch" and (not detail or detail.startswith("domain:")):
        conditions = {"domain": detail.removeprefix("domain:").strip()} if detail else {"tool": "fetch_url"}
        # Claude Code's tool only reads, and ours can also post.
        return [conditions | {"tool": "fetch_url", "effect": "read"} if allows else conditions]
    if tool in NEVER_ASKING and allows:
        return []
    if tool in NEVER_ASKING and not detail:
        return [{"tool": NEVER_ASKING[tool]}]
    if tool.startswith("mcp__") and not detail:
        return [{"tool": f"{tool}__*" if tool.count("__") == 1 else tool}]
    if tool == "*" and not allows:
        return [{"tool": "*"}]
    is_known = tool in NEVER_ASKING or tool.startswith(("mcp__", "WebFetch"))
    raise NoCounterpart("no rule here can test that argument" if is_known else "there is no such tool here")


def _commands(pattern: str, *, allows: bool) -> list[Conditions]:
    """A final `:*` is the old way to write ` *`. But whoever denies `npm run db:*` also means `npm run db:drop`."""
    if not pattern.endswith(":*"):
        return [{"pattern": pattern}]
    return [{"pattern": f"{pattern.removesuffix(':*')} *"}, *([] if allows else [{"pattern": pattern}])]


def _absolute(pattern: str) -> str | None:
    """One slash at the start means the project's root. It takes two to mean the file system's."""
    if pattern.startswith("//"):
        return pattern[1:]
    return os.path.realpath(Path.home()) + pattern[1:] if pattern.startswith("~/") else None


def _allowed_path(pattern: str, workspace: Path) -> list[Conditions]:
    if not Path(os.path.normpath(workspace / (_absolute(pattern) or pattern.lstrip("/")))).is_relative_to(workspace):
        raise NoCounterpart("outside the workspace; use --add-dir")
    return []


def _restricted_path(tool: str, pattern: str, workspace: Path) -> list[Conditions]:
    if pattern.startswith("!"):
        raise NoCounterpart("an exception with ! is not supported")
    if not pattern and READING.get(tool):
        return [{"tool": READING[tool]}]
    absolute = os.path.normpath(workspace / pattern) if pattern.startswith("../") else _absolute(pattern)
    paths = [absolute, *_from_workspace(absolute, workspace)] if absolute else [pattern or "*"]
    return [{"path": path, "effect": "read" if tool in READING else "write"} for path in paths]


def _from_workspace(absolute: str, workspace: Path) -> list[str]:
    """What is left of a pattern such as `/home/**/*.pem` once it has reached the workspace."""
    names = absolute.strip("/").split("/")
    reached = {0}  # How many of the pattern's names the folders so far may have used up.
    for folder in workspace.parts[1:]:
        reached |= {at + 1 for at in reached if names[at] == "**" and at + 1 < len(names)}
        matched = {at for at in reached if fnmatchcase(folder.lower(), names[at].lower())}
        reached = {at + 1 for at in matched} | {at for at in matched if names[at] == "**"}
        if len(names) in reached:
            return ["*"]
    return ["./" + "/".join(names[at:]) for at in sorted(reached)]
