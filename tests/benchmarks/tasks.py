"""Gives small tasks to a real model, and counts those that it gets done.

    ./dev python tests/benchmarks/tasks.py --url http://127.0.0.1:8080/v1 --model granite --seeds 1 2 3

With a weak model this shows what in the prompt, the tools and the errors confuses a model. `--trace` prints every call.
Calls are approved unasked, so commands run in the sandbox, which needs bubblewrap.
"""

import argparse
import asyncio
import os
import random
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from harness_core import CallFinished, CallRequested, Harness, RunFinished

NAMES = ("acorn", "birch", "comet", "dune", "elm", "flint", "grove", "heron", "iris", "jade", "koala", "nova")


@dataclass
class Task:
    """It is done if the answer has each of `says`, and the workspace ends as `files` with `changes` made."""

    prompt: str
    files: dict[str, str] = field(default_factory=dict)
    says: tuple[str, ...] = ()
    changes: dict[str, str | None] = field(default_factory=dict)
    tools: tuple[Callable, ...] = ()

    def is_done(self, answer, workspace):
        wanted = {name: text.strip() for name, text in (self.files | self.changes).items() if text is not None}
        found = {str(path.relative_to(workspace)): path.read_text().strip() for path in workspace.rglob("*.*")}
        return found == wanted and all(word in answer.lower().replace(",", "") for word in self.says)


def file_tasks(chance):
    one, two, three = chance.sample(NAMES, 3)
    old, new = chance.sample(range(100, 999), 2)
    yield Task(f"Save the text {two} in a new file called {one}.md.", changes={f"{one}.md": two})
    yield Task(f"What version does {one}.json give?", {f"{one}.json": f'{{"version": {old}}}'}, (str(old),))
    yield Task(
        f"Replace {one} with {two} in greeting.txt.",
        {"greeting.txt": f"Dear {one},\nWelcome.\n"},
        changes={"greeting.txt": f"Dear {two},\nWelcome.\n"},
    )
    yield Task(f"What is the output of `sh {two}.sh`?", {f"{two}.sh": f"echo $(({old} + {new}))\n"}, (str(old + new),))
    yield Task("List what is in the docs folder.", {f"docs/{one}.txt": "", f"docs/{two}.rst": ""}, (one, two))
    yield Task(
        f"Find the file that mentions {three}.",
        {f"src/{one}.js": f"// {three}\n", f"src/{two}.js": "// empty\n"},
        (one,),
    )
    yield Task(f"Remove the file {one}.bak.", {f"{one}.bak": "1", f"{one}.cfg": "2"}, changes={f"{one}.bak": None})
    yield Task(
        f"Make retries {new} in {three}.yaml.",
        {f"{three}.yaml": f"host: {one}\nretries: {old}\n"},
        changes={f"{three}.yaml": f"host: {one}\nretries: {new}\n"},
    )


def app_tasks(chance):
    guest, room = chance.choice(NAMES), chance.randrange(100, 999)

    def room_of(guest: str) -> int:
        """The number of a guest's room."""
        return room

    def price(room: int) -> str:
        """What a room costs for a night."""
        return f"{room + 11} euros"

    tools = room_of, price
    yield Task(f"Which room is {guest} in?", says=(str(room),), tools=tools)
    yield Task(f"How much is a night in room {room}?", says=(str(room + 11),), tools=tools)
    yield Task(f"What does {guest} pay for a night?", says=(str(room + 11),), tools=tools)


async def attempt(task, workspace, options):
    shutil.rmtree(workspace, ignore_errors=True)
    workspace.mkdir()
    for name, text in task.files.items():
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text(text)
    given = {"tools": task.tools}
    if not task.tools:
        settings = {"sandbox": {"auto": True}, "loop": {"finish_check": False}}
        given = {"workspace": workspace, "settings": settings, "disable": ["web"], "approver": approve}
    async with Harness(options.model, base_url=options.url, max_steps=6, max_output_tokens=200, **given) as harness:
        async for event in harness.stream(task.prompt):
            if options.trace and isinstance(event, CallRequested):
                print(f"    {event.tool} {event.arguments}")
            elif options.trace and isinstance(event, CallFinished):
                print(f"      {event.text[:200]!r}")
            elif isinstance(event, RunFinished):
                answer = event.result.text
    done = task.is_done(answer, workspace)
    if options.trace:
        print(f"{'done' if done else 'FAILED'}: {task.prompt} {answer[:150]!r}", flush=True)
    return done


def approve(request):
    """What would leave the sandbox is refused."""
    if request.kind == "question":
        return "Decide for yourself."
    return request.action.sandboxed or not request.action.command


async def main(options, workspace):
    for kind in options.kinds:
        for seed in options.seeds:
            tasks = list({"files": file_tasks, "app": app_tasks}[kind](random.Random(seed)))
            done = [await attempt(task, workspace, options) for task in tasks]
            print(f"{kind}, seed {seed}: {sum(done)} of {len(done)}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--url", required=True)
    parser.add_argument("--model", default="granite")
    parser.add_argument("--kinds", nargs="+", choices=["files", "app"], default=["files", "app"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    parser.add_argument("--trace", action="store_true")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HARNESS_HOME"] = f"{folder}/data"
        asyncio.run(main(parser.parse_args(), Path(folder).resolve() / "project"))
