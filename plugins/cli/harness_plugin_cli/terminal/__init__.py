"""The interactive terminal. It imports prompt_toolkit for the first prompt, and rich only for the first output."""

import os
import shlex
import sys
from argparse import Namespace

from harness_core import Decision, Harness, Pending
from harness_core.frontend import latest_session
from harness_plugin_cli import running
from harness_plugin_cli.choosing import harness_for
from harness_plugin_cli.progress import note
from harness_plugin_cli.stored import store_harness


def has_terminal() -> bool:
    """Whether standard output is a terminal that can be drawn on."""
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


async def _latest_session(args: Namespace) -> str:
    async with store_harness(args) as harness:
        return await latest_session(harness.store, harness.config.workspace)


async def main(args: Namespace) -> int:
    """`harness` with no command: the terminal interface, or a plain run where there is no terminal."""
    if args.latest:
        args.session = await _latest_session(args)
    if not has_terminal():
        return await running.run(Namespace(**vars(args), task=[], image=[], file=[], json=False))

    from harness_plugin_cli.terminal.chat import Chat
    from harness_plugin_cli.terminal.keys import bindings
    from harness_plugin_cli.terminal.screen import Screen

    async def ask(request: Pending) -> Decision | None:
        return await chat.ask(request)

    session, piped, greeting = args.session, running.piped_input(needed=False), ""
    while True:
        screen = Screen(bindings)
        harness = await harness_for(session, running.harness_arguments(args, ask), may_ask=True)
        chat = Chat(harness, screen, Harness.new_session_id() if session is None else session, piped)
        await chat.run(greeting=greeting)
        if chat.next_session is None:
            break
        session, piped, greeting = chat.next_session, "", chat.next_greeting
    if chat.is_stored:
        note(f"\nTo come back: harness --session {shlex.quote(chat.session)}{running.store_flag(args)}")
    return 0
