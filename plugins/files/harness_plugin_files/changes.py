"""What the tools that change files do. A change is worked out to be judged, and then made whole or not at all."""

import os
import stat
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from threading import Lock
from typing import Any

from harness_core import Action, Call, ToolError, ToolResult, in_thread
from harness_plugin_files import patches
from harness_plugin_files.diffs import unified_diff
from harness_plugin_files.drafts import Draft, Editor
from harness_plugin_files.editing import MAX_BYTES, NotFound, regular_file, write_atomically
from harness_plugin_files.failures import explained
from harness_plugin_files.locating import as_stored
from harness_plugin_files.notebooks import Notebook, is_cells
from harness_plugin_files.paths import parents
from harness_plugin_files.rules import Rules
from harness_plugin_files.seen import fingerprint, last_seen

_writing = Lock()
"""Sessions of one process may share a file. Under this lock, none overwrites what another just wrote."""
Seen = dict[str, str | None]
"""By path, the fingerprint of the version that the session last saw."""


@dataclass
class _Judged:
    """The drafts that a call was judged by, and all that they were made from."""

    arguments: dict[str, Any]
    seen: Seen
    versions: list[tuple[int, ...] | None]
    drafts: list[Draft]

    def holds(self, call: Call, seen: Seen) -> bool:
        """Whether the drafts are still right: the call, the files and what the session has seen are unchanged."""
        is_same_call = self.arguments == call.parsed and list(self.seen.items()) == list(seen.items())
        return is_same_call and self.versions == _versions(list(seen), Rules.of(call.run))


def action_on(call: Call, given: str, *, follow: bool = True) -> Action:
    """The description of a write to one path, as the model gave it."""
    rules = Rules.of(call.run)
    return rules.action("write", as_stored(given, rules.workspace), follow=follow)


async def describe(call: Call) -> Action:
    """Describe a call of `write_file`, `edit_file` or `apply_patch`, with its diff."""
    rules, action = Rules.of(call.run), _action(call)
    judged = call.run.state.pop(_Judged, None)
    if not all(rules.is_writable(path) for path in action.paths):
        return action
    if any(os.path.lexists(path) and rules.is_hidden(path) for path in action.paths) or _through_a_secret(call, action):
        # Nothing of the file may show yet, not even whether `old` is in it.
        action.preview = _as_given(call, rules.relative(action.paths[0]))
        return action
    seen = {path: last_seen(call.run, path) for path in action.paths}
    if not (judged and judged.holds(call, seen)):  # A call may be judged with its reply, and again as it starts.
        judged = None  # So that two drafts of a large file are never in memory together.
        judged = await _with_nearest_lines(call, action, lambda: _work_out(call, seen))
    call.run.state[_Judged] = judged
    action.preview = "".join(draft.diff for draft in judged.drafts)
    return action


async def apply(call: Call) -> ToolResult:
    """Make the change that `describe` described."""
    rules, paths = Rules.of(call.run), call.action.paths
    judged, seen = call.run.state.pop(_Judged, None), {path: last_seen(call.run, path) for path in paths}

    def write() -> tuple[list[Draft], dict[str, str]]:
        with _writing:
            if _action(call).paths != paths:
                raise ToolError("A path has become a link since the call was judged. Nothing was changed.")
            drafts = (judged if judged and judged.holds(call, seen) else _work_out(call, seen)).drafts
            _commit(drafts, rules)
            return drafts, {draft.path: fingerprint(draft.path) for draft in drafts if draft.known}

    drafts, fingerprints = await _with_nearest_lines(call, call.action, write)
    may_show = any(draft.changed_lines for draft in drafts) and await _may_read(call, call.action)
    lines = [line for draft in drafts for line in (draft.report, draft.changed_lines * may_show, *draft.notes)]
    details: dict[str, Any] = {"path": paths[0], "diff": "".join(draft.diff for draft in drafts)}
    if len(paths) > 1:
        details |= {"paths": paths, "fingerprints": fingerprints}
    elif fingerprints:
        details["fingerprint"] = fingerprints[paths[0]]
    return ToolResult("\n".join(filter(None, lines)), details=details)


def _targets(call: Call) -> list[tuple[str, bool]]:
    """The paths as the model gave them, each with whether it is removed. To remove a link is not to follow it."""
    if "input" not in call.parsed:
        return [(call.parsed["path"], False)]
    targets = []
    for file in patches.parse(call.parsed["input"]):
        targets.append((file.path, file.kind == "Delete" or bool(file.move_to)))
        targets += [(file.move_to, False)] if file.move_to else []
    return targets


