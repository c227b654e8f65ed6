import os
import signal
import subprocess
import sys
import time

import pytest

from harness_plugin_files.editing import write_atomically

KILLED_WRITE = """
import os, signal, sys
from harness_plugin_files.editing import write_atomically

if sys.argv[2] == "named":
    vars(os).pop("O_TMPFILE", None)
os.fsync = lambda descriptor: os.kill(os.getpid(), signal.SIGKILL)
write_atomically(sys.argv[1], b"new")
"""


def kill_a_write(path, kind):
    assert subprocess.run([sys.executable, "-c", KILLED_WRITE, path, kind]).returncode == -signal.SIGKILL


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has files without a name.")
def test_a_kill_during_a_write_leaves_no_temporary_file(workspace):
    (workspace / "a").write_text("old")
    kill_a_write(workspace / "a", "unnamed")
    assert os.listdir(workspace) == ["a"]
    assert (workspace / "a").read_text() == "old"


def test_a_later_write_removes_what_a_kill_left_but_not_a_file_in_use(workspace, monkeypatch):
    for folder in ("recent", "old"):
        kill_a_write(workspace / folder / "a", "named")
        (workspace / folder / ".harness-notes.tmp").write_text("the user's")

    write_atomically(workspace / "recent/b", b"")
    assert len(os.listdir(workspace / "recent")) == 3

    an_hour_later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: an_hour_later)
    write_atomically(workspace / "old/b", b"")
    assert sorted(os.listdir(workspace / "old")) == [".harness-notes.tmp", "b"]


@pytest.mark.parametrize("unnamed", [True, False])
def test_a_write_keeps_the_mode_or_sets_the_one_given(workspace, monkeypatch, unnamed):
    if not unnamed:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    file = workspace / "a"
    for mode, expected in ((0o751, 0o751), (None, 0o751), (0o400, 0o400)):
        write_atomically(file, b"%o" % expected, mode)
        assert (file.stat().st_mode & 0o777, file.read_bytes()) == (expected, b"%o" % expected)
    assert os.listdir(workspace) == ["a"]
