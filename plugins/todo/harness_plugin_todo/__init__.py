"""A todo list for the agent."""

from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Literal, get_args

from harness_core import (
    Call,
    ContextProvider,
    Entry,
    Run,
    SlashCommand,
    SlashContext,
    SlashReply,
    Tool,
    ToolError,
    hookimpl,
)

__all__ = ["Item", "TodoList"]

Status = Literal["pending", "in_progress", "done"]
MARKS = {"pending": "[ ]", "in_progress": "[>]", "done": "[x]"}
OTHER_SPELLINGS: dict[str, Status] = {"completed": "done", "in-progress": "in_progress"}
"""What models that were trained on other todo tools write."""
TEXT_NAMES = ("text", "content", "step", "description", "title")
"""Our name for an item's text, then those of other todo tools."""
MAX_ITEMS, MAX_CHARS = 100, 500


@dataclass
class Item:
    """One thing to do."""

    text: str
    status: Status = "pending"


@dataclass
class TodoList(Entry):
    """The whole list, as it is from now on."""

    kind = "todo.list"
    items: list[Item]

    def summary(self) -> str:
        return "\n".join([f"{MARKS[item.status]} {item.text}" for item in self.items]) or "The todo list is empty."


def _item(number: int, given: object) -> Item:
    fields = given if isinstance(given, dict) else {"text": given}
    text = next((fields[name] for name in TEXT_NAMES if name in fields), None)
    if not isinstance(text, str) or not text.strip():
        raise ToolError(f"Item {number} needs a `text`.")
    if len(text) > MAX_CHARS:
        raise ToolError(f"Item {number} is longer than {MAX_CHARS} characters.")
    status: Any = str(fields.get("status") or "pending").lower()
    if (status := OTHER_SPELLINGS.get(status, status)) not in MARKS:
        raise ToolError(f"The status of item {number} must be one of: {', '.join(MARKS)}.")
    return Item(" ".join(text.split()), status)


class Todo(Tool):
    """The model's tool, which replaces the whole list."""

    name = "todo"
    description = "Track work of several steps. Send the whole list each time."
    effect = "session"
    idempotent = True
    aliases = ("todowrite", "todo_write", "write_todos", "update_plan")
    argument_aliases = MappingProxyType({"todos": "items", "plan": "items", "explanation": None})

    @property
    def parameters(self) -> dict[str, Any]:
        fields = {"text": {"type": "string"}, "status": {"type": "string", "enum": list(get_args(Status))}}
        items = {"type": "array", "items": {"type": "object", "properties": fields}}
        return {"type": "object", "properties": {"items": items}, "required": ["items"]}

    def parse(self, arguments: dict[str, Any]) -> list[Item]:
        if not isinstance(items := arguments.get("items"), list):
            raise ToolError("`items` must be the whole list, each item with its `text` and `status`.")
        if len(items) > MAX_ITEMS:
            raise ToolError(f"The list holds at most {MAX_ITEMS} items. Leave out some that are done.")
        return [_item(number, item) for number, item in enumerate(items, 1)]

    async def execute(self, call: Call) -> str:
        items: list[Item] = call.parsed
        if not (last := call.run.last(TodoList)) or last.items != items:
            call.run.append(TodoList(items))
        return f"Saved: {sum(item.status == 'done' for item in items)} of {len(items)} done."


class PresentList(ContextProvider):
    """Keeps the list in the model's view, also after a compaction."""

    async def notices(self, run: Run) -> str | None:
        todos = run.last(TodoList)
        return f"Your todos:\n{todos.summary()}" if todos else None


async def _show(context: SlashContext) -> SlashReply:
    todos = (await context.log()).last(TodoList)
    return SlashReply((todos or TodoList([])).summary())


@hookimpl
def harness_tools() -> list[Tool]:
    return [Todo()]


@hookimpl
def harness_context_providers() -> list[ContextProvider]:
    return [PresentList()]


@hookimpl
def harness_commands() -> list[SlashCommand]:
    return [SlashCommand("todos", "Show the agent's todo list.", _show)]
