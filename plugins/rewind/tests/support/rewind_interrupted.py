"""Runs the `harness` command with a signal just before its nth change to the workspace, the store or the log."""

import os
import signal
import sqlite3
import sys
import time
from functools import partial

from harness_core import Run
from harness_core.command import main

FILE_EVENTS = {"os.chmod", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.symlink"}


def interrupted(arguments, environment, workspace, number, stage):
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(workspace)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A test run in the background ignores some.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    stages = iter(range(1000))

    def reach_stage():
        if next(stages) == stage:
            os.kill(os.getpid(), number)
            time.sleep(0.02)  # For the main thread to handle it.

    def audit(event, details):
        if event in FILE_EVENTS and any(str(detail).startswith(str(workspace)) for detail in details):
            reach_stage()

    class Connection(sqlite3.Connection):
        def commit(self):
            reach_stage()
            super().commit()

    def connect(file, *more, connect=sqlite3.connect, **options):
        opened = partial(connect, factory=Connection) if "snapshots" in str(file) else connect
        return opened(file, *more, **options)

    async def commit(run, *, sync=False, commit=Run.commit):
        reach_stage()
        await commit(run, sync=sync)

    sys.addaudithook(audit)
    sqlite3.connect, Run.commit = connect, commit
    sys.exit(main(arguments))