def _action(call: Call) -> Action:
    targets = _targets(call)
    actions = [action_on(call, given, follow=not removed) for given, removed in targets]
    asks = any(action.approval for action in actions) or any(removed for _, removed in targets)
    return Action("write", list(dict.fromkeys(action.paths[0] for action in actions)), approval=asks or None)


def _through_a_secret(call: Call, action: Action) -> bool:
    """Whether an existing file is reached through a link whose own name is sensitive."""
    actions = (action_on(call, given) for given, _ in _targets(call))
    return bool(action.approval) and any(each.approval and os.path.lexists(each.paths[0]) for each in actions)


def _as_given(call: Call, name: str) -> str:
    arguments = call.parsed
    if "input" in arguments:
        return str(arguments["input"])
    edits = [{"old": "", "new": arguments["content"]}] if "content" in arguments else _edits(arguments)
    return "".join(unified_diff(name, edit["old"].encode(), edit["new"].encode()) for edit in edits)


def _edits(arguments: dict[str, Any]) -> list[dict[str, Any]]:
    edits = [{"replace_all": arguments["replace_all"], **edit} for edit in arguments["edits"] or ()]
    if arguments["old"] is not None and arguments["new"] is not None:
        pair = {name: arguments[name] for name in ("replace_all", "old", "new")}
        return edits if pair in edits or (edits and not pair["old"]) else [pair, *edits]
    if not edits or arguments["old"] or arguments["new"]:
        raise ToolError("Give `old`, the text to replace, and `new`; or a list of such pairs as `edits`.")
    return edits


async def _may_read(call: Call, action: Action) -> bool:
    """Whether the policies would let the files be read unasked. Being allowed to write one does not say so."""
    if _through_a_secret(call, action):
        return False
    tool, arguments = call.run.tools.get("read_file", call.tool), {"path": action.paths[0]}
    parsed = call.parsed if tool is call.tool else tool.parse(arguments)
    read = Call(f"{call.id}.read", tool, arguments, call.run, owner=call.owner, parsed=parsed)
    read.action = Action("read", action.paths)
    return all(verdict.kind in ("allow", "grant") for _, verdict in await call.run.verdicts(read))


async def _with_nearest_lines(call: Call, action: Action, work: Callable[[], Any]) -> Any:
    try:
        return await in_thread(work)
    except NotFound as error:
        again = f"Call {call.tool.name} again with text that you copy from there, without the line numbers."
        if error.nearest and await _may_read(call, action):
            raise ToolError(f"{error} The file has:\n{error.nearest}\n{again}") from error
        raise ToolError(f"{error} Read the file again, and copy the text exactly, without line numbers.") from error


def _work_out(call: Call, seen: Seen) -> _Judged:
    rules, arguments, path = Rules.of(call.run), call.parsed, next(iter(seen))
    versions = _versions(list(seen), rules)
    if "input" in arguments:
        drafts = _patched(call, seen)
    elif "content" in arguments:
        drafts = [_written(path, arguments["path"], arguments["content"], rules, seen)]
    else:
        edits = _edits(arguments)
        drafts = [_edited(path, lambda editor: editor.edit(edits), rules, seen)]
    return _Judged(arguments, seen, versions, drafts)


def _edited(path: str, change: Callable[[Editor], Draft], rules: Rules, seen: Seen) -> Draft:
    with explained(path, rules):
        draft = change(Editor(path, rules.relative(path), _content(path)))
        draft.known = seen[path] is not None and seen[path] == fingerprint(path)
    return draft


def _written(path: str, given: str, content: str, rules: Rules, seen: Seen) -> Draft:
    name = rules.relative(path)
    if not os.path.lexists(path):
        if given.endswith(("/", os.sep)):
            raise ToolError("The path names a folder. Folders are made when a file is written in them.")
        text = content.encode()
        data = Notebook.empty().with_text(text) if path.endswith(".ipynb") and is_cells(content) else text
        return Draft(path, None, data, unified_diff(name, None, text), f"Created {name}.", known=True)
    with explained(path, rules):
        regular_file(path)
        if seen[path] != fingerprint(path):
            why = "has changed since you read it" if seen[path] else "exists, and you have not read it"
            raise ToolError(f"{name} {why}. Read it first, so that nothing in it is lost.")
    return _edited(path, lambda editor: editor.rewrite(content), rules, seen)


