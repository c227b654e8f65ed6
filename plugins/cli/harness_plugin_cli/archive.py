"""Moves sessions between stores, and removes them. A session always goes with its children and its blobs."""

import asyncio
import json
import os
import shutil
import time
from argparse import Namespace
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import TextIO

from pydantic import TypeAdapter

from harness_core import (
    Harness,
    HarnessError,
    Record,
    SessionBusy,
    SessionInfo,
    Store,
    StoreError,
    UsageError,
    printable,
)
from harness_plugin_cli.stored import store_harness
from harness_plugin_files.scratch import folder_of

HEADER = {"format": "harness-sessions", "version": 1}


@dataclass
class Archived:
    """One line of an archive. JSON data is kept as its text, so that it comes back byte for byte."""

    info: SessionInfo
    records: list[tuple[int, int, str, int, float, str]]
    inbox: list[tuple[str, int, str]]
    blobs: dict[str, str]


async def tree(store: Store, session: str) -> list[SessionInfo]:
    """A session and its descendants, parents first."""
    found = [await store.info(session)]
    if found[0].parent:
        raise UsageError(f"Session {session!r} is a child of {found[0].parent!r}, and goes only with it.")
    for info in found:
        found += await store.sessions(parent=info.id)
    return found


def _require_idle(infos: list[SessionInfo]) -> None:
    for info in infos:
        if info.running:
            raise SessionBusy(f"Session {info.id!r} is running. Let it stop, or cancel it.")


async def export_sessions(store: Store, sessions: list[str], file: TextIO) -> int:
    """Write these sessions and their children as an archive, and return how many that was."""
    infos = [info for session in sessions for info in await tree(store, session)]
    _require_idle(infos)  # The copy of a running session would run its open calls a second time.
    print(json.dumps(HEADER), file=file)
    for info in infos:
        records = [(*record[:-1], record.data.decode()) for record in await store.read(info.id)]
        inbox = [(item.kind, item.version, item.data.decode()) for item in await store.inbox(info.id)]
        blobs = {digest: b64encode(await store.get_blob(digest)).decode() for digest in await store.blobs_of(info.id)}
        print(json.dumps({"info": asdict(info), "records": records, "inbox": inbox, "blobs": blobs}), file=file)
    print(json.dumps({"sessions": len(infos)}), file=file)
    return len(infos)


def _read(path: Path) -> Iterator[Archived]:
    adapter, number = TypeAdapter(Archived), 1
    with open(path, encoding="utf-8-sig") as file:
        try:
            header = json.loads(file.readline())
            if not isinstance(header, dict) or header.get("format") != HEADER["format"]:
                raise ValueError
            if header != HEADER:
                raise StoreError(f"{path} was written by a newer version of harness. Upgrade to import it.")
            for number, line in enumerate(file, 2):
                if line.strip() == json.dumps({"sessions": number - 2}):
                    return
                archived = adapter.validate_json(line)
                if any(sha256(b64decode(data)).hexdigest() != digest for digest, data in archived.blobs.items()):
                    raise ValueError
                yield archived
        except ValueError:
            raise UsageError(f"{path} is not an archive of sessions, or is damaged at line {number}.") from None
    raise UsageError(f"{path} is cut short after line {number}.")


async def import_sessions(store: Store, path: Path) -> int:
    """Returns how many sessions were new, or longer than the store's. To import again is harmless."""
    for _ in _read(path):  # A damaged archive changes nothing.
        pass
    return sum([await _restore(store, archived) for archived in _read(path)])


async def _restore(store: Store, archived: Archived) -> bool:
    session, stop = archived.info.id, None
    records = [Record(*record[:-1], record[-1].encode()) for record in archived.records]
    lease = await store.acquire(replace(archived.info, running=False), lambda _: None, create=True)
    try:
        present = await store.read(session)
        if present[: len(records)] != records[: len(present)]:
            raise UsageError(f"The store has another session called {session!r}. Delete one of the two.")
        if len(present) >= len(records):
            return False
        for digest, data in archived.blobs.items():
            await store.put_blob(session, digest, b64decode(data))
        # The archive's inbox replaces the store's, whose items the longer log may have taken already.
        stale = [item.id for item in await store.inbox(session)]
        await lease.commit(records[len(present) :], sync=True, taken=stale)
        for kind, version, text in archived.inbox:
            await store.post(session, kind, version, text.encode())
        stop = archived.info.stop
        return True
    finally:
        await lease.release(stop)


async def delete_session(harness: Harness, session: str) -> int:
    """Delete a session with its children and its folder, and return how many sessions that was."""
    infos = await tree(harness.store, session)
    _require_idle(infos)
    with suppress(HarnessError):  # A log that cannot be read must still go. Its folder expires.
        folder = folder_of(await harness.log(session), infos[0].workspace, harness.config.home)
        await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)
    for info in reversed(infos):
        await harness.store.delete(info.id)
    return len(infos)


def _report(verb: str, count: int) -> int:
    print(f"{verb} {count} session{'' if count == 1 else 's'}.")
    return 0


async def export(args: Namespace) -> int:
    """`harness export`."""
    if os.path.lexists(args.file):
        raise UsageError(f"{args.file} exists already.")
    async with store_harness(args) as harness:
        store = harness.store
        sessions = list(dict.fromkeys(args.sessions)) or [info.id for info in reversed(await store.sessions())]
        with open(args.file, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            try:
                count = await export_sessions(store, sessions, file)
            except BaseException:
                args.file.unlink()
                raise
    return _report("Exported", count)


async def import_(args: Namespace) -> int:
    """`harness import`."""
    async with store_harness(args) as harness:
        return _report("Imported", await import_sessions(harness.store, args.file))


async def delete(args: Namespace) -> int:
    """`harness delete`."""
    async with store_harness(args) as harness:
        store = harness.store
        sessions = list(dict.fromkeys(args.sessions))
        for session in sessions:
            _require_idle(await tree(store, session))
        return _report("Deleted", sum([await delete_session(harness, session) for session in sessions]))


async def prune(args: Namespace) -> int:
    """`harness prune`."""
    if not args.days >= 0:
        raise UsageError("--older-than takes a number of days that is not negative.")
    async with store_harness(args) as harness:
        store = harness.store
        before = time.time() - args.days * 86_400
        old = [info for info in await store.sessions() if info.updated < before and not info.running]
        doomed = [info.id for info in old if info.stop == "done" or args.unfinished]
        if args.dry_run:
            print(printable("\n".join(doomed) or "Nothing would be deleted."))
            return 0
        return _report("Deleted", sum([await delete_session(harness, session) for session in doomed]))
