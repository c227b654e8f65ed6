"""Puts a session, its descendants and their images into one file that loads nothing else."""

import json
from base64 import b64encode
from contextlib import suppress
from hashlib import sha256
from importlib.resources import files
from string import Template
from typing import Any

from harness_core import (
    CallFinished,
    ChildStarted,
    HarnessError,
    Log,
    Plugins,
    SessionInfo,
    Stopped,
    Store,
    StoreError,
    UnknownSession,
    load_log,
    printable,
)
from harness_plugin_viewer.contents import Contents
from harness_plugin_viewer.timeline import Timeline

MAX_IMAGE_BYTES = 50 * 2**20
"""Of all images together. Later ones are named and left out."""
ONLY_FILE_TOOLS = "Only what the file tools changed is shown, because the rewind plugin is not in use."


async def render(store: Store, session: str, plugins: Plugins | None = None) -> str:
    """The page of a session as it stands. This takes no lease, so the session may be running.

    With `plugins`, it has all the changes that rewind has recorded, and not only those of the file tools.
    """
    contents, changes = Contents(), await _changes(store, session, plugins)
    sessions = await _sessions(store, session, contents, changes["by_call"])
    net = {"files": contents.changes(changes["net"]), "caveats": [*map(contents.text, changes["caveats"])]}
    data = {"sessions": sessions, "net": net, "texts": list(contents.texts), "images": await _images(store, contents)}
    assets = files(__package__) / "assets"
    style, shell = ((assets / name).read_text("utf-8") for name in ("page.css", "page.html"))
    scripts = ("elements.js", "chart.js", "context.js", "changes.js", "details.js", "search.js", "page.js")
    script = "\n".join((assets / name).read_text("utf-8") for name in scripts)
    return Template(shell).substitute(
        policy=f"default-src 'none'; script-src '{_digest(script)}'; style-src '{_digest(style)}'; "
        "img-src data:; base-uri 'none'; form-action 'none'",
        style=style,
        script=script,
        # With no "<" in it, nothing in the data can end its element or open a comment.
        data=json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _digest(source: str) -> str:
    return "sha256-" + b64encode(sha256(source.encode()).digest()).decode()


async def _changes(store: Store, session: str, plugins: Plugins | None) -> dict[str, Any]:
    caveat = ONLY_FILE_TOOLS
    for _, read in plugins.collect("harness_file_changes") if plugins and plugins.get("viewer") else ():
        try:
            return dict(await read(store, session))
        except HarnessError as error:
            caveat = f"Only what the file tools changed is shown: {error}"
    return {"net": [], "by_call": {}, "caveats": [caveat]}


def _state(info: SessionInfo, log: Log) -> str:
    """A session that was copied or imported may have ended in its log, with nothing noted beside it."""
    last = log.all[-1] if log.all else None
    return last.reason if info.state == "interrupted" and isinstance(last, Stopped) else info.state


async def _whole_results(store: Store, log: Log, contents: Contents) -> dict[str, int]:
    """The whole text of the results that were cut, by blob, as far as the page has room."""
    found = {}
    for result in log.entries(CallFinished, every_branch=True):
        if result.blob and result.blob not in found and contents.room_for_results > 0:
            with suppress(StoreError):
                if len(data := await store.get_blob(result.blob)) <= contents.room_for_results:
                    contents.room_for_results -= len(data)
                    found[result.blob] = contents.text(data.decode(errors="replace"))
    return found


async def _sessions(store: Store, root: str, contents: Contents, changes: dict[str, Any]) -> list[dict[str, Any]]:
    """Each parent comes before its children."""
    found: dict[str, dict[str, Any]] = {}
    waiting = [(root, "")]
    while waiting:
        session, name = waiting.pop()
        if session in found:
            continue
        try:
            info, log = await store.info(session), await load_log(store, session)
        except UnknownSession:
            if session == root:
                raise
            continue  # Deleted, or announced and never begun.
        found[session] = {
            "id": session,
            "name": printable(name),
            "parent": info.parent,
            "title": printable(info.title),
            "workspace": printable(info.workspace),
            "state": _state(info, log),
            **Timeline(log, contents, changes, await _whole_results(store, log, contents)).data(),
        }
        waiting += [(child.child, child.name) for child in reversed(log.entries(ChildStarted, every_branch=True))]
    return list(found.values())


async def _images(store: Store, contents: Contents) -> dict[str, str]:
    urls, room = {}, MAX_IMAGE_BYTES
    for blob, media_type in contents.images.items():
        try:
            data = await store.get_blob(blob)
        except StoreError:
            continue
        if (room := room - len(data)) < 0:
            break
        urls[blob] = f"data:{media_type};base64,{b64encode(data).decode()}"
    return urls
