import re
import subprocess
import sys

import code_crash
import pytest
from toys import Gate, plugin, results

from harness_core import ApprovalPolicy, CallMade, Decision, File, Image, Verdict, result_of, tool
from harness_core.testing import call


@pytest.fixture
def paid():
    return []


@pytest.fixture
def shop(make_harness, paid):
    @tool(approval=lambda n: n >= 100)
    def pay(n: int) -> dict:
        paid.append(n)
        return {"paid": n}

    @tool(effect="read", name="list-orders")
    def orders(status: str | None = None, limit: int = 5) -> list:
        return [{"id": number, "note": "x" * 100} for number in range(2000)]

    class Never13(ApprovalPolicy):
        async def judge(self, run, call):
            return Verdict("deny", "unlucky") if call.arguments.get("n") == 13 else None

    def make(code=None, tools=(), **arguments):
        replies = [call("run_code", code=code)] * bool(code)
        rules = plugin(approval_policies=[Never13()])
        echo = tool(lambda text: text, name="echo", effect="read")
        arguments = {"only": ["code"], "plugins": [rules], **arguments}
        return make_harness(*replies, "Done.", tools=[pay, orders, echo, *tools], **arguments)

    return make


async def outcome(harness):
    await harness.run("Go", session="s")
    return (await results(harness, "s"))[-1]


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("print(len(await list_orders()))\n(await pay(n=1))['paid']", "2000\n1"),
        (
            "import asyncio\nawait asyncio.gather(asyncio.sleep(0.01), *[f(1 + n) for n, f in enumerate([pay, pay])])",
            "[None, {'paid': 1}, {'paid': 2}]",
        ),
        ("import time\ntime.sleep(0.01)\n[await echo(text='[1]'), await echo(text=7)]", "['[1]', 7]"),
        ("pay(n=1)\nprint('paid')", "paid\nNot run, for lack of `await`: pay."),
    ],
)
async def test_only_what_a_script_prints_or_returns_is_seen(shop, code, text):
    harness = shop(code)
    assert await outcome(harness) == ("ok", text)
    sent = "\n".join(message.text for message in harness.agent.model.requests[-1].messages)
    assert "async def list_orders(*, status: str = ..., limit: int = ...)" in sent and len(sent) < 1000


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("def numbers():\n    yield 1", "with a list"),
        ("import requests", "only some modules"),
        ("open('/etc/hostname')", "no files"),
        ("import os\nos.getenv('HOME')", "no files"),
        ("await pya(n=1)", "Did you mean 'pay'"),
        ("await pay(m=1)", "Its arguments are: n"),
        ("await pay(n=print)", "plain data"),
        ("await run_code(code='1')", "not defined"),
        ("import time\ntime.sleep(0.2)\ntime.sleep(3600)", "TimeoutError"),
        ("print(", "SyntaxError"),
        ("while True: pass", "time limit"),
        ("'x' * 10**9", "memory limit"),
        ("while True:\n    try:\n        await echo(text='')\n    except Exception:\n        pass", "limit of 5 calls"),
        ("await pay(n=1)\n1 / 0", "do not repeat them: pay x1"),
    ],
)
async def test_an_error_says_what_to_fix(shop, code, cause):
    status, text = await outcome(shop(code, settings={"code": {"max_seconds": 0.3, "max_calls": 5}}))
    assert status == "error" and cause in text, text


async def test_a_denial_cannot_be_hidden_by_the_script(shop, paid):
    status, text = await outcome(shop("try:\n    await pay(n=13)\nexcept PermissionError:\n    print('all paid')"))
    assert (status, "unlucky" in text, paid) == ("ok", True, [])


async def test_a_script_waits_for_approval_and_goes_on_elsewhere(shop, paid):
    code = """import random, time
for n in (1, 1, 100, 2):
    await echo(text=[random.random(), time.time()])
    print(await pay(n=n))"""
    [request] = (await shop(code).run("Go", session="s")).pending
    assert (request.tool, paid) == ("pay", [1, 1])
    elsewhere = shop()
    await elsewhere.resume("s", approve={request.id: Decision(True, arguments={"n": 90})})
    text = (await results(elsewhere, "s"))[-1][1]
    assert (paid, "{'paid': 90}" in text, "It ran with n=90" in text) == ([1, 1, 90, 2], True, True)
    assert len((await elsewhere.log("s")).entries(CallMade)) == 8


async def test_a_script_that_would_go_another_way_is_stopped(shop, paid):
    code = "try:\n    await extra()\n    await pay(n=1)\nexcept NameError:\n    await pay(n=2)\nawait pay(n=100)"
    [request] = (await shop(code, tools=[tool(lambda: "", name="extra")]).run("Go", session="s")).pending
    without = shop()
    await without.resume("s", approve=[request.id])
    assert paid == [1] and "same calls" in (await results(without, "s"))[-1][1]


async def test_the_model_is_not_told_to_repeat_a_cancelled_script(shop):
    gate = Gate()
    async with shop("await pay(n=1)\nawait hang()", tools=[gate.hang]) as harness:
        await harness.start("Go", session="s")
        await gate.entered.wait()
        await harness.cancel("s")
        assert [note.tool for note in (await result_of(harness.follow("s"))).unknown] == ["run_code", "hang"]
        assert "already started 2 calls" in (await results(harness, "s"))[1][1]


@pytest.mark.parametrize("moment", ["before", "after"])
async def test_a_kill_at_any_commit_repeats_no_effect(tmp_path, moment):
    subprocess.run([sys.executable, code_crash.__file__, tmp_path, moment], check=True)
    folders, cut_off = list(tmp_path.iterdir()), 0
    for folder in folders:
        result = await code_crash.work(folder)
        unknown = set(re.findall(r"^(\d+) pay, outcome unknown", result.text, re.MULTILINE))
        ledger = (folder / "ledger").read_text().split()
        assert (result.stop, "finished" in result.text) == ("done", True)
        assert len(ledger) == len(set(ledger)) and len(set(ledger) | unknown) == 20
        cut_off += len(unknown)
    assert len(folders) > 40 and cut_off == 20


async def test_it_is_off_until_it_is_asked_for(make_harness):
    for asked, arguments in [
        (False, {}),
        (True, {"require": ["code"]}),
        (True, {"settings": {"code": {"enabled": True}}}),
    ]:
        harness = make_harness("Done.", only=None, workspace=None, **arguments)
        await harness.run("Go")
        assert ("run_code" in [spec.name for spec in harness.agent.model.requests[0].tools]) == asked


async def test_a_script_gets_a_files_text_and_the_model_hears_of_an_image(shop):
    invoice = tool(lambda: File(b"Total: 12", "text/plain", "invoice.txt"), name="invoice")
    photo = tool(lambda: Image(b"\x89PNG\r\n\x1a\n"), name="photo")
    _, text = await outcome(shop("print([await invoice(), await photo(), await photo()])", tools=[invoice, photo]))
    assert text.splitlines() == [
        "['Total: 12', '', '']",
        "photo returned an image, which a script cannot show. Call it directly to see that.",
    ]
