"""The commands that a plugin can add: subcommands of `harness`, and slash commands."""

import signal
from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from harness_core.data.errors import UnknownSession
from harness_core.log.log import Log

if TYPE_CHECKING:
    from harness_core.api.harness import Harness


@dataclass
class Command:
    """A subcommand of `harness`. The one named "" runs when none is given."""

    name: str
    help: str
    run: Callable[[Namespace], int | Awaitable[int]]
    """Returns the exit status. `args.settings` is for `Harness(settings=...)`; `args.plugins` is loaded."""
    configure: Callable[[ArgumentParser], object] | None = None
    agent_flags: bool = False
    """Whether it takes every flag that a setting declares, and not only the general ones."""


@dataclass
class SlashContext:
    """What a slash command is given: where it was typed, its name, and the text after that."""

    harness: "Harness"
    session: str
    """It may not be in the store yet."""
    name: str
    argument: str = ""

    async def log(self) -> Log:
        """The session's log, which is empty before its first prompt."""
        try:
            return await self.harness.live_log(self.session)
        except UnknownSession:
            return Log(self.session)


@dataclass
class SlashReply:
    """What a slash command returns."""

    text: str = ""
    """Shown to the user."""
    prompt: str = ""
    """Sent to the model as the user's next prompt."""


@dataclass
class SlashCommand:
    """A command that the user types as `/name`, in the terminal or an editor."""

    name: str
    help: str
    run: Callable[[SlashContext], Awaitable[SlashReply]]
    names: Callable[[], Mapping[str, str]] | None = None
    """More names that it answers to, with their help, where finding them takes work."""


def stop_signals() -> list[signal.Signals]:
    """The signals on which a command should end its work in good order. Under `nohup`, SIGHUP is not among them."""
    hangs_up = hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([signal.SIGHUP] if hangs_up else [])]
