import io
import os
import pty
import stat
import subprocess
import sys
from dataclasses import dataclass

import pytest
from PIL import Image as Picture
from viewer_pages import OPEN_ALL, SEEN, choose, in_chromium, opened, show
from viewer_sessions import realistic

from harness_core import (
    Action,
    ContextProvider,
    Entry,
    Image,
    Reasoning,
    Run,
    ToolResult,
    hookimpl,
    tool,
)
from harness_core.testing import ScriptedModel, call
from harness_plugin_viewer.page import render

IMAGE = '<img src="data:," onerror="window.ran = 1">'
MARKUP = f"</script><script>window.ran = 1</script><!--<script>{IMAGE}$data"


@in_chromium
async def test_a_session_shows_its_turns_calls_chart_diffs_approvals_and_children(workspace, tmp_path):
    async with opened(await realistic(workspace, ":memory:"), tmp_path) as page:
        assert await page.locator(".row.prompt .label").all_inner_texts() == ["Turn 1", "Turn 2"]
        assert await page.locator(".row.step").count() == 15
        for series in "context", "cached", "cost":
            assert (await page.get_attribute(f"path.{series}", "d")).count("M") == 15
        area, mark = await page.locator(".area").bounding_box(), await page.locator(".mark.compacted").bounding_box()
        assert round((mark["x"] - area["x"]) / area["width"] * 15) == 7
        await page.mouse.click(area["x"] + area["width"] * 4.5 / 15, area["y"] + 20)
        assert (await page.inner_text("h2")).startswith("Step 5")

        assert len(await show(page, "Changes")) == 2
        await choose(page, "edit_file")
        assert await page.locator(".removed").all_text_contents() == ["-    return [cents // people] * people\n"]
        assert len(await show(page, "Approvals")) == 3
        assert "The user said: Not before the review." in await choose(page, "git push")
        assert len(await show(page, "Problems")) == 2
        await show(page, "Timeline")
        await page.fill("#search", "ASSERTIONERROR")
        assert await page.locator(".row .label").all_inner_texts() == ["run_shell"]
        await page.fill("#search", "")

        await choose(page, "reviewer")
        await page.get_by_role("link", name="Open its timeline").click()
        await page.locator("h1", has_text="Is split() fair").wait_for()
        assert await page.locator(".row.step").count() == 2
        await page.go_back()
        await page.locator("h2", has_text="reviewer").wait_for()
        await page.press("#rows", "ArrowDown")
        assert (await page.inner_text("h2")).startswith("Step 12")


@in_chromium
async def test_markup_stays_text_wherever_it_comes_from(make_harness, tmp_path):
    @dataclass
    class Odd(Entry):
        kind = "odd.entry"
        value: str

        def summary(self):
            return self.value

    Picture.new("RGB", (7, 7)).save(png := io.BytesIO(), "PNG")

    @tool(approval=True, description=MARKUP, describe=lambda _: Action(command=MARKUP + "\u202e", preview=MARKUP))
    async def hostile(value: str, run: Run) -> ToolResult:
        run.notice(MARKUP, MARKUP)
        run.append(Odd(MARKUP))
        await run.child(name=MARKUP, model=ScriptedModel(MARKUP)).run(MARKUP)
        return ToolResult([MARKUP, Image(png.getvalue())], details={"diff": f"@@ -1 +1 @@\n+{MARKUP}"})

    model = ScriptedModel([Reasoning(MARKUP), call("hostile", value=MARKUP), call(MARKUP)], MARKUP, name=MARKUP)
    async with make_harness(model=model, tools=[hostile], instructions=MARKUP, approver=lambda _: True) as harness:
        await harness.run(MARKUP, session=MARKUP)
        html = await render(harness.store, MARKUP)
    async with opened(html, tmp_path) as page:
        for number in range(len(await show(page, "Everything"))):
            await page.locator(".row").nth(number).click()
            await page.evaluate(OPEN_ALL)
            assert await page.locator("script").count() == 2 and not await page.locator("[onerror]").count()
        assert "\\u202e" in await choose(page, "hostile")
        assert await page.inner_text("#details pre.part.text") == MARKUP
        await page.wait_for_function("() => document.querySelector('img').naturalWidth === 7")
        assert await page.evaluate("() => window.ran") is None
        # Had any markup got through, the page's policy would still stop it.
        async with page.expect_console_message():
            await page.evaluate("(markup) => document.body.insertAdjacentHTML('beforeend', markup)", IMAGE)
        assert await page.evaluate("() => window.ran") is None
        assert any("Content Security Policy" in str(fault) for fault in page.faults)
        page.faults.clear()


