"""Notes that the agent keeps for a session."""

from typing import Literal

from harness_core import (
    Action,
    Blobs,
    Call,
    ContextProvider,
    Run,
    SlashCommand,
    SlashContext,
    SlashReply,
    Tool,
    ToolError,
    hookimpl,
    tool,
)
from harness_plugin_notes.notebook import Notebook, NoteChanged

__all__ = ["NoteChanged"]

NAMES_IN_THE_INDEX = 40


async def notes(
    call: Call,
    action: Literal["write", "append", "edit", "read", "list", "search", "delete"],
    name: str = "",
    text: str | None = None,
    old: str | None = None,
) -> str:
    """Your notes for this session; they outlast compaction. edit replaces `old` with `text`; search finds `text`."""
    run = call.run
    notebook, name = Notebook.of(run), name.strip()
    if action == "list":
        return notebook.listing()
    if action == "search":
        return await notebook.search(_needed(text, "text", action))
    _needed(name or None, "name", action)
    if action == "read":
        return await notebook.read(name) or "(empty)"
    last = run.last(NoteChanged)
    if not last or last.call != call.id:  # Otherwise a crash came between the change and its result.
        run.append(await notebook.change(name, await _new_text(notebook, action, name, text, old), call.id))
    return f"{'Deleted' if action == 'delete' else 'Saved'} {name}."


def _needed(value: str | None, parameter: str, action: str) -> str:
    if value is None:
        raise ToolError(f"{action} needs `{parameter}`.")
    return value


async def _new_text(notebook: Notebook, action: str, name: str, text: str | None, old: str | None) -> str | None:
    if action == "delete":
        await notebook.read(name)
        return None
    text = _needed(text, "text", action)
    if action == "write" or (action == "append" and name not in notebook.notes):
        return text
    present = await notebook.read(name)
    if action == "append":
        return present + ("\n" if present and not present.endswith("\n") else "") + text
    old = _needed(old or None, "old", action)
    if (count := present.count(old)) != 1:
        raise ToolError(f"`old` must occur once in {name}, and occurs {count} times. Nothing was changed.")
    return present.replace(old, text)


def _describe(call: Call) -> Action:
    return Action("read" if call.parsed["action"] in ("read", "list", "search") else "session")


class Index(ContextProvider):
    """Tells the model which notes it has. It gives only their names, so that an edit does not cost another notice."""

    async def notices(self, run: Run) -> str | None:
        if not (last := run.last(NoteChanged)):
            return None
        known: tuple[int, str] = run.state.get(Index, (0, ""))
        if known[0] != last.id:
            names = list(Notebook.of(run).notes)
            older = len(names) - NAMES_IN_THE_INDEX
            more = f" and {older} older ones, which `list` shows" if older > 0 else ""
            known = run.state[Index] = last.id, f"Your notes: {', '.join(names[-NAMES_IN_THE_INDEX:]) or 'none'}{more}"
        return known[1]


async def _show(context: SlashContext) -> SlashReply:
    log = await context.log()
    notebook, name = Notebook(log, Blobs(context.harness.store, context.session)), context.argument.strip()
    try:
        return SlashReply(await notebook.read(name) if name else notebook.listing())
    except ToolError as error:
        return SlashReply(str(error))


@hookimpl
def harness_tools() -> list[Tool]:
    other_names = {"content": "text", "new": "text", "query": "text", "old_string": "old", "new_string": "text"}
    return [tool(notes, describe=_describe, idempotent=True, argument_aliases=other_names)]


@hookimpl
def harness_context_providers() -> list[ContextProvider]:
    return [Index()]


@hookimpl
def harness_commands() -> list[SlashCommand]:
    return [SlashCommand("notes", "List the agent's notes, or show one: /notes NAME.", _show)]
