"""What the recorded changes of some entries may leave out."""

from collections.abc import Sequence

from harness_core import Briefed, CallStarted, Entry, Log
from harness_plugin_rewind.entries import Recording, Unrecorded, names_what_it_writes
from harness_plugin_rewind.store import Snapshots


def unrecorded(log: Log, dropped: Sequence[Entry]) -> list[str]:
    """What these entries of a log may have changed unseen."""
    caveats = [f"Some changes were not recorded: {entry.reason}" for entry in dropped if isinstance(entry, Unrecorded)]
    calls = [e for e in dropped if isinstance(e, CallStarted) and e.action.effect in ("write", "execute")]
    if any(isinstance(entry, Recording) for entry in dropped):
        own = {tool.name for briefed in log.entries(Briefed) for tool in briefed.tools if not tool.owner}
        calls = [call for call in calls if call.tool in own and not names_what_it_writes(call.action)]
    if unwatched := sorted({call.tool for call in calls}):
        caveats.append(f"What these tools changed was not recorded: {', '.join(unwatched)}.")
    # By kind, because the shell plugin may be off, and its entries unknown.
    if any(getattr(entry, "stored_kind", entry.kind) == "shell.job" for entry in dropped):
        caveats.append("What a background job changed between calls looks like your own edit, and is kept.")
    return list(dict.fromkeys(caveats))


def gone(snapshots: Snapshots, keys: Sequence[str], entries: Sequence[Entry]) -> list[str]:
    """A caveat if some of what was recorded under these keys is no longer there."""
    expected = set(keys) - _keys_with_faults(entries)
    if all(map(snapshots.knows, expected)) and not any(map(snapshots.has_forgotten, keys)):
        return []
    return ["Some of the snapshots are gone: they were pruned, or taken on another machine."]


def _keys_with_faults(dropped: Sequence[Entry]) -> set[str]:
    """The keys of the turns in which recording failed. The store may never have had anything under them."""
    keys, key = set(), ""
    for entry in dropped:
        if isinstance(entry, Recording):
            key = entry.key
        elif isinstance(entry, Unrecorded):
            keys.add(key)
    return keys