def _patched(call: Call, seen: Seen) -> list[Draft]:
    rules = Rules.of(call.run)
    drafts: dict[str, Draft] = {}
    for file in patches.parse(call.parsed["input"]):
        path = action_on(call, file.path, follow=file.kind != "Delete" and not file.move_to).paths[0]
        earlier = drafts.get(path)
        if file.kind == "Add" and earlier and earlier.after is None:  # Deleted and added again: a rewrite.
            del drafts[path]
            made = [_written(path, file.path, file.content, rules, seen)]
        elif file.kind == "Add":
            made = [_written(path, file.path, file.content, rules, seen)]
        elif file.kind == "Delete":
            made = [_removed(path, rules)]
        elif file.move_to:
            made = _moved(path, action_on(call, file.move_to).paths[0], file.hunks, rules, seen)
        else:
            made = [_edited(path, partial(Editor.patch, hunks=file.hunks), rules, seen)]
        for draft in made:
            if drafts.setdefault(draft.path, draft) is not draft:
                raise ToolError(f"The patch names {rules.relative(draft.path)} twice. Put its hunks under one heading.")
    return list(drafts.values())


def _removed(path: str, rules: Rules) -> Draft:
    name = rules.relative(path)
    with explained(path, rules):
        if not stat.S_ISREG((status := os.lstat(path)).st_mode):
            raise ToolError(f"{name} is not a plain file, so a patch cannot delete or move it. Use delete_file.")
        data = _content(path)
    diff = unified_diff(name, b"" if b"\0" in data else data, None)
    return Draft(path, data, None, diff, f"Deleted {name}.", mode=stat.S_IMODE(status.st_mode))


def _moved(path: str, target: str, hunks: list[patches.Hunk], rules: Rules, seen: Seen) -> list[Draft]:
    edit = partial(Editor.patch, hunks=hunks)
    if target == path:
        return [_edited(path, edit, rules, seen)]
    if os.path.lexists(target):
        raise ToolError(f"{rules.relative(target)} exists, so nothing can be moved there. Delete it first.")
    removal, name = _removed(path, rules), rules.relative(target)
    edited = _edited(path, edit, rules, seen) if hunks else replace(removal, after=removal.before)
    diff, report = unified_diff(name, None, edited.after), f"Moved {rules.relative(path)} to {name}."
    arrival = replace(edited, path=target, before=None, diff=diff, report=report, mode=removal.mode)
    return [arrival, replace(removal, report="")]


def _commit(drafts: list[Draft], rules: Rules) -> None:
    """Write the drafts. If one file cannot be written, those before it are put back."""
    with ExitStack() as undo:
        for draft in sorted(drafts, key=lambda draft: draft.after is None):
            with explained(draft.path, rules):
                missing = takewhile(lambda folder: not os.path.exists(folder), parents(draft.path))
                for folder in reversed(list(missing)):
                    os.mkdir(folder)
                    undo.callback(os.rmdir, folder)
                _put(draft.path, draft.after, draft.mode)
            undo.callback(_put, draft.path, draft.before, draft.mode)
        undo.pop_all()


def _put(path: str, data: bytes | None, mode: int | None) -> None:
    if data is None:
        os.unlink(path)
    else:
        write_atomically(path, data, mode)


def _versions(paths: list[str], rules: Rules) -> list[tuple[int, ...] | None]:
    def version(path: str) -> tuple[int, ...] | None:
        if not os.path.lexists(path):
            return None
        with explained(path, rules):
            status = os.lstat(path)
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    return [version(path) for path in paths]


def _content(path: str) -> bytes:
    status = regular_file(path)
    if status.st_size > MAX_BYTES:
        raise ToolError(f"{path} is larger than {MAX_BYTES >> 20} MB, the most that can be edited.")
    if not status.st_mode & 0o222 or not os.access(path, os.W_OK):  # Renaming over it would succeed.
        raise ToolError(f"{path} is read-only.")
    return Path(path).read_bytes()


def describe_deletion(call: Call) -> Action:
    """What is missing, or a folder that is not empty, is refused here, before anyone is asked about it."""
    rules, action = Rules.of(call.run), action_on(call, call.parsed["path"], follow=False)
    path = action.paths[0]
    if rules.is_writable(path) and not os.path.islink(path):
        with explained(path, rules):
            os.lstat(path)
        with suppress(OSError), os.scandir(path) as entries:
            if any(entries):
                raise ToolError(f"{rules.relative(path)} is a folder that is not empty. Name a file in it.")
    return action


def delete(call: Call) -> ToolResult:
    """Remove a file, a link or an empty folder."""
    path, rules = call.action.paths[0], Rules.of(call.run)
    if path == rules.workspace:
        raise ToolError("The workspace itself cannot be deleted.")
    with explained(path, rules):
        (os.rmdir if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink)(path)
    return ToolResult(f"Deleted {rules.relative(path)}.", details={"path": path})
