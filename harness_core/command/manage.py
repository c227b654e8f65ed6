"""The kernel's own subcommands: `harness plugins` and `harness trust`."""

import json
import sys
from argparse import ArgumentParser, Namespace
from typing import Any

from pydantic_core import to_jsonable_python

from harness_core.api.harness import Harness
from harness_core.contracts.commands import Command, SlashCommand
from harness_core.data.entries import Briefed
from harness_core.data.errors import UsageError, explain, suggest
from harness_core.data.text import printable
from harness_core.engine.context import prefix_tokens
from harness_core.log.masking import Redactor
from harness_core.log.view import estimate_tokens
from harness_core.settings.config import SWITCHES_FILE, SWITCHES_FORMAT, WORKSPACE_FILE
from harness_core.settings.plugin_files import WORKSPACE_PLUGINS
from harness_core.settings.plugins import Plugin, Plugins
from harness_core.storage.files import read_limited, read_versioned, write_versioned


async def _first_request(args: Namespace) -> tuple[Plugins, Briefed]:
    """The start of a real request, so that the tools and their cost are what a model would be sent."""
    try:
        harness = Harness(workspace=args.workspace or ".", settings=args.settings, store=":memory:", lazy=True)
        async with harness, harness.open("plugins", create=True) as run:
            return harness.plugins, await run.prefix()
    except Exception as error:  # The list is most wanted when something is broken.
        args.plugins.config.warnings.append(explain(error))
        return args.plugins, Briefed({}, [])


def _name(item: object) -> str:
    return item.name if isinstance(item, Command | SlashCommand) else type(item).__name__


def _describe(plugin: Plugin, prefix: Briefed) -> dict[str, Any]:
    specs = [spec for spec in prefix.tools if spec.owner == plugin.name]
    contributes = {
        hook.removeprefix("harness_"): [_name(item) for _, item in items]
        for hook, items in plugin.contributions.items()
        if items and not plugin.off and hook != "harness_add_hookspecs"
    }
    if prefix.instructions:
        contributes["tools"] = [spec.name for spec in specs]
    settings = to_jsonable_python(dict(plugin.settings or ()), fallback=repr, inf_nan_mode="strings")
    return {
        "name": plugin.name,
        "version": plugin.version,
        "state": "broken" if plugin.broken else "off" if plugin.off else "on",
        "reason": plugin.off,
        "guard": plugin.guard,
        "contributes": {kind: names for kind, names in contributes.items() if names},
        "settings": settings,
        "prompt_tokens": prefix_tokens(prefix.instructions.get(plugin.name, ""), specs, estimate_tokens),
    }


async def _plugins(args: Namespace) -> int:
    if args.action in ("enable", "disable"):
        return _switch(args.plugins, args.names, on=args.action == "enable")
    plugins, prefix = await _first_request(args)
    names = [args.action, *args.names] if args.action else list(plugins.all)
    _check_installed(plugins, names)
    rows = Redactor().value([_describe(plugins.all[name], prefix) for name in names])
    for warning in dict.fromkeys(plugins.config.warnings):
        print(printable(f"warning: {warning}"), file=sys.stderr)
    if args.json:
        print(json.dumps(rows, indent=2))
    elif not rows:
        print("No plugins are installed.")
    else:
        print(f"{'PLUGIN':12} {'VERSION':8} {'STATE':6} {'TOKENS':>6}  CONTRIBUTES")
        for row in rows:
            print(printable(_line(row)))
            for key, value in row["settings"].items() if args.action else ():
                print(printable(f"  {row['name']}.{key} = {json.dumps(value, ensure_ascii=False)}"))
    return 0


def _line(row: dict[str, Any]) -> str:
    parts = [
        f"{kind}: {', '.join(filter(None, names))}" if kind in ("tools", "commands") else kind.replace("_", " ")
        for kind, names in row["contributes"].items()
    ]
    what = row["reason"] or "; ".join(parts)
    return f"{row['name']:12} {row['version']:8} {row['state']:6} {row['prompt_tokens'] or '':>6}  {what}"


def _check_installed(plugins: Plugins, names: list[str]) -> None:
    for name in names:
        if name not in plugins.all:
            raise UsageError(f"No plugin {name!r} is installed.{suggest(name, plugins.all)}")


def _switch(plugins: Plugins, names: list[str], *, on: bool) -> int:
    if not names:
        raise UsageError("Name at least one plugin.")
    config, path = plugins.config, plugins.config.home / SWITCHES_FILE
    disabled = set(read_versioned(path, SWITCHES_FORMAT).get("disable", ()))
    _check_installed(plugins, [name for name in names if name not in disabled])
    write_versioned(path, SWITCHES_FORMAT, {"disable": sorted(disabled - set(names) if on else disabled | set(names))})
    still_off = type(config)(config.workspace, lenient=True).disabled
    for name in names:
        if on and name in still_off:
            raise UsageError(f"{name} is still disabled in {still_off[name].origin}. Remove it there.")
        print(f"{name} is {'enabled' if on else 'disabled'}.")
    return 0


def _plugins_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", metavar="enable|disable|NAME", help="A name alone shows its settings.")
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--json", action="store_true", help="Print everything as JSON.")


def _trust(args: Namespace) -> int:
    config = args.plugins.config
    names = [WORKSPACE_FILE, *(n for p in args.plugins.active for n in getattr(p.instance, "trusted_files", ()))]
    paths = [
        *(config.workspace / name for name in dict.fromkeys(names)),
        *sorted(config.workspace.glob(WORKSPACE_PLUGINS)),
    ]
    files = {path: read_limited(path) if path.is_file() and not args.revoke else None for path in paths}
    config.trust.update(files)
    trusted = [f"Trusted until it changes: {path}" for path, content in files.items() if content is not None]
    print(printable("\n".join(trusted) or f"No file in {config.workspace} is trusted."))
    return 0


COMMANDS = [
    Command("plugins", "List, enable or disable plugins.", _plugins, _plugins_arguments),
    Command(
        "trust",
        "Use this workspace's configuration files, as they are now.",
        _trust,
        lambda parser: parser.add_argument("--revoke", action="store_true", help="Stop trusting them."),
    ),
]
