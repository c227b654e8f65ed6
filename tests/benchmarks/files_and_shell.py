"""Large inputs for the file tools and the shell, and what a command costs. Run it with no arguments."""

import asyncio
import os
import resource
import shutil
import statistics
import subprocess
import tempfile
import time
import timeit
from pathlib import Path

from harness_core import CallFinished, Harness
from harness_core.testing import ScriptedModel, call

PLUGINS = ["approvals", "files", "sandbox", "shell"]


async def timed(workspace, label, tool, rounds=3, settings=None, status="ok", **arguments):
    """Prints the median time of a whole run that makes one call."""
    model, times = ScriptedModel(), []
    async with Harness(model, workspace=workspace, only=PLUGINS, approver=lambda _: True, settings=settings) as harness:
        for _ in range(rounds):
            model.replies.extend([call(tool, **arguments), "Done."])
            start = time.perf_counter()
            (result,) = [event async for event in harness.stream("Go.") if isinstance(event, CallFinished)]
            times.append(time.perf_counter() - start)
            assert result.status == status, result.text[:500]
    print(f"{label:58}{statistics.median(times) * 1000:9.0f} ms")


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if os.uname().sysname == "Darwin" else 2**10)


async def main(workspace):
    sandbox = {"sandbox": {"auto": True}} if shutil.which("bwrap") else None
    await timed(workspace, "a command on the host", "run_shell", 21, command="ls")
    if sandbox:
        await timed(workspace, "a command under bubblewrap", "run_shell", 21, sandbox, command="ls")
    before = peak_megabytes()
    await timed(workspace, "1 GB of output", "run_shell", 1, command=f"yes {'x' * 79} | head -c 1000000000")
    print(f"{'  peak memory grew by':58}{peak_megabytes() - before:9.0f} MB")

    large = workspace / "large.txt"
    with large.open("w") as file:
        file.writelines(f"{number:49}\n" for number in range(1_000_000))
    await timed(workspace, "read the end of a 50 MB file", "read_file", path=large.name, line=999_990)
    before = peak_megabytes()
    await timed(workspace, "edit a 50 MB file", "edit_file", 1, path=large.name, old=" 765432\n", new=" changed\n")
    print(f"{'  peak memory grew by':58}{peak_megabytes() - before:9.0f} MB")
    large.unlink()

    subprocess.run(["git", "init", "-q"], cwd=workspace, check=True)
    (workspace / ".gitignore").write_text("".join(f"*.out{n}\nbuild{n}/\n" for n in range(50)))
    for folder in range(1000):
        (workspace / f"package{folder}").mkdir()
        for file in range(50):
            lines = (f"def function_{folder}_{file}_{n}(value): return value + {n}\n" for n in range(40))
            (workspace / f"package{folder}/module{file}.py").write_text("".join(lines))
    pattern = r"function_999_4\d_7\("
    await timed(workspace, "search 50,000 files (100 MB)", "search_files", 5, pattern=pattern)
    alone = timeit.repeat(lambda: subprocess.run(["rg", pattern, "."], cwd=workspace, capture_output=True), number=1)
    print(f"{'  rg alone, for comparison':58}{statistics.median(alone) * 1000:9.0f} ms")
    await timed(workspace, "search them for a common word (first page)", "search_files", pattern="return")
    await timed(workspace, "list them by glob", "list_files", glob="package999/*.py")
    await timed(workspace, "classify and run `grep -r` on them", "run_shell", command="grep -r function_9_9_9 .")
    if sandbox:
        await timed(workspace, "a command under bubblewrap, beside them", "run_shell", 5, sandbox, command="true")
        for folder in range(10_000):
            (workspace / f"build0/output{folder}").mkdir(parents=True)
        await timed(workspace, "  and beside 10,000 ignored folders too", "run_shell", 5, sandbox, command="true")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
        os.environ["HARNESS_HOME"] = home
        asyncio.run(main(Path(folder)))
