"""A power cut keeps the transactions that were synced, and may undo those after the last of them."""

import sqlite3
import time
from contextlib import closing, contextmanager

import pytest
from rewind_sessions import Session, edit, picture, shell

from harness_core.testing import call
from harness_plugin_files import changes
from harness_plugin_rewind.database import FILE_NAME, GRACE_SECONDS, Database

FULL = 2


@pytest.fixture
def cut_power(monkeypatch):
    """Takes the store back to its last synced transaction."""
    writing, synced = Database.writing, {}

    @contextmanager
    def remembering(database, **options):
        with writing(database, **options):
            yield
        if database.pragma("synchronous") == FULL:
            with closing(sqlite3.connect(database.folder / FILE_NAME)) as connection:
                synced[database.folder / FILE_NAME] = connection.serialize()

    def cut():
        for file, data in synced.items():
            file.write_bytes(data)

    monkeypatch.setattr(Database, "writing", remembering)
    return cut


@pytest.mark.parametrize(
    ("last", "seconds"),
    [
        (edit("b.txt", "two", "2"), 0),
        (edit("b.txt", "two", "2"), GRACE_SECONDS + 0.1),
        (call("write_file", path="new/file.txt", content="new"), 0),
        (call("delete_file", path="b.txt"), 0),
        (shell(f"sleep {GRACE_SECONDS + 0.1}; echo late > b.txt"), 0),
    ],
)
async def test_a_finished_call_is_rewound_after_a_power_cut(make, workspace, monkeypatch, cut_power, last, seconds):
    before, write = picture(workspace), changes.write_atomically
    async with make() as harness:
        await Session(harness).turn(edit("a.txt", "one", "1"))
        monkeypatch.setattr(changes, "write_atomically", lambda *arguments: time.sleep(seconds) or write(*arguments))
        await Session(harness).turn(last)
    cut_power()
    async with make() as harness:
        await Session(harness).rewind("1")
    assert picture(workspace) == before
