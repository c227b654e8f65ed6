"""The six tools as the model sees them. The work is in modules that are imported on first use."""

from typing import Annotated

from pydantic import Field

from harness_core import Action, Call, Run, Tool, ToolResult, in_thread, tool
from harness_plugin_files.rules import Rules

Path = Annotated[str, Field(json_schema_extra=lambda schema: schema.pop("default", None))]
Count = Annotated[int | None, Field(ge=0, json_schema_extra=lambda schema: schema.pop("minimum", None))]
"""What every model knows about these two is left out of the schema, to save tokens."""


def _describe_read(call: Call) -> Action:
    return Rules.of(call.run).action("read", call.parsed["path"])


async def _describe_change(call: Call) -> Action:
    from harness_plugin_files import changes

    return await changes.describe(call)


def _describe_delete(call: Call) -> Action:
    from harness_plugin_files import changes

    return changes.describe_deletion(call)


@tool(effect="read", describe=_describe_read)
def read_file(call: Call, path: str, line: Count = None, limit: Count = None, column: Count = None) -> ToolResult:
    """Read a text file or image, or `limit` lines from `line`. The line numbers shown are not in the file."""
    from harness_plugin_files import reading

    return reading.read(call.action.paths[0], page_size(call.run), line or 1, limit, column or 1, call.run)


@tool(effect="write", describe=_describe_change)
async def write_file(call: Call, path: str, content: str) -> ToolResult:
    """Create a file, or replace one that you have read."""
    from harness_plugin_files import changes

    return await changes.apply(call)


@tool(effect="write", describe=_describe_change)
async def edit_file(call: Call, path: str, old: str, new: str, replace_all: bool | None = None) -> ToolResult:
    """Replace exact text. `old` must occur once, unless replace_all."""
    from harness_plugin_files import changes

    return await changes.apply(call)


@tool(effect="read", describe=_describe_read)
async def list_files(call: Call, path: Path = ".", glob: str | None = None, skip: Count = None) -> object:
    """List a folder, or with a glob (*.py), matching files at any depth that git does not ignore."""
    from harness_plugin_files import finding

    return await in_thread(lambda: finding.listing(call, glob, skip or 0, page_size(call.run)))


@tool(effect="read", describe=_describe_read)
async def search_files(call: Call, pattern: str, path: Path = ".", glob: str | None = None, skip: Count = None) -> str:
    """Find lines by Python regex. Skips ignored, binary and secret files."""
    from harness_plugin_files import finding

    return await finding.search(call, pattern, glob, skip or 0, page_size(call.run))


@tool(effect="write", approval=True, describe=_describe_delete)
def delete_file(call: Call, path: str) -> ToolResult:
    """Delete a file or an empty folder."""
    from harness_plugin_files import changes

    return changes.delete(call)


def page_size(run: Run) -> int:
    """Characters that fit in a result, beside the note that says how to go on."""
    return run.harness.config.core.max_result_chars - 400


TOOLS: list[Tool] = [read_file, write_file, edit_file, list_files, search_files, delete_file]
