"""How soon the terminal is ready, and how drawing a reply scales: python tests/benchmarks/terminal.py"""

import argparse
import os
import pty
import re
import statistics
import subprocess
import sys
import tempfile
import termios
import time
from contextlib import contextmanager

from harness_core import Reply, TextDelta
from harness_plugin_cli.terminal.painting import Painter
from harness_plugin_cli.terminal.transcript import Transcript

HARNESS = [os.path.join(os.path.dirname(sys.executable), "harness")]
ROUNDS, CHUNKS_A_FRAME = 15, 100
with open(argparse.__file__) as source:  # Code as people write it, cut at its spaces.
    REAL_CODE = re.findall(r"\s*\S+", source.read())
SHAPES = {
    "prose": lambda n: "word.\n\n" if n % 60 == 59 else "**word** " if n % 20 == 0 else "word ",
    "one paragraph": lambda n: "word ",
    "one code block": lambda n: "```python\n" if n == 0 else "1\n" if n % 8 == 0 else "value + ",
    "argparse.py": lambda n: "```python\n" if n == 0 else REAL_CODE[(n - 1) % len(REAL_CODE)],
    "one table": lambda n: "| a | b |\n|---|---|\n" if n == 0 else ("|\n", "| cell ", "| cell ")[n % 3],
    "a styled table": lambda n: "| a | b |\n|---|---|\n" if n == 0 else ("|\n", f"| `name{n}` ", "| cell ")[n % 3],
}


@contextmanager
def in_terminal(command):
    """Yields functions to type, and to read until some text has come."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (40, 100))

    unread = bytearray()

    def wait(text):
        while text not in unread:
            unread[:] = unread[-100:] + os.read(ours, 65536)
        del unread[: unread.index(text) + len(text)]

    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as child:
        os.close(theirs)
        try:
            yield lambda keys: os.write(ours, keys), wait
        finally:
            child.kill()
            os.close(ours)


def to_exit(command):
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def to_first_prompt():
    start = time.perf_counter()
    with in_terminal([*HARNESS, "--model", "deepseek-flash"]) as (_, wait):
        wait(b"Give a task")
        return time.perf_counter() - start


def drawing(shape, chunks):
    transcript = Transcript("", Painter(lambda: 100), lambda lines: None)
    start = time.process_time()
    for number in range(chunks):
        transcript.show(TextDelta(shape(number)))
        if number % CHUNKS_A_FRAME == 0:
            transcript.live(35)
    transcript.show(Reply([]))
    return time.process_time() - start


def main():
    starts = {
        "import openai": lambda: to_exit([sys.executable, "-c", "import openai"]),
        "harness --help": lambda: to_exit([*HARNESS, "--help"]),
        "first prompt": to_first_prompt,
    }
    rounds = [[measure() for measure in starts.values()] for _ in range(ROUNDS)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for name, seconds in zip(starts, medians, strict=True):
        print(f"{name:16}{seconds:6.3f} s  {seconds / medians[0]:4.0%}")
    sizes = 10_000, 20_000, 40_000
    print(f"\n{'chunks':16}" + "".join(f"{size:8,}" for size in sizes))
    for name, shape in SHAPES.items():
        drawing(shape, 200)
        print(f"{name:16}" + "".join(f"{drawing(shape, size):6.2f} s" for size in sizes))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"HARNESS_HOME": f"{folder}/home", "TERM": "xterm-256color"}
        os.chdir(folder)
        main()
