"""Entries as they are stored."""

import json
from typing import NamedTuple

from pydantic import TypeAdapter

from harness_core.data.entries import ENTRY_CLASSES, Entry, UnknownEntry
from harness_core.data.errors import StoreError
from harness_core.data.events import adapter_for

KEPT_BESIDE_THE_DATA = {"session", "id", "parent", "time"}


class Record(NamedTuple):
    """An entry as it is stored. Ids count from 1 in each session, and `data` is JSON."""

    id: int
    parent: int
    kind: str
    version: int
    time: float
    data: bytes


def encode(entry: Entry) -> bytes:
    """An entry's own fields as JSON."""
    return adapter_for(type(entry)).serializer.to_json(entry, exclude=KEPT_BESIDE_THE_DATA)


def decode(session: str, record: Record) -> Entry:
    """The entry that a record holds, upgraded to today's version of its kind."""
    cls = ENTRY_CLASSES.get(record.kind)
    where = f"Entry {record.id} ({record.kind}) of session {session!r}"
    if cls and record.version > cls.version:
        raise StoreError(f"{where} was written by a newer version. Upgrade harness and its plugins.")
    try:
        entry = _read(cls, record) if cls else UnknownEntry(record.kind, json.loads(record.data))
    except ValueError as error:
        raise StoreError(f"{where} is damaged: {error}") from error
    entry.session, entry.id, entry.parent, entry.time = session, record.id, record.parent, record.time
    return entry


def _read(cls: type[Entry], record: Record) -> Entry:
    adapter: TypeAdapter[Entry] = adapter_for(cls)
    if record.version < cls.version:
        return adapter.validate_python(cls.upgrade(record.version, json.loads(record.data)))
    try:
        return adapter.validate_json(record.data)
    except ValueError:  # pydantic writes JSON that is nested more deeply than its own parser reads.
        return adapter.validate_python(json.loads(record.data))
