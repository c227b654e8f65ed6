"""One conversation: takes what the user sends, runs it, and hands the events to the transcript."""

import asyncio
import os
import signal
import time
from collections.abc import AsyncGenerator, Coroutine
from contextlib import aclosing, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness_core import (
    Blobs,
    CallOutput,
    CompactionStarted,
    Decision,
    Event,
    File,
    Harness,
    Image,
    Log,
    Pending,
    Prompt,
    ReasoningDelta,
    Reply,
    RunFinished,
    SessionBusy,
    Stop,
    UnknownSession,
    UsageError,
    UsageReported,
    explain,
    printable,
    shorten,
)
from harness_core.frontend import model_name
from harness_plugin_cli import own_command
from harness_plugin_cli.attachments import ATTACHED_WHEN_MENTIONED, attachment
from harness_plugin_cli.settings import Settings
from harness_plugin_cli.terminal import sandbox_offer
from harness_plugin_cli.terminal.commands import Commands
from harness_plugin_cli.terminal.completion import MENTION, Mentions
from harness_plugin_cli.terminal.history import PromptHistory
from harness_plugin_cli.terminal.screen import Screen, Shortcut
from harness_plugin_cli.terminal.status import Status

if TYPE_CHECKING:
    from harness_plugin_cli.terminal.transcript import Transcript

ACTIVITIES = {
    ReasoningDelta.kind: "Thinking",
    CompactionStarted.kind: "Compacting the context",
    "retry.waiting": "Waiting to try again",
}
PUNCTUATION = ".,;:!?)'\""
"""What may follow a mention in a sentence, as in: look at @shot.png, then fix it."""
BELL, UNANSWERED_SECONDS = "\a", 2
"""A request rings only once it has waited this long, so not for someone who is watching."""


