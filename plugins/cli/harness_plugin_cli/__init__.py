"""The subcommands of `harness`, and its interactive terminal. Each imports its own code only when it is chosen."""

from argparse import SUPPRESS, ArgumentParser
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from harness_core import Command, SlashCommand, hookimpl
from harness_plugin_cli.missing import missing_command as missing_command  # The kernel looks for it here.
from harness_plugin_cli.settings import Settings as Settings


def _later(module: str, function: str) -> Callable[[Any], Any]:
    return lambda args: getattr(import_module(f"{__name__}.{module}"), function)(args)


def _approving(parser: ArgumentParser, default: object = SUPPRESS) -> None:
    """`harness` itself has these flags too. A subcommand's default would undo one that was given before it."""
    for flag, effect in ("--yes", "every call that merely asks"), ("--yes-to-all", "dangerous ones too. Take care"):
        parser.add_argument(flag, action="store_true", default=default, help=f"Approve {effect}.")


def _interactive(parser: ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group()
    which.add_argument("-c", "--continue", dest="latest", action="store_true", help="Open the latest session here.")
    which.add_argument("--session", metavar="ID", help="Name the session, or open the one with this name.")
    _approving(parser, False)


def _running(parser: ArgumentParser) -> None:
    _approving(parser)
    parser.add_argument("--json", action="store_true", help="Print each event as a line of JSON.")


def _run(parser: ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", nargs="*", help="What to do. Piped input is added to it.")
    parser.add_argument("--session", metavar="ID", default=SUPPRESS, help="Name the session, or continue that one.")
    parser.add_argument("--image", metavar="FILE", action="append", default=[], help="Attach an image.")
    parser.add_argument("--file", metavar="FILE", action="append", default=[], help="Attach a PDF or a text file.")
    _running(parser)


def _resume(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="ID")
    _running(parser)


def _decide(parser: ArgumentParser) -> None:
    _resume(parser)
    parser.add_argument("call", metavar="CALL", nargs="?", help="It may be left out when only one is pending.")
    parser.add_argument("--all", action="store_true", help="Every call that is pending now.")


def _approve(parser: ArgumentParser) -> None:
    _decide(parser)
    scopes = ["once", "session", "always"]
    parser.add_argument("--scope", choices=scopes, default="once", help="How long the approval stands.")
    parser.add_argument("--similar", action="store_true", help="Also allow the similar commands that it offered.")


def _deny(parser: ArgumentParser) -> None:
    _decide(parser)
    parser.add_argument("--reason", default="", help="Tell the model why.")


def _answer(parser: ArgumentParser) -> None:
    _resume(parser)
    parser.add_argument("text", metavar="TEXT")
    parser.add_argument("--call", metavar="CALL", help="Which question, if several are pending.")


def _steer(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="ID")
    parser.add_argument("text", metavar="TEXT")


def _sessions(parser: ArgumentParser) -> None:
    parser.add_argument("--limit", type=int, metavar="N", help="Only the N latest.")
    parser.add_argument("--json", action="store_true", help="Print each session as a line of JSON.")


def _show(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="ID")
    parser.add_argument("--json", action="store_true", help="Print each entry of the log as a line of JSON.")


def _file(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", type=Path)


def _export(parser: ArgumentParser) -> None:
    _file(parser)
    parser.add_argument("sessions", metavar="ID", nargs="*", help="By default, all.")


def _delete(parser: ArgumentParser) -> None:
    parser.add_argument("sessions", metavar="ID", nargs="+")


def _prune(parser: ArgumentParser) -> None:
    parser.add_argument("--older-than", dest="days", type=float, metavar="DAYS", required=True)
    parser.add_argument("--unfinished", action="store_true", help="Those that did not end as done, too.")
    parser.add_argument("--dry-run", action="store_true", help="Only list them.")


@hookimpl
def harness_commands() -> list[Command | SlashCommand]:
    about = "An agent for long work. With no command, it opens in this terminal."
    return [
        Command("", about, _later("terminal", "main"), _interactive, agent_flags=True),
        Command("demo", "Watch a scripted model fix a bug. Needs no key.", _later("demo", "demo"), _approving),
        Command("run", "Run a task.", _later("running", "run"), _run, agent_flags=True),
        Command("resume", "Carry a session on.", _later("running", "resume"), _resume, agent_flags=True),
        Command("approve", "Approve a call, and carry on.", _later("running", "approve"), _approve, agent_flags=True),
        Command("deny", "Deny a call, and carry on.", _later("running", "deny"), _deny, agent_flags=True),
        Command("answer", "Answer a question, and carry on.", _later("running", "answer"), _answer, agent_flags=True),
        Command("steer", "Send a message to a running session.", _later("stored", "steer"), _steer),
        Command(
            "cancel",
            "Stop a running session.",
            _later("stored", "cancel"),
            lambda parser: parser.add_argument("session", metavar="ID"),
        ),
        Command("sessions", "List the sessions.", _later("stored", "sessions"), _sessions),
        Command("show", "Print a session, also while it runs.", _later("stored", "show"), _show),
        Command("export", "Write sessions to a file.", _later("archive", "export"), _export),
        Command("import", "Read sessions from such a file.", _later("archive", "import_"), _file),
        Command("delete", "Delete sessions.", _later("archive", "delete"), _delete),
        Command("prune", "Delete old sessions.", _later("archive", "prune"), _prune),
        SlashCommand("context", "Show what fills the model's window, by plugin.", _later("context", "context")),
        SlashCommand("export", "Write the conversation as Markdown: /export FILE.", _later("exporting", "export")),
        SlashCommand("init", "Have the agent write an AGENTS.md for this project.", _later("slash", "init")),
        SlashCommand("cost", "Show this session's tokens and cost.", _later("slash", "cost")),
        SlashCommand("plugins", "List the plugins.", _later("slash", "plugins")),
        SlashCommand("sessions", "List this workspace's latest sessions.", _later("slash", "sessions")),
    ]
