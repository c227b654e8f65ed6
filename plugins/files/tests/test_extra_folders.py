import os

import pytest
from files_calls import outcome, plant, use

from harness_core import UsageError


async def test_an_added_folder_is_like_the_workspace(make_harness, workspace):
    plant(workspace.parent, {"library/a.txt": "one", "library/.env": "KEY=1", "other/a.txt": "two"})
    async with make_harness(only=["files"], settings={"files": {"extra_folders": ["../library"]}}) as harness:
        assert "one" in (await use(harness, "read_file", path="../library/a.txt")).text
        assert outcome(await use(harness, "write_file", path="../library/b.txt", content="b")) == "ok"
        assert outcome(await use(harness, "read_file", path="../library/.env")) == "confirm"
        assert outcome(await use(harness, "write_file", path="../library/.git/config", content="")) == "confirm"
        assert outcome(await use(harness, "write_file", path="../other/b.txt", content="b")) == "denied"


@pytest.mark.parametrize(
    ("folder", "message"), [("missing", "is not a folder"), ("~", "all of your files"), ("link", "could change")]
)
def test_a_folder_that_will_not_do_is_an_error(make_harness, workspace, folder, message):
    os.makedirs(os.path.expanduser("~"), exist_ok=True)
    (workspace / "link").symlink_to("/usr")
    with pytest.raises(UsageError, match=message):
        make_harness(only=["files"], settings={"files": {"extra_folders": [folder]}})


async def test_the_scratch_folder_is_the_sessions_own_and_outlasts_the_harness(make_harness, workspace):
    async with make_harness(only=["files"]) as harness:
        assert outcome(await use(harness, "write_file", path="$SCRATCH/note.txt", content="kept")) == "ok"
    async with make_harness(only=["files"]) as harness:
        assert "kept" in (await use(harness, "read_file", path="${SCRATCH}/note.txt")).text
        assert outcome(await use(harness, "read_file", path="$SCRATCH/note.txt", session="other")) == "error"
        assert outcome(await use(harness, "write_file", path="$SCRATCH/../a", content="")) == "denied"
    assert not list(workspace.iterdir())


async def test_reading_an_installed_library_asks(make_harness, workspace):
    library = workspace.parent / "env/site-packages"
    plant(library, {"a.py": "", "server.key": ""})
    async with make_harness(only=["files"]) as harness:
        assert outcome(await use(harness, "read_file", path=str(library / "a.py"))) == "ask"
        assert outcome(await use(harness, "read_file", path=str(library / "server.key"))) == "confirm"
        assert outcome(await use(harness, "write_file", path=str(library / "b.py"), content="")) == "denied"
        assert outcome(await use(harness, "read_file", path=str(library / "../a.py"))) == "denied"
