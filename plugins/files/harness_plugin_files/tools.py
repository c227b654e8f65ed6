"""The tools as the model sees them. The work is in modules that are imported on first use, to start quickly."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Annotated, Any, NotRequired

from pydantic import ConfigDict, Field, WithJsonSchema, with_config
from typing_extensions import TypedDict

from harness_core import Action, Call, FunctionTool, Run, Tool, ToolResult, Toolset, in_thread, tool
from harness_plugin_files import spellings
from harness_plugin_files.locating import as_stored, without_invented_root
from harness_plugin_files.rules import Rules
from harness_plugin_files.settings import Settings

ROOM_FOR_NOTES = 400

# What every model knows about these is left out of the schema, to save tokens.
Path = Annotated[str, Field(json_schema_extra=lambda schema: schema.pop("default", None))]
Count = Annotated[int | None, Field(ge=0, json_schema_extra=lambda schema: schema.pop("minimum", None))]


@with_config(ConfigDict(extra="forbid"))
class Edit(TypedDict):
    """One replacement of several."""

    old: str
    new: str
    replace_all: NotRequired[bool]


_PAIR = {"type": "object", "properties": {"old": {"type": "string"}, "new": {"type": "string"}}}
Edits = list[Annotated[Edit, WithJsonSchema(_PAIR)]]


def _describe_read(call: Call) -> Action:
    rules = Rules.of(call.run)
    given = call.parsed["path"]
    return rules.action("read", without_invented_root(given, rules.workspace) or as_stored(given, rules.workspace))


def _with_real_path(call: Call, text: str) -> str:
    """A result, which says so if the path that was read is not the one that was given."""
    meant = without_invented_root(call.parsed["path"], str(call.run.workspace))
    return f"{text}\n[The path was taken as {meant!r}, in the workspace.]" if meant else text


async def _describe_change(call: Call) -> Action:
    from harness_plugin_files import changes

    return await changes.describe(call)


async def _change(call: Call) -> ToolResult:
    from harness_plugin_files import changes

    return await changes.apply(call)


def _describe_delete(call: Call) -> Action:
    from harness_plugin_files import changes

    return changes.describe_deletion(call)


class _Respelt(FunctionTool[..., Any]):
    """A tool with other spellings that need more than a new name for an argument."""

    respell: Callable[[dict[str, Any]], None]

    def normalize(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        arguments = super().normalize(name, arguments)
        self.respell(arguments)
        return arguments


def _respelt(respell: Callable[[dict[str, Any]], None], **options: Any) -> Callable[[Callable[..., Any]], Tool]:
    def make(function: Callable[..., Any]) -> Tool:
        made = _Respelt(function, **options)
        made.respell = respell
        return made

    return make


@_respelt(
    spellings.read,
    effect="read",
    describe=_describe_read,
    aliases=("read", "view", "view_file", "open_file", "cat"),
    argument_aliases=spellings.READ,
    short_form=("Read a file, to see what it says.", ("path", "offset?")),
)
async def read_file(call: Call, path: str, offset: Count = None, limit: Count = None, column: Count = None) -> object:
    """Read a file: text, PDF, notebook or image. offset: first line; limit: lines. Line numbers are not in the file."""
    from harness_plugin_files import reading

    room = await _page_size(call.run)
    page = await in_thread(lambda: reading.read(call.action.paths[0], room, offset or 1, limit, column or 1, call.run))
    return replace(page, content=_with_real_path(call, page.content)) if isinstance(page.content, str) else page


@tool(effect="write", describe=_describe_change, aliases=("write", "create_file"), argument_aliases=spellings.WRITE)
async def write_file(call: Call, path: str, content: str) -> ToolResult:
    """Create a file, or replace one that you have read."""
    return await _change(call)


@_respelt(
    spellings.edit,
    effect="write",
    describe=_describe_change,
    aliases=("edit", "multiedit", "multi_edit", "replace", "str_replace", "search_replace"),
    argument_aliases=spellings.EDIT,
    short_form=("Change a file: replace the text `old`, which is in it now, with `new`.", ("path", "old", "new")),
)
async def edit_file(
    call: Call,
    path: str,
    old: str | None = None,
    new: str | None = None,
    replace_all: bool | None = None,
    edits: Edits | None = None,
) -> ToolResult:
    """Replace the text `old` with `new`. It must occur once, unless replace_all. `edits` makes several changes."""
    return await _change(call)


class _PatchTool(FunctionTool[..., Any]):
    def stands_in_for(self, call: Call) -> set[str]:
        from harness_plugin_files.patches import parse

        tools = {"Add": {"write_file"}, "Update": {"edit_file"}, "Delete": {"delete_file"}}
        files = parse(call.parsed["input"])
        kinds = set(tools) if any(file.move_to for file in files) else {file.kind for file in files}
        return {name for kind in kinds for name in tools[kind]}


@partial(_PatchTool, effect="write", describe=_describe_change, argument_aliases=spellings.PATCH)
async def apply_patch(call: Call, input: str) -> ToolResult:
    """Change files with one patch, which applies whole or not at all:
    *** Begin Patch
    *** Update File: path
    @@ a line above, such as def f():
     context
    -old
    +new
    *** Add File: path
    +line
    *** Delete File: path
    *** End Patch
    """
    return await _change(call)


@_respelt(
    spellings.listing,
    effect="read",
    describe=_describe_read,
    aliases=("ls", "glob", "list", "list_dir", "list_directory", "find_files"),
    argument_aliases=spellings.LIST,
    short_form=("List the files in a folder. The present one is '.'.", ("path?",)),
)
async def list_files(call: Call, path: Path = ".", glob: str | None = None, offset: Count = None) -> object:
    """List a folder, or with a glob (*.py), matching files at any depth that git does not ignore."""
    from harness_plugin_files import finding

    room = await _page_size(call.run)
    return _with_real_path(call, await in_thread(lambda: finding.listing(call, glob, offset or 0, room)))


@_respelt(
    spellings.search,
    effect="read",
    describe=_describe_read,
    aliases=("grep", "rg", "grep_files", "grep_search", "search_file_content"),
    argument_aliases=spellings.SEARCH,
    short_form=("Find which files contain some text.", ("pattern",)),
)
async def search_files(
    call: Call,
    pattern: str,
    path: Path = ".",
    glob: str | None = None,
    context: Count = None,
    ignore_case: bool | None = None,
    literal: bool | None = None,
    files_only: bool | None = None,
    offset: Count = None,
) -> str:
    """Find text in files, by ripgrep regex. Skips ignored, binary and secret files."""
    from harness_plugin_files import searching

    flags = bool(ignore_case), bool(literal), bool(files_only)
    query = searching.Query(pattern, glob, min(context or 0, 1000), *flags, offset or 0)
    return _with_real_path(call, await searching.search(call, query, await _page_size(call.run)))


@tool(
    effect="write",
    approval=True,
    describe=_describe_delete,
    aliases=("delete", "remove_file", "rm"),
    argument_aliases=spellings.PATH,
)
def delete_file(call: Call, path: str) -> ToolResult:
    """Delete a file or an empty folder."""
    from harness_plugin_files import changes

    return changes.delete(call)


async def _page_size(run: Run) -> int:
    return await run.result_limit() - ROOM_FOR_NOTES


class EditTool(Toolset):
    """Gives each model the tool for edits that its family was trained on."""

    def __init__(self, settings: Settings) -> None:
        self._models = settings.patch_models

    async def tools(self, run: Run) -> Sequence[Tool]:
        """`apply_patch` or `edit_file`, for whoever takes the next step: a hand-off can change the model and tools."""
        return [apply_patch if self._gets_patches(run) else edit_file]

    def _gets_patches(self, run: Run) -> bool:
        """A patch also creates and deletes, so it is not for a run from which one of those tools is withheld."""
        only, hidden = run.agent.only_tools, run.harness.config.core.hide_tools
        if only is not None:
            return apply_patch.name in only
        if {"write_file", "edit_file", "delete_file", "apply_patch"} & set(hidden):
            return False
        name = run.model.name if hasattr(run, "model") else ""  # A session that is only held has none.
        return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in self._models)


TOOLS: list[Tool] = [read_file, write_file, list_files, search_files, delete_file]
