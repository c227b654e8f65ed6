"""Finds and runs slash commands, for any front end."""

import os
import re
from collections.abc import Sequence

from harness_core.api.harness import Harness
from harness_core.contracts.commands import SlashCommand, SlashContext, SlashReply
from harness_core.contracts.threads import in_thread
from harness_core.data.errors import UsageError, suggest

COMMAND = re.compile(r"\s*/([\w:-]+)(?:\s+(.*))?", re.DOTALL)
"""Matches a typed command, with its name and its argument. A path such as /etc/hosts is no command."""


class SlashCommands:
    """The plugins' commands, and the front end's `own`, which take precedence."""

    def __init__(self, harness: Harness, own: Sequence[SlashCommand]) -> None:
        self._harness, self._own = harness, own

    def _fixed(self) -> dict[str, SlashCommand]:
        offered = [item for _, item in self._harness.plugins.collect("harness_commands")]
        found = {item.name: item for item in [*offered, *self._own] if isinstance(item, SlashCommand)}
        return dict(sorted(found.items()))

    def _all(self) -> dict[str, tuple[SlashCommand, str]]:
        found = {name: (command, command.help) for name, command in self._fixed().items()}
        for command in self._fixed().values():
            for name, about in command.names().items() if command.names else ():
                found.setdefault(name, (command, about))
        return found

    def names(self) -> dict[str, str]:
        """Each name with its help. Finding those of skills reads files, so call this off the event loop."""
        return {name: about for name, (_, about) in self._all().items()}

    def is_command(self, line: str) -> bool:
        """Whether a line calls a command, or tries to. "/tmp is full" does not, since /tmp is a folder."""
        if not (typed := COMMAND.fullmatch(line)):
            return False
        return not os.path.exists(f"/{typed[1]}") or typed[1] in self._fixed() or typed[1] in self._all()

    async def call(self, session: str, name: str, argument: str = "") -> SlashReply:
        """Run a command. An unknown name raises `UsageError`."""
        if not (command := self._fixed().get(name)):
            known = await in_thread(self._all)
            if name not in known:
                hint = " /help lists them." if "help" in known else ""
                raise UsageError(f"There is no command /{name}.{suggest(name, known)}{hint}")
            command = known[name][0]
        return await command.run(SlashContext(self._harness, session, name, argument))

    async def choices(self, session: str, name: str) -> dict[str, bool]:
        """What a command such as `/mode` lists, each with whether it is marked "* ". Empty without that command."""
        listing = (await self.call(session, name)).text if name in self._fixed() else ""
        return {row[2:].split()[0]: row.startswith("* ") for row in listing.split("\n") if row[2:].strip()}

    async def selected(self, session: str, name: str) -> str:
        """The one of its `choices` that is marked, if any."""
        return next((choice for choice, marked in (await self.choices(session, name)).items() if marked), "")
