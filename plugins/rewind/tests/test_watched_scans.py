"""A scan that trusts the file watcher finds exactly what a scan of everything finds."""

import mmap
import os
import random
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from harness_plugin_files import watcher
from harness_plugin_files.timestamps import tick
from harness_plugin_files.workspace.index import Index
from harness_plugin_rewind import states
from harness_plugin_rewind.scan import Scanner
from harness_plugin_rewind.settings import Settings


@pytest.fixture(autouse=True)
def watch_small_trees(monkeypatch, workspace):
    monkeypatch.setattr(watcher, "FEWEST_PATHS", 0)
    probe = watcher.Watcher(str(workspace))
    probe.start(0)
    if probe.changed() is None:
        pytest.skip("This folder cannot be watched with inotify.")


def let_times_settle(workspace):
    time.sleep(tick(workspace.stat()) * 1.1)


def scan(scanner, index, paths=None):
    found = scanner.scan(index, paths, states.digest_of)
    for path in found.removed:
        del index[path]
    index |= found.updated
    return sorted(difference[:3] for difference in found.differences)


def random_changes(chance, workspace, outside, held):
    def somewhere():
        return workspace.joinpath(*chance.choices("abc", k=chance.randint(1, 3)))

    def existing(is_wanted=Path.is_file):
        return chance.choice([path for path in sorted(workspace.rglob("[abc]")) if is_wanted(path)] or [somewhere()])

    def write_through_a_hard_link():
        os.link(existing(), link := outside / str(chance.random()))
        link.write_bytes(chance.randbytes(4))
        link.unlink()

    def write_through_memory():
        with existing().open("r+b") as file, suppress(ValueError), mmap.mmap(file.fileno(), 0) as memory:
            memory[:1] = chance.randbytes(1)

    def write_through_memory_and_hold_on():
        file = held.enter_context(existing().open("r+b"))
        with suppress(ValueError):
            memory = held.enter_context(mmap.mmap(file.fileno(), 0))
            memory[:1] = chance.randbytes(1)
            chance.choice([file, memory]).close()

    def replace_with_a_copy():
        moved = (folder := existing(Path.is_dir)).rename(outside / str(chance.random()))
        shutil.copytree(moved, folder, symlinks=True)
        existing().write_bytes(chance.randbytes(4))

    return [
        *[lambda: somewhere().mkdir(parents=True)] * 2,
        *[lambda: somewhere().write_bytes(chance.randbytes(4))] * 4,
        lambda: existing().write_bytes(chance.randbytes(4)),
        lambda: existing().chmod(chance.choice([0o644, 0o755])),
        lambda: existing().unlink(),
        lambda: existing().rename(existing()),
        lambda: shutil.rmtree(somewhere()),
        lambda: somewhere().rename(somewhere()),
        lambda: somewhere().symlink_to("nowhere"),
        lambda: os.link(existing(), somewhere()),
        lambda: (somewhere().parent / ".gitignore").write_text(chance.choice(["a", "b/", "!a", ""])),
        lambda: (somewhere().parent / ".gitignore").unlink(),
        write_through_a_hard_link,
        write_through_memory,
        *[write_through_memory_and_hold_on] * 2,
        held.close,
        replace_with_a_copy,
    ]


@pytest.fixture
def held():
    with ExitStack() as stack:
        yield stack


@pytest.mark.parametrize("seed", range(4))
def test_watching_finds_what_a_full_scan_finds(workspace, tmp_path_factory, held, seed):
    chance = random.Random(seed)
    changes = random_changes(chance, workspace, tmp_path_factory.mktemp("outside"), held)
    scanner, index = Scanner(workspace, Settings(), []), {}
    folders = Index(str(workspace), mark=bool)
    for _ in range(50):
        for change in chance.choices(changes, k=chance.randint(0, 4)):
            with suppress(OSError):
                change()
        if chance.random() < 0.7:  # A path is trusted to the watcher only once its times have settled.
            let_times_settle(workspace)
        if chance.random() < 0.2:
            scan(scanner, index, [os.sep.join(chance.choices("abc", k=2))])
        full_index = dict(index)
        assert scan(scanner, index) == scan(Scanner(workspace, Settings(), []), full_index)
        assert {path: known[1] for path, known in index.items()} == {path: k[1] for path, k in full_index.items()}
        watched, listed = folders.refresh(), Index(str(workspace), mark=bool).refresh()
        assert (sorted(watched.marked), watched.links) == (sorted(listed.marked), listed.links)


def settled_scanner(workspace, count):
    for number in range(count):
        (workspace / f"{number}.txt").write_text("old")
    let_times_settle(workspace)
    scanner, index = Scanner(workspace, Settings(), []), {}
    scan(scanner, index), scan(scanner, index)
    return scanner, index


def test_only_what_changed_is_looked_at(workspace, monkeypatch):
    scanner, index = settled_scanner(workspace, 50)
    (workspace / "7.txt").write_text("new")
    looked_at, lstat = [], os.lstat
    monkeypatch.setattr(os, "lstat", lambda path: looked_at.append(str(path)) or lstat(path))
    assert [path for path, *_ in scan(scanner, index)] == ["7.txt"]
    assert [os.path.basename(path) for path in looked_at if path.endswith(".txt")] == ["7.txt"]


MAPPING_PROGRAM = """
import ctypes, mmap, os, sys

libc, descriptor = ctypes.CDLL(None), os.open(sys.argv[1], os.O_RDWR)
libc.mmap.restype = ctypes.c_void_p
memory = libc.mmap(None, 3, mmap.PROT_WRITE, mmap.MAP_SHARED, descriptor, ctypes.c_long(0))
os.close(descriptor)  # Python's own mmap would keep one.
input("mapped\\n")
ctypes.memmove(memory, b"new", 3)
input("written\\n")
"""


@pytest.mark.parametrize("through_a_hard_link", [False, True])
def test_a_write_through_a_map_that_is_older_than_the_watch_is_found(workspace, tmp_path, through_a_hard_link):
    (mapped := workspace / "mapped").write_text("old")
    os.link(mapped, link := tmp_path / "link")
    command = [sys.executable, "-c", MAPPING_PROGRAM, link if through_a_hard_link else mapped]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as program:
        program.stdout.readline()
        scanner, index = settled_scanner(workspace, 3)
        program.stdin.write(b"\n")
        program.stdout.readline()
        assert [path for path, *_ in scan(scanner, index)] == ["mapped"]
        program.stdin.write(b"\n")


def test_another_users_files_are_always_looked_at(workspace, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: workspace.stat().st_uid + 1)
    scanner, index = settled_scanner(workspace, 3)
    with (workspace / "1.txt").open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:] = b"new"
        assert [path for path, *_ in scan(scanner, index)] == ["1.txt"]


def test_more_changes_than_the_kernel_can_queue_are_all_found(workspace):
    count = int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) // 2 + 10  # Each change gives two events.
    count = min(count, 10_000)
    scanner, index = settled_scanner(workspace, count)
    for number in range(count):
        (workspace / f"{number}.txt").write_text("new")
    assert len(scan(scanner, index)) == count


def test_a_workspace_that_was_swapped_whole_is_scanned_again(workspace):
    scanner, index = settled_scanner(workspace, 3)
    shutil.copytree(workspace.rename(workspace.with_name("before")), workspace, symlinks=True)
    (workspace / "1.txt").write_text("new")
    assert "1.txt" in [path for path, *_ in scan(scanner, index)]