class Chat:
    """The conversation on the screen. It lasts until the user leaves, or opens another stored session."""

    def __init__(self, harness: Harness, screen: Screen, session: str, piped: str = "") -> None:
        self.harness, self.session = harness, session
        self.next_session: str | None = None
        """The session that the user left this one for."""
        self.next_greeting = ""
        self.is_stored = False
        self._has_asked_about_a_command = False
        self.status = Status(model_name(harness))
        plugin = harness.plugins.get("cli")
        self._settings = plugin.settings if plugin and isinstance(plugin.settings, Settings) else Settings()
        self._screen, self._piped = screen, piped.strip()
        self._commands = Commands(self, screen)
        self._work: asyncio.Task[None] | None = None
        self._finding_window: asyncio.Task[None] | None = None
        self._activity = ""
        self._steering: list[str] = []
        """Sent, and not yet taken up by the run."""
        self._takes_input, self._left = asyncio.Event(), asyncio.Event()

    @cached_property
    def transcript(self) -> "Transcript":
        """What this session has shown. It is made on first use, so that the prompt is up before rich is imported."""
        from harness_plugin_cli.terminal.transcript import Transcript

        return Transcript(self.session, self._screen.painter, self._screen.print)

    async def run(self, *, greeting: str = "", only_task: str = "") -> None:
        """Serve until the user leaves, or `only_task` is over. The prompt is up before any plugin starts."""
        harness, loop = self.harness, asyncio.get_running_loop()
        history = PromptHistory(harness, lambda text: self.transcript.note(text, "yellow", "! "))
        with suppress(NotImplementedError, AttributeError):  # Windows.
            for number in (signal.SIGTERM, signal.SIGHUP):
                loop.add_signal_handler(number, self.leave)
        completer = Mentions(harness.config.workspace, self._commands.names)
        async with self._screen.shown(self, self._banner(), history, completer):
            self._greet(greeting)
            async with harness:
                serving = asyncio.create_task(self._serve(only_task))
                serving.add_done_callback(lambda _: self.leave())
                await self._left.wait()
                serving.cancel()
                await self._wind_down()
                with suppress(asyncio.CancelledError):
                    await serving

    async def ask(self, request: Pending) -> Decision | None:
        """Put a request to the user. If they choose the sandbox, the session is opened again with it."""
        is_first = request.kind == "ask" and bool(request.action.command) and not self._has_asked_about_a_command
        self._has_asked_about_a_command |= is_first
        offers = is_first and await sandbox_offer.can_offer(self.harness, request)
        ringing = asyncio.get_running_loop().call_later(UNANSWERED_SECONDS, self._ring)
        try:
            decision = await self._screen.ask(request, sandbox_offer.OPTION if offers else None)
        finally:
            ringing.cancel()
        if decision is not sandbox_offer.OPTION.decision:
            return decision
        self.next_session, self.next_greeting = self.session, sandbox_offer.accept(self.harness.config)
        self.harness.approver = None
        if self._work:  # The run now stops by itself, and leaves the request pending.
            self._work.add_done_callback(lambda _: self.leave())
        return None

    # What the screen asks.

    def activity(self) -> str:
        """What the spinner says is being done; empty when idle."""
        return self._activity

    def facts(self) -> list[str]:
        """The items of the status line, the most wanted first."""
        return self.status.facts()

    def who(self, session: str) -> str:
        """The label for a child's lines; empty for this session's own."""
        return self.transcript.who(session)

    def is_command(self, line: str) -> bool:
        """Whether a line is a `!` or `/` command, and so neither a prompt nor an answer."""
        return own_command.is_own_command(line) or self._commands.is_command(line)

    def live(self, rows: int) -> list[str]:
        """The unfinished reply, the running calls and the queued messages, to be drawn above the prompt."""
        label = "  ↳ Queued: " if self._activity else "  ↳ Goes with your next message: "
        lines = [self._screen.painter.line((label + printable(shorten(t, 200)), "dim")) for t in self._steering[-3:]]
        lines = ["", *lines] if lines else []
        return (self.transcript.live(rows - len(lines)) if self._activity else []) + lines

    def interrupt(self) -> None:
        """Cancel the run, or whatever else is under way, such as a `!` command."""
        if run := self.harness.running.get(self.session):
            run.stop("cancelled", now=True)
        elif self._work:
            self._work.cancel()

    def leave(self) -> None:
        """Make `run` wind down and return."""
        self._left.set()

    # What the commands ask.

    @property
    def is_running(self) -> bool:
        """Whether the agent is in a run, so that a message would steer it."""
        return self.session in self.harness.running

    def start_afresh(self) -> None:
        """Go on in a new, empty session with the same harness."""
        self.session, self.is_stored, self._steering = self.harness.new_session_id(), False, []
        del self.transcript

    def model_changed(self) -> None:
        """Show the new model's name, and look its window up again after the next request."""
        self.status.model = model_name(self.harness)
        self.status.window = self._finding_window = None

    async def carry_on(self) -> None:
        """Resume the session, and show its events until it stops."""
        await self._follow(self.harness.stream_resume(self.session))

    def _banner(self) -> str:
        workspace, home = self.harness.config.workspace, Path.home()
        place = f"~/{workspace.relative_to(home)}".removesuffix("/.") if workspace.is_relative_to(home) else workspace
        return f"  \x1b[1mharness\x1b[0m  \x1b[2m{printable(str(place))}\x1b[0m"

    def _ring(self) -> None:
        if self._settings.bell:
            self._screen.send_control(BELL)

    def _greet(self, greeting: str) -> None:
        if greeting:
            self.transcript.note(greeting, "yellow")
        if self._piped:
            self.transcript.note(f"The piped input, {len(self._piped):,} characters, will join your first message.")

    async def _serve(self, only_task: str) -> None:
        self._takes_input.set()
        if log := await self._read_status():
            self.transcript.recall(log.branch.entries)
            if await self.harness.pending(log):
                self._start(self.carry_on())
            elif (
                log.last(Prompt) and not log.branch.answered and not (await self.harness.store.info(self.session)).stop
            ):
                self.transcript.note("This session's last run did not end here. /resume carries it on.")
        warnings = self.harness.config.warnings
        while warnings:
            self.transcript.note(warnings.pop(0), "yellow", "! ")
        if only_task:
            self._start(self._turn(only_task)).add_done_callback(lambda _: self.leave())
        while True:
            line = await self._screen.lines.get()
            await self._takes_input.wait()
            if self.is_running or line is Shortcut.WHOLE_OUTPUT:
                await self._reporting(self._handle(line))
            else:
                await self._idle()
                self._start(self._handle(line))

    async def _handle(self, line: str | Shortcut) -> None:
        if line is Shortcut.WHOLE_OUTPUT:
            await self._show_whole_output()
        elif isinstance(line, Shortcut):
            await (self._commands.next_mode() if line is Shortcut.NEXT_MODE else self._commands.choose_rewind())
            if not self.is_running:
                await self._read_status()
        elif own_command.is_own_command(line):
            await self._own_command(line[1:].strip())
        else:
            await (self._command if self.is_command(line) else self._steer if self.is_running else self._turn)(line)

    async def _idle(self) -> None:
        if self._work:
            await asyncio.wait([self._work])

    def _start(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        """Input waits until the work is over, or has become a run that can be steered."""

        def ended(task: "asyncio.Task[None]") -> None:
            if task.cancelled():
                self.transcript.note("Cancelled.", "yellow", "■ ")
            self._activity = ""
            self._takes_input.set()
            self._screen.refresh()

        self._takes_input.clear()
        self._activity, self._screen.leaving = "Working", False
        self._work = asyncio.create_task(self._reporting(work))
        self._work.add_done_callback(ended)
        return self._work

    async def _reporting(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            await work
        except Exception as error:
            if os.environ.get("HARNESS_DEBUG"):
                import traceback

                traceback.print_exc()
            is_ours = isinstance(error, SessionBusy) and self.is_running
            text = "That must wait until the agent has finished. Esc cancels the turn." if is_ours else explain(error)
            self.transcript.error(self.harness.redactor.text(text))

    async def _wind_down(self) -> None:
        """A request that is open stays pending, to be asked again. Any other work is cancelled."""
        self.harness.approver = None
        if self._finding_window:
            self._finding_window.cancel()
        if self._work and (question := self._screen.question) and not question.answer.done():
            question.answer.set_result(None)
            await asyncio.wait([self._work], timeout=1)
        self.interrupt()
        await self._idle()

    def _parts(self, text: str) -> list[str | Image | File]:
        names = [quoted or bare.rstrip(PUNCTUATION) for quoted, bare in MENTION.findall(text)]
        mentioned = dict.fromkeys(self.harness.config.workspace / os.path.expanduser(name) for name in names)
        paths = [path for path in mentioned if path.suffix.lower() in ATTACHED_WHEN_MENTIONED and os.path.isfile(path)]
        return [text, *map(attachment, paths)]

    async def _turn(self, text: str) -> None:
        prompt = self._parts(text)
        prompt[0] = f"{text}\n\n{self._piped}" if self._piped else text
        await self._follow(self.harness.stream(prompt, session=self.session))

    async def _steer(self, text: str) -> None:
        await self.harness.steer(self.session, self._parts(text))
        self._steering.append(text)
        self._screen.refresh()

    async def _forget_settled_steering(self) -> None:
        """Show only what is still in the inbox. A message that was blocked leaves it without becoming a prompt."""
        if sent := len(self._steering):
            waiting = sum(item.kind == Prompt.kind for item in await self.harness.store.inbox(self.session))
            del self._steering[: max(0, sent - waiting)]

    async def _own_command(self, command: str) -> None:
        def show(text: str) -> None:
            self.transcript.show(CallOutput(own_command.SOURCE, text))

        self._commands.require_idle()
        if not command:
            raise UsageError("Put a command after the !, as in: !git status")
        with self.transcript.running_own(own_command.SOURCE, command):
            outcome = await own_command.run_command(command, self.harness.config.workspace, show)
        self.transcript.own_command(command, f"{outcome.output.rstrip()}\n{outcome.remark}")
        try:
            await own_command.tell_model(self.harness, self.session, command, outcome)
        except Stop as stop:
            self.transcript.note(f"The model will not see this. {stop.detail}", "yellow", "■ ")
        self.is_stored = True

    async def _show_whole_output(self) -> None:
        if not self.transcript.shortened:
            return self.transcript.note("No more output was shortened.")
        call = self.transcript.shortened.pop()
        whole = await Blobs(self.harness.store, self.session).get(call.blob) if call.blob else None
        self.transcript.whole(call.heading, whole.decode(errors="replace") if whole else call.text)

    async def _command(self, line: str) -> None:
        self.transcript.prompt(line)
        was_running = self.is_running
        reply = await self._commands.run(line)
        if reply.text:
            self.transcript.reply_of_command(reply.text)
        if not was_running:
            await self._read_status()
        if reply.prompt:
            await (self._steer if self.is_running else self._turn)(reply.prompt)

    async def _follow(self, events: AsyncGenerator[Event, None]) -> None:
        self._activity = "Starting the model"
        self._screen.refresh()
        await asyncio.sleep(0.04 if self._finding_window is None else 0)  # A frame, before an SDK's import blocks.
        await self.harness.models.connect(self.harness.agent.model)  # Here, a download can be cancelled.
        stop, started = "", time.monotonic()
        async with aclosing(events):
            async for event in events:
                self.transcript.show(event)
                if event.session == self.session:
                    self._see(event)
                    if isinstance(event, Reply | RunFinished):
                        await self._forget_settled_steering()
                    stop = event.result.stop if isinstance(event, RunFinished) else stop
                self._screen.refresh()
        self._takes_input.clear()
        if stop == "done" and self._steering:  # It came just too late for that run.
            self._steering.clear()
            await self.carry_on()
        elif stop != "cancelled" and time.monotonic() - started >= self._settings.long_turn_seconds:
            self._ring()

    def _see(self, event: Event) -> None:
        self.status.see(event)
        self.is_stored = True
        self._takes_input.set()
        self._activity = ACTIVITIES.get(event.kind) or self.transcript.present_todo or "Working"
        if isinstance(event, Prompt):
            if event.steering:
                del self._steering[:1]
            else:
                self._piped = ""
        elif isinstance(event, RunFinished) and event.result.stop == "blocked" and self._piped:
            self._piped = ""  # It may be the cause, and would then block every later message too.
            self.transcript.note("The piped input is dropped with that message.")
        elif isinstance(event, UsageReported) and not self._finding_window:
            self._finding_window = asyncio.create_task(self._find_window())

    async def _find_window(self) -> None:
        harness = self.harness
        with suppress(Exception):  # The status line then gives a count in place of a share.
            model = await harness.models.connect(harness.agent.model)
            self.status.window = await harness.models.window(model)
            self._screen.refresh()

    async def _read_status(self) -> Log | None:
        """From the log, which a command may have changed without an event."""
        try:
            log = await self.harness.live_log(self.session)
        except UnknownSession:
            log = None
        self.is_stored = log is not None
        self.status.read(log or Log(self.session))
        self.status.mode = await self._commands.selected(self.session, "mode") or self.status.mode
        self._screen.refresh()
        return log
