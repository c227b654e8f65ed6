"""Works out what a rewind puts back. A path is touched only if it is just as the agent left it."""

import itertools
import os
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from harness_core import UsageError, suggest
from harness_plugin_files.temporary import is_temporary
from harness_plugin_files.timestamps import tick
from harness_plugin_rewind.listing import Listing, Scope, TooLarge, parents
from harness_plugin_rewind.states import (
    ABSENT,
    FILE,
    FOLDER,
    IGNORED,
    NOT_COPIED,
    Change,
    Note,
    State,
    is_copied,
    kind_of,
)
from harness_plugin_rewind.workspace import Workspace


@dataclass
class Plan:
    """What a rewind does to each path, or why it does nothing."""

    steps: dict[str, tuple[str, str]] = field(default_factory=dict)
    """By path: its state now, and the one to give it."""
    unsure: set[str] = field(default_factory=set)
    """The paths of steps that may take back a change that was not the agent's."""
    kept: dict[str, str] = field(default_factory=dict)
    """Paths that someone else has changed, and how they are left."""
    lost: dict[str, str] = field(default_factory=dict)
    """Paths that cannot be restored, and why."""
    untidy: set[str] = field(default_factory=set)
    """Folders in which an earlier rewind, if it was killed, may have left a temporary file."""


@dataclass
class Choices:
    """The user's own say on some files or folders."""

    keep: Collection[str] = ()
    """Left as they are."""
    force: Collection[str] = ()
    """Put back, whoever changed them last."""


def make_plan(workspace: Workspace, changes: list[Change], choices: Choices) -> Plan:
    """The plan that takes these changes back."""
    planner = _Planner(workspace, changes)
    keep, force = planner.scope_of(choices.keep), planner.scope_of(choices.force)
    for path in sorted(planner.history):
        if keep.covers(path):
            planner.plan.kept[path] = "as you asked"
        else:
            planner.add(path, forced=force.covers(path))
    planner.add_moved_in_files()
    planner.add_missing_folders()
    planner.plan.untidy = {os.path.dirname(change.path) for change in changes if change.note == Note.PLANNED}
    return planner.plan


def name_changed_ignored_folders(
    plan: Plan, listing: Listing, ignored: list[str], recorded: Collection[str], since: float
) -> None:
    """Name the ignored folders in which something has changed that has no copy. No scan looks into them."""
    for folder in ignored:
        if folder in plan.lost or os.path.islink(listing.top + folder):
            continue
        unrecorded = (listing.top + path for path in listing.below(folder) if path not in recorded)
        try:
            if any(status.st_ctime + tick(status) >= since for status in map(os.lstat, unrecorded)):
                plan.lost[folder] = f"{NOT_COPIED[IGNORED]}, and has changes that were not copied"
        except (TooLarge, OSError):
            plan.lost[folder] = f"{NOT_COPIED[IGNORED]}, and could not be checked for changes"


