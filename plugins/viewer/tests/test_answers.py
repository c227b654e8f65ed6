"""The questions that people open the viewer with get whole and true answers."""

import io
import json
import subprocess

import pytest
from compaction_helpers import slash
from openai_mock import Mock, chat, messages, output_text, responses
from PIL import Image as Picture
from viewer_pages import OPEN_ALL, SEEN, choose, in_chromium, opened, show

from harness_core import Completion, Decision, Image, Message, ModelError, Run, Text, Usage, tool
from harness_core.testing import ScriptedModel, call
from harness_plugin_viewer.page import render

pytestmark = in_chromium


def priced(reply, tokens=2000, cached=1900, cost=0.01):
    return Completion([Text(reply) if isinstance(reply, str) else reply], usage=Usage(tokens, 10, cached, cost=cost))


@tool(effect="read")
def echo(text: str) -> str:
    return text


def delegating(*replies):
    @tool(effect="session", idempotent=True)
    async def delegate(run: Run) -> None:
        await run.child(name="helper", model=ScriptedModel(*replies)).run("Tidy the attic")

    return delegate


async def page_of(harness, prompt="Go"):
    async with harness:
        await harness.run(prompt, session="s")
        return await render(harness.store, "s", harness.plugins)


async def test_changes_has_what_commands_and_children_changed(make_harness, workspace, cli, tmp_path):
    for name in ("old.txt", "kept.txt"):
        (workspace / name).write_text(f"{name}\n")
    script = "rm old.txt; echo more >> kept.txt; printf 'a\\0' > data.bin; echo TOKEN=hush > .env; echo x > brief.txt"
    replies = call("write_file", content="first\n", path="new.txt"), call("run_shell", command=script), call("delegate")
    helper = delegating(call("run_shell", command="rm brief.txt; echo helped > by-child.txt"), "Done.")
    harness = make_harness(
        *replies, "Done.", tools=[helper], only=["files", "shell", "rewind", "viewer"], approver=lambda _: True
    )
    async with opened(await page_of(harness), tmp_path) as page:
        net, write, command, by_child = await show(page, "Changes")
        assert ("6 files" in net, "new.txt" in write, "old.txt" in command, "helper" in by_child) == (True,) * 4
        names, texts = [await page.locator(selector).all_inner_texts() for selector in (".file .name", ".file")]
        files = dict(zip(names, texts, strict=True))
        assert list(files) == [".env", "by-child.txt", "data.bin", "kept.txt", "new.txt", "old.txt"]
        assert "-old.txt" in files["old.txt"] and "binary" in files["data.bin"] and "hush" not in files[".env"]
    patch = cli("diff", "s").stdout
    async with harness:
        assert (await slash(harness, "s", "/diff")).text == patch.rstrip("\n")
    subprocess.run(["git", "apply", "--reverse"], input=patch, text=True, cwd=workspace, check=True)
    assert sorted(path.name for path in workspace.iterdir()) == [".env", "data.bin", "kept.txt", "old.txt"]


async def test_without_rewind_changes_says_what_it_leaves_out(make_harness, tmp_path):
    harness = make_harness(call("run_shell", command="touch a"), "Done.", only=["shell"], approver=lambda _: True)
    async with opened(await page_of(harness), tmp_path) as page:
        await show(page, "Changes")
        assert "Only what the file tools changed" in await page.inner_text("#details")


THOUGHT = "A private thought"
IN_CHAT = chat({"reasoning_content": THOUGHT}, "One.")
SUMMARY = {"type": "reasoning", "id": "r1", "summary": [{"type": "summary_text", "text": THOUGHT}]}


