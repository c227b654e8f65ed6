"""Keeps one folder's guarded paths as they were while sandboxed commands run."""

import os
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from copy import copy

from harness_core import Call
from harness_plugin_files.paths import inside
from harness_plugin_files.rules import Rules
from harness_plugin_files.workspace.baseline import Baseline, hidden_paths, set_aside
from harness_plugin_files.workspace.mounts import Mounts
from harness_plugin_files.workspace.survey import Survey, Surveyor, patterns_of


class Area:
    """One folder that commands may change. Each method blocks."""

    def __init__(self, folder: str, running_calls: Callable[[], list[Call]]) -> None:
        self._folder, self._running_calls = folder, running_calls
        self.baseline: Baseline | None = None
        self._surveyor: Surveyor | None = None
        self._import_guard = ExitStack()

    def _here(self, rules: Rules) -> Rules:
        """The rules as they would be if this folder were the workspace."""
        if rules.workspace != self._folder:
            rules = copy(rules)
            rules.workspace, rules.links = self._folder, None
        return rules

    def add_mounts(self, mounts: Mounts, rules: Rules, revealed: Iterable[str]) -> None:
        """Add those that a command needs here."""
        if not self.baseline:  # The command was cancelled, and has ended already.
            return
        hidden = hidden_paths(self._here(rules), self._latest, revealed)

        def visible(paths: list[str]) -> list[str]:
            return [p for p in paths if os.path.exists(p) and not any(inside(p, top) for top in hidden)]

        # These come from the baseline alone. A job could turn a newer path into a link to a folder outside.
        mounts.read_only += visible(self.baseline.read_only)
        mounts.pinned += visible(self.baseline.pinned)
        mounts.hidden += hidden

    def check(self, rules: Rules | None, reports: list[str], *, is_idle: bool) -> None:
        """Undo what commands have done since the baseline. The first command brings one, and the last takes it away."""
        rules = rules and self._here(rules)
        if self.baseline:
            rules = rules or self.baseline.rules
            try:
                if self._undo(self.baseline, rules, reports) and not is_idle:
                    self._set_baseline(Baseline(rules, self._latest))
            finally:
                if is_idle:
                    self._set_baseline(None)
        elif rules and not is_idle:
            self._set_baseline(Baseline(rules, self._survey(rules)))

    def _set_baseline(self, baseline: Baseline | None) -> None:
        previous, self._import_guard, self.baseline = self._import_guard, ExitStack(), baseline
        if baseline and baseline.imports.folders:
            self._import_guard.enter_context(baseline.imports.refusing_intruders(baseline.modules))
        previous.close()

    def _survey(self, rules: Rules) -> Survey:
        if not self._surveyor or self._surveyor.patterns != patterns_of(rules):
            self._surveyor = Surveyor(rules)
        self._latest = self._surveyor.survey(rules)
        return self._latest

    def _undo(self, baseline: Baseline, rules: Rules, reports: list[str]) -> bool:
        """Returns whether it left some change in place, because the user had confirmed the call that made it."""
        has_kept = False

        def move(path: str) -> str:
            return f"{rules.relative(path)} was renamed to {rules.relative(set_aside(path))}."

        def undo(path: str, how: Callable[[str], str]) -> None:
            nonlocal has_kept
            if any(_may_change(call, path) for call in self._running_calls()):
                has_kept = True
                return
            try:
                reports.append(how(path))
            except OSError as error:
                reports.append(f"{rules.relative(path)} was changed, and cannot be put back: {error.strerror}.")

        for link in baseline.changed_links():
            undo(link, baseline.restore_link)
        while baseline.reopen_folders(self._survey(rules)):
            pass
        for path in baseline.additions(self._latest):
            undo(path, move)
        return has_kept


def _may_change(call: Call, path: str) -> bool:
    """Whether the call was judged as one that changes this protected path, or as one that may change anything."""
    if call.action.command and not call.action.sandboxed:
        return True
    named: Collection[str] = Rules.of(call.run).confirmed.get(call.id, ())
    if call.action.effect == "write":
        named = [*named, *call.action.paths]
    return any(inside(each, path) for each in named)
