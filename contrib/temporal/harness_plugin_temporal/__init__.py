"""Runs sessions on Temporal workers: `harness worker`, and a `Client` that hands them work."""

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from harness_core import Command, hookimpl, lazy_exports
from harness_plugin_temporal.entries import Attempted, Refused, Requested, Withdrawn
from harness_plugin_temporal.settings import Settings

if TYPE_CHECKING:
    from harness_plugin_temporal.client import Client

__all__ = ["Attempted", "Client", "Refused", "Requested", "Settings", "Withdrawn"]


__getattr__ = lazy_exports(__name__, Client="client")


def _configure(parser: ArgumentParser) -> None:
    parser.add_argument("--app", metavar="MODULE:FUNCTION", help="Your function that makes the Harness.")


async def _work(args: Namespace) -> int:
    from harness_plugin_temporal.command import work

    return await work(args)


@hookimpl
def harness_commands() -> list[Command]:
    return [Command("worker", "Run the sessions that clients queue in Temporal.", _work, _configure, agent_flags=True)]
