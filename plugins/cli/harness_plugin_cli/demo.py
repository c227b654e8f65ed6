"""`harness demo`: a script in place of a model drives the real tools in a scratch project."""

import asyncio
import os
import re
import shlex
import shutil
import sys
from argparse import Namespace
from collections.abc import AsyncGenerator, Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from harness_core import (
    Completion,
    Event,
    Harness,
    Message,
    Model,
    ModelRequest,
    Pending,
    Text,
    TextDelta,
    ToolCall,
)
from harness_core.frontend import Asker
from harness_core.testing import call
from harness_plugin_cli.terminal import has_terminal
from harness_plugin_cli.terminal.chat import Chat
from harness_plugin_cli.terminal.keys import bindings
from harness_plugin_cli.terminal.painting import Painter
from harness_plugin_cli.terminal.questions import request_lines
from harness_plugin_cli.terminal.screen import Screen
from harness_plugin_cli.terminal.transcript import Transcript

PLUGINS = ["approvals", "files", "modes", "shell", "todo"]
SESSION = "demo"
LABEL = "The model in this demo is a script. The tools, the approvals and the test are real, in a scratch folder."
TASK = "Splitting a bill loses cents. Find out why, and fix it."
WORD_SECONDS = 0.025
BUG = "    return [cents // people] * people\n"
FIX = "    share, left = divmod(cents, people)\n    return [share + 1] * left + [share] * (people - left)\n"
FILES = {
    "bill.py": f'def split(cents, people):\n    """Each person\'s share of a bill, in cents."""\n{BUG}',
    "test_bill.py": """\
import unittest

from bill import split


class Split(unittest.TestCase):
    def test_the_shares_add_up(self):
        self.assertEqual(sum(split(1000, 3)), 1000)
""",
}
PLAN = "1. Run the test, to see it fail.\n2. Hand out the cents that are left over.\n3. Run the test again."
STEPS = ["See the test fail", "Fix split()", "See the test pass"]
PASSED = "**The test passes.** `split` now hands out the cents that are left over, one each."
Script = Generator[tuple[str, list[ToolCall]], Message, str]


def _todos(done: int) -> ToolCall:
    statuses = ["done"] * done + ["in_progress"] + ["pending"] * len(STEPS)
    return call("todo", items=[{"text": text, "status": status} for text, status in zip(STEPS, statuses, strict=False)])


def _script() -> Script:
    """Yields each reply, and is sent the result of its last call. It claims only what the results show."""
    test = call("run_shell", command=f"{shlex.quote(Path(sys.executable).name)} -B -m unittest")
    refused = "That step did not go as scripted, so I stop here. The test has not passed."
    yield "I will read the code first.", [call("read_file", path=name) for name in FILES]
    cause = "`cents // people` rounds down, so **the remainder goes to nobody**. Here is my plan."
    if (yield cause, [call("set_mode", mode="execute", plan=PLAN)]).is_error:
        return refused
    if "999 != 1000" not in (yield "", [_todos(0), test]).text:
        return refused
    edit = call("edit_file", path="bill.py", old=BUG, new=FIX)
    if (yield "Three shares of 333 make 999. The first person can pay the odd cent.", [_todos(1), edit]).is_error:
        return refused
    if (yield "", [_todos(2), test]).is_error:
        return refused
    yield "", [_todos(3)]
    return PASSED


class Scripted(Model):
    """The demo's model, which plays its script word by word."""

    name = "scripted demo"

    def __init__(self, pause: float) -> None:
        self._script, self._pause = _script(), pause
        self.saw_the_test_pass = False

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Event | Completion, None]:
        results = [message for message in request.messages if message.role == "tool"]
        try:
            text, calls = self._script.send(results[-1]) if results else next(self._script)
        except StopIteration as end:
            text, calls = end.value or "The script has ended.", []
            self.saw_the_test_pass |= text == PASSED
        for word in re.findall(r"\S+\s*", text):
            await asyncio.sleep(self._pause)
            yield TextDelta(word)
        yield Completion([Text(text), *calls] if text else [*calls])


@contextmanager
def _scratch_project() -> Iterator[Path]:
    """With a data folder of its own, so that the user's settings are not read, and nothing is left behind."""
    before = dict(os.environ)
    with TemporaryDirectory(prefix="harness-demo-") as folder:
        (project := Path(folder, "bill")).mkdir()
        for name, text in FILES.items():
            (project / name).write_text(text)
        for name in [name for name in before if name.startswith("HARNESS_")]:
            del os.environ[name]
        os.environ["HARNESS_HOME"] = str(Path(folder, "home"))
        os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), before.get("PATH", os.defpath)])
        try:
            yield project
        finally:
            os.environ.clear()
            os.environ.update(before)


def _harness(project: Path, model: Model) -> Harness:
    settings = {"modes": {"mode": "plan"}}
    return Harness(model, workspace=project, store=":memory:", only=PLUGINS, settings=settings)


async def _watched(project: Path, model: Model, args: Namespace) -> None:
    harness, screen = _harness(project, model), Screen(bindings)
    harness.approver = Asker(screen.ask, yes_to_all=args.yes or args.yes_to_all)
    await Chat(harness, screen, SESSION).run(greeting=LABEL, only_task=TASK)


async def _unattended(project: Path, model: Model) -> None:
    painter = Painter(lambda: shutil.get_terminal_size().columns, styled=False)
    transcript = Transcript(SESSION, painter, lambda lines: print(*lines, sep="\n", flush=True))

    async def approve(request: Pending) -> bool:
        transcript.add(request_lines(painter, request))
        transcript.note("There is no terminal to ask at, so the demo approved this for you.")
        return True

    transcript.note(LABEL)
    async with _harness(project, model) as harness:
        harness.approver = approve
        async for event in harness.stream(TASK, session=SESSION):
            transcript.show(event)


async def demo(args: Namespace) -> int:
    """`harness demo`."""
    is_watched = has_terminal() and sys.stdin.isatty()
    model = Scripted(WORD_SECONDS if is_watched else 0)
    with _scratch_project() as project:
        await (_watched(project, model, args) if is_watched else _unattended(project, model))
    outcome = "passed" if model.saw_the_test_pass else "did not pass"
    print(f"\nThe demo's test {outcome}. For a real model on your own files, run: harness")
    return 0 if model.saw_the_test_pass else 1
