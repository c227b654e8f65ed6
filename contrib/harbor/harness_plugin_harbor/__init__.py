"""`harness trajectory`. The agent for Harbor is in `agent`, which Harbor imports by name."""

import json
import os
from argparse import ArgumentParser, Namespace
from contextlib import aclosing
from pathlib import Path

from harness_core import Command, HarnessError, UsageError, hookimpl, open_store, write_private


def _configure(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="ID")
    parser.add_argument("--output", metavar="FILE", type=Path, help="By default, standard output.")


async def _export(args: Namespace) -> int:
    from harness_plugin_harbor.trajectory import trajectory

    config = args.plugins.config
    async with aclosing(await open_store(args.plugins)) as store:
        text = json.dumps(await trajectory(store, args.session), indent=2)
    if not args.output:
        print(text)
        return 0
    path, location = args.output.expanduser().resolve(), config.core.store or config.home / "sessions.db"
    if path.exists() and (not path.is_file() or (os.path.exists(location) and path.samefile(location))):
        raise UsageError(f"{path} is the session store, or is not a regular file. Name another.")
    try:
        write_private(path, f"{text}\n".encode())
    except OSError as error:
        raise HarnessError(f"{path} cannot be written: {error.strerror}.") from error
    return 0


@hookimpl
def harness_commands() -> list[Command]:
    """`harness trajectory`."""
    return [Command("trajectory", "Write a session as an ATIF trajectory.", _export, _configure)]