class _Planner:
    def __init__(self, workspace: Workspace, changes: list[Change]) -> None:
        self.plan, self._workspace = Plan(), workspace
        self.history: dict[str, list[Change]] = defaultdict(list)
        for change in changes:
            self.history[change.path].append(change)
        self._displaced: dict[str, str] = {}
        """By path, content that was moved in and has to make way for what was there before."""

    def scope_of(self, given: Collection[str]) -> Scope:
        paths = [os.path.relpath(self._workspace.top / path, self._workspace.top) for path in given]
        for path in set(paths) - self.history.keys() - Scope(self.history).above if paths else ():
            raise UsageError(f"This rewind would not touch {path}.{suggest(path, list(self.history)[:2000])}")
        return Scope(paths)

    def add(self, path: str, *, forced: bool) -> None:
        history, plan = self.history[path], self.plan
        first = history[0]
        if first.before == ABSENT and not is_copied(first.after) and not forced:
            # Such as a build's output. It has no copy, and replaced nothing.
            if history[-1].after != ABSENT and os.path.lexists(self._workspace.top / path):
                plan.lost[path] = NOT_COPIED[kind_of(first.after)]
            return
        now = self._workspace.state(path)
        undone = history[::-1] if forced else self._changes_that_led_to(path, now)
        wanted = next((change.before for change in reversed(undone) if is_copied(change.before)), now)
        if wanted != now and not is_copied(now):
            plan.lost[path] = NOT_COPIED[kind_of(now)]
            return
        if not forced:
            wanted = self._spare_moved_in_content(path, now, wanted, undone)
        if wanted != now and not (is_temporary(path) and wanted != ABSENT):
            plan.steps[path] = now, wanted
            if any(change.note == Note.UNSURE for change in undone):
                plan.unsure.add(path)
        if wanted != first.before:
            self._explain_shortfall(path, stopped_at=undone[-1].before if undone else now)

    def _spare_moved_in_content(self, path: str, now: str, wanted: str, undone: list[Change]) -> str:
        """The state to give the path. What was moved in stays there, or beside it if it replaced something."""
        arrival = next((change for change in undone if change.note in (Note.MOVED_IN, Note.UNHIDDEN)), None)
        if not arrival:
            return wanted
        content = arrival.after if is_copied(arrival.after) else now
        if content in (ABSENT, wanted):
            return wanted
        if wanted == ABSENT or arrival.note == Note.UNHIDDEN:
            self.plan.lost[path] = "it may have been moved in, and be the only copy"
            return content
        self._displaced[path] = content
        return wanted

    def _explain_shortfall(self, path: str, stopped_at: str) -> None:
        """Say why a path does not go all the way back."""
        first, last, plan = self.history[path][0], self.history[path][-1], self.plan
        if path in plan.lost or (first.before == ABSENT == last.after and path not in plan.steps):
            return
        if reason := NOT_COPIED.get(kind_of(first.before)) or NOT_COPIED.get(kind_of(stopped_at)):
            plan.lost[path] = reason
        else:
            plan.kept[path] = "put back to the edit made between calls" if path in plan.steps else "changed since"

    def _changes_that_led_to(self, path: str, now: str) -> list[Change]:
        """Newest first, back to the first gap. At a gap, someone else changed the path."""
        led_to, state = [], now
        for change in reversed(self.history[path]):
            if change.note == Note.PLANNED and state == change.before:
                continue  # That rewind did not get as far as this path.
            is_still_there = state == now and self._workspace.is_unchanged_since(path, change.after)
            if not (state == change.after or is_still_there or _is_halfway(change, state)):
                break
            led_to.append(change)
            state = change.before
        return led_to

    def add_moved_in_files(self) -> None:
        for path, content in self._displaced.items():
            names = (f"{path}.moved-in{suffix}" for suffix in itertools.chain([""], itertools.count(2)))
            beside = next(name for name in names if self._workspace.state(name) in (ABSENT, content))
            self.plan.steps[beside] = ABSENT, content
            if self._workspace.state(beside) == content:  # From a rewind that was interrupted.
                del self.plan.steps[beside]
            self.plan.kept[beside] = f"it may have been moved in over {path}, and be the only copy"

    def add_missing_folders(self) -> None:
        """Folders that have to be made for a path are steps too, so that an undo removes them."""
        made = [path for path, (_, wanted) in self.plan.steps.items() if wanted != ABSENT]
        for folder in {parent for path in made for parent in parents(path)} - self.plan.steps.keys():
            if self._workspace.state(folder) == ABSENT:
                known = (State.parse(change.before) for change in self.history.get(folder, ()))
                mode = next((state.mode for state in known if state.kind != FILE and state.mode & 0o100), 0o755)
                self.plan.steps[folder] = ABSENT, str(State(FOLDER, mode))


def _is_halfway(change: Change, state: str) -> bool:
    """Whether a rewind that was making this change could have been interrupted with the path in this state."""
    if change.note != Note.PLANNED:
        return False
    before, after, now = map(State.parse, (change.before, change.after, state))
    if now.kind == FOLDER:  # It is opened up, or made, first, and gets its mode last.
        opened_up = before.kind == FOLDER and now.mode == before.mode | 0o700
        return opened_up or (after.kind == FOLDER and now.mode & 0o777 == 0o700)
    return state == ABSENT and not is_replaced_in_place(before.kind, after.kind)


def is_replaced_in_place(kind: str, wanted_kind: str) -> bool:
    """False if a path has to be removed on its way to the new state."""
    return kind == wanted_kind and kind in (FILE, FOLDER)
