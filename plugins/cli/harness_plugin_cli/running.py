"""The subcommands that run the agent."""

import asyncio
import json
import select
import shlex
import signal
import sys
from argparse import Namespace
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from typing import Any

from harness_core import (
    Decision,
    Event,
    Harness,
    Image,
    NeedsProgram,
    Pending,
    RunFinished,
    SessionBusy,
    SlashReply,
    UsageError,
    in_thread,
    printable,
    stop_signals,
    suggest,
    without_password,
)
from harness_core.frontend import COMMAND, Ask, Asker, SlashCommands
from harness_plugin_cli.asking import LineReader, someone_is_there
from harness_plugin_cli.attachments import attachment
from harness_plugin_cli.choosing import harness_for
from harness_plugin_cli.progress import Progress, note, print_json
from harness_plugin_cli.summaries import pending_text

EXIT_STATUS = {"done": 0, "error": 1, "needs_approval": 3, "cancelled": 130}
A_LIMIT = 4
STDIN_SECONDS = 5
STDIN_LIMIT = 10_000_000


def piped_input(*, needed: bool) -> str:
    """What was piped in. Unless it is needed, a silent pipe is not waited for."""
    if not sys.stdin or sys.stdin.isatty():
        return ""
    with suppress(OSError):  # Windows cannot select on a pipe, and simply reads.
        if not needed and not select.select([sys.stdin], [], [], STDIN_SECONDS)[0]:
            # A person's pipeline will end. A pipe that a program left open may never.
            if not sys.stderr.isatty():
                note(f"Nothing came on stdin in {STDIN_SECONDS} s, so it is left out. To wait, add - to the task.")
                return ""
            note("Waiting for the piped input…")
    data = sys.stdin.buffer.read(STDIN_LIMIT + 1)
    if len(data) > STDIN_LIMIT:
        raise UsageError(f"The piped input is over {STDIN_LIMIT:,} bytes. Save it in the workspace, and name the file.")
    return data.decode("utf-8-sig", errors="replace")


def harness_arguments(args: Namespace, ask: Ask | None) -> dict[str, Any]:
    """The arguments of `Harness` that the flags amount to."""
    approver = Asker(ask, yes=args.yes, yes_to_all=args.yes_to_all)
    return {"settings": args.settings, "approver": approver, "lazy": True, "workspace": args.workspace}


def _arguments(args: Namespace) -> dict[str, Any]:
    return harness_arguments(args, LineReader() if someone_is_there() and not args.json else None)


def store_flag(args: Namespace) -> str:
    """What a suggested command needs in order to find the same store."""
    store = args.settings.get("store")
    return f" --store {shlex.quote(without_password(store))}" if store else ""


async def _follow(harness: Harness, session: str, events: AsyncGenerator[Event, None], args: Namespace) -> int:
    def interrupt() -> None:
        loop.remove_signal_handler(signal.SIGINT)  # A second Ctrl-C ends the program.
        if run := harness.running.get(session):
            run.stop("cancelled", now=True)

    if harness.config.core.unattended:  # A terminal may be attached, but nobody is watching it.
        harness.approver = Asker(None, yes=args.yes, yes_to_all=args.yes_to_all)
    with suppress(UsageError):  # The run says what is wrong. A resumed one may have a model of its own.
        await harness.models.connect()  # Before the handlers, so that Ctrl-C also stops a download.
    loop = asyncio.get_running_loop()
    with suppress(NotImplementedError):  # On Windows, asyncio's own handler cancels us, to the same effect.
        for number in stop_signals():
            loop.add_signal_handler(number, interrupt)
    show: Callable[[Event], None] = print_json if args.json else Progress(session, store_flag(args))
    stop = "error"
    async with aclosing(events):
        async for event in events:
            show(event)
            if isinstance(event, RunFinished):
                stop = event.result.stop
    return EXIT_STATUS.get(stop, A_LIMIT)


async def _slash_reply(harness: Harness, session: str, task: str) -> SlashReply | None:
    """None if the task is no command. It may merely start with a path, as in "/tmp is full"."""
    if not (typed := COMMAND.fullmatch(task)):
        return None
    commands = SlashCommands(harness, [])
    if typed[1] not in (names := await in_thread(commands.names)):
        note(f"There is no command /{typed[1]}, so the task is sent as it is.{suggest(typed[1], names)}")
        return None
    return await commands.call(session, typed[1], typed[2] or "")


