"""What `write_file`, `edit_file` and `delete_file` do. A change is worked out to be judged, then applied."""

import os
import stat
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Lock

from harness_core import Action, Call, ToolError, ToolResult, in_thread
from harness_plugin_files.diffs import unified_diff
from harness_plugin_files.editing import regular_file, replace_text, require_text, rewrite_text, write_atomically
from harness_plugin_files.failures import explained
from harness_plugin_files.rules import Rules
from harness_plugin_files.seen import fingerprint, last_seen

MAX_BYTES = 200 * 2**20
_writing = Lock()
"""Sessions of one process may share a file. Under this lock, none overwrites what another just wrote."""


@dataclass
class Change:
    call: str
    based_on: tuple[int, ...] | None
    data: bytes
    diff: str
    report: str
    known: bool
    """Whether the session will have seen the result: it had seen the file, or wrote all of it."""


async def describe(call: Call) -> Action:
    rules, arguments = Rules.of(call.run), call.parsed
    action = rules.action("write", arguments["path"])
    path = action.paths[0]
    if not rules.is_writable(path):
        return action
    if os.path.lexists(path) and (action.approval or rules.is_hidden(path)):
        # Nothing of the file may show yet, not even whether `old` is in it.
        old, new = arguments.get("old", ""), arguments.get("new", arguments.get("content"))
        action.preview = unified_diff(rules.relative(path), old.encode(), new.encode())
    else:
        seen = last_seen(call.run, path)
        change = call.run.state[Change] = await in_thread(lambda: _work_out(call, path, seen))
        action.preview = change.diff
    return action


async def apply(call: Call) -> ToolResult:
    path = call.action.paths[0]
    judged, seen = call.run.state.pop(Change, None), last_seen(call.run, path)

    def write() -> ToolResult:
        with _writing, explained(path):
            if os.path.realpath(path) != path:
                raise ToolError(f"{path} has become a link since the call was judged. Nothing was changed.")
            holds = judged and judged.call == call.id and judged.based_on == _version(path)
            change = judged if holds else _work_out(call, path, seen)
            write_atomically(path, change.data)
            known = {"fingerprint": fingerprint(path)} if change.known else {}
        return ToolResult(change.report, details={"path": path, "diff": change.diff, **known})

    result: ToolResult = await in_thread(write)
    return result


def describe_deletion(call: Call) -> Action:
    """A folder that is not empty is refused here, before anyone is asked about it or copies it."""
    rules = Rules.of(call.run)
    action = rules.action("write", call.parsed["path"], follow=False)
    path = action.paths[0]
    if rules.is_writable(path) and not os.path.islink(path):
        with suppress(OSError), os.scandir(path) as entries:
            if any(entries):
                raise ToolError(f"{rules.relative(path)} is a folder that is not empty.")
    return action


def delete(call: Call) -> ToolResult:
    path, rules = call.action.paths[0], Rules.of(call.run)
    if path == rules.workspace:
        raise ToolError("The workspace itself cannot be deleted.")
    with explained(path):
        (os.rmdir if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink)(path)
    return ToolResult(f"Deleted {rules.relative(path)}.", details={"path": path})


def _version(path: str) -> tuple[int, ...] | None:
    if not os.path.lexists(path):
        return None
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _content(path: str) -> bytes:
    status = regular_file(path)
    if status.st_size > MAX_BYTES:
        raise ToolError(f"{path} is larger than {MAX_BYTES >> 20} MB, the most that can be edited.")
    if not status.st_mode & 0o222 or not os.access(path, os.W_OK):  # Renaming over it would succeed.
        raise ToolError(f"{path} is read-only.")
    return Path(path).read_bytes()


def _work_out(call: Call, path: str, seen: str | None) -> Change:
    name, arguments = Rules.of(call.run).relative(path), call.parsed
    with explained(path):
        version = _version(path)
        before = None if version is None and "content" in arguments else _content(path)
        known = before is None or (seen is not None and seen == fingerprint(path))
    if before is None:
        if arguments["path"].endswith(("/", os.sep)):
            raise ToolError("The path names a folder. Folders are made when a file is written in them.")
        after, report = arguments["content"].encode(), f"Created {name}."
    elif "content" in arguments:
        if not known:
            why = "has changed since you read it" if seen else "exists, and you have not read it"
            raise ToolError(f"{name} {why}. Read it first, so that nothing in it is lost.")
        after, report = rewrite_text(before, arguments["content"]), f"Wrote {name}."
    else:
        require_text(before)
        everywhere = bool(arguments["replace_all"])
        after, count = replace_text(before, arguments["old"], arguments["new"], replace_all=everywhere)
        report = f"Edited {name}" + (f" in {count} places." if count > 1 else ".")
    return Change(call.id, version, after, unified_diff(name, before, after), report, known)
