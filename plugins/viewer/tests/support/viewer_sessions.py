"""Sessions to look at, and a browser to look with. Run this file to make docs/viewer.png again."""

import asyncio
import os
import shutil
import sys
import tempfile
from contextlib import asynccontextmanager
from itertools import takewhile
from pathlib import Path

from harness_core import Completion, Harness, Message, Run, Text, Usage, tool
from harness_core.testing import ScriptedModel, call
from harness_plugin_viewer.page import render

OFFLINE = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--no-first-run",
]
LEDGER = '''"""Shares of a bill, in cents."""


def split(cents, people):
    return [cents // people] * people


def with_tip(cents, percent):
    return cents + cents * percent // 100
'''
TEST = """import unittest

from ledger import split


class Split(unittest.TestCase):
    def test_the_shares_add_up(self):
        self.assertEqual(sum(split(1000, 3)), 1000)
"""
FIX = "    share, left = divmod(cents, people)\n    return [share + 1] * left + [share] * (people - left)\n"


@asynccontextmanager
async def chromium():
    from playwright.async_api import async_playwright

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        try:
            yield browser
        finally:
            await browser.close()


class PricedModel(ScriptedModel):
    """Reports usage as a vendor with a prompt cache would, at made-up prices."""

    last = ()

    async def stream(self, request):
        said = [request.system, *map(repr, request.tools), *(m.text + repr(m.calls) for m in request.messages)]
        same = takewhile(lambda pair: pair[0] == pair[1], zip(self.last, said, strict=False))
        cached, tokens, self.last = sum(len(old) for old, _ in same) // 4, len("".join(said)) // 4, said
        async for part in super().stream(request):
            if isinstance(part, Completion):
                written = len(repr(part.parts)) // 4
                cost = ((tokens - cached) * 3 + cached * 0.3 + written * 15) / 1e6
                part.usage = Usage(tokens, written, cached, cost=cost)
            yield part


async def realistic(workspace, store):
    """A scripted model drives the real tools through two turns, a child and a compaction, as session "bill"."""
    (workspace / "ledger.py").write_text(LEDGER)
    (workspace / "test_ledger.py").write_text(TEST)
    for name in ("invoices", "refunds", "reports"):
        lines = [f"def {name}_{n}(cents, people):\n    return split(cents + {n}, people)\n" for n in range(60)]
        (workspace / f"{name}.py").write_text("from ledger import split\n\n\n" + "\n\n".join(lines))

    @tool(effect="read")
    async def review(task: str, run: Run) -> str:
        """Have another agent check something."""
        model = PricedModel(call("read_file", path="ledger.py"), "The shares differ by one cent at most.")
        return (await run.child("Review code.", ["read_file"], model, name="reviewer").run(task)).text

    def todo(done):
        steps = ["See the test fail", "Fix split()", "Check the callers"]
        return call(
            "todo", items=[{"text": s, "status": "done" if n < done else "pending"} for n, s in enumerate(steps)]
        )

    test = call("run_shell", command="python3 -B -m unittest")
    model = PricedModel(
        ["I will start with the failing test.", todo(0)],
        test,
        ["999 is not 1000, so a cent goes missing.", call("read_file", path="ledger.py")],
        ["Who else relies on this?", call("read_file", path="invoices.py")],
        call("read_file", path="refunds.py"),
        call("read_file", path="reports.py"),
        "Integer division drops the remainder. Shall I hand it out?",
        call("read_file", path="ledger.py"),
        [
            "The first few people each pay one cent more.",
            call("edit_file", path="ledger.py", old="    return [cents // people] * people\n", new=FIX),
        ],
        test,
        ["It passes. Now for a second opinion.", call("review", task="Is split() fair to everyone?")],
        call("run_shell", command="git push origin main"),
        call("search_files", pattern="def with_tip"),
        todo(3),
        "Fixed: the shares now add up. I did not push, as you asked.",
        name="scripted (made-up prices)",
    )

    async def approver(request):
        return "Not before the review." if "push" in request.action.command else True

    only = ["files", "shell", "todo", "approvals", "modes", "rewind", "viewer"]
    async with Harness(
        model, workspace=workspace, store=store, only=only, tools=[review], approver=approver
    ) as harness:
        await harness.run("Splitting a bill loses cents. Find out why.", session="bill")
        async with harness.open("bill") as run:
            summary = Message("user", [Text("So far: split() in ledger.py drops the remainder.")], source="compaction")
            await run.compact()  # No strategy is on, but this counts the tools and instructions into the sizes.
            run.replace_view([run.view[0], summary, run.view[-1]], "compaction")
        await harness.run("Yes, fix it.", session="bill")
        return await render(harness.store, "bill", harness.plugins)


async def picture(path):
    from PIL import Image

    with tempfile.TemporaryDirectory() as folder:
        os.environ["HARNESS_HOME"] = folder
        (workspace := Path(folder) / "ledger").mkdir()
        (file := Path(folder) / "page.html").write_text(await realistic(workspace, ":memory:"))
        async with chromium() as browser:
            page = await browser.new_page(viewport={"width": 1200, "height": 836})
            await page.goto(file.as_uri())
            await page.locator("#rows").press("End")
            await page.locator(".row.step", has_text="Step 9").click()
            await page.screenshot(path=path)
    Image.open(path).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, dither=0).save(path, optimize=True)


if __name__ == "__main__":
    asyncio.run(picture(sys.argv[1] if sys.argv[1:] else "docs/viewer.png"))
