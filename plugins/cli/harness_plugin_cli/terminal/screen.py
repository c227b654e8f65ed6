"""The foot of the terminal: what is under way, the prompt and the status line. Above it is ordinary scrollback."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, redirect_stderr, redirect_stdout, suppress
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completer, ThreadedCompleter
from prompt_toolkit.filters import Condition, has_completions, is_searching
from prompt_toolkit.formatted_text import ANSI, StyleAndTextTuples
from prompt_toolkit.history import History
from prompt_toolkit.input import create_input
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.layout import AnyContainer, ConditionalContainer, Dimension, HSplit, Layout, VerticalAlign, Window
from prompt_toolkit.layout.controls import BufferControl, FormattedTextControl
from prompt_toolkit.layout.menus import CompletionsMenu
from prompt_toolkit.layout.processors import AfterInput
from prompt_toolkit.output import create_output
from prompt_toolkit.styles import Style
from prompt_toolkit.utils import get_cwidth
from prompt_toolkit.widgets import SearchToolbar

from harness_core import Decision, Pending, printable, shorten
from harness_core.frontend import Option
from harness_plugin_cli.own_command import is_own_command
from harness_plugin_cli.terminal.stray import StrayOutput

if TYPE_CHECKING:
    from harness_plugin_cli.terminal.painting import Painter
    from harness_plugin_cli.terminal.picker import Picker
    from harness_plugin_cli.terminal.questions import Question

FRAME_SECONDS, SPIN_SECONDS = 0.03, 0.1
QUIET_TICKS, TICK_SECONDS = 10, 0.05
"""A request takes keys only after the keyboard has been still for this long."""
SECOND_ESC_SECONDS = 1.0
SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
MENU_ROWS, INPUT_ROWS, FRAME_ROWS = 7, 10, 4
BEGIN_FRAME, END_FRAME = "\x1b[?2026h", "\x1b[?2026l"  # Terminals that know these show a frame only when it is whole.
STYLE = Style.from_dict(
    {
        "accent": "ansicyan bold",
        "completion-menu": "bg:default fg:default",
        "completion-menu.completion": "bg:default fg:default",
        "completion-menu.completion.current": "bg:default fg:ansicyan bold noreverse",
        "completion-menu.meta.completion": "bg:default fg:default dim",
        "completion-menu.meta.completion.current": "bg:default fg:ansicyan nodim",
    }
)


class Shortcut(Enum):
    """A key that waits its turn among the lines that were sent, so that a mode is set before the prompt after it."""

    NEXT_MODE = auto()
    REWIND = auto()
    WHOLE_OUTPUT = auto()


class Owner(Protocol):
    """What the screen asks of the chat."""

    def activity(self) -> str:
        """What is being done, or nothing when idle."""

    def live(self, rows: int) -> list[str]:
        """The lines that are not final yet, which are drawn anew each frame in at most `rows` rows."""

    def facts(self) -> list[str]:
        """The items of the status line. A narrow window drops the last."""

    def who(self, session: str) -> str:
        """What to put before a request from this session: a child's name, or nothing."""

    def is_command(self, line: str) -> bool:
        """Whether a line goes to the chat even while a question or a picker is open."""

    def interrupt(self) -> None:
        """Cancel what is under way, for Esc and Ctrl+C."""

    def leave(self) -> None:
        """End the chat, because the user asked or the terminal has gone."""


