"""Fills the small disk that holds the data folder, and uses rewind on it. A test runs this in a mount namespace."""

import asyncio
import os
import shutil
import sqlite3
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

from files_calls import use, yes
from rewind_sessions import MB, Session, shell, stored_bytes

from harness_core import Harness
from harness_core.command import main
from harness_core.testing import ScriptedModel

DISK, WORKSPACE = map(Path, sys.argv[1:])
HOME = Path(os.environ["HARNESS_HOME"])


def new_harness(**more):
    only, store = ["rewind", "files", "shell"], WORKSPACE.parent / "sessions.db"
    return Harness(ScriptedModel(), workspace=WORKSPACE, only=only, store=store, **more)


def fill_the_disk():
    with suppress(OSError), open(DISK / "filler", "ab", buffering=0) as file:
        while True:
            file.write(bytes(65536))
    assert shutil.disk_usage(DISK).free == 0


async def record():
    async with new_harness(approver=yes) as harness:
        await Session(harness).turn(
            shell("mkdir many; head -c 1000000 /dev/urandom | split -b 1000 - many/"),
            shell("rm -r many"),
            *[shell("head -c 5000000 /dev/urandom > large")] * 3,
        )
        await Session(harness).turn(shell("echo first > large; echo first > small"))
        await Session(harness).turn(shell("echo second | tee large small"))


def age_the_first_two_turns():
    [file] = HOME.glob("rewind/*/snapshots.db")
    with closing(sqlite3.connect(file)) as database, database:
        query = "UPDATE keys SET time = ? WHERE time < (SELECT max(time) FROM keys)"
        database.execute(query, [time.time() - 10 * 86_400])


async def an_edit_asks():
    (WORKSPACE / "rows.csv").write_text("the only copy")
    async with new_harness() as harness:
        request = await use(harness, "edit_file", session="other", path="rows.csv", old="only", new="lost")
    assert "disk is full" in request.reason, request


async def rewind():
    async with new_harness() as harness:
        await Session(harness).rewind()
    assert (WORKSPACE / "large").read_text() == "first\n"


asyncio.run(record())
age_the_first_two_turns()
assert stored_bytes(HOME) > 15 * MB
fill_the_disk()
assert main(["rewind", "--prune", "5"]) == 0
assert stored_bytes(HOME) < MB
asyncio.run(rewind())
fill_the_disk()
asyncio.run(an_edit_asks())
assert main(["rewind", "--prune", "0"]) == 0
