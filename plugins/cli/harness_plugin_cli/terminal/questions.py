"""A request for approval, or a question, while it is on the screen."""

import asyncio

from harness_core import Decision, Pending
from harness_core.frontend import (
    Option,
    options,
    read_answer,
    request_notes,
    request_subjects,
    request_title,
    without_padding,
)
from harness_plugin_cli.summaries import scroll_warning
from harness_plugin_cli.terminal.painting import DIFF_STYLES, Painter, plain


def _is_grave(request: Pending) -> bool:
    """A plan needs confirmation too, but by itself it changes nothing outside the session."""
    return request.kind == "confirm" and request.action.effect != "session"


def request_lines(painter: Painter, request: Pending, who: str = "") -> list[str]:
    """All of the request: lines are wrapped, and never shortened."""
    colour = "red" if _is_grave(request) else "yellow"
    lines = painter.wrapped(plain(who + request_title(request), "bold"), "? ", f"bold {colour}")
    for subject in request_subjects(request):
        is_diff = subject.startswith("--- ") and not request.action.command
        for line in subject.replace("\r\n", "\n").split("\n") if is_diff else subject.split("\n"):
            style = DIFF_STYLES.get(line[:1], "") if is_diff else ""
            lines += painter.quoted(line, style, colour, is_prose=request.action.effect == "session")
    for note in request_notes(request):
        lines += painter.wrapped(plain(note, "dim"))
    return lines


class Question:
    """A request, its options, and the one that is selected."""

    def __init__(self, request: Pending, painter: Painter, who: str, extra: Option | None = None) -> None:
        self.request, self._who = request, who
        self.answer: asyncio.Future[Decision | None] = asyncio.get_running_loop().create_future()
        self.listening = False
        """Whether keys are meant for it. Until they are, they go on making a message to the agent."""
        self.in_scrollback = 0
        """How many lines it took there, if it did not fit on the screen."""
        self._painter, self._options = painter, options(request)
        self._options[-1:-1] = [extra] if extra else []
        self._selected = len(self._options) - 1 if _is_grave(request) else 0
        self._drawn: tuple[int, list[str]] = 0, []

    def move(self, step: int) -> None:
        """Select an option above or below, wrapping round at the ends."""
        self._selected = (self._selected + step) % max(len(self._options), 1)

    def decision(self, typed: str) -> Decision | None:
        """What Enter would decide. Text that is no answer denies the call, and is the reason."""
        if typed.strip():
            return read_answer(self.request, typed, self._options) or Decision(False, typed.strip())
        return self._options[self._selected].decision if self._options else None

    def body(self) -> list[str]:
        """The request's lines, drawn again only when the terminal's width changes."""
        if self._drawn[0] != self._painter.width:
            self._drawn = self._painter.width, request_lines(self._painter, self.request, self._who)
        return self._drawn[1]

    def choices(self, typed: str) -> list[str]:
        """The options' lines, with a mark on the one that Enter would choose given what is typed."""
        chosen, lines = self.decision(typed) if self.listening else None, [""]
        if self.in_scrollback:
            lines += self._painter.wrapped(plain(scroll_warning(self.in_scrollback), "bold yellow"), "↑ ", "yellow")
        for number, option in enumerate(self._options, 1):
            selected = chosen and (chosen is option.decision or not (chosen.approved or option.decision.approved))
            style = "bold cyan" if selected else "" if self.listening else "dim"
            label = plain(without_padding(option.label), style)
            label.append(f" ({option.word[0]})" if option.word else "", "not bold dim")
            lines += self._painter.wrapped(label, f"{'❯' if selected else ' '} {number}. ", style)
        return lines
