"""What other harnesses call the same arguments. Models use those words by habit, so they are accepted untold."""

from collections.abc import Mapping
from typing import Any

Aliases = Mapping[str, str | None]


def _all(real: str | None, others: str) -> Aliases:
    return dict.fromkeys(others.split(), real)


_REMARKS = _all(None, "description explanation instruction")
PATH = {**_REMARKS, **_all("path", "file_path filePath filepath file filename absolute_path target_file notebook_path")}
_FOLDER = {**PATH, **_all("path", "directory dir dir_path folder target_directory"), "skip": "offset"}
_PAIR = {
    **_all("old", "old_string old_str old_text oldString oldText"),
    **_all("new", "new_string new_str new_text newString newText"),
    "replaceAll": "replace_all",
}
READ = {**PATH, **_all("offset", "line start_line")}
WRITE = {**PATH, **_all("content", "contents text file_text")}
EDIT = {**PATH, **_PAIR}
PATCH = {**_REMARKS, **_all("input", "patch patchText patch_text")}
LIST = {**_FOLDER, **_all("glob", "pattern glob_pattern")}
SEARCH = {
    **_FOLDER,
    **_all("pattern", "query regex"),
    **_all("glob", "include include_pattern file_pattern"),
    **_all("ignore_case", "-i ignoreCase case_insensitive"),
    **_all("context", "-C context_lines"),
    **_all("literal", "fixed_strings"),
    **_all(None, "-n multiline head_limit limit"),  # Lines are always numbered, and results always come in pages.
}
_FILE_TYPES = {"python": "py", "rust": "rs", "js": "{js,jsx,mjs,cjs}", "ts": "{ts,tsx}", "yaml": "{yaml,yml}"}
_FILE_TYPES |= {"c": "{c,h}", "cpp": "{cpp,cc,cxx,hpp,h}", "ruby": "rb", "markdown": "md", "csharp": "cs"}


def read(arguments: dict[str, Any]) -> None:
    """A range of lines may be given by its end."""
    first = arguments.get("offset") or 1
    if isinstance(first, int) and isinstance(arguments.get("end_line"), int):
        arguments.setdefault("limit", max(0, arguments.pop("end_line") - first + 1))


def edit(arguments: dict[str, Any]) -> None:
    """The pairs in `edits` have the same other names as a single one."""
    if isinstance(edits := arguments.get("edits"), list) and all(isinstance(each, dict) for each in edits):
        arguments["edits"] = [{_PAIR.get(name, name): value for name, value in each.items()} for each in edits]


def listing(arguments: dict[str, Any]) -> None:
    """To list recursively is to list by a glob that fits everything."""
    if arguments.pop("recursive", False):
        arguments.setdefault("glob", "*")


def search(arguments: dict[str, Any]) -> None:
    """The options of Claude Code's Grep."""
    if arguments.get("output_mode") in ("content", "files_with_matches"):
        arguments.setdefault("files_only", arguments.pop("output_mode") == "files_with_matches")
    if sides := [arguments.pop(side) for side in ("-A", "-B") if isinstance(arguments.get(side), int)]:
        arguments.setdefault("context", max(sides))
    if "case_sensitive" in arguments:
        arguments.setdefault("ignore_case", not arguments.pop("case_sensitive"))
    if isinstance(arguments.get("type"), str) and "glob" not in arguments:
        kind = arguments.pop("type")
        arguments["glob"] = f"*.{_FILE_TYPES.get(kind, kind)}"
