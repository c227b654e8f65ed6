"""`harness doctor`: what works on this machine and with this model, and what to set for what does not."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from harness_core import Command, Config, Plugins, hookimpl, hookspec


@hookspec
def harness_doctor_checks(settings: Any, config: Config, plugins: Plugins) -> Iterable[Any]:
    """Findings for the report, or functions that take a held `Run` and return findings. They may be async.

    A finding is a dictionary with `name` and `detail`, and optionally `advice` and a `status` of `ok`, `warn`, `fail`
    or `info`, which is the default.
    """
    return ()


async def _doctor(args: Namespace) -> int:
    from harness_plugin_doctor.command import doctor

    return await doctor(args)


def _arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--offline", action="store_true", help="Send nothing to the model, and so spend nothing.")
    parser.add_argument("--json", action="store_true", help="Print the findings as JSON.")


@hookimpl
def harness_add_hookspecs() -> list[object]:
    return [SimpleNamespace(harness_doctor_checks=harness_doctor_checks)]


@hookimpl
def harness_commands() -> list[Command]:
    about = "Check the model, the sandbox, MCP servers and the data folder."
    return [Command("doctor", about, _doctor, _arguments, agent_flags=True)]
