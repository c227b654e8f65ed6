"""A call as Claude Code would show it to a hook: with its names for the tool and the arguments."""

import os
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from harness_core import Call, ToolResult, text_of
from harness_plugin_hooks.settings import Hook

PAIR = {"old": "old_string", "new": "new_string"}
TOOLS: dict[str, tuple[str, dict[str, str]]] = {
    "run_shell": ("Bash", {"background": "run_in_background"}),
    "read_file": ("Read", {"path": "file_path"}),
    "write_file": ("Write", {"path": "file_path"}),
    "delete_file": ("Write", {"path": "file_path"}),
    "edit_file": ("Edit", {"path": "file_path", **PAIR}),
    "list_files": ("Glob", {"glob": "pattern"}),
    "search_files": ("Grep", {}),
    "fetch_url": ("WebFetch", {}),
    "web_search": ("WebSearch", {}),
    "todo": ("TodoWrite", {"items": "todos"}),
    "load_skill": ("Skill", {"name": "skill"}),
    "ask_user": ("AskUserQuestion", {}),
    "start_agent": ("Agent", {"agent": "subagent_type", "task": "prompt"}),
}
ALSO_MATCHED = {"Edit": ("MultiEdit",), "Agent": ("Task",), "Glob": ("LS",)}


@dataclass
class ToolUse:
    """What a hook is told of a call. A call that changes several files is one use for each."""

    names: tuple[str, ...]
    """The first is shown, and a matcher may take any."""
    input: dict[str, Any]
    path: str = ""

    def fits(self, hook: Hook) -> bool:
        """Whether the hook is for this use."""
        return any(map(hook.matches, self.names)) and (not hook.condition or self._meets(hook.condition))

    def _meets(self, rule: str) -> bool:
        """In doubt it does, so that a guard is not passed by."""
        tool, _, pattern = rule.removesuffix(")").partition("(")
        if not any(fnmatchcase(name, tool) for name in self.names):
            return False
        if command := self.input.get("command"):
            wanted = " ".join(pattern.removesuffix(":*").removesuffix(" *").split())
            return fnmatchcase(" ".join(re.sub(r"""['"\\]""", "", str(command)).split()), f"*{wanted}*")
        if self.path and pattern:
            pattern = os.path.expanduser(pattern).removeprefix("./").lstrip("/").replace("**/", "*")
            return fnmatchcase(self.path, f"*/{pattern}")
        return True


def _renamed(arguments: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    return {names.get(key, key): value for key, value in arguments.items()}


def uses_of(call: Call) -> list[ToolUse]:
    """Any tool that runs a command counts as Bash, and any that writes files as Edit, whatever its name."""
    action, own = call.action, call.tool.name
    name, arguments = TOOLS.get(own, (own, {}))
    given = _renamed(call.arguments, arguments)
    if action.effect == "write" and action.paths:
        names = (name, *ALSO_MATCHED.get(name, ())) if name in ("Write", "Edit") else ("Edit", "MultiEdit", "Write")
        given |= _changed_text(given)
        return [ToolUse((*names, own), given | {"file_path": path}, path) for path in action.paths]
    if action.command:
        return [ToolUse(("Bash", own), given | {"command": action.command})]
    path = action.paths[0] if action.paths else ""
    if path and own in TOOLS:
        given[arguments.get("path", "path")] = path
    name = own if name == "Bash" else name  # To wait for a job, or to stop it, runs no command.
    return [ToolUse((name, *ALSO_MATCHED.get(name, ()), own), given, path)]


def _changed_text(given: dict[str, Any]) -> dict[str, Any]:
    """Guards look for what is written in `new_string`, so a patch and a list of edits have that too."""
    if isinstance(given.get("edits"), list):
        edits = [_renamed(edit, PAIR) for edit in given["edits"] if isinstance(edit, dict)]
        return {"edits": edits} | {key: "\n".join(str(edit.get(key, "")) for edit in edits) for key in PAIR.values()}
    if isinstance(patch := given.get("input"), str):
        signs = {"old_string": "-", "new_string": "+"}
        lines = patch.splitlines()
        return {key: "\n".join(line[1:] for line in lines if line.startswith(sign)) for key, sign in signs.items()}
    return {}


def response_of(use: ToolUse, result: ToolResult) -> dict[str, Any]:
    """A result as `tool_response`."""
    text = text_of(result.parts())
    if use.names[0] == "Bash":
        return {"stdout": text, "stderr": "", "exit_code": result.details.get("exit_code"), "interrupted": False}
    return {"success": not result.is_error, "output": text, **({"filePath": use.path} if use.path else {})}
