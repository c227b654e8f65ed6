"""Serves an agent to chat interfaces: `harness serve`, and `chat_app` to mount in an application."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from harness_core import Command, hookimpl, lazy_exports
from harness_plugin_server.entries import Received
from harness_plugin_server.settings import Settings

if TYPE_CHECKING:
    from harness_plugin_server.app import chat_app
    from harness_plugin_server.users import User

__all__ = ["Received", "Settings", "User", "chat_app"]

__getattr__ = lazy_exports(__name__, chat_app="app", User="users")


def _configure(parser: ArgumentParser) -> None:
    parser.add_argument("--app", metavar="MODULE:FUNCTION", help="Your function that makes the Harness, Client or app.")
    parser.add_argument("--port", metavar="N", type=int, default=8000, help="By default, 8000.")
    parser.add_argument("--host", metavar="ADDRESS", default="127.0.0.1", help="The address to listen on.")
    parser.add_argument("--static", metavar="FOLDER", help="Also serve these files, to anyone: your chat page.")


async def _serve(args: Namespace) -> int:
    from harness_plugin_server.command import serve

    return await serve(args)


@hookimpl
def harness_commands() -> list[Command]:
    """`harness serve`."""
    return [Command("serve", "Serve the agent to a chat interface.", _serve, _configure, agent_flags=True)]
