"""Takes the snapshots around a call, off the event loop."""

import asyncio
import os
import secrets
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from harness_core import Branched, Call, Config, HarnessError, Pause, Prompt, Run, ToolResult, Verdict
from harness_plugin_files.paths import inside
from harness_plugin_files.rules import Rules
from harness_plugin_rewind.alibis import take_alibi
from harness_plugin_rewind.blame import Subject
from harness_plugin_rewind.database import PULSE_SECONDS, explained, folder_for
from harness_plugin_rewind.entries import Recording, Unrecorded
from harness_plugin_rewind.listing import TooLarge
from harness_plugin_rewind.losses import first_loss
from harness_plugin_rewind.pruning import prune_daily
from harness_plugin_rewind.scan import Scanner
from harness_plugin_rewind.settings import MB, Settings
from harness_plugin_rewind.store import Snapshots

T = TypeVar("T")


@dataclass
class _Uncopied:
    """What a run knows about files that cannot be copied."""

    asked: set[str] = field(default_factory=set)
    """The calls that were made to ask for that reason. If one starts, it may go on without a copy."""
    failures: dict[tuple[str, ...], str] = field(default_factory=dict)
    """By a call's paths, why copying them failed although it had looked possible."""

    @classmethod
    def of(cls, run: Run) -> "_Uncopied":
        known: _Uncopied = run.state.setdefault(cls, cls())
        return known


