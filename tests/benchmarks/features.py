"""The tasks of `interfaces.py`. Each fills a workspace to a size, and says what the model does there."""

import itertools
import subprocess
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from acp_editor import streamed
from mcp_servers import fake
from sessions import Forgetful, lookup, steps
from terminal import HARNESS, SHAPES
from web_site import page, serving_site

from harness_core import Harness
from harness_core.testing import call

ANSWER = "FINIS"


@dataclass
class Task:
    replies: Callable[[], list] = list
    then: Any = ANSWER
    settings: dict = field(default_factory=dict)
    session: str = ""
    beside: ExitStack | None = None


def write_modules(workspace, count):
    (workspace / ".gitignore").write_text("".join(f"*.out{n}\nbuild{n}/\n" for n in range(50)))
    subprocess.run(["git", "init", "-q"], cwd=workspace, check=True)
    for number in range(count):
        (folder := workspace / f"package{number // 50}").mkdir(exist_ok=True)
        lines = (f"def function_{number}_{n}(value): return value + {n}\n" for n in range(40))
        (folder / f"module{number}.py").write_text("".join(lines))


def reads(count):
    return [call("read_file", path=f"package{n // 50}/module{n}.py") for n in range(count)]


async def nothing(workspace, size):
    """Start, and answer"""
    return Task()


async def prose(workspace, chunks):
    """Stream prose (chunks)"""
    return Task(then=streamed([*map(SHAPES["prose"], range(chunks)), f"\n\n{ANSWER}"]))


async def code(workspace, chunks):
    """Stream one code block (chunks)"""
    return Task(then=streamed([*map(SHAPES["one code block"], range(chunks)), f"\n```\n\n{ANSWER}"]))


async def reading(workspace, count):
    """Read files, compacting as needed (steps)"""
    write_modules(workspace, count)
    return Task(lambda: reads(count), settings={"compaction.strategies": ["clear", "drop"]})


async def writing(workspace, count):
    """Write files, with todos and notes (steps)"""
    numbers = itertools.count()

    def step(number):
        return [
            call("write_file", path=f"{number // 50}/{number}.py", content=f"value = {number}\n" * 20),
            call("todo", items=[{"text": f"Write file {number}", "status": "in_progress"}]),
            call("notes", action="write", name=f"note {number % 20}", text=f"File {number} is written."),
        ]

    replies = lambda: [step(next(numbers)) for _ in range(count)]  # noqa: E731
    return Task(replies, settings={"compaction.strategies": ["clear", "drop"]})


async def continuing(workspace, count):
    """Continue a session (steps in it)"""
    options = {"workspace": ".", "tools": [lookup], "settings": {"compaction": {"strategies": ["drop"]}}}
    async with Harness(Forgetful(*steps(count)), **options) as harness:
        return Task(session=(await harness.run("Look them up.")).session)


async def searching(workspace, count):
    """`search_files` (files)"""
    write_modules(workspace, count)
    return Task(lambda: [call("search_files", pattern=rf"function_{count - 1}_\d\(")])


async def editing(workspace, megabytes):
    """`edit_file` (MB)"""
    (workspace / "large.txt").write_text("".join(f"{number:49}\n" for number in range(megabytes * 20_000)))
    numbers = itertools.count(70_000)
    return Task(lambda: [call("edit_file", path="large.txt", old=f" {next(numbers)}\n", new=" changed\n")])


async def output(workspace, megabytes):
    """A command's output (MB)"""
    return Task(lambda: [call("run_shell", command=f"yes {'x' * 79} | head -c {megabytes}000000")])


async def commands(workspace, count):
    """Five commands, sandboxed and recorded for rewind (files beside them)"""
    write_modules(workspace, count)
    replies = [call("run_shell", command=f"date >> package{number}/dates") for number in range(5)]
    return Task(lambda: replies, settings={"sandbox.auto": True})


async def skills(workspace, count):
    """Load a skill (skills)"""
    for number in range(count):
        (folder := workspace / f".agents/skills/skill-{number}").mkdir(parents=True)
        about = f"Handles the reports of department {number}. Use it when the user asks for their figures."
        (folder / "SKILL.md").write_text(f"---\ndescription: {about}\n---\n" + "A step to follow.\n" * 200)
    return Task(lambda: [call("load_skill", name="skill-7")])


async def mcp(workspace, count):
    """Find and call an MCP tool (tools)"""
    tools = [{"name": f"get_{number}", "description": f"Gets thing {number}."} for number in range(count)]
    replies = [call("mcp_search", query="thing 7"), call("mcp_call", name="mcp__big__get_7")]
    return Task(lambda: replies, settings={"mcp.servers": {"big": fake(*tools)}, "mcp.max_tool_tokens": 0})


async def web(workspace, kilobytes):
    """`fetch_url` (kB of HTML)"""
    site = (stack := ExitStack()).enter_context(serving_site())
    sections = (f"<h2>Part {n}</h2><p>{f'Point {n} is made here. ' * 8}<a href='/{n}'>More</a>" for n in range(4000))
    site.pages["/page"] = page("<html><body>" + "".join(sections)[: kilobytes * 1000])
    replies = [call("fetch_url", url=f"{site.url}/page")]
    return Task(lambda: replies, settings={"web.allow_hosts": [site.place]}, beside=stack)


async def memory(workspace, count):
    """Search the memory, and remember (files in it)"""
    write_modules(workspace, count)
    subprocess.run([*HARNESS, "memory", "add", "."], check=True, capture_output=True)
    return Task(lambda: [call("search_memory", query="What does function_7_7 return?"), call("remember", text="Tabs.")])


async def agents(workspace, count):
    """Background agents (tasks)"""
    replies = [[call("start_agent", agent="worker", task=f"Task {number}") for number in range(count)]]

    def answer(body):
        return "Working." if "ended: done" not in str(body["latest"]) else ANSWER

    return Task(lambda: replies, answer, {"agents.roster": [{"name": "worker"}]})


async def many_calls(workspace, count):
    """Reads in one reply (calls)"""
    write_modules(workspace, 100)
    replies = [[call("read_file", path=f"package1/module{50 + n % 50}.py", limit=1 + n % 3) for n in range(count)]]
    return Task(lambda: replies, settings={"compaction.strategies": ["clear", "drop"]})


async def patching(workspace, count):
    """`apply_patch` (files in the patch)"""
    numbers = itertools.count()

    def replies():
        added = "".join(f"*** Add File: new/{next(numbers)}.py\n+value = 1\n" for _ in range(count))
        return [call("apply_patch", input=f"*** Begin Patch\n{added}*** End Patch")]

    return Task(replies, settings={"files.patch_models": ["*"]})


async def hooks(workspace, count):
    """Reads with a hook after each (steps)"""
    write_modules(workspace, count)
    return Task(lambda: reads(count), settings={"hooks": {"PostToolUse": [{"command": "cat > /dev/null"}]}})


async def script(workspace, count):
    """A script in code mode (calls)"""
    write_modules(workspace, count)
    code = f"for n in range({count}):\n    await read_file(path=f'package{{n // 50}}/module{{n}}.py')"
    return Task(lambda: [call("run_code", code=code)], settings={"code.enabled": True})


FEATURES = {
    nothing: 0,
    prose: 3000,
    code: 3000,
    reading: 100,
    writing: 30,
    continuing: 1000,
    searching: 5000,
    editing: 5,
    output: 100,
    commands: 5000,
    skills: 50,
    mcp: 50,
    web: 90,
    memory: 500,
    agents: 10,
    many_calls: 100,
    patching: 20,
    hooks: 10,
    script: 40,
}
