"""The hooks. Nothing here opens a database or imports a library until there is a memory to use."""

from argparse import ArgumentParser, Namespace
from typing import Self

from harness_core import (
    Command,
    Config,
    ContextProvider,
    LoopEvaluator,
    Plugins,
    SlashCommand,
    SlashContext,
    SlashReply,
    Tool,
    hookimpl,
)
from harness_plugin_memory.extensions import Specs
from harness_plugin_memory.memories import Memories
from harness_plugin_memory.offers import Offers
from harness_plugin_memory.settings import Settings
from harness_plugin_memory.tools import Tools


class Plugin:
    """Owns the memories of a harness."""

    def __init__(self, settings: Settings, config: Config, plugins: Plugins) -> None:
        self.settings, self.memories = settings, Memories(settings, config, plugins)

    async def __aenter__(self) -> Self:
        self.memories.set_up()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.memories.aclose()

    @hookimpl
    def harness_add_hookspecs(self) -> list[type]:
        return [Specs]

    @hookimpl
    def harness_tools(self) -> list[Tool]:
        return Tools(self.memories).all()

    @hookimpl
    def harness_context_providers(self) -> list[ContextProvider]:
        return [Offers(self.memories)] if self.settings.offer else []

    @hookimpl
    def harness_loop_evaluators(self) -> list[LoopEvaluator]:
        if not self.settings.extract:
            return []
        from harness_plugin_memory.extraction import Extraction

        return [Extraction(self.memories)]

    @hookimpl
    def harness_commands(self) -> list[Command | SlashCommand]:
        return [
            Command("memory", "Add files to long-term memory; list, search and forget.", _command, _configure),
            SlashCommand("memory", "Long-term memory: extract facts, consolidate them, or undo that.", self._slash),
        ]

    async def _slash(self, context: SlashContext) -> SlashReply:
        from harness_plugin_memory.slash import from_chat

        return await from_chat(self.memories, context)

    Settings = Settings


def _configure(parser: ArgumentParser) -> None:
    parser.add_argument("action", choices=["add", "list", "search", "forget", "reindex", "undo"])
    words = parser.add_argument(
        "words",
        nargs="+",
        default=[],
        metavar="ARGUMENT",
        help="add: paths, or none to refresh all. search: a question. forget: facts' ids, or paths. undo: facts' ids.",
    )
    words.required = False  # With nargs="*", argparse would reject `search --json QUESTION`.
    parser.add_argument("--all", action="store_true", help="With forget: everything in this memory.")
    parser.add_argument("--json", action="store_true", help="With list and search: one JSON object a line.")


async def _command(args: Namespace) -> int:
    from harness_plugin_memory.command import main

    return await main(args)
