"""The `harness` program. It owns the flags and the errors; the subcommands come from plugins."""

import argparse
import asyncio
import inspect
import io
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from importlib_metadata import version
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from harness_core.command.manage import COMMANDS
from harness_core.contracts.commands import Command
from harness_core.contracts.settings import CoreSettings, Flag
from harness_core.data.errors import HarnessError, PluginError, UsageError, explain
from harness_core.data.text import printable
from harness_core.log.masking import Redactor
from harness_core.settings.config import Config
from harness_core.settings.layers import Unparsed, holds, merged, nested
from harness_core.settings.plugins import Plugins

SETTING = "setting:"


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # An answer must not be lost to a locale that lacks a character.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _dispatch(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # As in `harness show ID | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        if os.environ.get("HARNESS_DEBUG"):
            raise
        hint = "" if isinstance(error, HarnessError | OSError) else " (set HARNESS_DEBUG=1 for the traceback)"
        print(printable(Redactor().text(f"harness: {explain(error)}{hint}")), file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1


def _dispatch(argv: list[str]) -> int:
    logging.getLogger("harness").addHandler(logging.NullHandler())  # Warnings reach the user as events.
    early = argparse.ArgumentParser(prog="harness", add_help=False, allow_abbrev=False)
    _add_flags(early, None, agent_flags=False)
    known, words = early.parse_known_args(argv)  # First, because a disabled plugin must not be imported.
    plugins = Plugins(Config(getattr(known, "workspace", "."), _settings(known), lenient=True), lenient=True)
    commands = _commands(plugins)
    default = commands.pop("", None)

    parser = argparse.ArgumentParser(prog="harness", description=default.help if default else None, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"harness {version('harness-core')}")
    _configure(parser, default, plugins)
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, command in commands.items():
        subparser = subparsers.add_parser(name, help=command.help, description=command.help, allow_abbrev=False)
        if name in argv:  # The others' flags would only slow the start.
            _configure(subparser, command, plugins)
    if words and words[0] not in commands:
        _explain_missing_command(words[0], plugins)
    if not plugins.get("cli") and (not argv or not (argv[0].startswith("-") or argv[0] in commands)):
        why = plugins.all["cli"].off if "cli" in plugins.all else "not installed"
        raise UsageError(f"This needs the `cli` plugin ({why}). Without it there are only: {', '.join(commands)}.")
    args = parser.parse_args(argv)
    if not args.command:
        parser.print_help()
        return 2
    if (name := args.command.name) and argv[0] != name:  # Flags typed before a subcommand are its flags too.
        argv.remove(name)
        args = parser.parse_args([name, *argv])
    args.settings, args.plugins = _settings(args), plugins
    args.workspace = getattr(args, "workspace", None)
    status = args.command.run(args)
    return int(asyncio.run(status) if inspect.iscoroutine(status) else status)


def _explain_missing_command(name: str, plugins: Plugins) -> None:
    """Raise `UsageError` if a plugin knows where this command comes from."""
    for plugin in plugins.active:
        advise = getattr(plugin.instance, "missing_command", None)
        if advise and (advice := advise(name, plugins)):
            raise UsageError(advice)


def _commands(plugins: Plugins) -> dict[str, Command]:
    found: dict[str, tuple[str, Command]] = {}
    for owner, command in [*plugins.collect("harness_commands"), *(("the kernel", c) for c in COMMANDS)]:
        if isinstance(command, Command) and (rival := found.setdefault(command.name, (owner, command)))[0] != owner:
            raise PluginError(f"Both {rival[0]} and {owner} have a command {command.name!r}. Disable one of them.")
    return {name: command for name, (_, command) in found.items()}


def _configure(parser: argparse.ArgumentParser, command: Command | None, plugins: Plugins) -> None:
    parser.set_defaults(command=command)
    if command and command.configure:
        command.configure(parser)
    _add_flags(parser, plugins, agent_flags=bool(command and command.agent_flags))


def _declared_flags(plugins: Plugins | None) -> Iterator[tuple[str, Flag, FieldInfo]]:
    tables: list[tuple[str, type[BaseModel]]] = [("", CoreSettings)]
    tables += [(f"{p.name}.", type(p.settings)) for p in (plugins.active if plugins else ()) if p.settings is not None]
    for prefix, model in tables:
        for name, field in model.model_fields.items():
            yield from ((prefix + name, flag, field) for flag in field.metadata if isinstance(flag, Flag))


def _add_flags(parser: argparse.ArgumentParser, plugins: Plugins | None, *, agent_flags: bool) -> None:
    group = parser.add_argument_group("settings", argument_default=argparse.SUPPRESS)
    sharing: dict[tuple[Flag, object], dict[str, FieldInfo]] = {}
    for key, flag, field in _declared_flags(plugins):
        sharing.setdefault((flag, field.annotation), {})[key] = field
    for (flag, annotation), fields in sharing.items():
        if agent_flags or flag.general:
            options: dict[str, Any] = {"action": "store_true"}
            if annotation is not bool:
                options = {"action": "append" if holds(annotation, list) else "store", "metavar": flag.metavar}
            described = " ".join(field.description or "" for field in fields.values()).replace("%", "%%")
            group.add_argument(flag.name, dest=SETTING + " ".join(fields), help=described, **options)
    group.add_argument("--workspace", metavar="DIR", help="The folder to work in, if not this one.")
    group.add_argument("--set", action="append", metavar="KEY=VALUE", help="Any setting, as in shell.timeout=60.")


def _settings(args: argparse.Namespace) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for assignment in getattr(args, "set", ()):
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UsageError(f"--set takes KEY=VALUE, not {assignment!r}.")
        settings = merged(settings, nested(key.strip().split("."), Unparsed(value)))
    for name, value in vars(args).items():
        if name.startswith(SETTING):
            value = Unparsed(",".join(value)) if name == SETTING + "disable" else value
            for key in name.removeprefix(SETTING).split():
                settings = merged(settings, nested(key.split("."), value))
    return settings