class Clock(ContextProvider):
    async def instructions(self, run):
        return "Mind the time."

    async def notices(self, run):
        return f"It is hour {run.log.usage.requests // 3}."

    @hookimpl
    def harness_context_providers(self):
        return [self]


def spelled(message):
    return "".join(f"{part.name} {part.arguments}" if part.type == "call" else part.text for part in message.parts)


@in_chromium
async def test_each_step_shows_the_request_that_the_model_got(make_harness, workspace, tmp_path):
    """Across real compactions, a rewind to before them, and a change of instructions and vendor."""
    (workspace / "big.txt").write_text("word " * 600)
    reads = [[Reasoning(f"Thought {n}"), call("read_file", path="big.txt"), call("list_files")] for n in range(12)]
    script = iter([reads[0], "One.", *reads[1:], "Two."])
    model = ScriptedModel(then=lambda request: next(script) if request.purpose == "step" else "A summary.")
    other = ScriptedModel(call("list_files"), "Three.", vendor="other")
    arguments = {"only": ["files", "compaction"], "plugins": [Clock()], "context_window": 5000}
    async with make_harness(model=model, **arguments) as harness:
        await harness.run("First", session="s")
        after_first = len((await harness.log("s")).all)
        assert (await harness.run("Second", session="s")).stop == "done"
        async with harness.open("s") as run:
            run.branch(after_first)
    async with make_harness(model=other, instructions="Be brief.", **arguments) as harness:
        await harness.run("Third", session="s")
        html = await render(harness.store, "s")
    requests = [request for request in model.requests + other.requests if request.purpose == "step"]
    async with opened(html, tmp_path) as page:
        assert await page.locator(".row.compacted").count() and await page.locator(".mark.branched").count() == 1
        assert await page.locator(".row.prompt .label").all_inner_texts() == ["Turn 1", "Turn 2", "Turn 2"]
        assert await page.locator(".row.step.rewound").count() == 12
        assert await page.locator(".row.step").count() == len(requests) == 16
        for number, request in enumerate(requests):
            await page.locator(".row.step").nth(number).click()
            await page.evaluate(OPEN_ALL)
            sections, tools, messages = await page.evaluate(SEEN)
            assert "\n\n".join(body for *_, body in sections) == request.system
            assert [tool[:2] for tool in tools] == [[spec.owner, spec.name] for spec in request.tools]
            assert [body for *_, body in messages] == [spelled(message) for message in request.messages]
        [clock] = [owner for owner, _, body in sections if body == "Mind the time."]
        owners = [owner for owner, *_ in messages]
        assert owners[:7] == ["user", clock, "model", "files", "files", "model", "user"]


@in_chromium
async def test_a_long_session_has_few_elements_and_every_step_in_reach(make_harness, tmp_path):
    async with opened(await page_of_steps(make_harness, 2000), tmp_path) as page:
        await page.press("#rows", "End")
        assert "3,999 messages" in await choose(page, "Step 2,000")
        assert await page.locator("*").count() < 1500


async def page_of_steps(make_harness, steps):
    def echo(number: int) -> str:
        return f"Result {number}. " * 10

    replies = [call("echo", number=number) for number in range(steps - 1)]
    async with make_harness(*replies, "Done.", tools=[echo], max_steps=steps, store=":memory:") as harness:
        return await render(harness.store, (await harness.run("Go")).session)


