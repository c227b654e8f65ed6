"""Writes a session as one HTML page."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from harness_core import Command, hookimpl


def _configure(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="ID")
    parser.add_argument("--output", metavar="FILE", type=Path, help="Write the page here, and open no browser.")


async def _view(args: Namespace) -> int:
    from harness_plugin_viewer.command import view

    return await view(args)


@hookimpl
def harness_commands() -> list[Command]:
    return [Command("view", "Open a session as a web page.", _view, _configure)]
