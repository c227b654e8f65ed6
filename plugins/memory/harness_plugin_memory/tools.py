"""`remember` and `search_memory`."""

from pathlib import Path

from harness_core import Action, Alert, Call, Run, Tool, ToolError, tool
from harness_plugin_memory.exposure import has_read_outside_text
from harness_plugin_memory.memories import Memories

MAX_FACT_CHARS = 1000
NOTHING = "Nothing in memory matches."
WITHHELD = "({} more withheld, from files that the user's rules restrict.)"


class Tools:
    def __init__(self, memories: Memories) -> None:
        self._memories = memories

    def all(self) -> list[Tool]:
        return [
            tool(self.remember, effect="write", idempotent=True, describe=self._describe),
            tool(self.search_memory, effect="read"),
        ]

    async def remember(self, call: Call, text: str, replaces: int = 0) -> str:
        """Save one lasting fact for later sessions. replaces: id of an outdated fact (with empty text, forgets it)."""
        text = call.run.mask(text).strip()
        memory = self._memories.open(self._path(call.run))
        outcome = await memory.remember(text, replaces, f"{call.run.session} {call.id}")
        # Which of two like facts is true is for the model to say: they may differ in one digit.
        found = await memory.search(text, facts=4, passages=0, strict=True) if text else None
        if found and found.warning:
            call.run.emit(Alert(found.warning))
        similar = [hit.line() for hit in found.hits if hit.text != text] if found else []
        return "\n".join([outcome, "Related facts; forget any that is now outdated:", *similar]) if similar else outcome

    async def search_memory(self, run: Run, query: str) -> str:
        """Search facts from earlier sessions and the user's indexed documents."""
        if not (path := self._path(run)).exists():
            return "The memory is empty."
        found = await self._memories.open(path).search(run.harness.redactor.text(query))
        if found.warning:
            run.emit(Alert(found.warning))
        withheld = await found.withhold_restricted(run)
        said = found.as_data() if found.hits else NOTHING
        return f"{said}\n{WITHHELD.format(withheld)}" if withheld else said

    def _path(self, run: Run) -> Path:
        if path := self._memories.path(run):
            return path
        raise ToolError("This session has no memory, because it has no owner.")

    async def _describe(self, call: Call) -> Action:
        text, replaces = call.parsed["text"].strip(), call.parsed.get("replaces")
        path = self._path(call.run)
        if not text and not replaces:
            raise ToolError("Give the text of a fact, or in `replaces` the id of one to forget.")
        if len(text) > MAX_FACT_CHARS:
            raise ToolError(f"A fact may have {MAX_FACT_CHARS} characters, not {len(text)}. Shorten or split it.")
        preview = [f"Remember: {text}"] if text else []
        if replaces:
            preview.append(f"Forget: {await self._memories.open(path).fact(replaces) or f'fact {replaces}'}")
        return Action("write", preview="\n".join(preview), approval=await self._asks(call.run))

    async def _asks(self, run: Run) -> bool:
        """Whether a stranger's text could have prompted the call, or would be carried to other projects."""
        settings = self._memories.settings
        if settings.ask != "auto":
            return settings.ask == "always"
        if settings.scope == "user" and not self._memories.owner(run):
            return True
        return await has_read_outside_text(run.harness, run.root.log)
