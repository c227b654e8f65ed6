import os
import subprocess
import sys

import pytest
import rewind_sessions
from files_calls import plant
from rewind_sessions import MB, Session, edit, picture, shell, stored_bytes

from harness_plugin_rewind import Unrecorded

CAP = {"rewind": {"max_store_mb": 6}}


def rewrite(size):
    return shell(f"head -c {size} /dev/urandom > large.bin")


async def test_one_long_turn_stays_under_the_cap_and_is_rewound_whole(make, workspace, harness_home):
    plant(workspace, {"large.bin": os.urandom(MB)})
    async with make(settings=CAP) as harness:
        session = Session(harness)
        first = picture(workspace)
        await session.turn(edit("b.txt", "two", "2"))
        await session.turn(*[rewrite(MB)] * 12)
        assert stored_bytes(harness_home) < 6.1 * MB
        assert not (await harness.log("s")).entries(Unrecorded)
        await session.rewind("1")
    assert picture(workspace) == first


async def test_the_oldest_turns_of_any_workspace_make_room(make, workspace, harness_home, tmp_path):
    plant(tmp_path, {"other/large.bin": os.urandom(2 * MB)})
    async with make(settings=CAP, workspace=tmp_path / "other") as other, make(settings=CAP) as harness:
        await Session(other, "other").turn(shell("rm large.bin"))
        session, pictures = Session(harness), []
        for _ in range(8):
            pictures.append(picture(workspace))
            await session.turn(rewrite(MB))
            assert stored_bytes(harness_home) < 6.2 * MB
        assert "snapshots are gone" in await Session(other, "other").rewind()
        assert "snapshots are gone" not in await session.rewind("7")
        assert picture(workspace) == pictures[6]
        assert "snapshots are gone" in await session.rewind("1")


async def test_what_can_never_fit_costs_no_older_turn(make, workspace):
    async with make(settings=CAP) as harness:
        session = Session(harness)
        await session.turn(edit("b.txt", "two", "2"))
        plant(workspace, {"large.bin": os.urandom(7 * MB)})
        await session.turn(shell("true"))
        assert "rewind.max_store_mb" in await session.rewind("1")
    assert (workspace / "b.txt").read_text() == "two"


async def test_a_turn_that_was_pruned_midway_says_so(session, cli):
    def prune(request):
        assert cli("rewind", "--prune", "0").returncode == 0
        return shell("rm b.txt")

    await session.turn(shell("rm a.txt"), prune)
    assert "snapshots are gone" in await session.rewind()


async def test_a_damaged_store_does_not_stop_the_others_from_being_pruned(session, cli, harness_home):
    await session.turn(rewrite(MB))
    plant(harness_home, {f"rewind/{name}/snapshots.db": "damaged" * 1000 for name in ("0", "z")})
    result = cli("rewind", "--prune", "0")
    assert (result.returncode, result.stderr.count("cannot be used")) == (1, 2)
    assert stored_bytes(harness_home) < MB / 2


def test_pruning_works_on_a_full_disk_where_an_edit_asks(tmp_path, workspace):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = 'mount -t tmpfs -o size=40m none "$0" && exec "$@"'
    on_a_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, disk]
    if sys.platform != "linux" or subprocess.run([*on_a_small_disk, "true"]).returncode:
        pytest.skip("A small disk needs Linux's user namespaces.")
    script = os.path.join(os.path.dirname(rewind_sessions.__file__), "rewind_full_disk.py")
    environment = os.environ | {"HARNESS_HOME": str(disk / "home"), "PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run([*on_a_small_disk, sys.executable, script, disk, workspace], env=environment)
    assert result.returncode == 0
