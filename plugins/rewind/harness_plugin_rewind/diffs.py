"""What a session has changed, from the snapshots: call by call, and as one net diff."""

import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

from harness_core import Action, Call, Harness, HarnessError, Log, Plugins, Store, load_log, tool
from harness_plugin_files.diffs import unified_diff
from harness_plugin_files.paths import on_one_line
from harness_plugin_files.rules import Rules
from harness_plugin_rewind.caveats import gone, unrecorded
from harness_plugin_rewind.entries import Recording
from harness_plugin_rewind.recorder import Recorder
from harness_plugin_rewind.states import ABSENT, FILE, FOLDER, LINK, NOT_COPIED, Change, Note, State, kind_of
from harness_plugin_rewind.store import Snapshots

MAX_CHARACTERS = 20_000_000
"""Of all diffs together. Later files are only named."""


@dataclass
class FileChange:
    """One file's change. `note` says why `diff` is empty, or what else to know."""

    path: str
    kind: str
    """`added`, `deleted` or `changed`."""
    diff: str = ""
    note: str = ""


@dataclass
class SessionChanges:
    """What a session and its children have changed."""

    net: list[FileChange] = field(default_factory=list)
    """From before the first change to after the last, on the present branch."""
    by_call: dict[str, list[FileChange]] = field(default_factory=dict)
    caveats: list[str] = field(default_factory=list)


async def session_changes(plugins: Plugins, store: Store, session: str, *, by_call: bool = True) -> SessionChanges:
    """Read a session's changes. This takes no lease, so the session may be running."""
    root = info = await store.info(session)
    while root.parent:
        root = await store.info(root.parent)
    log = await load_log(store, root.id)
    if not log.entries(Recording, every_branch=True):
        return SessionChanges(caveats=unrecorded(log, log.branch.entries))
    if not os.path.isdir(root.workspace):
        return SessionChanges(caveats=["The workspace is not on this machine, so its snapshots cannot be read."])
    # The rules on secret files need a run, so one is opened in a temporary harness that stores nothing.
    settings = {plugin.name: given for plugin in plugins.active if (given := plugins.config.given(plugin.name))}
    lender = Harness(workspace=root.workspace, store=":memory:", require=["rewind"], settings=settings, lazy=True)
    async with lender.open("diff", create=True) as run:
        recorder: Recorder = lender.plugins.all["rewind"].instance.recorder
        # Policies add the paths that the user has denied to the rules when they first judge a read.
        await run.verdicts(Call("", tool(str, name="diff"), {}, run, action=Action("read", [root.workspace])))
        rules = Rules.of(run)

        def read(snapshots: Snapshots) -> SessionChanges:
            differ = _Differ(snapshots, lambda path: rules.is_hidden(str(run.workspace / path)), run.mask)
            return _read(snapshots, differ, log, session if info.parent else None, by_call=by_call)

        return await recorder.use(run, read)


def _read(snapshots: Snapshots, differ: "_Differ", log: Log, child: str | None, *, by_call: bool) -> SessionChanges:
    keys = [entry.key for entry in log.entries(Recording)]
    found = SessionChanges(caveats=unrecorded(log, log.branch.entries) + gone(snapshots, keys, log.branch.entries))
    recorded = snapshots.changes_by_call([entry.key for entry in log.entries(Recording, every_branch=True)])
    recorded = [row for row in recorded if child is None or f"{row[1]}.".startswith(f"{child}.")]
    histories: defaultdict[str, list[Change]] = defaultdict(list)
    present = set(keys)
    for key, _, _, change in recorded:
        if key in present:
            histories[change.path].append(change)
    for path, history in sorted(histories.items()):
        has_gap = any(first.after != second.before for first, second in pairwise(history))
        is_unsure = has_gap or any(change.note == Note.UNSURE for change in history)
        found.net += differ.of(
            Change(path, history[0].before, history[-1].after, Note.UNSURE if is_unsure else Note.NONE)
        )
    for _, _, call, change in recorded if by_call else ():
        found.by_call.setdefault(call, []).extend(differ.of(change))
    return found


class _Differ:
    def __init__(self, snapshots: Snapshots, is_secret: Callable[[str], bool], mask: Callable[[str], str]) -> None:
        self._snapshots, self._is_secret, self._mask = snapshots, is_secret, mask
        self._room = MAX_CHARACTERS

    def of(self, change: Change) -> list[FileChange]:
        """Nothing for a folder, whose files speak for it, or for a file that is as it was."""
        before, after = (ABSENT if kind_of(state) == FOLDER else state for state in (change.before, change.after))
        if before == after:
            return []
        name = on_one_line(change.path)
        shown = FileChange(
            self._mask(name), "added" if before == ABSENT else "deleted" if after == ABSENT else "changed"
        )
        try:
            shown.diff, shown.note = self._compare(change.path, name, State.parse(before), State.parse(after))
        except HarnessError as error:
            shown.note = f"not shown: {error}"
        if change.note == Note.UNSURE:
            shown.note = "; ".join(filter(None, [shown.note, "it may include someone else's edit"]))
        self._room -= len(shown.diff)
        return [shown]

    def _compare(self, path: str, name: str, before: State, after: State) -> tuple[str, str]:
        if reason := NOT_COPIED.get(before.kind) or NOT_COPIED.get(after.kind):
            return "", f"no copy was kept: {reason}"
        if self._is_secret(path):
            return "", "not shown, because it may hold secrets"
        if self._room < 0:
            return "", "not shown, because the diffs are too long"
        note = "a symbolic link" if LINK in (before.kind, after.kind) else ""
        if before.kind == after.kind == FILE and before.mode != after.mode:
            note = f"mode {before.mode:o} to {after.mode:o}"
        if before.digest == after.digest:
            return "", note
        old, new = (self._snapshots.content(state.digest) if state.kind else None for state in (before, after))
        if any(b"\0" in (content or b"")[:8000] for content in (old, new)):
            return "", "a binary file"
        return self._mask(unified_diff(name, old, new)), note


def as_patch(changes: SessionChanges) -> str:
    """The net diff, with a line that starts with # for whatever it does not show."""
    lines = [f"# {caveat}\n" for caveat in changes.caveats]
    for change in changes.net:
        is_empty_file = "\n@@" not in change.diff
        if change.note or is_empty_file:
            lines.append(f"# {change.path}: {'; '.join(filter(None, [change.kind, change.note]))}\n")
        lines.append("" if is_empty_file else change.diff)
    return "".join(lines) + ("" if changes.net else "# No file was changed.\n")
