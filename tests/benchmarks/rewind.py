"""What a sandboxed, undoable command costs beside few files and many, and how soon too many are refused."""

import asyncio
import os
import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from harness_core import CallFinished, Harness
from harness_core.testing import ScriptedModel, call

SIZES, COMMANDS = (400, 4_000, 40_000), 15
IGNORED = "__pycache__/ *.py[cod] *.so build/ dist/ *.egg-info/ .venv/ node_modules/ .coverage *.log /target .env"


def write_files(workspace: Path, numbers: range, size: int) -> None:
    for number in numbers:
        folder = workspace / f"package{number // 500}/module{number // 10}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file{number}.py").write_bytes(os.urandom(size))


async def milliseconds(workspace: Path) -> list[float]:
    """From each command's result to the next one's, so with its checks and snapshots."""
    commands = [
        call("run_shell", command=f"echo {number} >> notes.txt; touch package0/new{number}")
        for number in range(COMMANDS)
    ]
    model = ScriptedModel(*commands, "Done.")
    async with Harness(model, workspace=workspace, sandbox={"auto": True}) as harness:
        began = time.time()
        log = await harness.log((await harness.run("Go.")).session)
    times = [began, *(finished.time for finished in log.entries(CallFinished))]
    return [1000 * (later - earlier) for earlier, later in pairwise(times)]


async def main() -> None:
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
        os.environ["HARNESS_HOME"], workspace = home, Path(folder)
        (workspace / ".gitignore").write_text("\n".join(IGNORED.split()))
        for have, size in pairwise((0, *SIZES)):
            write_files(workspace, range(have, size), 1000)
            os.sync()
            first, *later = await milliseconds(workspace)
            assert sum(file.stat().st_size for file in Path(home).rglob("*")) > 1000 * size, "Nothing was copied."
            again, *_ = await milliseconds(workspace)
            print(f"{size:,} files of 1 kB: {statistics.median(later):.0f} ms for a command", end=", ")
            print(f"{first:.0f} ms for the first ever, and {again:.0f} ms for the first of a new harness")
        write_files(workspace, range(SIZES[-1], 120_000), 0)
        os.sync()
        started = time.perf_counter()
        await milliseconds(workspace)
        print(f"120,000 files, past the limit: {COMMANDS} commands take {time.perf_counter() - started:.1f} s in all")


if __name__ == "__main__":
    asyncio.run(main())
