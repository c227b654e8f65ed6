"""Carries out a plan. Wherever it is interrupted, each path is in a state that the next plan recognises."""

import os
import time
from collections.abc import Callable
from threading import Event

from harness_core import HarnessError
from harness_plugin_files.editing import write_atomically
from harness_plugin_files.temporary import remove_abandoned
from harness_plugin_rewind.listing import parents
from harness_plugin_rewind.plan import Plan, is_replaced_in_place
from harness_plugin_rewind.states import ABSENT, FILE, FOLDER, Change, State
from harness_plugin_rewind.store import Snapshots
from harness_plugin_rewind.workspace import Workspace


class Restorer:
    """Changes the workspace as a plan says."""

    def __init__(self, workspace: Workspace, snapshots: Snapshots, plan: Plan) -> None:
        self._workspace, self._snapshots, self._plan = workspace, snapshots, plan

    def store_way_back(self, key: str) -> None:
        """Record the steps, with a copy of all that they replace."""
        changes = [Change(path, now, wanted) for path, (now, wanted) in self._plan.steps.items()]
        self._snapshots.record_plan(key, changes, lambda path: self._workspace.state(path, self._snapshots.keep))

    def apply(self, stop: Event) -> None:
        """Take the steps until `stop` is set. One that fails moves from `steps` to `lost`, and the others go on."""
        for folder in self._plan.untidy:
            remove_abandoned(self._workspace.top / folder, before=time.time())
        self._each(self._open_up, stop)
        self._each(self._clear, stop, deepest_first=True)
        self._each(self._make, stop)
        self._each(self._set_folder_mode, stop, deepest_first=True)

    def _each(self, phase: Callable[[str, State, State], None], stop: Event, *, deepest_first: bool = False) -> None:
        for path, (now, wanted) in sorted(self._plan.steps.items(), reverse=deepest_first):
            if stop.is_set():
                return
            try:
                phase(path, State.parse(now), State.parse(wanted))
            except (OSError, HarnessError) as error:
                del self._plan.steps[path]
                self._plan.lost[path] = getattr(error, "strerror", None) or str(error)

    def _require(self, path: str, expected: State) -> None:
        """Asked just before a path is changed, since only the state that was planned for has a copy."""
        if State.parse(self._workspace.state(path)) != expected:
            raise HarnessError("it changed during the rewind")

    def _open_up(self, path: str, now: State, wanted: State) -> None:
        if now.kind == FOLDER:  # It may forbid writing.
            self._require(path, now)
            os.chmod(self._workspace.top / path, now.mode | 0o700)

    def _clear(self, path: str, now: State, wanted: State) -> None:
        if now.kind == ABSENT or is_replaced_in_place(now.kind, wanted.kind):
            return
        file = self._workspace.top / path
        if wanted.digest:
            self._snapshots.content(wanted.digest)  # Before anything is removed for it.
        if now.kind != FOLDER:
            self._require(path, now)
            file.unlink()
        elif any(file.iterdir()):
            os.chmod(file, now.mode)
            del self._plan.steps[path]
            self._plan.kept[path] = "a folder that still holds files"
        else:
            file.rmdir()

    def _make(self, path: str, now: State, wanted: State) -> None:
        if wanted.kind == ABSENT or now.kind == wanted.kind == FOLDER:
            return
        file = self._workspace.top / path
        if any((self._workspace.top / parent).is_symlink() for parent in parents(path)):
            raise HarnessError("a folder above it has become a link")
        content = self._snapshots.content(wanted.digest) if wanted.digest else b""
        self._require(path, now if is_replaced_in_place(now.kind, wanted.kind) else State(ABSENT))
        if wanted.kind == FOLDER:
            file.mkdir(0o700)
        elif wanted.kind == FILE:
            write_atomically(file, content, wanted.mode)
        else:
            os.symlink(os.fsdecode(content), file)

    def _set_folder_mode(self, path: str, now: State, wanted: State) -> None:
        if wanted.kind == FOLDER:
            os.chmod(self._workspace.top / path, wanted.mode)