class Screen:
    """Draws the foot, takes the keys, and prints what is final above."""

    owner: Owner

    def __init__(self, bindings: Callable[["Screen"], KeyBindings]) -> None:
        self._bindings = bindings
        self.lines: asyncio.Queue[str | Shortcut] = asyncio.Queue()
        """What the user has sent."""
        self.question: Question | None = None
        self.picker: Picker | None = None
        self._escaping_until = 0.0
        self.leaving = False
        """Whether Ctrl-C was just pressed with nothing to cancel."""
        self._output = create_output()
        self._output.enable_cpr = False  # type: ignore[attr-defined]  # Its answer would be waited for at each print.
        self._stray = StrayOutput(self.print)
        self._unprinted: list[str] = []
        self._above: list[str] = []
        self._quiet_ticks = 0
        self._busy_since = 0.0

    @cached_property
    def painter(self) -> "Painter":
        """The painter for this terminal's width. It is made on first use, since it imports rich."""
        from harness_plugin_cli.terminal.painting import Painter

        return Painter(lambda: self._output.get_size().columns)

    def print(self, lines: list[str]) -> None:
        """Add lines to the scrollback, at the next frame."""
        self._unprinted += lines
        self.refresh()

    def refresh(self) -> None:
        """Ask for a new frame. Requests that come close together share one."""
        self._app.invalidate()

    def send_control(self, sequence: str) -> None:
        """Send the terminal something that draws nothing, such as the bell."""
        self._output.write_raw(sequence)
        self._output.flush()

    @property
    def escaping(self) -> bool:
        """Whether Esc was just pressed with nothing to cancel."""
        return time.monotonic() < self._escaping_until

    @escaping.setter
    def escaping(self, pressed: bool) -> None:
        self._escaping_until = time.monotonic() + SECOND_ESC_SECONDS if pressed else 0
        asyncio.get_running_loop().call_later(SECOND_ESC_SECONDS, self.refresh)

    def clear(self) -> None:
        """Empty the window. The scrollback stays."""
        self._unprinted = []
        self._app.renderer.clear()

    def offer_text(self, text: str) -> None:
        """Put text in the editor, before anything that has been typed there."""
        self.buffer.text = printable(text) + self.buffer.text
        self.buffer.cursor_position = len(self.buffer.text)

    def open_editor(self) -> None:
        """Let the user edit the message in $VISUAL or $EDITOR."""
        if not os.isatty(0):  # The piped input has been read, and the editor needs the keyboard there.
            os.dup2(self._app.input.fileno(), 0)
        self.buffer.open_in_editor()

    async def pick(self, title: str, rows: Sequence[str], selected: int = 0) -> int | None:
        """Let the user choose a row. None if they choose none."""
        from harness_plugin_cli.terminal.picker import Picker

        self.picker = Picker(title, rows, self.painter, selected)
        try:
            self.refresh()
            return await self.picker.answer
        finally:
            self.picker = None
            self.refresh()

    @asynccontextmanager
    async def shown(self, owner: Owner, banner: str, history: History, completer: Completer) -> AsyncIterator[None]:
        """Draw the prompt and take the keys for the length of the block. Stray prints go to the scrollback."""
        self.owner, self._unprinted = owner, ["", banner]
        self.buffer = Buffer(
            history=history,
            completer=ThreadedCompleter(completer),
            complete_while_typing=Condition(lambda: not self.picker),
            tempfile_suffix=".md",
        )
        self._app = app = self._application()
        drawn = asyncio.Event()
        app.after_render += lambda _: drawn.set()
        with redirect_stdout(self._stray), redirect_stderr(self._stray):
            running = asyncio.create_task(app.run_async(set_exception_handler=False))
            running.add_done_callback(lambda _: (drawn.set(), owner.leave()))  # type: ignore[func-returns-value]
            spinning = asyncio.create_task(self._spin())
            try:
                await drawn.wait()
                yield
            finally:
                spinning.cancel()
                if app.is_running and not app.is_done:
                    app.exit()
                with suppress(EOFError, OSError):  # The terminal has gone.
                    await running
                    self._print_now()

    async def ask(self, request: Pending, extra: Option | None = None) -> Decision | None:
        """Show a request, perhaps with one more option, and wait for the answer."""
        from harness_plugin_cli.terminal.questions import Question

        self.question = question = Question(request, self.painter, self.owner.who(request.session), extra)
        self._quiet_ticks = 0
        try:
            self.refresh()
            # Counted in ticks, not by the clock, so that a stall cannot pass for quiet while keys wait unread.
            while self._quiet_ticks < QUIET_TICKS and not question.answer.done():
                await asyncio.sleep(TICK_SECONDS)
                self._quiet_ticks = 0 if self.buffer.text else self._quiet_ticks + 1
            question.listening = True
            self.refresh()
            return await question.answer
        finally:
            self.question = None
            self.refresh()

    def submit(self) -> None:
        """Give what is typed to the picker, to the question or else to the chat, for Enter."""
        text, question = self.buffer.text, self.question
        if self.picker and not self.picker.answer.done():
            self.picker.search(text)
            if not self.owner.is_command(text):
                if self.picker.choose():
                    self.buffer.reset()
                return
            self.picker.close()
        if question and question.listening and not self.owner.is_command(text):
            if (decision := question.decision(text)) and not question.answer.done():
                question.answer.set_result(decision)
            self.buffer.reset()
        elif text.strip():
            self.buffer.reset(append_to_history=True)
            self.lines.put_nowait(text.strip())

    def _application(self) -> Application[None]:
        def text(content: object, **options: bool) -> Window:
            return Window(FormattedTextControl(content), dont_extend_height=True, **options)  # type: ignore[arg-type]

        search = SearchToolbar(ignore_case=True)
        self._input = Window(
            BufferControl(
                self.buffer,
                [AfterInput(self._placeholder)],
                search_buffer_control=search.control,
                preview_search=True,
            ),
            height=lambda: Dimension(min=1, max=max(1, min(INPUT_ROWS, self._output.get_size().rows // 3))),
            dont_extend_height=True,
            wrap_lines=True,
            get_line_prefix=lambda line, wraps: [("class:accent", "  " if line or wraps else "› ")],
        )
        rule = Window(height=1, char="─", style="dim")
        foot = ConditionalContainer(text(self._status_line), ~has_completions)
        parts: list[AnyContainer] = [
            text(lambda: ANSI("\n".join(self._above)), wrap_lines=True),
            rule,
            self._input,
            rule,
            search,
        ]
        app: Application[None] = Application(
            Layout(HSplit([*parts, CompletionsMenu(MENU_ROWS), foot], align=VerticalAlign.TOP), self._input),
            style=STYLE,
            key_bindings=self._bindings(self),
            erase_when_done=True,
            min_redraw_interval=FRAME_SECONDS,
            before_render=lambda _: self._prepare_frame(),
            after_render=lambda _: self._end_frame(),
            input=create_input(always_prefer_tty=True),
            output=self._output,
        )
        app.ttimeoutlen = app.timeoutlen = 0.05  # Esc is also how Alt and the arrows begin.
        app.key_processor.before_key_press += lambda _: self._key_pressed()
        return app

    def _key_pressed(self) -> None:
        self._quiet_ticks = 0

    async def _spin(self) -> None:
        while True:
            await asyncio.sleep(SPIN_SECONDS)
            if self.owner.activity() and not self.question and not self.picker:
                self.refresh()

    def _prepare_frame(self) -> None:
        rows, columns = self._output.get_size()
        self.leaving &= not self.buffer.text
        # The top row is left alone: tmux takes erasing from there for clearing, and copies the screen to its history.
        room = rows - self._input.preferred_height(columns, rows).preferred - FRAME_ROWS - 1
        room -= MENU_ROWS if self.buffer.complete_state else 0
        self._output.write_raw(BEGIN_FRAME)
        if question := self.question:
            self._above = self._question_lines(question, room)
        elif self.picker:
            self.picker.search(self.buffer.text)
            self._above, self._busy_since = self.picker.lines(room), 0
        else:
            foot = [self._stray.unfinished] if self._stray.unfinished.strip() else []
            foot += self._spinner(columns)
            self._above = [*self.owner.live(room - len(foot)), *foot, ""]
        if not (question and question.in_scrollback):  # Nothing may push a request that is there further away.
            self._print_now()

    def _end_frame(self) -> None:
        self._output.write_raw(END_FRAME)
        self._output.flush()

    def _question_lines(self, question: "Question", room: int) -> list[str]:
        body = ["", *question.body()]
        if not question.in_scrollback and len(body) + len(question.choices(self.buffer.text)) > room:
            question.in_scrollback = len(body) - 1
            self._unprinted += body
            self._print_now()
        return ([] if question.in_scrollback else body) + question.choices(self.buffer.text)

    def _print_now(self) -> None:
        """Not through `run_in_terminal`, which leaves raw mode and so would echo keys and turn Ctrl-C into a signal."""
        if self._unprinted:
            lines, self._unprinted = self._unprinted, []
            self._app.renderer.erase()
            self._output.write_raw("".join(f"{line}\r\n" for line in lines))
            self._output.flush()

    def _spinner(self, columns: int) -> list[str]:
        now = time.monotonic()
        if not (activity := self.owner.activity()):
            self._busy_since = 0
            return []
        self._busy_since = self._busy_since or now
        minutes, seconds = divmod(int(now - self._busy_since), 60)
        elapsed = f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"
        frame = SPINNER[int(now / SPIN_SECONDS) % len(SPINNER)]
        doing = printable(shorten(activity, max(columns // 2, 10)))
        return ["", self.painter.line((f"{frame} ", "cyan"), doing, (f"  {elapsed} · Esc cancels", "dim"))]

    def _placeholder(self) -> StyleAndTextTuples:
        if self.buffer.text or is_searching():
            return []
        if question := self.question:
            asks = question.request.kind == "question"
            hint = "Type your answer" if asks else "Enter confirms · ↑ ↓ choose · or type what to do instead"
            hint = hint if question.listening else ""
        elif self.picker:
            hint = "Type to search · ↑ ↓ choose · Enter confirms · Esc closes"
        else:
            hint = (
                "Type to steer"
                if self.owner.activity()
                else "Give a task · @ for files · / for commands · ! for the shell"
            )
        return [("dim", shorten(hint, max(self._output.get_size().columns - 4, 4)))]

    def _status_line(self) -> StyleAndTextTuples:
        if self.leaving:
            return [("", "  Press Ctrl+C again to leave.")]
        if self.escaping:
            return [
                ("", f"  Press Esc again to {'clear this' if self.buffer.text else 'go back to an earlier prompt'}.")
            ]
        if is_own_command(self.buffer.text):
            return [("ansiyellow", "  This runs in your own shell, and the model sees the output.")]
        if self.question and not self.question.listening and self.buffer.text:
            return [("ansiyellow", "  Send or clear your message, and then answer.")]
        facts = [printable(fact) for fact in self.owner.facts()]
        while facts[1:] and get_cwidth(" · ".join(facts)) > self._output.get_size().columns - 3:
            facts.pop()
        return [("dim", "  " + " · ".join(facts))]
