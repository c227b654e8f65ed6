"""Puts a session, its descendants and their images into one file that loads nothing else."""

import json
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from string import Template
from typing import Any

from harness_core import ChildStarted, Store, StoreError, UnknownSession, load_log, printable
from harness_plugin_viewer.contents import Contents
from harness_plugin_viewer.timeline import Timeline

MAX_IMAGE_BYTES = 50 * 2**20
"""Of all images together. Later ones are named and left out."""


async def render(store: Store, session: str) -> str:
    """The page of a session as it stands. This takes no lease, so the session may be running."""
    contents = Contents()
    sessions = await _sessions(store, session, contents)
    data = {"sessions": sessions, "texts": list(contents.texts), "images": await _images(store, contents)}
    assets = files(__package__) / "assets"
    style, shell = ((assets / name).read_text("utf-8") for name in ("page.css", "page.html"))
    scripts = ("elements.js", "chart.js", "context.js", "details.js", "page.js")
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


async def _sessions(store: Store, root: str, contents: Contents) -> list[dict[str, Any]]:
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
            "state": info.state,
            **Timeline(log, contents).data(),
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