class Recorder:
    """Owns a workspace's snapshots, and the one thread that uses them."""

    def __init__(self, settings: Settings, config: Config) -> None:
        self.settings = settings
        self._folder = folder_for(config.home, config.workspace)
        self._thread = ThreadPoolExecutor(1, "harness-rewind")
        self._snapshots: Snapshots | None = None

    async def use(self, run: Run, work: Callable[[Snapshots], T]) -> T:
        """Work is done in the order asked, and is finished even if the caller is cancelled."""
        private = Rules.of(run).private

        def guarded() -> T:
            with explained(self._folder):
                if not self._snapshots:
                    scanner = Scanner(run.workspace, self.settings, private)
                    self._snapshots = Snapshots(self._folder, scanner, self.settings.max_store_mb * MB)
                    prune_daily(self._folder.parent, self.settings.keep_days)
                return work(self._snapshots)

        return await asyncio.shield(asyncio.wrap_future(self._thread.submit(guarded)))

    async def aclose(self) -> None:
        """Finish the work that was asked for, and close the store."""
        await asyncio.wrap_future(self._thread.submit(lambda: self._snapshots and self._snapshots.close()))
        self._thread.shutdown()

    async def why_not_copied(self, run: Run, paths: list[str]) -> str | None:
        """Why these paths from the workspace could not be copied before a change, or None if they could."""
        if not _any_exists(run, paths):
            return None
        if failure := _Uncopied.of(run).failures.get(tuple(paths)):
            return failure
        key = _current_key(run.root) or ""
        try:
            await self.use(run, lambda snapshots: snapshots.check(key, paths))
        except HarnessError as error:
            return str(error)
        return None

    async def why_lost(self, run: Run, paths: Collection[str], *, caches: bool) -> str | None:
        """Why a command that changed or deleted these absolute paths would lose something, or None if it would not."""
        top = os.path.join(run.workspace, "")
        if not (existing := [path for path in paths if os.path.lexists(path)]):
            return None
        if outside := [path for path in existing if not os.path.join(path, "").startswith(top)]:
            return f"{outside[0]} is outside the workspace."
        key = _current_key(run.root) or ""

        def look(snapshots: Snapshots) -> str | None:
            snapshots.refresh(key)
            return first_loss(snapshots, [path[len(top) :] for path in existing], run.root.log, caches=caches)

        try:
            return await self.use(run, look)
        except HarnessError as error:
            return str(error)

    async def judge(self, call: Call) -> Verdict | None:
        """A file tool's change asks if it could not be undone."""
        paths, asked = _paths(call), _Uncopied.of(call.run).asked
        if paths and (reason := await self.why_not_copied(call.run, paths)):
            asked.add(call.id)
            return Verdict("ask", f"Rewind could not undo this, because {reason}")
        asked.discard(call.id)
        return None

    async def around(
        self, run: Run, call: Call, call_next: Callable[[], Awaitable[ToolResult | Pause]]
    ) -> ToolResult | Pause:
        """Record a call. One that cannot be recorded still runs, and the user is told, unless it should have asked."""
        root, paths, uncopied = run.root, _paths(call), _Uncopied.of(run)
        key = _current_key(root) or root.append(Recording(secrets.token_hex(8))).key
        if paths is None and root.state.get(TooLarge) == key:  # Not counted again for each command of the turn.
            return await call_next()
        must_copy = paths is not None and call.id not in uncopied.asked and _any_exists(run, paths)
        uncopied.failures.pop(tuple(paths or ()), None)
        await root.commit()
        try:
            watch, pulse_file = await self._begin(call, key, paths, must_copy=must_copy)
        except HarnessError as error:
            if paths and must_copy:
                uncopied.failures[tuple(paths)] = str(error)
                advice = "Make the same call again, and the user is asked."
                return ToolResult(f"Not run: no copy could be kept, because {error} {advice}", is_error=True)
            _note(root, error)
            if isinstance(error, TooLarge) and paths is None:
                root.state[TooLarge] = key
            return await call_next()
        pulse = asyncio.create_task(_pulse(pulse_file))
        try:
            return await call_next()
        finally:
            try:
                alibi = take_alibi(call)
                await self.use(run, lambda snapshots: snapshots.end(watch, alibi))
            except HarnessError as error:
                _note(root, error)
            finally:
                pulse.cancel()

    async def _begin(self, call: Call, key: str, paths: list[str] | None, *, must_copy: bool) -> tuple[str, Path]:
        run, action = call.run, call.action
        command = run.harness.redactor.text(action.command)
        subject = Subject(run.session, call.id, command, action.directory or str(run.workspace))
        watches: list[str] = []

        def begin(snapshots: Snapshots) -> tuple[str, Path]:
            watches.append(watch := snapshots.begin(key, paths, subject, must_copy=must_copy))
            return watch, snapshots.pulse_file(watch)

        try:
            return await self.use(run, begin)
        except asyncio.CancelledError:
            self._thread.submit(lambda: self._snapshots and watches and self._snapshots.drop(watches[0]))
            raise


async def _pulse(file: Path) -> None:
    """Keep touching a file, so that after a kill its time says how long the call lived."""
    while True:
        await asyncio.sleep(PULSE_SECONDS)
        with suppress(OSError):
            os.utime(file)


def _paths(call: Call) -> list[str] | None:
    """The paths in the workspace that a file tool names, relative to it. None if all of it has to be scanned."""
    top, action = os.path.join(call.run.workspace, ""), call.action
    if action.effect != "write" or any(inside(top, path) for path in action.paths):
        return None
    return [path[len(top) :] for path in action.paths if path.startswith(top)] or None


def _any_exists(run: Run, paths: list[str]) -> bool:
    """Whether any of the paths exists. If none does, there is nothing to copy."""
    return any(os.path.lexists(os.path.join(run.workspace, path)) for path in paths)


def _current_key(root: Run) -> str | None:
    """The key for this turn's changes. None until something has been recorded in this turn, on this branch."""
    recording = root.last(Recording)
    if not recording or any(entry and entry.id > recording.id for entry in (root.last(Prompt), root.last(Branched))):
        return None
    return recording.key


def _note(root: Run, error: HarnessError) -> None:
    last, recording = root.last(Unrecorded), root.last(Recording)
    if not (last and recording and last.id > recording.id and last.reason == str(error)):
        root.append(Unrecorded(str(error)))