@pytest.mark.parametrize(
    ("model", "protocol", "reply"),
    [
        *((f"{vendor}:m", "chat", IN_CHAT) for vendor in ("mistral", "gemini", "openai", "deepseek", "compatible")),
        ("openai:m", "responses", responses(SUMMARY, output_text("One."))),
        ("openai:m", "responses", responses(SUMMARY | {"encrypted_content": "x"}, output_text("One."))),
        ("anthropic:m", "chat", messages({"type": "thinking", "thinking": THOUGHT, "signature": "s"}, "One.")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_reasoning_is_shown_only_if_it_was_sent(model, protocol, reply, tmp_path):
    async with Mock(then=reply) as mock, mock.harness(model, settings={"openai": {"protocol": protocol}}) as harness:
        for prompt in ("First", "Second", "Third"):
            await harness.run(prompt, session="s")
        html = await render(harness.store, "s")
    async with opened(html, tmp_path) as page:
        assert THOUGHT in await choose(page, "Step 3")
        await page.evaluate(OPEN_ALL)
        assert str(await page.evaluate(SEEN)).count(THOUGHT) == json.dumps(mock.bodies[2]).count(THOUGHT)


@pytest.fixture(scope="module")
def long_session():
    return {}


@pytest.mark.parametrize("width", [390, 1200])
async def test_each_spike_of_a_long_session_can_be_seen_and_chosen(make_harness, tmp_path, long_session, width):
    spikes = [377, 1377, 1900]
    replies = [priced(call("echo", text=f"n{n}"), 50_000 if n in spikes else 2000) for n in range(1, 2000)]
    harness = make_harness(*replies, priced("Done."), tools=[echo], max_steps=2000, store=":memory:")
    long_session["html"] = long_session.get("html") or await page_of(harness)
    async with opened(long_session["html"], tmp_path, width, 800) as page:
        box = await page.locator(".plot.tall svg").bounding_box()
        picture = Picture.open(io.BytesIO(await page.screenshot())).convert("RGB")
        y, chosen = int(box["y"] + box["height"] / 2), []
        for x in range(int(box["x"]), int(box["x"] + box["width"])):
            if picture.getpixel((x, y)) == (0x25, 0x63, 0xD4):
                await page.mouse.click(x + 0.5, y)
                chosen.append((await page.inner_text("h2")).split()[1].replace(",", ""))
        assert all(chosen.count(str(step)) >= 2 for step in spikes), chosen
        await page.fill("#search", "Step 1,377")
        assert await page.locator(".row .label").all_inner_texts() == ["Step 1,377"]


async def test_the_chart_has_a_childs_cost_and_why_the_cache_was_missed(make_harness, tmp_path):
    helper = delegating(priced("Done.", cost=5.0))
    first = make_harness(priced(call("echo", text="a"), cached=0), priced("Done."), tools=[echo, helper])
    await first.run("Go", session="s")

    def stop(run: Run) -> None:
        run.stop("budget")

    last = Completion([call("delegate"), call("stop")], usage=Usage(2000, 10, cost=0.01))
    harness = make_harness(last, tools=[echo, helper, stop], instructions="New rules.")
    async with opened(await page_of(harness), tmp_path) as page:
        assert await page.inner_text(".plot.low .scale") == "$5.01"
        await page.click(".mark.missed")
        assert "The cache was missed: the instructions or the tools changed." in await page.inner_text("#details")


async def test_a_childs_problems_approvals_and_words_are_found_from_its_parent(make_harness, tmp_path):
    deploy = tool(lambda: None, name="deploy", approval=True)
    helper = delegating(call("echo", text="a needle"), call("deploy"))
    harness = make_harness(call("echo", text="a"), call("delegate"), "Waiting.", tools=[echo, helper, deploy])
    async with opened(await page_of(harness), tmp_path) as page:
        assert "deploy" in (await show(page, "Problems"))[0] and "helper" in (await show(page, "Approvals"))[0]
        await show(page, "Timeline")
        await page.fill("#search", "attic")
        assert "↳ helper" in await page.locator(".row .label").all_inner_texts()
        await page.fill("#search", "needle")
        await page.press("#search", "Enter")
        assert await page.evaluate("document.activeElement.id") == "rows"
        await page.locator("#details").get_by_role("link", name="helper").click()
        await page.locator("h1", has_text="Tidy the attic").wait_for()
        assert await page.evaluate("document.activeElement.id") == "rows"
        await page.locator("header a").click()
        await page.locator("h2", has_text="↳ helper").wait_for()


async def test_search_marks_and_scrolls_to_a_word_wherever_it_is(make_harness, tmp_path):
    dump = tool(lambda: "filler\n" * 9000 + "the (vault) code\n" + "filler\n" * 9000, name="dump")
    async with make_harness(call("dump"), "Done.", tools=[dump], instructions="Mind the gap.") as harness:
        await harness.run("Go", session="s")
        async with harness.open("s") as run:
            run.replace_view([Message.user("A summary of zebras.", "compaction")], "compaction")
        html = await render(harness.store, "s")
    async with opened(html, tmp_path, height=800) as page:
        for word in ("(VAULT)", "zebras", "mind the gap"):
            await page.fill("#search", word)
            box = await page.locator("#details mark").first.bounding_box()
            assert (await page.locator("#details mark").first.inner_text()).lower() == word.lower()
            assert 0 < box["y"] < 800


async def test_on_a_phone_a_tap_shows_the_details(make_harness, tmp_path):
    html = await page_of(make_harness(call("echo", text="a word"), "Done.", tools=[echo]))
    async with opened(html, tmp_path, 390, 700) as page:
        await page.locator(".row.call").click()
        assert 0 < (await page.locator("h2").bounding_box())["y"] < 100
        await page.get_by_role("button", name="↑ Timeline").click()
        assert 0 < (await page.locator(".row.call").bounding_box())["y"] < 700
        assert await page.evaluate("document.documentElement.scrollWidth") == 390


async def test_retries_images_and_forks_are_told_truly(make_harness, tmp_path):
    Picture.new("RGB", (7, 7)).save(png := io.BytesIO(), "PNG")
    billed = ModelError("It broke off.", "stream", retry_after=0)
    billed.usage = Usage(500, 5, requests=1)
    async with make_harness(
        ModelError("Busy.", "rate_limit", retry_after=0), billed, "Done.", only=["retry"]
    ) as harness:
        await harness.run([Image(png.getvalue())], session="s")
        html = await render(harness.store, await harness.fork("s"))
    async with opened(html, tmp_path) as page:
        assert await page.inner_text("h1 .badge") == "done"
        problems = "\n".join(await show(page, "Problems"))
        assert "Busy." in problems and "It broke off." in problems and "Failed request" in problems
        assert await page.inner_text("details.message .size") == "1,004"


@pytest.mark.parametrize("scheme", ["dark", "light"])
async def test_rewound_rows_can_be_read(make_harness, tmp_path, scheme):
    async with make_harness("Done.") as harness:
        await harness.run("Go", session="s")
        async with harness.open("s") as run:
            run.branch(0)
        html = await render(harness.store, "s")
    async with opened(html, tmp_path, color_scheme=scheme) as page:
        style = """(one) => [
          getComputedStyle(one).color, getComputedStyle(document.body).backgroundColor, getComputedStyle(one).opacity,
        ]"""
        *colours, opacity = await page.locator(".row.rewound .gist").first.evaluate(style)

    def luminance(colour):
        red, green, blue = (((int(value) / 255 + 0.055) / 1.055) ** 2.4 for value in colour[4:-1].split(","))
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue

    dark, light = sorted(map(luminance, colours))
    assert opacity == "1" and (light + 0.05) / (dark + 0.05) >= 4.5


def test_with_no_id_it_is_the_latest_session_here(make_harness, cli, tmp_path):
    assert "There is no session in" in cli("view").stderr
    for session, folder in [("old", {}), ("new", {}), ("elsewhere", {"workspace": tmp_path})]:
        make_harness("Done.", **folder).run_sync("Go", session=session)
    assert cli("view").stdout.endswith("/new.html\n")


def test_a_diff_leaves_out_what_the_users_rules_deny(make_harness, workspace, cli):
    harness = make_harness(
        call("run_shell", command="echo hush > customers.csv"),
        "Done.",
        only=["shell", "rewind"],
        approver=lambda _: True,
    )
    harness.run_sync("Go", session="s")
    assert "+hush" in cli("diff", "s").stdout
    harness.config.user_file.write_text('approvals.deny = ["path:customers.csv"]')
    assert cli("diff", "s").stdout == "# customers.csv: added; not shown, because it may hold secrets\n"


async def test_replies_that_came_as_history_are_no_steps(make_harness, tmp_path):
    history = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Said elsewhere."}]
    async with make_harness("Done.") as harness:
        await harness.run("Go", session="s", history=history)
        html = await render(harness.store, "s")
    async with opened(html, tmp_path) as page:
        [step] = await page.locator(".row.step").all_inner_texts()
        assert "Step 1" in step and "Done." in step
        assert "came with the history" in await choose(page, "Said elsewhere.")


async def test_an_approval_is_shown_with_what_it_really_allowed(make_harness, tmp_path):
    decisions = [Decision(True, scope="session", similar=True), Decision(True, arguments={"command": "echo changed"})]
    requests = []
    harness = make_harness(
        call("run_shell", command="pytest --version"),
        call("run_shell", command="touch -m a"),
        "Done.",
        only=["shell", "approvals"],
        approver=lambda request: requests.append(request) or decisions.pop(0),
    )
    async with opened(await page_of(harness), tmp_path) as page:
        assert f"This allows {requests[0].similar_offer}" in await choose(page, "pytest --version")
        assert "approved with changes" in (await show(page, "Approvals"))[1]
