"""`harness serve` as a real process, with the real npm clients: AG-UI's in Node, and the example page in Chromium."""

import base64
import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

import pytest
from playwright.async_api import expect
from real_parts import free_port, serving, wait_until
from viewer_sessions import chromium

SUPPORT = Path(__file__).parent / "support"
EXAMPLE = Path(__file__).parents[3] / "docs/examples/chat"
MODULES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "harness-chat/node_modules"
pytestmark = pytest.mark.skipif(
    not MODULES.exists() or not shutil.which("chromium"),
    reason="The chat clients are missing: run ./dev bash .ci/setup/chat.sh, and .ci/setup/browser.sh",
)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = shutil.copytree(
        EXAMPLE, tmp_path_factory.mktemp("chat") / "chat", ignore=shutil.ignore_patterns("node_modules")
    )
    (folder / "node_modules").symlink_to(MODULES)
    shutil.copy(SUPPORT / "ag_ui_client.mjs", folder)
    subprocess.run(["npm", "run", "--silent", "build"], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def serve(built, workspace):
    with ExitStack() as stack:

        def start(port=None):
            port = port or free_port()
            command = [sys.executable, "-m", "harness_core", "serve", "--app", "chat_agent:make", "--port", port]
            env = os.environ | {"PYTHONPATH": str(SUPPORT), "HARNESS_SERVER__TOKEN": "secret"}
            url = f"http://127.0.0.1:{port}/"
            server = stack.enter_context(serving([*command, "--static", built / "public"], url, cwd=workspace, env=env))
            server.url, server.port = url, port
            return server

        yield start


@pytest.fixture
def ag_ui(built):
    with subprocess.Popen(["node", built / "ag_ui_client.mjs"], stdin=-1, stdout=-1, text=True) as client:

        def run(server, meanwhile=lambda: None, **step):
            print(json.dumps({"url": f"{server.url}ag-ui", **step}), file=client.stdin, flush=True)
            meanwhile()
            return json.loads(client.stdout.readline())

        yield run


def said(state):
    return [
        (m["role"], m.get("content") or [c["function"]["name"] for c in m.get("toolCalls", ())])
        for m in state["messages"]
    ]


def test_ag_ui_carries_a_conversation(serve, ag_ui, workspace):
    server = serve()
    assert said(ag_ui(server, say="stumble")) == [
        ("user", "stumble"),
        ("reasoning", "Thinking."),
        ("assistant", "You said: stumble"),
    ]
    for prompt, payload, result in [
        ("pay", {"approved": True}, "paid for None"),
        ("ask", {"answer": "red"}, "chose red"),
    ]:
        [interrupt] = ag_ui(server, say=prompt)["interrupts"]
        state = ag_ui(server, resume=[{"interruptId": interrupt["id"], "status": "resolved", "payload": payload}])
        assert said(state)[-4:-2] == [("assistant", [prompt]), ("tool", result)]
        assert (said(state)[-1], state["error"]) == (("assistant", f"You said: {result}"), None)
    source = {"type": "data", "value": base64.b64encode(b"some notes").decode(), "mimeType": "text/plain"}
    state = ag_ui(server, say=[{"type": "text", "text": "Read"}, {"type": "document", "source": source}])
    assert "some notes" in said(state)[-1][1]
    state = ag_ui(server, say="draw")
    assert said(state)[-3][1][1]["source"]["mimeType"] == "image/png"
    assert said(ag_ui(serve(), forget=True)) == said(state)
    assert (workspace / "payments").read_text() == "5\n"


@pytest.mark.parametrize("ending", ["kill", "terminate"])
def test_an_ag_ui_client_gets_the_rest_from_another_server(serve, ag_ui, workspace, harness_home, ending):
    first = serve()

    def end_it():
        wait_until(
            lambda: any(b"briefed" in path.read_bytes() for path in harness_home.glob("sessions.db*") if path.is_file())
        )
        getattr(first, ending)()
        first.wait()

    ag_ui(first, end_it, say="slow")
    (workspace / "go").touch()
    state = ag_ui(serve())
    assert (said(state), state["error"]) == (
        [("user", "slow"), ("reasoning", "Thinking."), ("assistant", "You said: slow")],
        None,
    )


@asynccontextmanager
async def chat_page(server, width=900):
    async with chromium() as browser:
        page, faults = await browser.new_page(viewport={"width": width, "height": 700}), []
        page.on("pageerror", lambda error: faults.append(error))
        await page.goto(f"{server.url}#token=secret")
        yield page
    assert not faults


async def send(page, text):
    await expect(page.locator("form[data-status=ready]")).to_be_visible(timeout=30_000)
    await page.get_by_label("Message").fill(text)
    await page.get_by_role("button", name="Send").click()


async def shows(page, *texts):
    await expect(page.locator(".assistant .text")).to_have_text(list(texts), timeout=30_000)


async def test_the_page_approves_answers_attaches_and_hides_what_is_withdrawn(serve, workspace):
    async with chat_page(serve(), width=390) as page:
        await send(page, "stumble")
        await shows(page, "You said: stumble")
        await send(page, "pay")
        await expect(page.get_by_role("button", name="Approve")).to_be_visible()
        await page.reload()
        await expect(page.locator("form[data-status=ready]")).to_be_visible()
        await page.get_by_role("button", name="Approve").click()
        await shows(page, "You said: stumble", "You said: paid for None")
        await send(page, "ask")
        await page.get_by_label("Your answer").fill("<b>red</b>")
        await page.get_by_role("button", name="Answer").click()
        await expect(page.locator(".assistant .text").last).to_have_text("You said: chose <b>red</b>")
        await expect(page.locator("form[data-status=ready]")).to_be_visible()
        await page.get_by_label("Attachments").set_input_files(
            {"name": "a.txt", "mimeType": "text/plain", "buffer": b"notes"}
        )
        await send(page, "Read")
        await expect(page.locator(".assistant .text").last).to_contain_text("notes")
        before = await page.locator("main").inner_text()
        await page.reload()
        await expect(page.locator("main")).to_have_text(before.replace("Stop", ""), use_inner_text=True)
        assert await page.evaluate("document.documentElement.scrollWidth") <= 390
    assert (workspace / "payments").read_text() == "5\n"


async def test_the_page_gets_the_rest_after_a_reload_and_after_a_kill(serve, workspace):
    async with chat_page(server := serve()) as page:
        await send(page, "slow")
        await shows(page, "You said: ")
        await page.reload()
        await shows(page, "You said: ")
        server.kill()
        await expect(page.get_by_role("button", name="Reconnect")).to_be_visible()
        serve(server.port)
        (workspace / "go").touch()
        await page.get_by_role("button", name="Reconnect").click()
        await shows(page, "You said: slow")
        await expect(page.locator(".user")).to_have_text(["slow"])


async def test_the_page_sends_an_approval_while_another_call_has_no_result(serve, workspace):
    async with chat_page(serve()) as page:
        await send(page, "pay+crash")
        await page.get_by_role("button", name="Approve").click()
        await expect(page.locator(".assistant .text")).to_have_count(1)
        await send(page, "order")
        await page.get_by_role("button", name="Approve").click()
        await expect(page.locator(".assistant .text").last).to_have_text("You said: paid for None")
    assert (workspace / "payments").read_text() == "5\n7\n"


async def test_a_page_that_approves_too_late_gets_what_it_missed(serve, workspace):
    async with chat_page(server := serve()) as page:
        await send(page, "pay")
        await expect(page.get_by_role("button", name="Approve")).to_be_visible()
        other = await page.context.browser.new_page()
        await other.goto(f"{server.url}#token=secret")
        await other.get_by_role("button", name="Approve").click()
        await shows(other, "You said: paid for None")
        await page.get_by_role("button", name="Approve").click()
        await expect(page.locator(".assistant .text")).to_have_text(["You said: paid for None"])
        await expect(page.locator("form[data-status=ready]")).to_be_visible()
    assert (workspace / "payments").read_text() == "5\n"