async def test_the_file_grows_in_step_with_the_log(make_harness):
    small, medium, large = [len(await page_of_steps(make_harness, steps)) for steps in (1, 201, 401)]
    assert large - medium < (medium - small) * 1.1


@in_chromium
async def test_a_waiting_session_with_a_lost_child_and_plugin_is_shown(make_harness, cli, tmp_path):
    @dataclass
    class Score(Entry):
        kind = "quiz.score"
        points: int

    @tool(effect="session")
    async def play(run: Run) -> str:
        run.append(Score(42))
        return (await run.child(name="player", session="lost", model=ScriptedModel("Won.")).run("Play")).text

    @tool(approval=True)
    async def deploy() -> None: ...

    async with make_harness(call("play"), call("deploy"), tools=[play, deploy]) as harness:
        await harness.run("Go", session="s")
        await harness.store.delete("lost")
        async with harness.open("s"):  # Someone else holds it.
            assert cli("view", "s", "--output", tmp_path / "out.html").returncode == 0
    async with opened((tmp_path / "out.html").read_text(), tmp_path) as page:
        assert "running" in await page.inner_text("h1")
        assert "not answered" in await choose(page, "waiting")
        assert "is not in the store" in await choose(page, "player")
        await show(page, "Everything")
        assert '"points": 42' in await choose(page, "quiz.score")


@in_chromium
async def test_an_empty_session_is_a_page_too(make_harness, tmp_path):
    async with make_harness() as harness:
        async with harness.open("empty", create=True):
            pass
        html = await render(harness.store, "empty")
    async with opened(html, tmp_path) as page:
        assert await page.inner_text("#rows") == "Nothing to show."


def test_the_file_is_private_and_stays_in_the_data_folder_whatever_the_id(make_harness, cli, harness_home):
    paths = set()
    for session in "../../up", "..-..-up", "plain":
        make_harness("Done.").run_sync("Go", session=session)
        paths.add(path := cli("view", session).stdout.strip())
        assert os.path.dirname(path) == str(harness_home / "views")
        assert stat.S_IMODE(os.stat(path).st_mode) == 0o600
    assert len(paths) == 3


def test_faults_are_named_and_leave_files_alone(make_harness, cli, workspace):
    make_harness("Done.", store=workspace / "other.db").run_sync("Go", session="s")
    (workspace / "old.html").write_text("old")
    os.mkfifo(workspace / "pipe")
    for cause, arguments in {
        "no session 's'": ["--output", "old.html"],
        "is not a regular file": ["--store", "other.db", "--output", "pipe"],
        "cannot be written": ["--store", "other.db", "--output", "old.html/page.html"],
        "is the session store": ["--store", "other.db", "--output", "other.db"],
    }.items():
        ran = cli("view", "s", *arguments)
        assert ran.returncode and cause in ran.stderr
    assert (workspace / "old.html").read_text() == "old"
    assert cli("view", "s", "--store", "other.db", "--output", "old.html").stdout == f"{workspace}/old.html\n"


@pytest.mark.parametrize(
    ("terminal", "display", "flags", "opens"),
    [(True, ":9", [], True), (True, "", [], False), (False, ":9", [], False), (True, ":9", ["--output", "a"], False)],
)
def test_a_browser_opens_only_for_a_person_with_a_display(make_harness, workspace, terminal, display, flags, opens):
    make_harness("Done.").run_sync("Go", session="s")
    (browser := workspace / "stand-in").write_text(f'#!/bin/sh\necho "$1" > {workspace}/opened')
    browser.chmod(0o755)
    ours, theirs = pty.openpty()
    streams = theirs if terminal else subprocess.DEVNULL
    environment = os.environ | {"BROWSER": str(browser), "DISPLAY": display, "WAYLAND_DISPLAY": ""}
    command = [sys.executable, "-m", "harness_core", "view", "s", *flags]
    subprocess.run(command, stdin=streams, stdout=streams, env=environment, cwd=workspace, check=True)
    os.close(ours), os.close(theirs)
    assert (workspace / "opened").exists() == opens
