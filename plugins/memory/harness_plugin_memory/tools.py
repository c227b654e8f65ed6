"""`remember`, `search_memory` and `record_episode`."""

from typing import Literal

from harness_core import Action, Alert, Call, Run, Tool, ToolError, tool
from harness_plugin_memory.exposure import saving_asks
from harness_plugin_memory.memories import Memories
from harness_plugin_memory.storage import MAX_FACT_CHARS

NOTHING = "Nothing in memory matches."
WITHHELD = "({} more withheld, from files that the user's rules restrict.)"


class Tools:
    """What the model can do with the memory."""

    def __init__(self, memories: Memories) -> None:
        self._memories = memories

    def all(self) -> list[Tool]:
        """The tools that the settings offer."""
        tools: list[Tool] = [
            tool(self.remember, effect="write", idempotent=True, describe=self._describe),
            tool(self.search_memory, effect="read"),
        ]
        if self._memories.settings.episodes:
            tools.append(tool(self.record_episode, effect="write", idempotent=True, describe=self._describe_episode))
        return tools

    async def remember(self, call: Call, text: str, replaces: int = 0) -> str:
        """Save one lasting fact for later sessions. replaces: id of an outdated fact (with empty text, forgets it)."""
        text = call.run.mask(text).strip()
        memory = self._memories.open(self._name(call.run))
        outcome = await memory.remember(text, replaces, f"{call.run.session} {call.id}")
        # Which of two like facts is true is for the model to say: they may differ in one digit.
        found = await memory.search(text, facts=4, passages=0, strict=True) if text else None
        if found and found.warning:
            call.run.emit(Alert(found.warning))
        similar = [hit.line() for hit in found.hits if hit.text != text] if found else []
        return "\n".join([outcome, "Related facts; forget any that is now outdated:", *similar]) if similar else outcome

    async def record_episode(
        self, call: Call, task: str, outcome: Literal["success", "partial", "failure"], lesson: str
    ) -> str:
        """When a task has taught you something, save how it went and what to do next time. Searches find it later."""
        memory = self._memories.open(self._name(call.run))
        text = call.run.mask(_episode(task, lesson))
        return await memory.remember(text, 0, f"{call.run.session} {call.id}", outcome)

    async def search_memory(self, run: Run, query: str) -> str:
        """Search facts from earlier sessions and the user's indexed documents."""
        if not (memory := await self._memories.existing(self._name(run))):
            return "The memory is empty."
        query, rewrites = run.harness.redactor.text(query), []
        if self._memories.settings.rewrite and query.strip():
            from harness_plugin_memory.rewriting import rewrite  # Its model class would slow every start.

            rewrites = await rewrite(run, query, self._memories.settings)
        found = await memory.search(query, rewrites=rewrites, reader=run)
        if found.warning:
            run.emit(Alert(found.warning))
        said = found.as_data() if found.hits else NOTHING
        return f"{said}\n{WITHHELD.format(found.withheld)}" if found.withheld else said

    def _name(self, run: Run) -> str:
        if name := self._memories.name(run):
            return name
        raise ToolError("This session has no memory, because it has no owner.")

    async def _describe(self, call: Call) -> Action:
        text, replaces = call.parsed["text"].strip(), call.parsed.get("replaces")
        name = self._name(call.run)
        if not text and not replaces:
            raise ToolError("Give the text of a fact, or in `replaces` the id of one to forget.")
        if len(text) > MAX_FACT_CHARS:
            raise ToolError(f"A fact may have {MAX_FACT_CHARS} characters, not {len(text)}. Shorten or split it.")
        preview = [f"Remember: {text}"] if text else []
        if replaces:
            preview.append(f"Forget: {await self._memories.open(name).fact(replaces) or f'fact {replaces}'}")
        return Action("write", preview="\n".join(preview), approval=await saving_asks(call.run, self._memories))

    async def _describe_episode(self, call: Call) -> Action:
        self._name(call.run)
        task, lesson = call.parsed["task"], call.parsed["lesson"]
        if not task.strip() or not lesson.strip():
            raise ToolError("An episode needs a task and a lesson.")
        if len(text := _episode(task, lesson)) > MAX_FACT_CHARS:
            raise ToolError(f"An episode may have {MAX_FACT_CHARS} characters, not {len(text)}. Shorten it.")
        preview = f"Remember ({call.parsed['outcome']}): {text}"
        return Action("write", preview=preview, approval=await saving_asks(call.run, self._memories))


def _episode(task: str, lesson: str) -> str:
    return f"Task: {task.strip()}\nLesson: {lesson.strip()}"
