"""Writes a session as one HTML page."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from harness_core import Command, Config, Plugins, hookimpl, hookspec


class Specs:
    """The viewer's own hook."""

    @hookspec
    def harness_file_changes(self, settings: object, config: Config, plugins: Plugins) -> None:
        """Async functions of a store and a session, which say what that session and its children changed.

        Each returns a dictionary: `net`, a list of changes; `by_call`, such a list for each call's id; and `caveats`,
        sentences on what may be missing. A change has `path`, `kind`, `diff` and `note`.
        """


@hookimpl
def harness_add_hookspecs() -> list[type]:
    """The hook through which rewind tells what it has recorded."""
    return [Specs]


def _configure(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="ID", nargs="?", help="By default, the latest in this workspace.")
    parser.add_argument("--output", metavar="FILE", type=Path, help="Write the page here, and open no browser.")


async def _view(args: Namespace) -> int:
    from harness_plugin_viewer.command import view

    return await view(args)


@hookimpl
def harness_commands() -> list[Command]:
    """`harness view`."""
    return [Command("view", "Open a session as a web page.", _view, _configure)]
