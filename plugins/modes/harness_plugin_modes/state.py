"""Which mode a session is in. The log decides; the setting only asks for a change."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from harness_core import Config, Entry, Event, Harness, Log, Middleware, Order, Prompt, Run, Stopped, UsageError
from harness_plugin_modes.settings import Mode, Settings


@dataclass
class ModeChanged(Entry):
    """The session is in another mode from here on."""

    kind = "modes.changed"
    mode: str
    by: Literal["user", "model"] = "user"
    """A change that the user approved is the user's."""
    read_only: bool = False
    """Whether the mode can neither write nor execute."""
    plan: str = ""
    """What the user approved, if the change needed approval."""

    def summary(self) -> str:
        return f"Mode: {self.mode}"


@dataclass
class ModeRequested(Entry):
    """One harness has applied its `--mode` to the session. It does so once, so that it cannot undo a later change."""

    kind = "modes.requested"
    mode: str
    harness: str


class Modes(Middleware):
    """The modes that exist, and which one a run is in."""

    order = Order.MODES  # Before other middleware can make a call.

    def __init__(self, settings: Settings, config: Config) -> None:
        self.settings = settings
        self.available = settings.available
        self._given = "mode" in config.given("modes")
        self._restored = config.restored
        self._identity = secrets.token_hex(4)
        self._working: dict[str, Run] = {}

    def name_in(self, log: Log) -> str:
        """The mode that a session's next run will be in, counting a `--mode` that has yet to be applied."""
        changed = log.last(ModeChanged)
        is_due = self._given and not self._has_asked(log)
        return changed.mode if changed and not is_due else self.settings.mode

    def name(self, run: Run) -> str:
        """The name of a run's mode. A child has none of its own: those of its ancestors hold for it."""
        changed = run.last(ModeChanged)
        return changed.mode if changed else "execute" if run.parent else self.settings.mode

    def mode(self, run: Run) -> Mode:
        """The definition of a run's mode. Raises `UsageError` if the settings no longer have it."""
        if (name := self.name(run)) not in self.available:
            raise UsageError(f"The session is in mode {name!r}, which is no longer defined. Choose one with --mode.")
        return self.available[name]

    def change(self, run: Run, name: str, by: Literal["user", "model"] = "user", plan: str = "") -> None:
        """Log a switch, which holds from the next call that is judged."""
        run.append(ModeChanged(name, by, not self.available[name].permitted & {"write", "execute"}, plan))

    async def switch(self, harness: Harness, session: str, name: str) -> None:
        """The user's change. During a turn it holds from the next call, since each is judged just before it starts."""
        while session in harness.running and session not in self._working:  # The run is just starting, or ending.
            await asyncio.sleep(0.01)
        if run := self._working.get(session):
            self.change(run, name)
            return await run.commit()
        async with harness.open(session, create=True) as run:
            self.apply_setting(run)
            self.change(run, name)

    def apply_setting(self, run: Run, *, resuming: bool = False) -> None:
        """A flag or an argument switches the session, once. A value from elsewhere is only where a new one starts."""
        wanted, changed, asked = self.settings.mode, run.last(ModeChanged), run.last(ModeRequested)
        # A program that starts again with its usual arguments, to carry a run on, is not asking anew.
        repeated = resuming and not self._restored and asked and asked.mode == wanted
        if self._given and not self._has_asked(run.log):
            run.append(ModeRequested(wanted, self._identity))
            if not repeated and not (changed and (changed.mode, changed.by) == (wanted, "user")):
                self.change(run, wanted)
        elif not changed and wanted != "execute":
            self.change(run, wanted)

    def _has_asked(self, log: Log) -> bool:
        return any(asked.harness == self._identity for asked in log.entries(ModeRequested))

    def observe(self, run: Run, event: Event) -> None:
        # Here the mode is committed together with the prompt, so no crash can part them.
        if type(event) is Prompt and not event.steering and not run.parent:
            self.apply_setting(run)

    async def run(self, run: Run, call_next: Callable[[], Awaitable[Stopped]]) -> Stopped:
        if not run.parent:
            self.apply_setting(run, resuming=True)
        self.mode(run)
        if run.parent:
            return await call_next()
        self._working[run.session] = run
        try:
            return await call_next()
        finally:
            del self._working[run.session]