async def run(args: Namespace) -> int:
    """`harness run`."""
    task = " ".join(word for word in args.task if word != "-")
    piped = piped_input(needed=not task or "-" in args.task)
    if not (task + piped).strip():
        raise UsageError('Give a task, as in: harness run "Fix the failing test"')
    attached = [*map(Image.from_path, args.image), *map(attachment, args.file)]
    may_ask = someone_is_there() and not args.json
    async with await harness_for(args.session, _arguments(args), may_ask=may_ask) as harness:
        session = harness.new_session_id() if args.session is None else args.session
        if reply := await _slash_reply(harness, session, task):
            if not reply.prompt:
                print(json.dumps({"text": reply.text}) if args.json else printable(reply.text))
                return 0
            if reply.text:
                note(reply.text)
            task = reply.prompt
        prompt = "\n\n".join(filter(str.strip, [task, piped]))
        events = harness.stream([prompt, *attached], session=session)
        if not args.json:
            note(f"Session {session}")  # Now, because after a crash this is how to find it.
        return await _follow(harness, session, events, args)


async def _carry_on(args: Namespace, decide: Callable[[list[Pending]], dict[str, Any]] | None = None) -> int:
    async with await Harness.restore(args.session, **_arguments(args)) as harness:
        if decide:
            await harness.decide(args.session, **decide(await harness.pending(args.session)))
        try:
            return await _follow(harness, args.session, harness.stream_resume(args.session), args)
        except NeedsProgram as error:
            if not decide:
                raise
            note(str(error))
            return EXIT_STATUS["needs_approval"] if await harness.pending(args.session) else 0
        except SessionBusy as error:
            if not decide:
                raise
            raise SessionBusy(f"{error} The decision is recorded, and that run will act on it.") from error


def _chosen(args: Namespace, pending: list[Pending], *, kinds: tuple[str, ...], verb: str) -> list[str]:
    fitting = [request.id for request in pending if request.kind in kinds]
    if args.call and getattr(args, "all", False):
        raise UsageError("Give a call or --all, not both.")
    if args.call:
        matches = [call for call in fitting if call.startswith(args.call)]
        return matches if len(matches) == 1 else [args.call]
    if len(fitting) == 1 or (fitting and getattr(args, "all", False)):
        return fitting
    problem = f"Say which to {verb}." if fitting else f"There is nothing to {verb} in session {args.session!r}."
    raise UsageError(f"{problem}\n{pending_text(args.session, pending, store_flag(args))}".strip())


async def resume(args: Namespace) -> int:
    """`harness resume`."""
    return await _carry_on(args)


async def approve(args: Namespace) -> int:
    """`harness approve`."""

    def decide(pending: list[Pending]) -> dict[str, Any]:
        calls = _chosen(args, pending, kinds=("ask", "confirm"), verb="approve")
        for request in pending:
            if request.id in calls and args.scope != "once" and not request.offer:
                raise UsageError(f"Call {request.id} can be approved only once: no plugin would remember it.")
            if request.id in calls and args.similar and not request.similar_offer:
                raise UsageError(f"Call {request.id} offers no grant for similar commands. Leave --similar out.")
        scope: Any = "session" if args.similar and args.scope == "once" else args.scope
        return {"approve": dict.fromkeys(calls, Decision(True, scope=scope, similar=args.similar))}

    return await _carry_on(args, decide)


async def deny(args: Namespace) -> int:
    """`harness deny`."""

    def decide(pending: list[Pending]) -> dict[str, Any]:
        calls = _chosen(args, pending, kinds=("ask", "confirm", "question"), verb="deny")
        return {"deny": dict.fromkeys(calls, args.reason)}

    return await _carry_on(args, decide)


async def answer(args: Namespace) -> int:
    """`harness answer`."""

    def decide(pending: list[Pending]) -> dict[str, Any]:
        [call] = _chosen(args, pending, kinds=("question",), verb="answer")
        return {"answers": {call: args.text}}

    return await _carry_on(args, decide)
