import os

import pytest
from files_calls import yes
from rewind_sessions import Session


@pytest.fixture
def make(make_harness):
    return lambda **more: make_harness(**{"only": ["rewind", "files", "shell"], "approver": yes, **more})


@pytest.fixture
async def session(make):
    async with make() as harness:
        yield Session(harness)


@pytest.fixture(autouse=True)
def project(workspace):
    files = {"a.txt": "one\r\n", "b.txt": "two", "src/c.py": "three", "src/deep/d.py": "four", "mine.txt": "mine"}
    files |= {".gitignore": "data/\n.env\n", "data/rows.csv": "1,2", ".env": "KEY=1", ".git/HEAD": "ref"}
    for name, text in files.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_bytes(text.encode())
        os.utime(workspace / name, (1e9, 1e9))
    (workspace / "link").symlink_to("a.txt")
    (workspace / "empty").mkdir()
