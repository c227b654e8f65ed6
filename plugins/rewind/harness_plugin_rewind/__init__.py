"""Takes the conversation and the files back to an earlier turn."""

from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable, Collection
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Self

from harness_core import (
    ApprovalPolicy,
    Call,
    Command,
    Config,
    Middleware,
    Order,
    Pause,
    Plugins,
    Run,
    SlashCommand,
    SlashContext,
    SlashReply,
    Stopped,
    Store,
    ToolResult,
    Verdict,
    hookimpl,
)
from harness_plugin_rewind.alibis import Witness
from harness_plugin_rewind.entries import Recording, Rewinding, Rewound, Unrecorded, names_what_it_writes
from harness_plugin_rewind.notices import tell_of_rewinds
from harness_plugin_rewind.settings import Settings

if TYPE_CHECKING:
    from harness_plugin_rewind.recorder import Recorder

__all__ = ["Plugin", "Recording", "Rewinding", "Rewound", "Settings", "Unrecorded"]

ABOUT_DIFF = "Show what a session has changed, as one diff."


class Plugin(Middleware, ApprovalPolicy):
    """Records what calls change, and has a file tool ask if its change cannot be recorded."""

    name = "rewind"
    order = Order.REWIND

    def __init__(self, settings: Settings, config: Config) -> None:
        self._settings, self._config = settings, config

    @cached_property
    def recorder(self) -> "Recorder":
        """What keeps the snapshots, which is imported by the first call that may change a file."""
        from harness_plugin_rewind.recorder import Recorder

        return Recorder(self._settings, self._config)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if recorder := vars(self).pop("recorder", None):
            await recorder.aclose()

    @hookimpl
    def harness_middleware(self) -> list[Middleware]:
        return [self, Witness()]

    @hookimpl
    def harness_approval_policies(self) -> list[ApprovalPolicy]:
        return [self]

    @hookimpl
    def harness_commands(self) -> list[Command | SlashCommand]:
        about = "Take the conversation and the files back to before a turn."
        return [
            Command("rewind", about, _command, _arguments),
            Command("diff", ABOUT_DIFF, _diff_command, lambda parser: parser.add_argument("session", metavar="ID")),
            SlashCommand("diff", ABOUT_DIFF, _diff_slash),
            SlashCommand("rewind", f"{about} Also: list, undo.", self._slash),
        ]

    @hookimpl(optionalhook=True)
    def harness_file_changes(self, plugins: Plugins) -> list[Callable[[Store, str], Awaitable[object]]]:
        """Give the viewer a function that reads a session's changes."""

        async def read(store: Store, session: str) -> object:
            from harness_plugin_rewind.diffs import session_changes

            return asdict(await session_changes(plugins, store, session))

        return [read]

    async def judge(self, run: Run, call: Call) -> Verdict | None:
        return await self.recorder.judge(call) if run is call.run and names_what_it_writes(call.action) else None

    async def why_lost(self, run: Run, paths: Collection[str], *, caches: bool = False) -> str | None:
        """For other plugins: why a command that changed or deleted these absolute paths could not be undone.

        None if each file at or under them has a copy or was made by the session. With `caches`, those are no loss.
        """
        return await self.recorder.why_lost(run, paths, caches=caches)

    async def run(self, run: Run, call_next: Callable[[], Awaitable[Stopped]]) -> Stopped:
        tell_of_rewinds(run)
        return await call_next()

    async def tool(
        self, run: Run, call: Call, call_next: Callable[[], Awaitable[ToolResult | Pause]]
    ) -> ToolResult | Pause:
        if names_what_it_writes(call.action) or (call.owner and call.action.effect in ("write", "execute")):
            return await self.recorder.around(run, call, call_next)
        return await call_next()

    async def _slash(self, context: SlashContext) -> SlashReply:
        from harness_plugin_rewind.commands import slash

        return await slash(self.recorder, context)

    Settings = Settings


async def _command(args: Namespace) -> int:
    from harness_plugin_rewind.commands import command

    return await command(args)


async def _diff_command(args: Namespace) -> int:
    from harness_plugin_rewind.commands import diff_command

    return await diff_command(args)


async def _diff_slash(context: SlashContext) -> SlashReply:
    from harness_plugin_rewind.commands import diff_slash

    return await diff_slash(context)


def _arguments(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="ID", nargs="?")
    parser.add_argument("turn", metavar="TURN", nargs="?", type=int, help="From 1. By default, the last.")
    parser.add_argument("--dry-run", action="store_true", help="Show what would change, and change nothing.")
    for flag, about in (
        ("--keep", "Leave this path as it is."),
        ("--force", "Put this path back, whoever changed it."),
    ):
        parser.add_argument(flag, metavar="PATH", action="append", default=[], help=about)
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--list", action="store_true", help="List the turns.")
    action.add_argument("--undo", action="store_true", help="Undo the last rewind.")
    action.add_argument(
        "--prune", metavar="DAYS", type=float, help="Delete every workspace's snapshots that are older. 0 is all."
    )
