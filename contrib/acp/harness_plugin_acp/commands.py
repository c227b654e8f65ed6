"""Slash commands, and the modes, which are known through one of them."""

from collections.abc import Sequence
from typing import Any

from acp import schema

from harness_core import Harness, SlashCommand, SlashReply, in_thread, printable
from harness_core.frontend import SlashCommands


class Commands(SlashCommands):
    """The slash commands of one session in an editor."""

    def __init__(self, harness: Harness, session: str, own: Sequence[SlashCommand]) -> None:
        super().__init__(harness, own)
        self._session = session

    async def available(self) -> list[schema.AvailableCommand]:
        """The commands for the editor's menu, skills included."""
        takes_text = schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint="optional"))
        return [
            schema.AvailableCommand(name=name, description=printable(about), input=takes_text)
            for name, about in sorted((await in_thread(self.names)).items())
        ]

    async def run(self, name: str, argument: str = "") -> SlashReply:
        """Run a command in this session. An unknown name raises `UsageError`."""
        return await self.call(self._session, name, argument)

    async def modes(self) -> schema.SessionModeState | None:
        """The modes to choose from, and the session's present one. None without the modes plugin."""
        if not (plugin := self._harness.plugins.get("modes")):
            return None
        settings: Any = plugin.settings
        available = [
            schema.SessionMode(id=name, name=name.capitalize(), description=mode.description or None)
            for name, mode in settings.available.items()
        ]
        return schema.SessionModeState(
            current_mode_id=await self.selected(self._session, "mode"), available_modes=available
        )
